use madake_module::Time;

const MILLION: i128 = 1_000_000;
/// Twice what a poor crystal manages, in parts per million.
const WORST_SKEW: i128 = 200;
const DAY_IN_NANOS: i64 = 86_400_000_000_000;

/// A machine's clock, which counts from elsewhere and at another rate than the true time.
#[derive(Clone, Copy)]
pub(super) struct SkewedClock {
    origin: i64,
    ticks_per_million: i128,
}

impl SkewedClock {
    pub(super) fn draw(random: &mut fastrand::Rng) -> Self {
        Self {
            origin: random.i64(0..DAY_IN_NANOS),
            ticks_per_million: MILLION + random.i128(-WORST_SKEW..=WORST_SKEW),
        }
    }

    pub(super) fn read(self, time: Time) -> Time {
        Time::from_nanos(
            self.origin + (i128::from(time.as_nanos()) * self.ticks_per_million / MILLION) as i64,
        )
    }

    /// A true time at which it has just reached `reading`.
    pub(super) fn time_of(self, reading: Time) -> Time {
        let nanos = (i128::from(reading.as_nanos()) - i128::from(self.origin)) * MILLION
            / self.ticks_per_million
            + 1;
        Time::from_nanos(nanos.try_into().unwrap_or(i64::MAX))
    }
}
