//! Anti-entropy: participants broadcast their root hashes, to find that their replicas differ.
//!
//! A session without cells has a round of root hashes after each departure. In a cell nobody knows
//! who else has the cell, so a participant that enters or leaves solicits the others' root hashes,
//! and somebody broadcasts one every few seconds. In a cell or a crowd, a participant that has just
//! heard a root hash equal to its own suppresses its broadcast.

use super::state::ReplicaState;
use crate::hash::stable_hash;
use crate::message::{DirectoryMessage, RootHashReport};
use madake_module::Time;
use madake_world::{PeerId, cells::Cell, channels::Delivery};
use std::time::Duration;

/// How long after a departure the round starts, by when the peer's objects have been adopted.
const ROUND_DELAY: Duration = Duration::from_secs(2);
/// A crowd broadcasts in slots of this length, by rank. Each slot has twice the members of the last.
const CROWD_SLOT: Duration = Duration::from_millis(200);
/// A member of a crowd skips its turn after hearing this many root hashes in a round, even if they
/// differ from its own: replicas that are being changed differ all the time.
const MAX_OVERHEARD_HASHES: u8 = 4;
/// Solicitations are repeated with exponential backoff from this interval, since receivers drop
/// them until they have verified the sender.
const FIRST_SOLICIT_INTERVAL: Duration = Duration::from_millis(150);
/// The mean time between a cell's periodic root hashes.
const ROOT_HASH_INTERVAL: Duration = Duration::from_secs(10);
/// A solicitation is answered after a random wait of up to this long, so that one reply can
/// suppress the others.
const MAX_REPLY_DELAY: Duration = Duration::from_millis(100);
/// For this long after leaving a cell, a matching root hash does not let us drop the cell. Two
/// participants that leave together would otherwise each rely on the other.
const LEAVE_SETTLING_PERIOD: Duration = Duration::from_secs(1);

/// Why we hold a cell's replica.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HoldReason {
    InRange,
    /// The cell has been out of range since this time, and we may have its only replica.
    Retained(Time),
    /// The cell is out of range and another participant has an equal replica, so ours may go.
    HeldByAnother,
}

pub(super) struct AntiEntropy {
    hold_reason: HoldReason,
    next_broadcast: Option<Time>,
    /// While we solicit: the wait that follows the next solicitation.
    solicit_interval: Option<Duration>,
    /// How many root hashes have been heard since the present round was scheduled.
    overheard_hashes: u8,
    random: fastrand::Rng,
}

impl AntiEntropy {
    pub(super) fn new(me: PeerId, cell: Cell, now: Time) -> Self {
        let mut this = Self {
            hold_reason: HoldReason::InRange,
            next_broadcast: None,
            solicit_interval: None,
            overheard_hashes: 0,
            random: fastrand::Rng::with_seed(stable_hash(&(me, cell, now))),
        };
        if cell != Cell::WHOLE {
            this.solicit(now);
        }
        this
    }

    pub(super) fn is_held_by_another(&self) -> bool {
        self.hold_reason == HoldReason::HeldByAnother
    }

    pub(super) fn enter_range(&mut self) {
        self.hold_reason = HoldReason::InRange;
    }

    /// Retains the cell, and soon starts looking for another participant that has it.
    pub(super) fn leave_range(&mut self, now: Time) {
        self.hold_reason = HoldReason::Retained(now);
        self.solicit(now + LEAVE_SETTLING_PERIOD);
    }

    /// From the time `start`, broadcasts our root hash with a request for replies.
    pub(super) fn solicit(&mut self, start: Time) {
        self.next_broadcast = Some(start);
        self.solicit_interval = Some(FIRST_SOLICIT_INTERVAL);
    }

