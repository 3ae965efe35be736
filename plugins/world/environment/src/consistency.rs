//! Keeps an object's copies alike. An owner's messages may be lost, its saved states travel on
//! another channel, and for a while there may be two owners. This decides what is still news, when
//! the owner saves, and when a copy goes back to the saved state.

use crate::deadlines::earliest;
use madake_module::Time;
use madake_world::PeerId;
use madake_world::directory::{Term, Version};
use std::time::Duration;

/// The owner saves this long after its last message, so that an object that has stopped ends up
/// the same everywhere.
const SAVE_DEBOUNCE: Duration = Duration::from_millis(250);
/// It also saves this often while messages flow.
const MAX_SAVE_INTERVAL: Duration = Duration::from_secs(2);
/// How long the directory has to bear out a message that did not come from the owner.
const RESYNC_DELAY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct ConsistencyTracker {
    /// The last word of any owner that this copy has taken in, or spoken.
    newest: Option<Version>,
    restored: Option<Version>,
    /// When the first and the last of the changes since the last save were made.
    unsaved: Option<(Time, Time)>,
    /// When this copy last sent something, and how long that was after the time before.
    last_send: Option<(Time, Duration)>,
    resync_at: Option<Time>,
    /// Apart from that, so that a stream of other copies' messages cannot put it off for ever.
    claim_resync_at: Option<Time>,
}

impl ConsistencyTracker {
    /// For a message of somebody who took itself for the owner.
    pub(crate) fn admit_message(&mut self, version: Version, is_reliable: bool) -> bool {
        let is_saved =
            self.restored.is_some_and(|saved| saved.author == version.author && version <= saved);
        let is_stale = Some(version) < self.newest;
        self.newest = self.newest.max(Some(version));
        !is_saved && (is_reliable || !is_stale)
    }

    pub(crate) fn admit_state(&mut self, version: Version) -> bool {
        let is_current = Some(version) >= self.newest;
        if is_current {
            (self.newest, self.restored) = (Some(version), Some(version));
        }
        is_current
    }

    /// This copy, the owner, has sent or saved something.
    pub(crate) fn record_own_version(&mut self, version: Version) {
        self.newest = self.newest.max(Some(version));
    }

    /// This copy, the owner, may differ from its saved state.
    pub(crate) fn mark_dirty(&mut self, now: Time) {
        self.unsaved = Some((self.unsaved.map_or(now, |(first, _)| first), now));
    }

    /// This copy, the owner, has sent something where many are heard. A slow, steady stream is then
    /// not taken to end after every message.
    pub(crate) fn record_send_interval(&mut self, now: Time) {
        let interval =
            self.last_send.map(|(last, _)| now.since(last)).filter(|it| *it < MAX_SAVE_INTERVAL);
        self.last_send = Some((now, interval.unwrap_or_default()));
    }

    /// This copy may have been changed by something that the owner will never hear of.
    pub(crate) fn schedule_resync(&mut self, now: Time) {
        self.resync_at = Some(now + RESYNC_DELAY);
    }

    /// Somebody has spoken as the owner, of whose claim the directory knows nothing yet.
    pub(crate) fn schedule_claim_resync(&mut self, now: Time) {
        self.claim_resync_at = Some(now + RESYNC_DELAY);
    }

    /// Whether it is time to go back to the saved state. A word from beyond the directory's `term`
    /// and `owner` no longer stands in the way: the claim behind it was lost with its author.
    pub(crate) fn take_resync(&mut self, now: Time, term: Term, owner: Option<PeerId>) -> bool {
        let [of_message, of_claim] = [&mut self.resync_at, &mut self.claim_resync_at]
            .map(|deadline| deadline.take_if(|time| *time <= now).is_some());
        if of_claim {
            self.newest.take_if(|newest| (newest.term, Some(newest.author)) > (term, owner));
        }
        of_message || of_claim
    }

    pub(crate) fn save_due(&self) -> Option<Time> {
        let debounce = self
            .last_send
            .map_or(SAVE_DEBOUNCE, |(_, interval)| SAVE_DEBOUNCE.max(interval * 3 / 2));
        self.unsaved.map(|(first, last)| (first + MAX_SAVE_INTERVAL).min(last + debounce))
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        earliest([self.save_due(), self.resync_at, self.claim_resync_at])
    }

    /// Whether there was anything to save.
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

    /// A word of the owner whose term and id are both `owner`.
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
    fn saves_are_debounced_up_to_a_maximum_interval() {
        let mut tracker = ConsistencyTracker::default();
        tracker.mark_dirty(at(0));
        assert_eq!(tracker.save_due(), Some(at(250)));
        tracker.mark_dirty(at(1900));
        assert_eq!(tracker.save_due(), Some(at(2000)));
        assert!(tracker.take_unsaved() && tracker.save_due().is_none());
    }
}
