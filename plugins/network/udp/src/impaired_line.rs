//! A model of a bad network path: delay, jitter, loss, duplication, reordering and limited bandwidth.

use madake_kit::Impairment;
use madake_module::Time;
use std::time::Duration;

/// A line of limited bandwidth drops a datagram that would queue for longer than this (tail drop).
const MAX_QUEUE_DELAY: Duration = Duration::from_millis(200);
/// The most extra delay that a reordered datagram gets.
const MAX_REORDER_DELAY: Duration = Duration::from_millis(50);
/// The bytes of the IPv4 and UDP headers, which count against the bandwidth.
const HEADER_LENGTH: usize = 28;

/// One direction of an impaired network path. It computes when datagrams arrive, and stores none.
pub struct Line {
    /// The line's faults, which may be changed at any time.
    pub impairment: Impairment,
    random: fastrand::Rng,
    /// When the last queued datagram will have been transmitted.
    busy_until: Time,
}

impl Line {
    /// An idle line. `seed` seeds its random faults, unless `impairment` has a seed of its own.
    pub fn new(impairment: Impairment, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(impairment.seed.unwrap_or(seed));
        Self { impairment, random, busy_until: Time::from_nanos(i64::MIN) }
    }

    /// The arrival times of a datagram of `size` bytes that is sent at `now`: none if the datagram
    /// is lost, and two if it is duplicated.
    pub fn arrivals(&mut self, now: Time, size: usize) -> impl Iterator<Item = Time> {
        let Impairment { delay, jitter, loss, duplicate, reorder, rate, .. } = self.impairment;
        let has_room = self.busy_until.since(now) <= MAX_QUEUE_DELAY;
        if has_room {
            let seconds = rate.map_or(0.0, |rate| ((size + HEADER_LENGTH) * 8) as f64 / rate);
            self.busy_until = self.busy_until.max(now) + Duration::from_secs_f64(seconds);
        }
        let copies = if has_room && self.random.f64() >= loss {
            1 + u8::from(self.random.f64() < duplicate)
        } else {
            0
        };
        (0..copies).map(move |_| {
            let latency = (delay + jitter.mul_f64(2.0 * self.random.f64())).saturating_sub(jitter);
            let reorder_share = if self.random.f64() < reorder { self.random.f64() } else { 0.0 };
            self.busy_until + latency + MAX_REORDER_DELAY.mul_f64(reorder_share)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends 10,000 datagrams, one a millisecond. Returns the latency of each arrival, in milliseconds.
    fn latencies(impairment: &str) -> Vec<f64> {
        let mut line = Line::new(impairment.parse().unwrap(), 1);
        let sent = (0..10_000).map(|step| Time::from_nanos(step * 1_000_000));
        sent.flat_map(|now| {
            line.arrivals(now, 972).map(|at| at.seconds_since(now) * 1e3).collect::<Vec<_>>()
        })
        .collect()
    }

    #[test]
    fn each_fault_is_as_common_and_as_large_as_asked() {
        assert!((7_800..8_200).contains(&latencies("loss=20%").len()));
        assert!((10_900..11_100).contains(&latencies("duplicate=10%").len()));
        assert!(
            (400..600).contains(&latencies("reorder=5%").iter().filter(|ms| **ms > 0.0).count())
        );
        let jittered = latencies("delay=50ms,jitter=10ms");
        assert!(jittered.iter().all(|ms| (40.0..=60.0).contains(ms)));
        assert!((2_300..2_700).contains(&jittered.iter().filter(|ms| **ms < 45.0).count()));
    }

    #[test]
    fn a_slow_line_queues_a_little_and_drops_the_rest() {
        let passed = latencies("rate=800kbit");
        assert!((1_000..1_030).contains(&passed.len()));
        assert!(passed.iter().all(|ms| *ms <= 210.1));
    }
}
