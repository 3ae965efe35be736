//! Pacing and rate control for one reliable stream.
//!
//! There are no per-segment ACKs to go by. The rate halves when much of what was sent is NACKed,
//! and otherwise rises while the stream has more to send.

use madake_module::Time;
use std::time::Duration;

/// The lowest rate, in bytes a second.
pub(crate) const MIN_RATE: f64 = 64e3;
/// A new stream's rate, in bytes a second.
const INITIAL_RATE: f64 = 1e6;
/// The highest rate, in bytes a second.
const MAX_RATE: f64 = 8e6;
/// The most that is sent back to back. It fits a default socket buffer.
const BURST_BYTES: f64 = 32e3;
const ADAPTATION_INTERVAL: Duration = Duration::from_millis(250);
/// With one receiver, a NACKed share up to this is put down to the link and not to congestion.
const MAX_LOSS_ONE_RECEIVER: f64 = 0.35;
/// The NACKed share that is tolerated with several receivers, whose losses add up.
const MAX_LOSS_MANY_RECEIVERS: f64 = 0.6;
/// An interval with fewer segments than this says nothing about loss.
const MIN_SEGMENTS_FOR_LOSS: u64 = 12;

/// A leaky bucket whose rate adapts to loss.
pub(crate) struct Pacer {
    rate: f64,
    pub(crate) has_many_receivers: bool,
    /// When everything sent so far would have left at the present rate.
    drained_at: Time,
    interval: IntervalStats,
}

/// The segments sent and NACKed during one [`ADAPTATION_INTERVAL`].
#[derive(Default)]
struct IntervalStats {
    began: Time,
    sent: u64,
    nacked: u64,
    was_rate_limited: bool,
}

impl Default for Pacer {
    fn default() -> Self {
        Self {
            rate: INITIAL_RATE,
            has_many_receivers: false,
            drained_at: Time::default(),
            interval: IntervalStats::default(),
        }
    }
}

impl Pacer {
    pub(crate) fn allows(&self, now: Time) -> bool {
        self.drained_at <= now + self.time_for(BURST_BYTES)
    }

    /// When the bucket has room for half a burst.
    pub(crate) fn resume_at(&self) -> Time {
        self.drained_at - self.time_for(BURST_BYTES / 2.0)
    }

    /// Accounts for one segment that is being sent.
    pub(crate) fn spend(&mut self, now: Time, bytes: usize) {
        if now.since(self.interval.began) >= ADAPTATION_INTERVAL {
            self.adapt();
            self.interval = IntervalStats { began: now, ..IntervalStats::default() };
        }
        self.drained_at = self.drained_at.max(now) + self.time_for(bytes as f64);
        self.interval.sent += 1;
        self.interval.was_rate_limited |= !self.allows(now);
    }

    pub(crate) fn note_nacked(&mut self, segments: usize) {
        self.interval.nacked += segments as u64;
    }

    fn adapt(&mut self) {
        let IntervalStats { sent, nacked, was_rate_limited, .. } = self.interval;
        let tolerated =
            if self.has_many_receivers { MAX_LOSS_MANY_RECEIVERS } else { MAX_LOSS_ONE_RECEIVER };
        if sent >= MIN_SEGMENTS_FOR_LOSS && nacked as f64 > sent as f64 * tolerated {
            self.rate = (self.rate / 2.0).max(MIN_RATE);
        } else if was_rate_limited {
            self.rate = (self.rate * 1.5).min(MAX_RATE);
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
        let rates = [0, 100].map(|nacked| {
            let mut pacer = Pacer::default();
            for interval in 0..20 {
                for _ in 0..100 {
                    pacer.spend(Time::default() + ADAPTATION_INTERVAL * interval, 100_000);
                }
                pacer.note_nacked(nacked);
            }
            pacer.rate
        });
        assert_eq!(rates, [8e6, 64e3]);
    }
}
