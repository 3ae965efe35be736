//! The sender's half of dead reckoning: reduces a stream of poses to a few predicted motions.

use crate::twist::Twist;
use crate::{Motion, Pose, Time, polynomial_fit::PolynomialFit};
use std::collections::VecDeque;
use std::time::Duration;

/// The lengths, in seconds, of the sample windows that rates are fitted to; the best fit is used. A
/// long window averages out noise, and a short one keeps up with a hand that changes its pace.
const FIT_WINDOWS: [f64; 4] = [0.16, 0.22, 0.31, 0.44];
/// Samples within one interval of this length arrived in a burst, and only the last of them is
/// kept.
const MIN_SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
/// A stream times out after this many of its mean sample intervals with no sample.
const MISSED_SAMPLES: f64 = 2.5;
/// The lower bound on the silence after which a stream of samples counts as ended.
const MIN_STREAM_TIMEOUT: Duration = Duration::from_millis(30);
/// The upper bound on the silence after which a stream of samples counts as ended.
const MAX_STREAM_TIMEOUT: Duration = Duration::from_millis(125);
/// A moving prediction is sent afresh after this interval and stops after twice the interval, so
/// that packet loss cannot make an object fly away.
const REFRESH_INTERVAL: Duration = Duration::from_millis(400);

/// The order of the polynomial with which dead reckoning extrapolates a pose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// Extrapolates with velocity and spin.
    First,
    /// Extrapolates with velocity, spin and their accelerations.
    #[default]
    Second,
}

/// The dead reckoning threshold: how far a prediction may stray from a sample before an update is
/// sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The greatest error of position, in metres.
    pub distance: f64,
    /// The greatest error of orientation, in radians.
    pub angle: f64,
}

impl Default for Tolerance {
    /// A tolerance of 1 mm and half a degree.
    fn default() -> Self {
        Self { distance: 0.001, angle: 0.5_f64.to_radians() }
    }
}

impl Tolerance {
    fn allows(self, a: Pose, b: Pose) -> bool {
        a.distance_to(b) <= self.distance && a.angle_to(b) <= self.angle
    }
}

/// Dead reckoning for a streamed pose, such as that of a drag or a tracked tool. The reckoner runs
/// the prediction that the other copies run, and returns a new motion only when that prediction has
/// strayed beyond the [`Tolerance`] or is due for a refresh.
///
/// Send each returned motion as a [`MotionUpdate`](crate::MotionUpdate), and have the receivers
/// show it with [`Motion::converging`].
///
/// ```
/// use madake_object::{Pose, Reckoner, Time};
///
/// let mut reckoner = Reckoner::default();
/// let updates = (0..20).filter_map(|frame| {
///     let pose = Pose::at([0.01 * frame as f64, 0.0, 0.0]);
///     reckoner.sample(Time::from_nanos(frame * 16_666_667), pose)
/// });
/// assert_eq!(updates.count(), 2);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Reckoner {
    order: Order,
    tolerance: Tolerance,
    samples: VecDeque<(Time, Pose)>,
    sent: Option<Motion>,
}

impl Reckoner {
    /// Creates a reckoner with no samples, whose first sample will always be sent.
    pub fn new(order: Order, tolerance: Tolerance) -> Self {
        Self { order, tolerance, ..Self::default() }
    }

    /// Takes the next pose of the stream. Returns the motion to send, if one is needed.
    pub fn sample(&mut self, now: Time, pose: Pose) -> Option<Motion> {
        let has_paused =
            self.samples.back().is_some_and(|(last, _)| now.since(*last) > MAX_STREAM_TIMEOUT);
        self.samples.retain(|(time, _)| {
            !has_paused && now.seconds_since(*time) <= FIT_WINDOWS[FIT_WINDOWS.len() - 1]
        });
        let tick = |time: Time| time.as_nanos() / MIN_SAMPLE_INTERVAL.as_nanos() as i64;
        self.samples.pop_back_if(|(time, _)| tick(*time) == tick(now));
        self.samples.push_back((now, pose));
        let is_prediction_good = self.sent.is_some_and(|sent| {
            self.tolerance.allows(sent.at(now), pose)
                && (!sent.has_end() || now.since(sent.since) < REFRESH_INTERVAL)
        });
        if is_prediction_good {
            return None;
        }
        self.sent = Some(self.predict(now, pose));
        self.sent
    }