    /// In a session without cells, schedules a broadcast of our root hash, unless one is scheduled.
    pub(super) fn schedule_round(&mut self, state: &ReplicaState, now: Time) {
        if state.is_whole() && self.next_broadcast.is_none() {
            let rank = if state.is_large { state.rank(usize::MAX) } else { 0 };
            self.next_broadcast = Some(now + ROUND_DELAY + CROWD_SLOT * (rank + 1).ilog2());
            self.overheard_hashes = 0;
        }
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.next_broadcast
    }

    /// Lets another participant's root hash suppress, or bring forward, the broadcast of ours.
    pub(super) fn handle_root_hash(
        &mut self,
        state: &mut ReplicaState,
        now: Time,
        from: PeerId,
        theirs: RootHashReport,
    ) {
        let ours = self.report(state);
        let is_equal = theirs.root_hash == ours.root_hash;
        if state.is_whole() {
            self.overheard_hashes = self.overheard_hashes.saturating_add(1);
            if state.is_large && (is_equal || self.overheard_hashes >= MAX_OVERHEARD_HASHES) {
                self.next_broadcast = None;
            }
            return;
        }
        let is_confirmed = is_equal && theirs.has_joined;
        // Of two participants that both merely retain the cell, the lower id goes on doing so.
        if let HoldReason::Retained(since) = self.hold_reason
            && is_confirmed
            && now >= since + LEAVE_SETTLING_PERIOD
            && (theirs.is_in_range || from < state.me)
        {
            self.hold_reason = HoldReason::HeldByAnother;
        }
        // A reply is useful if it lets the solicitor drop the cell, or shows that it lacks changes.
        let is_reply_useful =
            if is_equal { !theirs.is_in_range && ours.is_in_range } else { ours.has_changes };
        if theirs.wants_reply && is_reply_useful && ours.has_joined {
            let soon = now + MAX_REPLY_DELAY.mul_f64(self.random.f64());
            self.next_broadcast = Some(self.next_broadcast.map_or(soon, |due| due.min(soon)));
        } else if is_confirmed && theirs.is_in_range && ours.is_in_range {
            self.schedule_periodic(now);
            state.join("a peer has the same root hash");
        }
    }

    /// Broadcasts our root hash, if that is due.
    pub(super) fn handle_time(&mut self, state: &mut ReplicaState, now: Time) {
        if self.next_broadcast.take_if(|due| *due <= now).is_none() {
            return;
        }
        let ours = self.report(state);
        if state.is_whole() {
            return state.send(Delivery::Reliable, &DirectoryMessage::RootHash(ours));
        }
        // In range we seek the cell's present state. Out of range we seek somebody to take it on.
        let wants_reply = if ours.is_in_range {
            !ours.has_joined || self.solicit_interval == Some(FIRST_SOLICIT_INTERVAL)
        } else {
            state.table.has_lasting_changes()
        };
        match self.solicit_interval.filter(|interval| wants_reply && *interval < ROOT_HASH_INTERVAL)
        {
            Some(interval) => {
                self.next_broadcast = Some(now + interval);
                self.solicit_interval = Some(interval * 2);
            }
            None => self.schedule_periodic(now),
        }
        if wants_reply || ours.has_changes && ours.is_in_range {
            let report = RootHashReport { wants_reply, ..ours };
            state.send(Delivery::Unreliable, &DirectoryMessage::RootHash(report));
        }
    }

    /// Stops soliciting, and schedules the next periodic broadcast with jitter.
    fn schedule_periodic(&mut self, now: Time) {
        let wait = ROOT_HASH_INTERVAL.mul_f64(0.75 + self.random.f64() / 2.0);
        self.next_broadcast = Some(now + wait);
        self.solicit_interval = None;
    }

    fn report(&self, state: &ReplicaState) -> RootHashReport {
        RootHashReport {
            root_hash: state.table.root_hash(),
            has_changes: state.table.changes().next().is_some(),
            has_joined: state.has_joined(),
            is_in_range: self.hold_reason == HoldReason::InRange,
            wants_reply: false,
        }
    }
}
