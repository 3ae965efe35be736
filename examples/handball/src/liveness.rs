//! Who plays. A participant does by reporting a hand, again and again.

use madake_object::{PeerId, Time};
use std::collections::BTreeMap;
use std::time::Duration;

/// After this much silence a player is passed over, and after this much struck off.
const SKIP_TURN_TIMEOUT: Duration = Duration::from_millis(1500);
const PLAYER_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct PlayerLiveness {
    last_heard: BTreeMap<PeerId, Time>,
    /// A copy that has only just come may not have heard everyone.
    since: Time,
}

impl PlayerLiveness {
    pub(crate) fn new(now: Time) -> Self {
        Self { last_heard: BTreeMap::new(), since: now }
    }

    pub(crate) fn record_heartbeat(&mut self, player: PeerId, now: Time) {
        self.last_heard.insert(player, now);
    }

    /// Strikes off at once those who have left the session.
    pub(crate) fn expire_absent(&mut self, now: Time, is_present: impl Fn(PeerId) -> bool) {
        for (player, last_heard) in &mut self.last_heard {
            if !is_present(*player) {
                *last_heard = now - PLAYER_TIMEOUT;
            }
        }
    }

    pub(crate) fn is_active(&self, player: PeerId, now: Time) -> bool {
        self.last_heard
            .get(&player)
            .is_some_and(|last_heard| now.since(*last_heard) < SKIP_TURN_TIMEOUT)
    }

    pub(crate) fn active_players(&self, now: Time) -> impl Iterator<Item = PeerId> {
        self.last_heard.keys().copied().filter(move |id| self.is_active(*id, now))
    }

    pub(crate) fn has_timed_out(&self, player: PeerId, now: Time) -> bool {
        now.since(*self.last_heard.get(&player).unwrap_or(&self.since)) >= PLAYER_TIMEOUT
    }
}
