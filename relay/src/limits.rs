//! What a relay allows each host, session and connection.

use std::time::{Duration, Instant};

/// The limits that a relay's administrator sets.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The most sessions that one key may have on the relay.
    pub sessions_per_host: usize,
    /// The most connections to one session.
    pub members: usize,
    /// The most bytes of bundles for one session.
    pub storage_bytes: u64,
    /// The most bytes a second that one connection may broadcast.
    pub broadcast_rate: f64,
    /// A session that nobody has used for this long is deleted.
    pub lifetime: Duration,
}

/// Limits a rate of bytes, and allows a burst of two seconds' worth.
pub(crate) struct TokenBucket {
    rate: f64,
    /// Negative while more has been taken than the rate allows.
    tokens: f64,
    refilled: Instant,
}

impl TokenBucket {
    const BURST_SECONDS: f64 = 2.0;

    pub(crate) fn new(rate: f64, now: Instant) -> Self {
        Self { rate, tokens: rate * Self::BURST_SECONDS, refilled: now }
    }

    fn refill(&mut self, now: Instant) {
        let earned = now.duration_since(self.refilled).as_secs_f64() * self.rate;
        self.tokens = (self.tokens + earned).min(self.rate * Self::BURST_SECONDS);
        self.refilled = now;
    }

    /// Takes `bytes` if the bucket has them.
    pub(crate) fn try_take(&mut self, bytes: usize, now: Instant) -> bool {
        self.refill(now);
        let has_them = self.tokens >= bytes as f64;
        if has_them {
            self.tokens -= bytes as f64;
        }
        has_them
    }

    /// Takes `bytes`, and returns how long the caller must pause to keep to the rate.
    pub(crate) fn take(&mut self, bytes: usize, now: Instant) -> Duration {
        self.refill(now);
        self.tokens -= bytes as f64;
        Duration::from_secs_f64((-self.tokens).max(0.0) / self.rate)
    }
}