    /// The time at which to call [`finish`](Self::finish), unless another sample comes first. A
    /// timeout is needed because a hand that stops produces no sample. `None` if no stream is under
    /// way.
    pub fn deadline(&self) -> Option<Time> {
        let ((first, _), (last, _)) = (self.samples.front()?, self.samples.back()?);
        let timeout = match self.samples.len() - 1 {
            0 => MAX_STREAM_TIMEOUT,
            intervals => last.since(*first).mul_f64(MISSED_SAMPLES / intervals as f64),
        };
        Some(*last + timeout.clamp(MIN_STREAM_TIMEOUT, MAX_STREAM_TIMEOUT))
    }

    /// Ends the stream. Returns the motion to send so that every copy rests in exactly the last
    /// sampled pose, or `None` if no update is needed.
    pub fn finish(&mut self) -> Option<Motion> {
        let sent = self.sent.take();
        let last_sample = self.samples.drain(..).next_back();
        last_sample.map(|(_, pose)| Motion::still(pose)).filter(|rest| Some(*rest) != sent)
    }

    fn predict(&self, now: Time, pose: Pose) -> Motion {
        let offsets: Vec<_> = self
            .samples
            .iter()
            .map(|(time, sample)| (time.seconds_since(now), pose.twist_to(*sample)))
            .collect();
        let fits = FIT_WINDOWS.iter().filter_map(|window| {
            PolynomialFit::of(&offsets[offsets.partition_point(|(time, _)| *time < -window)..])
        });
        let Some(fit) = fits.min_by(|a, b| a.residual_variance.total_cmp(&b.residual_variance))
        else {
            return Motion::still(pose);
        };
        let accelerations = match self.order {
            Order::First => Twist::ZERO,
            Order::Second => fit.damped_accelerations(REFRESH_INTERVAL.as_secs_f64()),
        };
        let [velocity, spin] = fit.rates.linear_and_angular();
        let [acceleration, spin_acceleration] = accelerations.linear_and_angular();
        let smoothed =
            Some(pose.displaced(fit.offset)).filter(|fitted| self.tolerance.allows(*fitted, pose));
        let rest = Motion::still(smoothed.unwrap_or(pose));
        let motion = Motion {
            velocity,
            spin,
            acceleration,
            spin_acceleration,
            since: now,
            until: now + REFRESH_INTERVAL * 2,
            ..rest
        };
        let is_noise = self.tolerance.allows(motion.at(now + MAX_STREAM_TIMEOUT), rest.pose);
        if motion.is_valid() && !is_noise { motion } else { rest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the motions that are sent for `frames` samples of `path` at 100 Hz.
    fn updates(reckoner: &mut Reckoner, frames: i64, path: impl Fn(f64) -> Pose) -> Vec<Motion> {
        let times = (0..frames).map(|frame| Time::from_nanos(frame * 10_000_000));
        times
            .filter_map(|now| reckoner.sample(now, path(now.seconds_since(Time::default()))))
            .collect()
    }

    #[test]
    fn the_second_order_follows_a_fall_that_the_first_must_keep_correcting() {
        let fall = |seconds: f64| {
            Pose::at([0.0, -seconds * seconds, 0.0]).turned([seconds * seconds, 0.0, 0.0])
        };
        let [first, second] = [Order::First, Order::Second]
            .map(|order| updates(&mut Reckoner::new(order, Tolerance::default()), 100, fall).len());
        assert!(first > 20 && second <= 5, "{first} and {second}");
    }

    #[test]
    fn jitter_at_rest_is_sent_once_and_ends_in_the_last_pose() {
        let mut reckoner = Reckoner::default();
        let jitter = |seconds: f64| Pose::at([0.0004 * (seconds * 300.0).sin(), 0.0, 0.0]);
        assert_eq!(updates(&mut reckoner, 500, jitter).len(), 1);
        assert_eq!(reckoner.deadline(), Some(Time::from_nanos(4_990_000_000) + MIN_STREAM_TIMEOUT));
        assert!(reckoner.finish().unwrap().pose.distance_to(jitter(4.99)) < 1e-12);
        assert_eq!((reckoner.finish(), reckoner.deadline()), (None, None));
    }

    #[test]
    fn a_prediction_that_is_not_renewed_stops() {
        let sent = updates(&mut Reckoner::default(), 100, |seconds| Pose::at([seconds, 0.0, 0.0]));
        assert_eq!(sent.len(), 4);
        assert!(sent[3].at(Time::from_nanos(i64::MAX / 2)).position[0] < 2.0);
    }
}
