//! Estimates the offset and skew of one peer's clock, from the least delayed probes in each
//! direction.
//!
//! The offset is what must be added to the peer's readings to give ours. Nothing arrives before it
//! is sent, so each inbound probe is an upper bound on the offset, and each outbound probe a lower
//! bound. Plotted against time, the bounds leave a corridor. The estimate is the line down the
//! middle of the widest straight corridor: its height is the offset, its slope the skew, and the
//! corridor's width the least round trip. Delayed probes lie outside the corridor and have no
//! effect.

use crate::statistics::mean_and_deviation;
use madake_module::Time;
use std::collections::VecDeque;

/// How many seconds a sample is kept. A crystal's rate drifts with temperature, so older ones would
/// mislead.
const SAMPLE_LIFETIME: f64 = 120.0;
const MAX_SAMPLES: usize = 512;
/// The rate error of an ordinary crystal. While samples are few, the estimated skew is held to
/// about this.
const TYPICAL_SKEW: f64 = 100e-6;
const MAX_SKEW: f64 = 1000e-6;
/// For how many seconds both directions must be slower before the path is taken to have changed.
/// Delay and jitter are measured over the same window.
const PATH_CHANGE_WINDOW: f64 = 20.0;
/// A delay that differs from the estimate by more than these seconds, plus jitter, contradicts it.
const PATH_CHANGE_THRESHOLD: f64 = 0.002;
/// The finest that a clock is taken to be read, in seconds.
const CLOCK_RESOLUTION: f64 = 10e-6;

/// One probe's bound on the offset. Both fields are in seconds, relative to the first probe's
/// readings, which keeps the numbers small.
#[derive(Clone, Copy)]
struct OffsetSample {
    time: f64,
    offset: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProbeDirection {
    Inbound,
    Outbound,
}

impl ProbeDirection {
    const BOTH: [Self; 2] = [Self::Inbound, Self::Outbound];
}

/// The offset as a linear function of our time.
#[derive(Clone, Copy, Default)]
struct OffsetLine {
    offset: f64,
    skew: f64,
}

impl OffsetLine {
    fn at(self, time: f64) -> f64 {
        self.offset + self.skew * time
    }

    /// The seconds that a probe took, if this line is the true offset.
    fn delay(self, direction: ProbeDirection, sample: &OffsetSample) -> f64 {
        let excess = sample.offset - self.at(sample.time);
        if direction == ProbeDirection::Inbound { excess } else { -excess }
    }
}

#[derive(Clone, Copy)]
struct ClockEstimate {
    line: OffsetLine,
    /// The least one-way delay in seconds, which is half the corridor's width.
    min_delay: f64,
}

/// A change in the state of a peer's clock estimate.
#[derive(Clone, Copy)]
pub(crate) enum ClockChange {
    /// There is an estimate for the first time.
    Synchronised,
    /// A probe was faster than the estimate allows, so all older samples were discarded.
    Reset,
    /// Probes in both directions have become slower, so the older samples were discarded.
    PathLengthened,
}

#[derive(Default)]
pub(crate) struct PeerClock {
    /// The first probe's two readings: ours, and theirs.
    origin: Option<(Time, Time)>,
    /// The samples of each direction, in the order of their arrival.
    samples: [VecDeque<OffsetSample>; 2],
    /// When the estimate was last reset. Samples from before then are ignored.
    changed_at: Option<f64>,
    estimate: Option<ClockEstimate>,
}

impl PeerClock {
    /// Adds a probe. `ours` and `theirs` are the two clocks' readings when it left one end and
    /// reached the other.
    pub(crate) fn observe(
        &mut self,
        direction: ProbeDirection,
        ours: Time,
        theirs: Time,
    ) -> Option<ClockChange> {
        let (our_origin, their_origin) = *self.origin.get_or_insert((ours, theirs));
        let time = ours.seconds_since(our_origin);
        let sample = OffsetSample { time, offset: time - theirs.seconds_since(their_origin) };
        if self.changed_at.is_some_and(|changed| time < changed) {
            return None;
        }
        let mut change = None;
        if self.is_impossibly_fast(direction, &sample) {
            // The path has got shorter, or one of the machines has been paused.
            self.samples = Default::default();
            self.changed_at = Some(time);
            change = Some(ClockChange::Reset);
        }
        self.forget_before(time - SAMPLE_LIFETIME);
        let samples = &mut self.samples[direction as usize];
        samples.drain(..samples.len().saturating_sub(MAX_SAMPLES));
        samples.push_back(sample);
        // Refit only after an outbound sample, when both directions cover the same span of time.
        if direction == ProbeDirection::Outbound {
            if self.has_path_grown(time) {
                // The earlier half of the window may still hold a slow probe of the old path.
                self.forget_before(time - PATH_CHANGE_WINDOW / 2.0);
                change = Some(ClockChange::PathLengthened);
            }
            if let Some(estimate) = self.fit() {
                if self.estimate.is_none() {
                    change = Some(ClockChange::Synchronised);
                }
                self.estimate = Some(estimate);
            }
        }
        change
    }

