use madake_kit::Impairment;
use madake_module::Time;
use std::time::Duration;

/// A line of limited bandwidth drops what would wait longer than this.
const LONGEST_QUEUE: Duration = Duration::from_millis(200);
/// The most by which a reordered datagram is held back.
const HOLD_BACK: Duration = Duration::from_millis(50);
/// The IPv4 and UDP headers.
const HEADERS: usize = 28;

/// One direction of an impaired link. It decides each datagram's fate, and carries nothing.
pub struct Line {
    /// It may be changed at any time.
    pub impairment: Impairment,
    random: fastrand::Rng,
    /// When all that was put in will have left.
    drained: Time,
}

impl Line {
    /// An idle line. `seed` counts if the impairment has none.
    pub fn new(impairment: Impairment, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(impairment.seed.unwrap_or(seed));
        Self { impairment, random, drained: Time::from_nanos(i64::MIN) }
    }

    /// When a datagram of `size` bytes that goes in `now` comes out: never, once or twice.
    pub fn arrivals(&mut self, now: Time, size: usize) -> impl Iterator<Item = Time> {
        let Impairment { delay, jitter, loss, duplicate, reorder, rate, .. } = self.impairment;
        let has_room = self.drained.since(now) <= LONGEST_QUEUE;
        if has_room {
            let seconds = rate.map_or(0.0, |rate| ((size + HEADERS) * 8) as f64 / rate);
            self.drained = self.drained.max(now) + Duration::from_secs_f64(seconds);
        }
        let copies = if has_room && self.random.f64() >= loss {
            1 + u8::from(self.random.f64() < duplicate)
        } else {
            0
        };
        (0..copies).map(move |_| {
            let flight = (delay + jitter.mul_f64(2.0 * self.random.f64())).saturating_sub(jitter);
            let held = if self.random.f64() < reorder { self.random.f64() } else { 0.0 };
            self.drained + flight + HOLD_BACK.mul_f64(held)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds that each arrival took, of 10,000 datagrams sent one a millisecond.
    fn flights(impairment: &str) -> Vec<f64> {
        let mut line = Line::new(impairment.parse().unwrap(), 1);
        let sent = (0..10_000).map(|step| Time::from_nanos(step * 1_000_000));
        sent.flat_map(|now| {
            line.arrivals(now, 972).map(|at| at.seconds_since(now) * 1e3).collect::<Vec<_>>()
        })
        .collect()
    }

    #[test]
    fn each_fault_is_as_common_and_as_large_as_asked() {
        assert!((7_800..8_200).contains(&flights("loss=20%").len()));
        assert!((10_900..11_100).contains(&flights("duplicate=10%").len()));
        assert!((400..600).contains(&flights("reorder=5%").iter().filter(|it| **it > 0.0).count()));
        let jittered = flights("delay=50ms,jitter=10ms");
        assert!(jittered.iter().all(|it| (40.0..=60.0).contains(it)));
        assert!((2_300..2_700).contains(&jittered.iter().filter(|it| **it < 45.0).count()));
    }

    #[test]
    fn a_slow_line_queues_a_little_and_drops_the_rest() {
        let passed = flights("rate=800kbit");
        assert!((1_000..1_030).contains(&passed.len()));
        assert!(passed.iter().all(|it| *it <= 210.1));
    }
}
