use madake_module::Time;

const MILLION: i128 = 1_000_000;
/// Twice what a poor crystal manages, in parts per million.
const MAX_SKEW_PPM: i32 = 200;
const DAY_IN_NANOS: i64 = 86_400_000_000_000;

/// A machine's clock, which counts from elsewhere and at another rate than the true time. The
/// default shows the true time.
#[derive(Clone, Copy, Default)]
pub(crate) struct SkewedClock {
    origin: i64,
    /// In parts per million.
    skew: i32,
}

impl SkewedClock {
    pub(crate) fn random(random: &mut fastrand::Rng, skew: Option<i32>) -> Self {
        Self {
            origin: random.i64(0..DAY_IN_NANOS),
            skew: skew.unwrap_or_else(|| random.i32(-MAX_SKEW_PPM..=MAX_SKEW_PPM)),
        }
    }

    pub(crate) fn read(self, time: Time) -> Time {
        Time::from_nanos(
            self.origin + (i128::from(time.as_nanos()) * self.ticks_per_million() / MILLION) as i64,
        )
    }

    /// A true time at which it has just reached `reading`.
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
