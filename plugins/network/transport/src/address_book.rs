//! The known addresses of participants, and the back-off schedule for redialling the missing ones.
//!
//! A peer whose traffic stops arriving through the session is dialled directly, at growing
//! intervals. That is how the two sides of a network partition find each other again.

use madake_module::Time;
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;
use tracing::debug;

/// A peer counts as missing after this many heartbeat intervals of silence.
const MISSED_HEARTBEATS: u32 = 3;
/// The silence after which a peer counts as missing, at the usual heartbeat interval of 1 s.
const USUAL_SILENCE_TIMEOUT: Duration = Duration::from_secs(MISSED_HEARTBEATS as u64);
/// The interval between the first two dials. It then doubles, up to `STEADY_DIAL_INTERVAL`.
const FIRST_DIAL_INTERVAL: Duration = Duration::from_millis(100);
/// The interval between dials, until a sixteenth of the time that the peer has been missing is longer.
const STEADY_DIAL_INTERVAL: Duration = Duration::from_secs(2);
const MAX_DIAL_INTERVAL: Duration = Duration::from_secs(60);
/// An entry is removed once its peer has been missing for this long.
const ENTRY_TIMEOUT: Duration = Duration::from_secs(3600);
/// In a full book, a new peer may evict an entry whose peer has been missing for this long.
const EVICTABLE_AFTER: Duration = Duration::from_secs(60);
/// How long dials stay suppressed. They resume because the peer may have left without our hearing.
const SUPPRESSION_TIMEOUT: Duration = Duration::from_secs(600);

/// A participant, and an address at which somebody has reached it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerAddress {
    /// The participant's id, which is new each time that its program starts.
    pub peer: PeerId,
    /// The participant's UDP address. Behind NAT, it may work only for hosts that the participant
    /// has sent to.
    pub address: Address,
}

struct BookEntry {
    /// `None` for a bootstrap contact that has not answered: an invitation link gives no peer ids.
    peer: Option<PeerId>,
    /// The peer counts as missing from this time on.
    missing_from: Time,
    next_dial: Time,
    /// The dials since the peer was last heard, for the log.
    dial_count: u32,
    /// Whether the peer is known to be on our side of any partition although its traffic does not
    /// reach us. Its silence is then ignored, until it is heard again.
    is_suppressed: bool,
}

impl BookEntry {
    fn new(peer: Option<PeerId>, missing_from: Time) -> Self {
        Self { peer, missing_from, next_dial: missing_from, dial_count: 0, is_suppressed: false }
    }

    /// Restarts the entry's schedule, if the peer is now known to be present until a later time.
    fn extend_presence(&mut self, until: Time) {
        if until > self.missing_from {
            *self = Self::new(self.peer, until);
        }
    }

    /// Extends the peer's presence from `last_heard`, which knows of traffic that others forwarded.
    fn refresh(&mut self, timeout: Duration, last_heard: impl Fn(PeerId) -> Option<Time>) {
        if let Some(time) = self.peer.and_then(last_heard) {
            self.extend_presence(time + timeout);
        }
    }

    fn is_present(&self, now: Time) -> bool {
        self.is_suppressed || now < self.missing_from
    }

    fn schedule_next_dial(&mut self, now: Time) {
        let missing_for = now.since(self.missing_from);
        let doubling = (missing_for + FIRST_DIAL_INTERVAL).min(STEADY_DIAL_INTERVAL);
        self.next_dial = now + (missing_for / 16).clamp(doubling, MAX_DIAL_INTERVAL);
    }
}

/// Decides which addresses to dial, and when. The transport chooses the message that a dial sends.
pub struct AddressBook {
    me: PeerId,
    capacity: usize,
    /// The silence after which a peer counts as missing, at the current heartbeat interval.
    silence_timeout: Duration,
    /// The invitation link's contacts. A contact that has ever answered never times out, because a
    /// participant behind NAT cannot be dialled back.
    contacts: Vec<Address>,
    entries: BTreeMap<Address, BookEntry>,
    /// No dial is due before this time.
    deadline: Option<Time>,
    random: fastrand::Rng,
}

