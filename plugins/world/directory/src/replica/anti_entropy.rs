//! Fingerprints, by which participants find that their copies differ.
//!
//! A whole session compares after a departure. In a cell nobody knows who else has it, so whoever
//! comes or leaves hails the rest, and somebody compares every few seconds. In both, one who has
//! just heard its own fingerprint keeps quiet.

use super::Replica;
use crate::message::{DirectoryMessage, RootHashReport};
use crate::table::stable_hash;
use madake_module::Time;
use madake_world::{PeerId, cells::Cell, channels::Delivery};
use std::time::Duration;

/// How long after a departure a whole session compares. By then the heir has had its say.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// In a crowd, twice as many take their turn in each such time.
const STAGGER: Duration = Duration::from_millis(200);
/// Copies that are being changed differ all the time, so a crowd compares only so often in a round.
const MAX_OVERHEARD: u8 = 4;
/// Hails are repeated, for they are dropped until their sender has been challenged.
const FIRST_INTERVAL: Duration = Duration::from_millis(150);
const STEADY_INTERVAL: Duration = Duration::from_secs(10);
const LONGEST_REPLY: Duration = Duration::from_millis(100);
/// A keeper is relieved no sooner, since two who leave together would each rely on the other.
const KEEPING_TIME: Duration = Duration::from_secs(1);

/// Why we hold a cell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HoldReason {
    Near,
    /// It is out of range, since this time.
    Keeping(Time),
    /// Somebody else has all that we have of it.
    Relieved,
}

pub(crate) struct AntiEntropy {
    tenure: HoldReason,
    due: Option<Time>,
    /// While we hail: the time between the next hail and the one after.
    hailing: Option<Duration>,
    /// Since `due` was set.
    overheard: u8,
    random: fastrand::Rng,
}

impl AntiEntropy {
    pub(super) fn new(me: PeerId, cell: Cell, now: Time) -> Self {
        let random = fastrand::Rng::with_seed(stable_hash(&(me, cell, now)));
        let mut this =
            Self { tenure: HoldReason::Near, due: None, hailing: None, overheard: 0, random };
        if cell != Cell::WHOLE {
            this.hail(now);
        }
        this
    }

    pub(crate) fn is_near(&self) -> bool {
        self.tenure == HoldReason::Near
    }

    pub(crate) fn is_relieved(&self) -> bool {
        self.tenure == HoldReason::Relieved
    }

    pub(crate) fn approach(&mut self) {
        self.tenure = HoldReason::Near;
    }

    /// The cell is out of range, and we may be the only one who has what is in it now.
    pub(crate) fn keep(&mut self, now: Time) {
        (self.tenure, self.due) = (HoldReason::Keeping(now), Some(now + KEEPING_TIME));
        self.hailing = Some(FIRST_INTERVAL);
    }

    pub(super) fn hail(&mut self, now: Time) {
        (self.due, self.hailing) = (Some(now), Some(FIRST_INTERVAL));
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.due
    }

    fn rest(&mut self, now: Time) {
        let wait = STEADY_INTERVAL.mul_f64(0.75 + self.random.f64() / 2.0);
        (self.due, self.hailing) = (Some(now + wait), None);
    }
}

impl Replica {
    /// Whether anything here should outlast those who are near it.
    pub(crate) fn is_worth_keeping(&self) -> bool {
        self.table.changes().any(|(_, entry)| !entry.is_personal)
    }

    /// Whether a user has changed any of that. Whoever passes adopts, and leaves a trace.
    pub(crate) fn is_edited(&self) -> bool {
        self.table.changes().any(|(_, it)| {
            let is_changed = it.removed || it.claim.term.actions > 0 || it.edition() > Some((0, 0));
            is_changed && !it.is_personal
        })
    }

    pub(super) fn compare_later(&mut self, now: Time) {
        if self.table.cell == Cell::WHOLE && self.anti_entropy.due.is_none() {
            let rank = if self.is_large { self.present.range(..self.me).count() } else { 0 };
            self.anti_entropy.due = Some(now + SETTLING_TIME + STAGGER * (rank + 1).ilog2());
            self.anti_entropy.overheard = 0;
        }
    }

    pub(super) fn handle_comparison(&mut self, now: Time, from: PeerId, theirs: RootHashReport) {
        let ours = self.comparison();
        let (is_same, state) = (theirs.root_hash == ours.root_hash, &mut self.anti_entropy);
        if !is_same && theirs.has_changes {
            self.snapshot.ask_for_all(from);
        }
        if self.table.cell == Cell::WHOLE {
            state.overheard = state.overheard.saturating_add(1);
            state.due.take_if(|_| self.is_large && (is_same || state.overheard >= MAX_OVERHEARD));
            return;
        }
        let is_echo = is_same && theirs.has_joined;
        if let HoldReason::Keeping(since) = state.tenure
            && is_echo
            && now >= since + KEEPING_TIME
            && (theirs.is_near || from < self.me)
        {
            state.tenure = HoldReason::Relieved;
        }
        let has_answer = if is_same { !theirs.is_near && ours.is_near } else { ours.has_changes };
        if theirs.wants_reply && has_answer && ours.has_joined {
            let soon = now + LONGEST_REPLY.mul_f64(state.random.f64());
            state.due = state.due.into_iter().chain([soon]).min();
        } else if is_echo && theirs.is_near && ours.is_near {
            state.rest(now);
            self.join();
        }
    }

    pub(super) fn compare(&mut self, now: Time) {
        if self.anti_entropy.due.take_if(|time| *time <= now).is_none() {
            return;
        }
        let ours = self.comparison();
        if self.table.cell == Cell::WHOLE {
            return self.send(Delivery::Reliable, &DirectoryMessage::RootHash(ours));
        }
        let is_seeking = if ours.is_near { !ours.has_joined } else { self.is_worth_keeping() };
        let state = &mut self.anti_entropy;
        let wants_reply = is_seeking || ours.is_near && state.hailing == Some(FIRST_INTERVAL);
        match state.hailing.filter(|interval| wants_reply && *interval < STEADY_INTERVAL) {
            Some(wait) => (state.due, state.hailing) = (Some(now + wait), Some(wait * 2)),
            None => state.rest(now),
        }
        if wants_reply || ours.has_changes && ours.is_near {
            self.send(
                Delivery::Unreliable,
                &DirectoryMessage::RootHash(RootHashReport { wants_reply, ..ours }),
            );
        }
    }

    fn comparison(&self) -> RootHashReport {
        RootHashReport {
            root_hash: self.table.root_hash(),
            has_changes: self.table.changes().next().is_some(),
            has_joined: self.has_joined(),
            is_near: self.anti_entropy.is_near(),
            wants_reply: false,
        }
    }
}
