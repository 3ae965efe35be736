//! The addresses of participants, so that a session which has been cut in two can find itself again.
//!
//! Whoever is not heard through the session is called directly, at intervals that grow.

use madake_module::Time;
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// Whoever has not been heard for so many beats is missing.
const MISSED_BEATS: u32 = 3;
/// That long, unless there is a crowd.
const ABSENCE: Duration = Duration::from_secs(MISSED_BEATS as u64);
/// The interval between calls doubles from the first to the second of these. Much later it grows again.
const FIRST_INTERVAL: Duration = Duration::from_millis(100);
const STEADY_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
const GIVING_UP: Duration = Duration::from_secs(3600);
/// In a full book, somebody who has been missing for this long gives way to a newcomer.
const GIVING_WAY: Duration = Duration::from_secs(60);
/// Whoever was excused so long ago is called again: it may have gone without our hearing of it.
const EXCUSE: Duration = Duration::from_secs(600);

/// A participant, and where somebody has reached it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerAddress {
    /// Its run.
    pub peer: PeerId,
    /// Behind NAT, it may be good only for those whom it has sent to.
    pub address: Address,
}

struct BookEntry {
    /// A link does not say who its contacts are.
    peer: Option<PeerId>,
    missing_from: Time,
    next_call: Time,
    /// It is with us, though we do not hear it. Its silence means nothing until it has been heard.
    is_excused: bool,
}

impl BookEntry {
    fn missing_from(peer: Option<PeerId>, time: Time) -> Self {
        Self { peer, missing_from: time, next_call: time, is_excused: false }
    }

    fn expect_until(&mut self, time: Time) {
        if time > self.missing_from {
            *self = Self::missing_from(self.peer, time);
        }
    }

    fn is_present(&self, now: Time) -> bool {
        self.is_excused || now < self.missing_from
    }
}

/// Whom to call, and when.
pub struct AddressBook {
    me: PeerId,
    capacity: usize,
    absence: Duration,
    /// The link's. Those behind NAT cannot be called back, so they never give these up.
    contacts: Vec<Address>,
    entries: BTreeMap<Address, BookEntry>,
    /// No call is due before this.
    deadline: Option<Time>,
    random: fastrand::Rng,
}

impl AddressBook {
    /// With a link's contacts, who are called from `first_call` on.
    pub fn new(me: PeerId, capacity: usize, contacts: &[Address], first_call: Time) -> Self {
        let entry = |address: &Address| (*address, BookEntry::missing_from(None, first_call));
        Self {
            me,
            capacity,
            absence: ABSENCE,
            contacts: contacts.into(),
            entries: contacts.iter().take(capacity).map(entry).collect(),
            deadline: contacts.first().map(|_| first_call),
            random: fastrand::Rng::with_seed(me.0),
        }
    }

    /// Participants may be silent for this long from now on.
    pub fn note_beat(&mut self, beat: Duration) {
        self.absence = beat * MISSED_BEATS;
    }

    /// Adds somebody, if there is room. If they are new, they are missing unless heard in time.
    pub fn add(&mut self, now: Time, contact: PeerAddress) {
        self.add_missing_from(now, contact, now + self.absence);
    }

    /// Likewise, but they are missing already. If they are new, the first call is the caller's to make.
    pub fn add_missing(&mut self, now: Time, contact: PeerAddress) -> bool {
        self.add_missing_from(now, contact, now + FIRST_INTERVAL)
    }

    /// Somebody has just been heard through the session, from their own address.
    pub fn hear(&mut self, now: Time, contact: PeerAddress) {
        self.add(now, contact);
        if let Some(entry) = self.entries.get_mut(&contact.address) {
            entry.expect_until(now + self.absence);
        }
    }

    /// Somebody has answered a call, and is in the same part of the session as we are.
    pub fn suppress_dials(&mut self, now: Time, address: Address) {
        if let Some(entry) = self.entries.get_mut(&address) {
            *entry = BookEntry {
                is_excused: true,
                ..BookEntry::missing_from(entry.peer, now + ABSENCE)
            };
        }
    }

