//! Eventual consistency between the instances of one object.
//!
//! An owner's messages may be lost, its saved states travel on another channel, and for a while
//! there may be two owners. This file decides which messages and states are stale, when the owner
//! saves, and when an instance resynchronises with the saved state.

use crate::deadlines::earliest;
use madake_module::Time;
use madake_world::PeerId;
use madake_world::directory::{Term, Version};
use std::time::Duration;

/// The owner saves this long after its last change, so that an object that has stopped ends up the
/// same everywhere even if its last message was lost.
const SAVE_DEBOUNCE: Duration = Duration::from_millis(250);
/// The owner saves at least this often while an object keeps changing.
const MAX_SAVE_INTERVAL: Duration = Duration::from_secs(2);
/// The owner saves this long after an edit by its user at the latest, so that a crash loses less than
/// a second of work.
const MAX_EDIT_SAVE_DELAY: Duration = Duration::from_millis(600);
/// An instance restores the saved state this long after a message that did not come from the known
/// owner. The delay lets the directory confirm that message first.
const RESYNC_DELAY: Duration = Duration::from_secs(3);

/// The versions that one instance has seen, and its save and resynchronisation deadlines.
#[derive(Default)]
pub(crate) struct ConsistencyTracker {
    /// The newest version of any owner that this instance has received or produced.
    newest: Option<Version>,
    /// The version of the saved state that this instance last restored.
    restored: Option<Version>,
    /// The times of the first and the last change since the last save.
    unsaved: Option<(Time, Time)>,
    /// When the local user first changed the object since the last save.
    edited_at: Option<Time>,
    /// When this instance last sent a message, and the interval before that message.
    last_send: Option<(Time, Duration)>,
    /// When to restore the saved state, after a message from a non-owner.
    resync_at: Option<Time>,
    /// When to restore the saved state, after a message under an unconfirmed claim. It is separate
    /// from `resync_at`, so that a stream of non-owners' messages cannot postpone it for ever.
    claim_resync_at: Option<Time>,
    /// When to discard what unsigned messages have changed. `None` if none has since the last restore.
    discard_at: Option<Time>,
    /// Whether a tagged message has been delivered unverified since the last restore.
    has_unverified_tag: bool,
}

impl ConsistencyTracker {
    /// Returns whether to deliver a message whose sender claims to be the owner. A message is
    /// dropped if the restored state already includes it, or if it is unreliable and older than the
    /// newest version seen.
    pub(crate) fn admit_message(&mut self, version: Version, is_reliable: bool) -> bool {
        let is_saved =
            self.restored.is_some_and(|saved| saved.author == version.author && version <= saved);
        let is_stale = Some(version) < self.newest;
        self.newest = self.newest.max(Some(version));
        !is_saved && (is_reliable || !is_stale)
    }

    /// Returns whether to restore a saved state: only if no newer version has been seen.
    pub(crate) fn admit_state(&mut self, version: Version) -> bool {
        let is_current = Some(version) >= self.newest;
        if is_current {
            self.newest = Some(version);
            self.restored = Some(version);
            self.discard_at = None;
        }
        is_current
    }

    /// Records that a message which anybody could have forged has changed this instance.
    ///
    /// Only a message of the newest version postpones the discard. Otherwise a stream of honest messages
    /// would keep a forged version in force.
    pub(crate) fn note_unsigned_change(&mut self, now: Time, version: Option<Version>) {
        let is_newest = version.is_some() && version >= self.newest;
        if is_newest || self.discard_at.is_none() {
            self.discard_at = Some(now + RESYNC_DELAY);
        }
    }

    /// Records that the object has had a message which it takes to be an editor's, and which is
    /// unverified.
    pub(crate) fn note_unverified_tag(&mut self) {
        self.has_unverified_tag = true;
    }

    /// Returns whether the next saved state must replace the object's own, and clears that.
    pub(crate) fn take_revert(&mut self) -> bool {
        std::mem::take(&mut self.has_unverified_tag)
    }

    pub(crate) fn has_unsigned_changes(&self) -> bool {
        self.discard_at.is_some()
    }

    /// Whether the unsigned messages have stopped, and no saved state has confirmed them.
    pub(crate) fn has_stream_stopped(&self, now: Time) -> bool {
        self.discard_at.is_some_and(|time| time <= now)
    }

    /// Returns whether there were unsigned changes. If so it forgets their versions, which may be forged
    /// and would block every saved state.
    pub(crate) fn discard_unsigned_changes(&mut self) -> bool {
        let had_changes = self.discard_at.take().is_some();
        if had_changes {
            self.newest = None;
        }
        had_changes
    }

    /// Records that this instance, as the owner, has sent or saved `version`.
    pub(crate) fn record_own_version(&mut self, version: Version) {
        self.newest = self.newest.max(Some(version));
    }

    /// Records that this instance, as the owner, may differ from its saved state.
    pub(crate) fn mark_dirty(&mut self, now: Time) {
        self.unsaved = Some((self.unsaved.map_or(now, |(first, _)| first), now));
    }

    /// Records that the local user has changed the object.
    pub(crate) fn mark_edited(&mut self, now: Time) {
        self.edited_at.get_or_insert(now);
    }