    /// Converts a reading of the peer's clock to ours, by the offset at `now`. So a motion that
    /// started at `stamp` by their clock, and at the result by ours, is in the same place for both
    /// now.
    pub(crate) fn to_local_time(&self, stamp: Time, now: Time) -> Option<Time> {
        let (ours, theirs) = self.origin?;
        let offset = self.estimate?.line.at(now.seconds_since(ours));
        let nanos = (stamp.seconds_since(theirs) + offset) * 1e9;
        Some(Time::from_nanos(ours.as_nanos().saturating_add(nanos as i64)))
    }

    /// The mean delay of the recent inbound probes, and its standard deviation, in seconds.
    pub(crate) fn delay_and_jitter(&self) -> Option<(f64, f64)> {
        let newest = self.samples[ProbeDirection::Inbound as usize].back()?.time;
        mean_and_deviation(self.delays(
            self.estimate?.line,
            ProbeDirection::Inbound,
            newest - PATH_CHANGE_WINDOW,
        ))
    }

    fn delays(
        &self,
        line: OffsetLine,
        direction: ProbeDirection,
        since: f64,
    ) -> impl Iterator<Item = f64> + Clone {
        let recent = self.samples[direction as usize]
            .iter()
            .rev()
            .take_while(move |sample| sample.time >= since);
        recent.map(move |sample| line.delay(direction, sample))
    }

    fn forget_before(&mut self, time: f64) {
        for samples in &mut self.samples {
            while samples.pop_front_if(|sample| sample.time < time).is_some() {}
        }
    }

    /// Whether the samples span enough time for a faster probe to be evidence of a change.
    fn is_settled(&self) -> bool {
        self.samples.iter().all(|samples| {
            samples
                .front()
                .zip(samples.back())
                .is_some_and(|(first, last)| last.time - first.time > PATH_CHANGE_WINDOW / 4.0)
        })
    }

    fn is_impossibly_fast(&self, direction: ProbeDirection, sample: &OffsetSample) -> bool {
        let Some(ClockEstimate { line, min_delay }) = self.estimate else { return false };
        let gain = min_delay - line.delay(direction, sample);
        gain > PATH_CHANGE_THRESHOLD
            && self.is_settled()
            && self
                .delay_and_jitter()
                .is_some_and(|(_, jitter)| gain > PATH_CHANGE_THRESHOLD + 2.0 * jitter)
    }

    /// Whether even the fastest recent probes have become slower in both directions. If only one
    /// direction is slower, that is taken for a queue, and the old samples still hold.
    fn has_path_grown(&self, time: f64) -> bool {
        let Some((ClockEstimate { line, min_delay }, (_, jitter))) =
            self.estimate.zip(self.delay_and_jitter())
        else {
            return false;
        };
        ProbeDirection::BOTH.into_iter().all(|direction| {
            let least = self.delays(line, direction, time - PATH_CHANGE_WINDOW).reduce(f64::min);
            least.is_some_and(|least| least - min_delay > PATH_CHANGE_THRESHOLD + jitter)
        })
    }

    /// By how many seconds the fastest probe is likely to exceed the true least delay. This is the
    /// mean spacing of the fastest quarter of the inbound delays.
    fn min_delay_uncertainty(&self) -> f64 {
        let line = self.estimate.map(|estimate| estimate.line).unwrap_or_default();
        let mut delays: Vec<_> = self.delays(line, ProbeDirection::Inbound, f64::MIN).collect();
        delays.sort_by(f64::total_cmp);
        let steps = delays.len().div_ceil(4);
        delays.get(steps).map_or(0.0, |delay| (delay - delays[0]) / steps as f64)
    }

