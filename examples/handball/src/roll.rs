//! Who plays. A participant does by reporting a hand, again and again.

use madake_object::{PeerId, Time};
use std::collections::BTreeMap;
use std::time::Duration;

/// After this much silence a player is passed over, and after this much struck off.
const SUSPICION: Duration = Duration::from_millis(1500);
const SILENCE: Duration = Duration::from_secs(10);

pub(crate) struct Roll {
    heard: BTreeMap<PeerId, Time>,
    /// A copy that has only just come may not have heard everyone.
    since: Time,
}

impl Roll {
    pub(crate) fn new(now: Time) -> Self {
        Self { heard: BTreeMap::new(), since: now }
    }

    pub(crate) fn hear(&mut self, player: PeerId, now: Time) {
        self.heard.insert(player, now);
    }

    /// Strikes off at once those who have left the session.
    pub(crate) fn keep_only(&mut self, now: Time, is_present: impl Fn(PeerId) -> bool) {
        self.heard
            .iter_mut()
            .filter(|(id, _)| !is_present(**id))
            .for_each(|(_, heard)| *heard = now - SILENCE);
    }

    pub(crate) fn is_ready(&self, player: PeerId, now: Time) -> bool {
        self.heard.get(&player).is_some_and(|heard| now.since(*heard) < SUSPICION)
    }

    pub(crate) fn ready(&self, now: Time) -> impl Iterator<Item = PeerId> {
        self.heard.keys().copied().filter(move |id| self.is_ready(*id, now))
    }

    pub(crate) fn has_gone(&self, player: PeerId, now: Time) -> bool {
        now.since(*self.heard.get(&player).unwrap_or(&self.since)) >= SILENCE
    }
}
