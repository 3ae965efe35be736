//! Pairs the kernel's monotonic clock with wall-clock time, for output that other programs read.

use madake_module::{Clock, Time};
use web_time::{Duration, UNIX_EPOCH};

/// One instant, on the kernel's clock and as Unix time.
#[derive(Clone, Copy, Debug)]
pub struct ClockReading {
    /// The instant on the kernel's clock, at which motions are evaluated.
    pub now: Time,
    /// The instant as the time since the Unix epoch.
    pub unix: Duration,
}

impl ClockReading {
    /// Reads `clock` and the wall clock together. It takes a running clock because `Host::now`
    /// stands still during a turn, and so would lag behind the wall clock.
    pub fn of(clock: Clock) -> Self {
        Self { now: clock.now(), unix: UNIX_EPOCH.elapsed().unwrap_or_default() }
    }
}
