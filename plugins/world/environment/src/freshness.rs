//! Keeps an object's copies alike. An owner's messages may be lost, and its saved states travel on
//! another channel, so either can overtake the other. This decides what is still news, and when
//! the owner saves.

use madake_module::Time;
use madake_world::{PeerId, channels::Envelope};
use std::time::Duration;

/// The owner saves this long after its last message, so that an object that has stopped ends up
/// the same everywhere.
const QUIET: Duration = Duration::from_millis(250);
/// It also saves this often while messages flow.
const LONGEST_UNSAVED: Duration = Duration::from_secs(2);

/// A moment on one peer's clock.
type Stamp = (PeerId, Time);

#[derive(Default)]
pub(crate) struct Freshness {
    /// The owner's last word that this copy has taken in, or spoken.
    newest: Option<Stamp>,
    restored: Option<Stamp>,
    /// When the first and the last of the changes since the last save were made.
    unsaved: Option<(Time, Time)>,
}

impl Freshness {
    pub(crate) fn admit_message(&mut self, envelope: Envelope, owner: Option<PeerId>) -> bool {
        let Envelope { from, stamp, reliable, .. } = envelope;
        let is_saved = self.restored.is_some_and(|(peer, saved)| peer == from && stamp <= saved);
        let is_overtaken = self.is_overtaken(from, stamp);
        if Some(from) == owner && !is_overtaken {
            self.newest = Some((from, stamp));
        }
        !is_saved && (reliable || !is_overtaken)
    }

    pub(crate) fn admit_state(
        &mut self,
        author: PeerId,
        stamp: Time,
        owner: Option<PeerId>,
    ) -> bool {
        let has_heard_successor =
            Some(author) != owner && self.newest.is_some_and(|(peer, _)| Some(peer) == owner);
        let is_news = !has_heard_successor && !self.is_overtaken(author, stamp);
        if is_news {
            self.newest = Some((author, stamp));
            self.restored = self.newest;
        }
        is_news
    }

    fn is_overtaken(&self, from: PeerId, stamp: Time) -> bool {
        self.newest.is_some_and(|(peer, newest)| peer == from && stamp < newest)
    }

    /// This copy, the owner, has sent something.
    pub(crate) fn speak(&mut self, me: PeerId, now: Time) {
        self.newest = Some((me, now));
        self.change(now);
    }

    /// This copy, the owner, may differ from its saved state.
    pub(crate) fn change(&mut self, now: Time) {
        self.unsaved = Some((self.unsaved.map_or(now, |(first, _)| first), now));
    }

    pub(crate) fn save_due(&self) -> Option<Time> {
        self.unsaved.map(|(first, last)| (first + LONGEST_UNSAVED).min(last + QUIET))
    }

    /// Whether there was anything to save.
    pub(crate) fn take_unsaved(&mut self) -> bool {
        self.unsaved.take().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: PeerId = PeerId(1);
    const NEW: PeerId = PeerId(2);

    fn at(milliseconds: i64) -> Time {
        Time::from_nanos(milliseconds * 1_000_000)
    }

    fn message(from: PeerId, milliseconds: i64, reliable: bool) -> Envelope {
        Envelope { from, stamp: at(milliseconds), sent: at(0), reliable }
    }

    #[test]
    fn nothing_takes_a_copy_back_in_time() {
        let mut copy = Freshness::default();
        assert!(copy.admit_message(message(OLD, 20, false), Some(OLD)));
        assert!(!copy.admit_message(message(OLD, 10, false), Some(OLD)));
        assert!(copy.admit_message(message(OLD, 10, true), Some(OLD)), "a repair still counts");
        assert!(!copy.admit_state(OLD, at(15), Some(OLD)));
        assert!(copy.admit_state(OLD, at(40), Some(OLD)));
        assert!(!copy.admit_message(message(OLD, 30, true), Some(OLD)), "it is in the state");

        assert!(copy.admit_message(message(NEW, 5, false), Some(NEW)));
        assert!(!copy.admit_state(OLD, at(50), Some(NEW)));
    }

    #[test]
    fn an_owner_saves_when_it_falls_quiet_and_now_and_then_before() {
        let mut copy = Freshness::default();
        copy.speak(OLD, at(0));
        assert_eq!(copy.save_due(), Some(at(250)));
        copy.speak(OLD, at(1900));
        assert_eq!(copy.save_due(), Some(at(2000)));
        assert!(copy.take_unsaved() && copy.save_due().is_none());
    }
}
