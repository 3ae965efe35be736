//! Tracks whether the local participant is active or passive, which is half of its `Role`.

use madake_module::Time;
use std::time::Duration;

/// Counts the local participant as active for a while after each message of one of its objects.
#[derive(Default)]
pub struct ActivityTimer {
    last_action: Option<Time>,
}

impl ActivityTimer {
    /// How long a participant stays active after its last action.
    pub const ACTIVE_DURATION: Duration = Duration::from_secs(5);

    /// Records that a local object has sent a message.
    pub fn note_action(&mut self, now: Time) {
        self.last_action = Some(now);
    }

    /// Whether a local object has sent a message within [`Self::ACTIVE_DURATION`].
    pub fn is_active(&self, now: Time) -> bool {
        self.last_action.is_some_and(|time| now < time + Self::ACTIVE_DURATION)
    }
}
