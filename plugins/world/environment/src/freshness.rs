//! Keeps an object's copies alike. An owner's messages may be lost, its saved states travel on
//! another channel, and for a while there may be two owners. This decides what is still news, when
//! the owner saves, and when a copy goes back to the saved state.

use crate::alarms::earliest;
use madake_module::Time;
use madake_world::PeerId;
use madake_world::directory::{Term, Version};
use std::time::Duration;

/// The owner saves this long after its last message, so that an object that has stopped ends up
/// the same everywhere.
const QUIET: Duration = Duration::from_millis(250);
/// It also saves this often while messages flow.
const LONGEST_UNSAVED: Duration = Duration::from_secs(2);
/// How long the directory has to bear out a message that did not come from the owner.
const DOUBT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Freshness {
    /// The last word of any owner that this copy has taken in, or spoken.
    newest: Option<Version>,
    restored: Option<Version>,
    /// When the first and the last of the changes since the last save were made.
    unsaved: Option<(Time, Time)>,
    /// When this copy last sent something, and how long that was after the time before.
    pace: Option<(Time, Duration)>,
    review_at: Option<Time>,
    /// Apart from that, so that a stream of other copies' messages cannot put it off for ever.
    claim_review_at: Option<Time>,
}

impl Freshness {
    /// For a message of somebody who took itself for the owner.
    pub(crate) fn admit_message(&mut self, version: Version, is_reliable: bool) -> bool {
        let is_saved =
            self.restored.is_some_and(|saved| saved.author == version.author && version <= saved);
        let is_overtaken = Some(version) < self.newest;
        self.newest = self.newest.max(Some(version));
        !is_saved && (is_reliable || !is_overtaken)
    }

    pub(crate) fn admit_state(&mut self, version: Version) -> bool {
        let is_news = Some(version) >= self.newest;
        if is_news {
            (self.newest, self.restored) = (Some(version), Some(version));
        }
        is_news
    }

    /// This copy, the owner, has sent or saved something.
    pub(crate) fn speak(&mut self, version: Version) {
        self.newest = self.newest.max(Some(version));
    }

    /// This copy, the owner, may differ from its saved state.
    pub(crate) fn change(&mut self, now: Time) {
        self.unsaved = Some((self.unsaved.map_or(now, |(first, _)| first), now));
    }

    /// This copy, the owner, has sent something where many are heard. A slow, steady stream is then
    /// not taken to end after every message.
    pub(crate) fn note_pace(&mut self, now: Time) {
        let pause = self.pace.map(|(last, _)| now.since(last)).filter(|it| *it < LONGEST_UNSAVED);
        self.pace = Some((now, pause.unwrap_or_default()));
    }

    /// This copy may have been changed by something that the owner will never hear of.
    pub(crate) fn doubt(&mut self, now: Time) {
        self.review_at = Some(now + DOUBT);
    }

    /// Somebody has spoken as the owner, of whose claim the directory knows nothing yet.
    pub(crate) fn doubt_claim(&mut self, now: Time) {
        self.claim_review_at = Some(now + DOUBT);
    }

    /// Whether it is time to go back to the saved state. A word from beyond the directory's `term`
    /// and `owner` no longer stands in the way: the claim behind it was lost with its author.
    pub(crate) fn take_review(&mut self, now: Time, term: Term, owner: Option<PeerId>) -> bool {
        let [of_message, of_claim] = [&mut self.review_at, &mut self.claim_review_at]
            .map(|review| review.take_if(|time| *time <= now).is_some());
        if of_claim {
            self.newest.take_if(|newest| (newest.term, Some(newest.author)) > (term, owner));
        }
        of_message || of_claim
    }

    pub(crate) fn save_due(&self) -> Option<Time> {
        let quiet = self.pace.map_or(QUIET, |(_, pause)| QUIET.max(pause * 3 / 2));
        self.unsaved.map(|(first, last)| (first + LONGEST_UNSAVED).min(last + quiet))
    }

    pub(crate) fn next_alarm(&self) -> Option<Time> {
        earliest([self.save_due(), self.review_at, self.claim_review_at])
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
    fn word(owner: u64, milliseconds: i64) -> Version {
        Version {
            term: Term { actions: owner, adoptions: 0 },
            author: PeerId(owner),
            stamp: at(milliseconds),
        }
    }

    #[test]
    fn nothing_takes_a_copy_back_in_time() {
        let mut copy = Freshness::default();
        assert!(copy.admit_message(word(1, 20), false));
        assert!(!copy.admit_message(word(1, 10), false));
        assert!(copy.admit_message(word(1, 10), true), "a repair still counts");
        assert!(!copy.admit_state(word(1, 15)));
        assert!(copy.admit_state(word(1, 40)));
        assert!(!copy.admit_message(word(1, 30), true), "it is in the state");
        assert!(copy.admit_message(word(2, 5), false));
        assert!(!copy.admit_state(word(1, 50)));
    }

    #[test]
    fn the_word_of_an_owner_whose_claim_was_lost_with_it_is_forgotten() {
        let (mut copy, saved) = (Freshness::default(), word(1, 0));
        assert!(copy.admit_message(word(2, 0), false));
        copy.doubt_claim(at(0));
        copy.doubt(at(2_000));
        assert!(
            !copy.take_review(at(2_999), saved.term, Some(saved.author))
                && !copy.admit_state(saved)
        );
        assert!(
            copy.take_review(at(3_000), saved.term, Some(saved.author)) && copy.admit_state(saved)
        );
    }

    #[test]
    fn an_owner_saves_when_it_falls_quiet_and_now_and_then_before() {
        let mut copy = Freshness::default();
        copy.change(at(0));
        assert_eq!(copy.save_due(), Some(at(250)));
        copy.change(at(1900));
        assert_eq!(copy.save_due(), Some(at(2000)));
        assert!(copy.take_unsaved() && copy.save_due().is_none());
    }
}