    fn fit(&self) -> Option<ClockEstimate> {
        // For a given skew: the tightest upper and lower bound, each as a delay and a time.
        let tightest_bounds = |skew| {
            let [ceiling, floor] = ProbeDirection::BOTH.map(|direction| {
                let delay = |sample: &OffsetSample| {
                    (OffsetLine { offset: 0.0, skew }.delay(direction, sample), sample.time)
                };
                self.samples[direction as usize]
                    .iter()
                    .map(delay)
                    .min_by(|a, b| a.0.total_cmp(&b.0))
            });
            ceiling.zip(floor)
        };
        let min_delay_uncertainty = self.min_delay_uncertainty().max(CLOCK_RESOLUTION);
        // Bisect for the likeliest skew, where the gain in the corridor's width balances a Gaussian
        // prior on the skew.
        let (mut low, mut high) = (-MAX_SKEW, MAX_SKEW);
        while high - low > CLOCK_RESOLUTION / SAMPLE_LIFETIME {
            let skew = (low + high) / 2.0;
            let ((_, ceiling_time), (_, floor_time)) = tightest_bounds(skew)?;
            let is_too_low =
                (floor_time - ceiling_time) / min_delay_uncertainty > skew / TYPICAL_SKEW.powi(2);
            (low, high) = if is_too_low { (skew, high) } else { (low, skew) };
        }
        let ((ceiling, _), (floor, _)) = tightest_bounds(low)?;
        Some(ClockEstimate {
            line: OffsetLine { offset: (ceiling - floor) / 2.0, skew: low },
            min_delay: (ceiling + floor) / 2.0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A peer whose clock is five minutes ahead and 100 ppm fast, with two probes a second each way.
    struct SimulatedPeer {
        clock: PeerClock,
        now: f64,
        offset: f64,
        /// The inbound and outbound delay in seconds. Each probe takes up to 10 ms more or less.
        delays: [f64; 2],
        random: fastrand::Rng,
    }

    fn time(seconds: f64) -> Time {
        Time::from_nanos((seconds * 1e9) as i64)
    }

    impl SimulatedPeer {
        fn settled(seed: u64) -> Self {
            let random = fastrand::Rng::with_seed(seed);
            let mut peer = Self {
                clock: PeerClock::default(),
                now: 0.0,
                offset: 300.0,
                delays: [0.05; 2],
                random,
            };
            peer.worst_error_over(60);
            peer
        }

        fn reading(&self, seconds: f64) -> Time {
            time(self.offset + seconds * 1.0001)
        }

        /// The estimate's error in milliseconds. It is positive if messages seem to be sent too
        /// late.
        fn error(&self) -> f64 {
            let now = time(self.now);
            self.clock.to_local_time(self.reading(self.now), now).unwrap().seconds_since(now) * 1e3
        }

        fn worst_error_over(&mut self, seconds: u32) -> f64 {
            let errors = (0..seconds * 2).map(|_| {
                self.now += 0.5;
                let [from, to] = self.delays.map(|delay| delay + 0.02 * (self.random.f64() - 0.5));
                self.clock.observe(
                    ProbeDirection::Inbound,
                    time(self.now),
                    self.reading(self.now - from),
                );
                self.clock.observe(
                    ProbeDirection::Outbound,
                    time(self.now - 0.2),
                    self.reading(self.now - 0.2 + to),
                );
                self.error().abs()
            });
            errors.fold(0.0, f64::max)
        }
    }

    fn for_every_seed(scenario: impl Fn(&mut SimulatedPeer) -> f64, limit: f64) {
        let worst =
            (0..10).map(|seed| scenario(&mut SimulatedPeer::settled(seed))).fold(0.0, f64::max);
        assert!(worst < limit, "{worst} ms");
    }

    #[test]
    fn offset_and_skew_are_followed_through_jitter() {
        for_every_seed(|peer| peer.worst_error_over(200), 1.5);
        let (delay, jitter) = SimulatedPeer::settled(1).clock.delay_and_jitter().unwrap();
        assert!((delay - 0.05).abs() < 0.003 && (jitter - 0.02 / 12_f64.sqrt()).abs() < 0.001);
    }

    #[test]
    fn a_longer_path_or_a_queue_in_one_direction_does_not_move_the_clock() {
        for (delays, seconds) in [([0.1, 0.1], 150), ([0.3, 0.05], 40)] {
            let scenario = |peer: &mut SimulatedPeer| {
                peer.delays = delays;
                peer.worst_error_over(seconds)
            };
            for_every_seed(scenario, 3.0);
        }
    }

    #[test]
    fn the_estimate_recovers_from_a_shorter_path_or_a_pause_of_either_machine() {
        for (delay, step) in [(0.02, 0.0), (0.05, 5.0), (0.05, -5.0)] {
            let scenario = |peer: &mut SimulatedPeer| {
                (peer.delays, peer.offset) = ([delay; 2], peer.offset + step);
                peer.worst_error_over(10);
                peer.worst_error_over(60)
            };
            for_every_seed(scenario, 3.0);
        }
    }

    #[test]
    fn an_asymmetric_path_costs_half_the_difference() {
        let mut peer = SimulatedPeer::settled(1);
        peer.delays = [0.08, 0.02];
        peer.worst_error_over(60);
        assert!((peer.error() - 30.0).abs() < 1.0, "{} ms", peer.error());
    }

    #[test]
    fn no_reading_of_a_peer_causes_a_panic() {
        let mut peer = SimulatedPeer::settled(1);
        for nanos in [i64::MAX, i64::MIN, 0, i64::MAX] {
            for direction in ProbeDirection::BOTH {
                peer.clock.observe(direction, time(peer.now), Time::from_nanos(nanos));
                assert!(peer.error().is_finite());
            }
        }
    }
}