    /// We are in another part of the session than we were, so no excuse holds.
    pub fn resume_dials(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.is_excused = false);
    }

    /// Somebody has said goodbye.
    pub fn remove(&mut self, peer: PeerId) {
        self.entries.retain(|_, entry| entry.peer != Some(peer));
    }

    /// The session has let somebody go. If they were heard until just now, that was their wish.
    pub fn note_departure(&mut self, now: Time, peer: PeerId, last_heard: Option<Time>) {
        let is_heard = last_heard.is_some_and(|time| now < time + ABSENCE);
        let is_lost = |entry: &BookEntry| !is_heard && entry.missing_from <= now;
        self.entries.retain(|_, entry| entry.peer != Some(peer) || is_lost(entry));
    }

    /// Up to `count` of those who are not missing, at random, to tell others of.
    pub fn sample(&mut self, now: Time, count: usize) -> Vec<PeerAddress> {
        let present = self.entries.iter().filter(|(_, entry)| entry.is_present(now));
        let contacts = present
            .filter_map(|(address, it)| Some(PeerAddress { peer: it.peer?, address: *address }));
        self.random.choose_multiple(contacts, count)
    }

    /// Up to `count` of those who have not been heard since `time`, at random.
    pub fn unheard_since(
        &mut self,
        time: Time,
        count: usize,
        last_heard: impl Fn(PeerId) -> Option<Time>,
    ) -> Vec<Address> {
        self.entries.values_mut().for_each(|entry| catch_up(entry, self.absence, &last_heard));
        let unheard = self.entries.iter().filter(|(_, it)| it.missing_from <= time + self.absence);
        self.random.choose_multiple(unheard.map(|(address, _)| *address), count)
    }

    /// When to call `poll_dials`.
    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    /// Whom to call now. `last_heard` tells of those who were heard by way of others.
    pub fn poll_dials(
        &mut self,
        now: Time,
        last_heard: impl Fn(PeerId) -> Option<Time>,
    ) -> Vec<Address> {
        let mut calls = Vec::new();
        if self.deadline.is_none_or(|deadline| now < deadline) {
            return calls;
        }
        for (address, entry) in self.entries.iter_mut().filter(|(_, it)| it.next_call <= now) {
            catch_up(entry, self.absence, &last_heard);
            if entry.next_call > now {
                continue;
            }
            entry.is_excused &= now < entry.missing_from + EXCUSE;
            if entry.is_excused {
                entry.next_call = now + ABSENCE;
            } else {
                calls.push(*address);
                let absence = now.since(entry.missing_from);
                let at_first = (absence + FIRST_INTERVAL).min(STEADY_INTERVAL);
                entry.next_call = now + (absence / 16).clamp(at_first, LONGEST_INTERVAL);
            }
        }
        self.entries.retain(|address, entry| {
            let is_proved_contact = entry.peer.is_some() && self.contacts.contains(address);
            is_proved_contact || entry.is_present(now - GIVING_UP)
        });
        // The floor bounds how often a large book is gone through.
        let next_call = self.entries.values().map(|entry| entry.next_call).min();
        self.deadline = next_call.map(|time| time.max(now + FIRST_INTERVAL));
        calls
    }

    fn add_missing_from(&mut self, now: Time, contact: PeerAddress, time: Time) -> bool {
        let PeerAddress { peer, address } = contact;
        match self.entries.get_mut(&address) {
            _ if peer == self.me => return false,
            Some(entry) if entry.peer.is_none_or(|known| known == peer) => {
                entry.peer = Some(peer);
                return false;
            }
            // Another run has the address now.
            Some(_) => {}
            None => {
                if self.entries.len() >= self.capacity && !self.make_room(now) {
                    return false;
                }
            }
        }
        self.entries.insert(address, BookEntry::missing_from(Some(peer), time));
        self.deadline = Some(self.deadline.map_or(time, |deadline| deadline.min(time)));
        true
    }

    fn make_room(&mut self, now: Time) -> bool {
        let gives_way = |address: &Address, entry: &mut BookEntry| {
            !entry.is_present(now - GIVING_WAY) && !self.contacts.contains(address)
        };
        self.entries.extract_if(.., gives_way).next().is_some()
    }
}

fn catch_up(entry: &mut BookEntry, absence: Duration, last_heard: impl Fn(PeerId) -> Option<Time>) {
    if let Some(time) = entry.peer.and_then(last_heard) {
        entry.expect_until(time + absence);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_is_excused_and_never_heard_is_called_again_and_then_given_up() {
        let (start, address) = (Time::default(), Address::default());
        let mut book = AddressBook::new(PeerId(0), 1, &[], start);
        book.add(start, PeerAddress { peer: PeerId(1), address });
        book.suppress_dials(start, address);
        assert!(book.poll_dials(start + EXCUSE, |_| None).is_empty());
        assert_eq!(book.poll_dials(start + EXCUSE + ABSENCE, |_| None), [address]);
        book.poll_dials(start + GIVING_UP + ABSENCE, |_| None);
        assert_eq!(book.deadline(), None);
    }
}
