//! Failure detection for players. A participant plays by sending the pose of a hand repeatedly, and
//! each pose serves as a heartbeat.

use madake_object::{PeerId, Time};
use std::collections::BTreeMap;
use std::time::Duration;

/// A player who has been silent for this long has their turn skipped.
const SKIP_TURN_TIMEOUT: Duration = Duration::from_millis(1500);
/// A player who has been silent for this long is removed from the game, with their score.
const PLAYER_TIMEOUT: Duration = Duration::from_secs(10);

/// When each player's last heartbeat arrived.
pub(crate) struct PlayerLiveness {
    last_heard: BTreeMap<PeerId, Time>,
    /// When this copy was created. A player who has not been heard yet times out counting from
    /// then.
    since: Time,
}

impl PlayerLiveness {
    pub(crate) fn new(now: Time) -> Self {
        Self { last_heard: BTreeMap::new(), since: now }
    }

    pub(crate) fn record_heartbeat(&mut self, player: PeerId, now: Time) {
        self.last_heard.insert(player, now);
    }

    /// Times out, at once, the players who have left the session.
    pub(crate) fn expire_absent(&mut self, now: Time, is_present: impl Fn(PeerId) -> bool) {
        for (player, last_heard) in &mut self.last_heard {
            if !is_present(*player) {
                *last_heard = now - PLAYER_TIMEOUT;
            }
        }
        // From this time on, a player with no entry counts as timed out too.
        if now.since(self.since) >= PLAYER_TIMEOUT {
            self.last_heard.retain(|player, _| is_present(*player));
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
