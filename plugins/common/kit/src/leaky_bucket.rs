//! A rate limit that allows bursts.

use madake_module::Time;
use std::time::Duration;

/// A leaky bucket that holds time, and drains one second each second.
#[derive(Default)]
pub struct LeakyBucket {
    empty_at: Option<Time>,
}

impl LeakyBucket {
    /// Whether it holds more than `capacity`.
    pub fn exceeds(&self, now: Time, capacity: Duration) -> bool {
        self.empty_at.is_some_and(|time| time > now + capacity)
    }

    /// Adds `cost`, however much it holds.
    pub fn charge(&mut self, now: Time, cost: Duration) {
        self.empty_at = Some(self.empty_at.map_or(now, |time| time.max(now)) + cost);
    }

    /// Adds `cost` unless it holds more than `capacity`, and returns whether it did.
    pub fn admit(&mut self, now: Time, cost: Duration, capacity: Duration) -> bool {
        let has_room = !self.exceeds(now, capacity);
        if has_room {
            self.charge(now, cost);
        }
        has_room
    }
}
