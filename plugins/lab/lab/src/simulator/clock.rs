//! A simulated machine's clock, with an offset and a skew from the true time.

use madake_module::Time;

const MILLION: i128 = 1_000_000;
/// The largest random clock skew, in parts per million: twice that of a poor crystal.
const MAX_SKEW_PPM: i32 = 200;
const DAY_IN_NANOS: i64 = 86_400_000_000_000;

/// A clock with its own epoch and rate. The default clock shows the true time.
#[derive(Clone, Copy, Default)]
pub(crate) struct SkewedClock {
    /// The clock's reading at true time zero, in nanoseconds.
    origin: i64,
    /// How much faster than the true time the clock runs, in parts per million.
    skew: i32,
}

impl SkewedClock {
    /// A clock with a random offset of up to a day. Its skew is random too, unless `skew` is given.
    pub(crate) fn random(random: &mut fastrand::Rng, skew: Option<i32>) -> Self {
        Self {
            origin: random.i64(0..DAY_IN_NANOS),
            skew: skew.unwrap_or_else(|| random.i32(-MAX_SKEW_PPM..=MAX_SKEW_PPM)),
        }
    }

    /// The clock's reading at the true time `time`.
    pub(crate) fn read(self, time: Time) -> Time {
        Time::from_nanos(
            self.origin + (i128::from(time.as_nanos()) * self.ticks_per_million() / MILLION) as i64,
        )
    }

    /// The inverse of [`read`](Self::read), rounded up: a true time at which the clock has reached
    /// `reading`.
    pub(crate) fn time_of(self, reading: Time) -> Time {
        let nanos = (i128::from(reading.as_nanos()) - i128::from(self.origin)) * MILLION
            / self.ticks_per_million()
            + 1;
        Time::from_nanos(nanos.try_into().unwrap_or(i64::MAX))
    }

    fn ticks_per_million(self) -> i128 {
        MILLION + i128::from(self.skew)
    }
}