impl AddressBook {
    /// A book that holds the invitation link's `contacts`, to be dialled from `first_dial` on.
    pub fn new(me: PeerId, capacity: usize, contacts: &[Address], first_dial: Time) -> Self {
        let entry = |address: &Address| (*address, BookEntry::new(None, first_dial));
        Self {
            me,
            capacity,
            silence_timeout: USUAL_SILENCE_TIMEOUT,
            contacts: contacts.into(),
            entries: contacts.iter().take(capacity).map(entry).collect(),
            deadline: (!contacts.is_empty()).then_some(first_dial),
            random: fastrand::Rng::with_seed(me.0),
        }
    }

    /// Scales the silence time-out to the session's heartbeat interval.
    pub fn set_heartbeat_interval(&mut self, interval: Duration) {
        self.silence_timeout = interval * MISSED_HEARTBEATS;
    }

    /// Adds a peer, if there is room. A new peer is dialled unless it is heard within the time-out.
    pub fn add(&mut self, now: Time, peer: PeerAddress) {
        self.insert(now, peer, now + self.silence_timeout);
    }

    /// Adds a peer that is to be dialled at once, if there is room. Returns whether the peer is
    /// new; the caller then makes the first dial.
    pub fn add_missing(&mut self, now: Time, peer: PeerAddress) -> bool {
        self.insert(now, peer, now + FIRST_DIAL_INTERVAL)
    }

    /// Records that the session's traffic has just come straight from a peer's own address.
    pub fn note_heard(&mut self, now: Time, peer: PeerAddress) {
        self.add(now, peer);
        if let Some(entry) = self.entries.get_mut(&peer.address) {
            entry.extend_presence(now + self.silence_timeout);
        }
    }

    /// Stops dialling `address`, whose peer has answered and is on our side of any partition.
    pub fn suppress_dials(&mut self, now: Time, address: Address) {
        if let Some(entry) = self.entries.get_mut(&address) {
            *entry = BookEntry::new(entry.peer, now + USUAL_SILENCE_TIMEOUT);
            entry.is_suppressed = true;
        }
    }

    /// Ends every suppression. Call this when we have been cut off from our side of the session.
    pub fn resume_dials(&mut self) {
        for entry in self.entries.values_mut() {
            entry.is_suppressed = false;
        }
    }

    /// Removes a peer that has said goodbye. A link's contact stays, since a host may resume there.
    pub fn remove(&mut self, peer: PeerId) {
        self.entries
            .retain(|address, entry| entry.peer != Some(peer) || self.contacts.contains(address));
    }

    /// Records that the session has dropped `peer`. A peer that was heard until just now left on
    /// purpose, and is removed unless it is a contact. A peer that timed out stays, to be redialled.
    pub fn note_departure(&mut self, now: Time, peer: PeerId, last_heard: Option<Time>) {
        let was_just_heard = last_heard.is_some_and(|time| now < time + USUAL_SILENCE_TIMEOUT);
        let has_timed_out = |entry: &BookEntry| !was_just_heard && entry.missing_from <= now;
        self.entries.retain(|address, entry| {
            entry.peer != Some(peer) || has_timed_out(entry) || self.contacts.contains(address)
        });
    }

    /// A random sample of up to `count` peers that are not missing, for gossip.
    pub fn sample(&mut self, now: Time, count: usize) -> Vec<PeerAddress> {
        let present = self.entries.iter().filter(|(_, entry)| entry.is_present(now));
        let peers = present
            .filter_map(|(&address, entry)| Some(PeerAddress { peer: entry.peer?, address }));
        self.random.choose_multiple(peers, count)
    }

    /// A random sample of up to `count` addresses whose peers have not been heard since `time`.
    pub fn unheard_since(
        &mut self,
        time: Time,
        count: usize,
        last_heard: impl Fn(PeerId) -> Option<Time>,
    ) -> Vec<Address> {
        for entry in self.entries.values_mut() {
            entry.refresh(self.silence_timeout, &last_heard);
        }
        let limit = time + self.silence_timeout;
        let unheard = self.entries.iter().filter(|(_, entry)| entry.missing_from <= limit);
        self.random.choose_multiple(unheard.map(|(address, _)| *address), count)
    }

