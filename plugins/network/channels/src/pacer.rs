//! How fast one reliable stream sends. With no acknowledgements to go by, it slows down when much
//! of what it sent is asked for again, and otherwise speeds up while it has more to send.

use madake_module::Time;
use std::time::Duration;

/// In bytes a second.
const SLOWEST: f64 = 64e3;
const AT_FIRST: f64 = 1e6;
const FASTEST: f64 = 8e6;
/// In bytes. It fits a default socket buffer.
const BURST: f64 = 32e3;
const PERIOD: Duration = Duration::from_millis(250);
/// Less loss than this is put down to the link and not to us.
const TOLERATED_LOSS: f64 = 0.35;
/// The same for several receivers, whose losses add up.
const TOLERATED_LOSS_OF_MANY: f64 = 0.6;
/// Fewer segments than this in a period say nothing about the link.
const LEAST_SAMPLE: u64 = 12;

pub(crate) struct Pacer {
    rate: f64,
    pub(crate) has_many_receivers: bool,
    /// When all that was sent would have left at that rate.
    drained: Time,
    period: Period,
}

#[derive(Default)]
struct Period {
    began: Time,
    sent: u64,
    requested: u64,
    was_held_up: bool,
}

impl Default for Pacer {
    fn default() -> Self {
        Self {
            rate: AT_FIRST,
            has_many_receivers: false,
            drained: Time::default(),
            period: Period::default(),
        }
    }
}

impl Pacer {
    pub(crate) fn allows(&self, now: Time) -> bool {
        self.drained <= now + self.time_for(BURST)
    }

    /// When half a burst may go.
    pub(crate) fn resumption(&self) -> Time {
        self.drained - self.time_for(BURST / 2.0)
    }

    pub(crate) fn spend(&mut self, now: Time, bytes: usize) {
        if now.since(self.period.began) >= PERIOD {
            self.adapt();
            self.period = Period { began: now, ..Period::default() };
        }
        self.drained = self.drained.max(now) + self.time_for(bytes as f64);
        self.period.sent += 1;
        self.period.was_held_up |= !self.allows(now);
    }

    pub(crate) fn note_requested(&mut self, segments: usize) {
        self.period.requested += segments as u64;
    }

    fn adapt(&mut self) {
        let Period { sent, requested, was_held_up, .. } = self.period;
        let tolerated =
            if self.has_many_receivers { TOLERATED_LOSS_OF_MANY } else { TOLERATED_LOSS };
        if sent >= LEAST_SAMPLE && requested as f64 > sent as f64 * tolerated {
            self.rate = (self.rate / 2.0).max(SLOWEST);
        } else if was_held_up {
            self.rate = (self.rate * 1.5).min(FASTEST);
        }
    }

    fn time_for(&self, bytes: f64) -> Duration {
        Duration::from_secs_f64(bytes / self.rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_goes_as_far_as_its_bounds_and_no_further() {
        let rates = [0, 100].map(|requested| {
            let mut pacer = Pacer::default();
            for period in 0..20 {
                (0..100).for_each(|_| pacer.spend(Time::default() + PERIOD * period, 100_000));
                pacer.note_requested(requested);
            }
            pacer.rate
        });
        assert_eq!(rates, [8e6, 64e3]);
    }
}
