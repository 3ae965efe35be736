//! Monotonic time, in nanoseconds, as the kernel gives it to modules.

use serde::{Deserialize, Serialize};
use std::ops::{Add, Sub};
use std::time::Duration;
#[cfg(not(all(target_family = "wasm", feature = "kernel")))]
use std::time::Instant;
#[cfg(all(target_family = "wasm", feature = "kernel"))]
use web_time::Instant;

/// An instant on this process's monotonic clock. Each process has its own origin, so instants from
/// different processes cannot be compared.
///
/// Arithmetic saturates, so no time that a peer claims can cause a panic.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub struct Time(i64);

impl Time {
    /// The instant `nanos` nanoseconds after the clock's origin, or before it if negative.
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the clock's origin.
    pub const fn as_nanos(self) -> i64 {
        self.0
    }

    /// Seconds from `earlier` to this instant; negative if `earlier` is later.
    #[inline]
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.saturating_sub(earlier.0) as f64 * 1e-9
    }

    /// The time from `earlier` to this instant; zero if `earlier` is later.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

#[inline]
fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

/// Reads the kernel's clock from any thread.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    set_at: Instant,
    set_to: Time,
}

impl Clock {
    /// Creates a running clock that reads `now` at this moment.
    pub fn starting_at(now: Time) -> Self {
        Self { set_at: Instant::now(), set_to: now }
    }

    /// Reads the current time.
    pub fn now(&self) -> Time {
        self.set_to + self.set_at.elapsed()
    }
}
