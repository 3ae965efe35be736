//! The Trickle timer of RFC 6206, with a redundancy constant of 1. However many participants hold a
//! value, they broadcast it about once in each interval between them.

use madake_module::Time;
use std::time::Duration;

const MAX_INTERVAL: Duration = Duration::from_secs(30);

/// Says when to broadcast a value that all participants should have.
pub struct Trickle {
    interval: Duration,
    interval_end: Time,
    /// When to broadcast in this interval, unless somebody else does first.
    send_at: Option<Time>,
    random: fastrand::Rng,
}

impl Trickle {
    /// `seed` must differ between participants.
    pub fn new(now: Time, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { interval: MAX_INTERVAL, interval_end: now, send_at: None, random }
    }

    fn begin_interval(&mut self, now: Time, interval: Duration) {
        self.interval = interval;
        self.interval_end = now + interval;
        self.send_at = Some(now + interval.mul_f64(0.5 + self.random.f64() / 2.0));
    }

    /// Notes that somebody lacks the value.
    pub fn reset(&mut self, now: Time, min_interval: Duration) {
        if self.interval > min_interval {
            self.begin_interval(now, min_interval);
        }
    }

    /// Notes that somebody else has broadcast the value.
    pub fn suppress(&mut self) {
        self.send_at = None;
    }

    /// Returns whether to broadcast now.
    pub fn poll(&mut self, now: Time) -> bool {
        let is_due = self.send_at.take_if(|time| *time <= now).is_some();
        if self.interval_end <= now {
            self.begin_interval(now, MAX_INTERVAL.min(self.interval * 2));
        }
        is_due
    }

    /// When to [`poll`](Self::poll) next.
    pub fn deadline(&self) -> Time {
        self.send_at.unwrap_or(self.interval_end)
    }
}