    /// When to call [`Self::poll_dials`] next.
    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    /// The addresses to dial now. `last_heard` gives the time of a peer's last traffic by any path.
    pub fn poll_dials(
        &mut self,
        now: Time,
        last_heard: impl Fn(PeerId) -> Option<Time>,
    ) -> Vec<Address> {
        let mut dials = Vec::new();
        if self.deadline.is_none_or(|deadline| now < deadline) {
            return dials;
        }
        let due = self.entries.iter_mut().filter(|(_, entry)| entry.next_dial <= now);
        for (&address, entry) in due {
            entry.refresh(self.silence_timeout, &last_heard);
            if entry.next_dial > now {
                continue;
            }
            entry.is_suppressed &= now < entry.missing_from + SUPPRESSION_TIMEOUT;
            if entry.is_suppressed {
                entry.next_dial = now + USUAL_SILENCE_TIMEOUT;
                continue;
            }
            dials.push(address);
            entry.schedule_next_dial(now);
            entry.dial_count = entry.dial_count.saturating_add(1);
            if entry.dial_count.is_power_of_two() {
                let address = SocketAddr::from(address);
                let attempt = entry.dial_count;
                match entry.peer {
                    Some(peer) => debug!(%peer, %address, attempt, "dialling a silent peer"),
                    None => debug!(%address, attempt, "dialling a contact that has not answered"),
                }
            }
        }
        self.remove_timed_out(now);
        // The lower bound limits how often a large book is scanned.
        let next_dial = self.entries.values().map(|entry| entry.next_dial).min();
        self.deadline = next_dial.map(|time| time.max(now + FIRST_DIAL_INTERVAL));
        dials
    }

    fn remove_timed_out(&mut self, now: Time) {
        self.entries.retain(|address, entry| {
            let is_answered_contact = entry.peer.is_some() && self.contacts.contains(address);
            let is_kept = is_answered_contact || entry.is_present(now - ENTRY_TIMEOUT);
            if !is_kept {
                debug!(address = %SocketAddr::from(*address), "gave up dialling an address");
            }
            is_kept
        });
    }

    /// Returns whether a new entry was made.
    fn insert(&mut self, now: Time, new: PeerAddress, missing_from: Time) -> bool {
        let PeerAddress { peer, address } = new;
        if peer == self.me {
            return false;
        }
        match self.entries.get_mut(&address) {
            Some(entry) if entry.peer.is_none_or(|known| known == peer) => {
                entry.peer = Some(peer);
                return false;
            }
            // The address has passed to another peer, whose entry replaces the old one.
            Some(_) => {}
            None => {
                if self.entries.len() >= self.capacity && !self.evict_one(now) {
                    return false;
                }
            }
        }
        self.entries.insert(address, BookEntry::new(Some(peer), missing_from));
        self.deadline = Some(self.deadline.map_or(missing_from, |due| due.min(missing_from)));
        true
    }

    /// Removes one long-missing entry that is not a bootstrap contact. Returns whether there was one.
    fn evict_one(&mut self, now: Time) -> bool {
        let is_evictable = |address: &Address, entry: &mut BookEntry| {
            !entry.is_present(now - EVICTABLE_AFTER) && !self.contacts.contains(address)
        };
        self.entries.extract_if(.., is_evictable).next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suppressed_peer_that_is_never_heard_is_redialled_and_then_times_out() {
        let start = Time::default();
        let address = Address::default();
        let mut book = AddressBook::new(PeerId(0), 1, &[], start);
        book.add(start, PeerAddress { peer: PeerId(1), address });
        book.suppress_dials(start, address);
        assert!(book.poll_dials(start + SUPPRESSION_TIMEOUT, |_| None).is_empty());
        let resumed = start + SUPPRESSION_TIMEOUT + USUAL_SILENCE_TIMEOUT;
        assert_eq!(book.poll_dials(resumed, |_| None), [address]);
        book.poll_dials(start + ENTRY_TIMEOUT + USUAL_SILENCE_TIMEOUT, |_| None);
        assert_eq!(book.deadline(), None);
    }
}