    /// Returns whether the local user has changed the object since the last call.
    pub(crate) fn take_edit(&mut self) -> bool {
        self.edited_at.take().is_some()
    }

    /// Records the interval between the owner's messages, in a world with cells. The save debounce
    /// grows with that interval, so that a slow, steady stream is not saved after every message.
    pub(crate) fn record_send_interval(&mut self, now: Time) {
        let interval = self
            .last_send
            .map(|(last, _)| now.since(last))
            .filter(|interval| *interval < MAX_SAVE_INTERVAL);
        self.last_send = Some((now, interval.unwrap_or_default()));
    }

    /// Schedules a resynchronisation, because a non-owner's message may have changed this instance
    /// without reaching the owner.
    pub(crate) fn schedule_resync(&mut self, now: Time) {
        self.resync_at = Some(now + RESYNC_DELAY);
    }

    /// Schedules a resynchronisation, because a peer has sent as the owner under a claim that is
    /// not the directory's.
    pub(crate) fn schedule_claim_resync(&mut self, now: Time) {
        self.claim_resync_at = Some(now + RESYNC_DELAY);
    }

    /// Returns whether a resynchronisation is due, and clears it.
    ///
    /// `term` and `owner` are the directory's current claim. After an unconfirmed claim, a version
    /// newer than the directory's claim is forgotten: its claim was lost with its author, and it
    /// would otherwise block every saved state.
    pub(crate) fn take_resync(&mut self, now: Time, term: Term, owner: Option<PeerId>) -> bool {
        let of_message = self.resync_at.take_if(|time| *time <= now).is_some();
        let of_claim = self.claim_resync_at.take_if(|time| *time <= now).is_some();
        if of_claim {
            self.newest.take_if(|newest| (newest.term, Some(newest.author)) > (term, owner));
        }
        of_message || of_claim
    }

    /// When the owner should save, if it has unsaved changes.
    pub(crate) fn save_due(&self) -> Option<Time> {
        let debounce = self
            .last_send
            .map_or(SAVE_DEBOUNCE, |(_, interval)| SAVE_DEBOUNCE.max(interval * 3 / 2));
        let (first, last) = self.unsaved?;
        let for_edit = self.edited_at.map(|time| time + MAX_EDIT_SAVE_DELAY);
        earliest([Some(first + MAX_SAVE_INTERVAL), Some(last + debounce), for_edit])
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        earliest([self.save_due(), self.resync_at, self.claim_resync_at, self.discard_at])
    }

    /// Clears the dirty mark, and returns whether there were unsaved changes.
    pub(crate) fn take_unsaved(&mut self) -> bool {
        self.unsaved.take().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64) -> Time {
        Time::from_nanos(milliseconds * 1_000_000)
    }

    /// A version from the owner whose term and peer id both equal `owner`.
    fn version(owner: u64, milliseconds: i64) -> Version {
        Version {
            term: Term { actions: owner, adoptions: 0 },
            author: PeerId(owner),
            stamp: at(milliseconds),
        }
    }

    #[test]
    fn stale_messages_and_states_are_rejected() {
        let mut tracker = ConsistencyTracker::default();
        assert!(tracker.admit_message(version(1, 20), false));
        assert!(!tracker.admit_message(version(1, 10), false));
        assert!(tracker.admit_message(version(1, 10), true), "a repair still counts");
        assert!(!tracker.admit_state(version(1, 15)));
        assert!(tracker.admit_state(version(1, 40)));
        assert!(!tracker.admit_message(version(1, 30), true), "it is in the state");
        assert!(tracker.admit_message(version(2, 5), false));
        assert!(!tracker.admit_state(version(1, 50)));
    }

    #[test]
    fn the_version_of_an_owner_whose_claim_never_arrived_is_forgotten() {
        let (mut tracker, saved) = (ConsistencyTracker::default(), version(1, 0));
        assert!(tracker.admit_message(version(2, 0), false));
        tracker.schedule_claim_resync(at(0));
        tracker.schedule_resync(at(2_000));
        assert!(
            !tracker.take_resync(at(2_999), saved.term, Some(saved.author))
                && !tracker.admit_state(saved)
        );
        assert!(
            tracker.take_resync(at(3_000), saved.term, Some(saved.author))
                && tracker.admit_state(saved)
        );
    }

    #[test]
    fn honest_messages_do_not_keep_a_forged_version_in_force() {
        let mut tracker = ConsistencyTracker::default();
        let forged = version(1, 1_000_000);
        tracker.admit_message(forged, false);
        tracker.note_unsigned_change(at(0), Some(forged));
        tracker.note_unsigned_change(at(1000), Some(version(1, 1000)));
        tracker.note_unsigned_change(at(2000), None);
        assert!(tracker.has_stream_stopped(at(3000)));
    }

    #[test]
    fn saves_are_debounced_up_to_a_maximum_interval() {
        let mut tracker = ConsistencyTracker::default();
        tracker.mark_dirty(at(0));
        assert_eq!(tracker.save_due(), Some(at(250)));
        tracker.mark_dirty(at(1900));
        assert_eq!(tracker.save_due(), Some(at(2000)));
        assert!(tracker.take_unsaved() && tracker.save_due().is_none());
    }
}
