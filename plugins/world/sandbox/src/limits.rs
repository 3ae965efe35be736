//! The resource limits of a guest, which is one sandboxed module with all its objects and
//! libraries.

use madake_module::{Result, Time};
use madake_object::{MAX_CONTROLS, MAX_PARTS, MAX_TIMERS, MAX_WEIGHTS};
use std::fmt;

/// A maximum, and the words for its unit in the error message. A guest that exceeds a limit is
/// stopped.
#[derive(Clone, Copy)]
pub(crate) struct Limit(pub(crate) u64, &'static str);

pub(crate) const EVENT_INSTRUCTIONS: Limit = Limit(4_000_000_000, "instructions for one event");
pub(crate) const MEMORY: Limit = Limit(32 << 20, "bytes of memory");
pub(crate) const TABLE: Limit = Limit(100_000, "entries in a table");
pub(crate) const UNINTERRUPTED_TIME: Limit = Limit(100, "ms of work that cannot be suspended");
pub(crate) const LIBRARIES: Limit = Limit(8, "libraries");
pub(crate) const OUTPUT: Limit = Limit(4 << 20, "bytes of output for one event");
pub(crate) const EFFECTS: Limit = Limit(16_384, "effects of one event");
pub(crate) const BACKLOG: Limit = Limit(64 << 20, "bytes of events that wait for it");
pub(crate) const PARTS: Limit = Limit(MAX_PARTS as u64, "parts of one object");
pub(crate) const ALL_PARTS: Limit = Limit(65_536, "parts in all");
pub(crate) const SHAPES: Limit = Limit(64 << 20, "bytes of shapes");
pub(crate) const TARGETS: Limit = Limit(MAX_WEIGHTS as u64, "morph targets");
pub(crate) const TIMERS: Limit = Limit(MAX_TIMERS as u64, "timers of one object");
pub(crate) const CONTROLS: Limit = Limit(MAX_CONTROLS as u64, "controls of one object");
pub(crate) const TEXT: Limit = Limit(2048, "bytes in a line of text");

pub(crate) const INSTRUCTIONS: RateLimit =
    RateLimit::new(Limit(600_000_000, "instructions"), 5_000_000_000);
pub(crate) const SENT: RateLimit = RateLimit::new(Limit(2_000_000, "bytes sent"), 2_500_000);
pub(crate) const SAVED: RateLimit = RateLimit::new(Limit(2_000_000, "bytes saved"), 32_000_000);
pub(crate) const LOG: RateLimit = RateLimit::new(Limit(10, "lines logged"), 1000);
pub(crate) const SOUNDS: RateLimit = RateLimit::new(Limit(200, "sounds"), 2000);

impl Limit {
    /// The limit on call depth, for a program whose longest function has `longest` bytes.
    ///
    /// The engine charges fuel for a function on entry, so nothing can suspend a guest while it
    /// returns through a deep stack. This limit keeps that unwinding short.
    pub(crate) fn on_depth(longest: usize) -> Self {
        Self(((64 << 20) / longest.max(1) as u64).min(1000), "nested calls")
    }

    pub(crate) fn check(self, amount: impl TryInto<u64>) -> Result<()> {
        match amount.try_into() {
            Ok(amount) if amount <= self.0 => Ok(()),
            _ => Err(self.to_string().into()),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it passed the limit of {} {}", self.0, self.1)
    }
}

/// A leaky-bucket rate limit: a steady rate per second, and a capacity for bursts.
pub(crate) struct RateLimit {
    per_second: Limit,
    burst: u64,
    /// How much of the burst capacity was in use at `updated_at`.
    level: f64,
    updated_at: Time,
}

impl RateLimit {
    const fn new(per_second: Limit, burst: u64) -> Self {
        Self { per_second, burst, level: 0.0, updated_at: Time::from_nanos(0) }
    }

    /// Adds `amount` to the bucket, and fails if the bucket overflows.
    pub(crate) fn spend(&mut self, now: Time, amount: u64) -> Result<()> {
        let leaked = now.seconds_since(self.updated_at).max(0.0) * self.per_second.0 as f64;
        self.level = (self.level - leaked).max(0.0) + amount as f64;
        self.updated_at = now;
        if self.level > self.burst as f64 {
            return Err(format!("{} a second", self.per_second).into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_rate_limit_allows_one_burst_and_its_steady_rate_and_no_more_after_idling() {
        let (mut lines, at) = (LOG, |seconds| Time::default() + Duration::from_secs(seconds));
        lines.spend(at(0), 1000).unwrap();
        for second in 1..1000 {
            lines.spend(at(second), 10).unwrap();
        }
        let error = lines.spend(at(1_000_000), 1001).unwrap_err();
        assert_eq!(error.to_string(), "it passed the limit of 10 lines logged a second");
    }
}
