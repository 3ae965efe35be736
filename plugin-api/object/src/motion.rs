//! Motions: poses with velocities and accelerations, which can be extrapolated to any time.

use crate::twist::Twist;
use crate::{Convergence, Correction, Pose, Time};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The `until` of a motion that has no end.
const NEVER: Time = Time::from_nanos(i64::MAX);
/// The upper bound of a motion's scale. The lower bound is its inverse.
const MAX_SCALE: f64 = 1e3;
/// The upper bound of each velocity and acceleration component, so that no pose overflows however
/// long a motion lasts.
const MAX_RATE: f64 = 1e9;

/// A pose with its rates of change, from which the pose at any time can be computed.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub struct Motion {
    /// The pose at `since`.
    pub pose: Pose,
    /// The linear velocity at `since`, in metres a second.
    pub velocity: [f64; 3],
    /// The angular velocity at `since`: the axis of rotation, with the speed in radians a second as
    /// its length.
    pub spin: [f64; 3],
    /// The linear acceleration, in metres a second squared.
    pub acceleration: [f64; 3],
    /// The angular acceleration, in radians a second squared.
    pub spin_acceleration: [f64; 3],
    /// The scale factor at `since`, from 0.001 to 1,000. A body's parts scale with the body.
    pub scale: f64,
    /// The factor by which `scale` is multiplied each second.
    pub growth: f64,
    /// The time at which `pose` holds. Set this to a message's `sent` to compensate for latency.
    pub since: Time,
    /// The time at which the motion stops. By default it never stops.
    pub until: Time,
    /// The fading offset that [`converging`](Self::converging) has added, if any.
    pub correction: Correction,
}

impl Default for Motion {
    fn default() -> Self {
        Self::still(Pose::default())
    }
}

impl Motion {
    /// Creates a motion at rest in `pose`, with a scale of 1.
    #[inline]
    pub fn still(pose: Pose) -> Self {
        Self {
            pose,
            velocity: [0.0; 3],
            spin: [0.0; 3],
            acceleration: [0.0; 3],
            spin_acceleration: [0.0; 3],
            scale: 1.0,
            growth: 1.0,
            since: Time::default(),
            until: NEVER,
            correction: Correction::default(),
        }
    }

    /// The pose at `time`.
    pub fn at(&self, time: Time) -> Pose {
        let seconds = self.seconds_at(time);
        let pose =
            self.pose.displaced((self.rates() + self.accelerations() * seconds / 2.0) * seconds);
        self.correction.at(time).map_or(pose, |[offset, _]| pose.displaced(offset))
    }

    /// The linear velocity at `time`, in metres a second.
    pub fn velocity_at(&self, time: Time) -> [f64; 3] {
        self.rates_at(time).linear_and_angular()[0]
    }

    /// The angular velocity at `time`, in radians a second.
    pub fn spin_at(&self, time: Time) -> [f64; 3] {
        self.rates_at(time).linear_and_angular()[1]
    }

    /// The scale factor at `time`.
    pub fn scale_at(&self, time: Time) -> f64 {
        (self.scale * self.growth.powf(self.seconds_at(time))).clamp(1.0 / MAX_SCALE, MAX_SCALE)
    }

    /// Returns a motion at rest, with the pose and scale that this motion has at `time`.
    pub fn stopped_at(&self, time: Time) -> Self {
        Self { scale: self.scale_at(time), since: time, ..Self::still(self.at(time)) }
    }

    /// Rebases this motion to `time`, with the pose, velocity and spin that it has then, and
    /// without acceleration or correction. Start from the result to change one rate. If this motion
    /// has an end, the result is at rest instead.
    pub fn continued_at(&self, time: Time) -> Self {
        let plain = self.uncorrected();
        let stopped = plain.stopped_at(time);
        let [velocity, spin] = plain.rates_at(time).linear_and_angular();
        if self.has_end() {
            stopped
        } else {
            Self { velocity, spin, growth: self.growth, ..stopped }
        }
    }

    /// Returns this motion shifted later in time by `by`.
    pub fn delayed(self, by: Duration) -> Self {
        Self {
            since: self.since + by,
            until: self.until + by,
            correction: self.correction.delayed(by),
            ..self
        }
    }

    /// Returns this motion with a correction that starts it from where `shown` is at `now` and
    /// fades as `how` says, so that nothing is seen to jump.
    pub fn converging(self, shown: &Self, now: Time, how: Convergence) -> Self {
        let plain = self.uncorrected();
        let error =
            [plain.at(now).twist_to(shown.at(now)), shown.rates_at(now) - plain.rates_at(now)];
        Self { correction: Correction::new(error, now, how), ..plain }
    }

    /// Returns this motion without its correction: the motion that it converges to.
    pub fn uncorrected(self) -> Self {
        Self { correction: Correction::default(), ..self }
    }

    /// Whether the motion stops at some time, given by [`until`](Self::until).
    pub fn has_end(&self) -> bool {
        self.until != NEVER
    }

    /// Whether pose and scale stay constant after `time`.
    pub fn rests_from(&self, time: Time) -> bool {
        (self.has_no_rates() || self.until <= time) && self.correction.at(time).is_none()
    }

    /// Whether the motion gives a valid pose and scale at all times. A session ignores an invalid
    /// motion.
    pub fn is_valid(&self) -> bool {
        let rates = [self.velocity, self.spin, self.acceleration, self.spin_acceleration];
        self.pose.is_valid()
            && rates.as_flattened().iter().all(|rate| rate.abs() <= MAX_RATE)
            && (1.0 / MAX_SCALE..=MAX_SCALE).contains(&self.scale)
            && (f64::MIN_POSITIVE..f64::INFINITY).contains(&self.growth)
            && self.correction.is_valid()
    }

    /// Whether every velocity and acceleration is zero and the scale is constant.
    pub(crate) fn has_no_rates(&self) -> bool {
        [self.rates(), self.accelerations()] == [Twist::ZERO; 2] && self.growth == 1.0
    }

    fn seconds_at(&self, time: Time) -> f64 {
        time.min(self.until).seconds_since(self.since)
    }

    pub(crate) fn rates(&self) -> Twist {
        Twist::new(self.velocity, self.spin)
    }

    pub(crate) fn accelerations(&self) -> Twist {
        Twist::new(self.acceleration, self.spin_acceleration)
    }

    fn rates_at(&self, time: Time) -> Twist {
        let own = (time < self.until)
            .then(|| self.rates() + self.accelerations() * self.seconds_at(time));
        own.into_iter()
            .chain(self.correction.at(time).map(|[_, rate]| rate))
            .fold(Twist::ZERO, |sum, rate| sum + rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::f64::consts::FRAC_PI_2;

    fn at(milliseconds: i64) -> Time {
        Time::from_nanos(milliseconds * 1_000_000)
    }

    #[test]
    fn a_quarter_turn_about_y_takes_x_to_minus_z() {
        let spin = [0.0, FRAC_PI_2 / 2.0, 0.0];
        let motion = Motion { velocity: [0.0, 0.5, 0.0], spin, ..Motion::default() };
        let point = motion.at(at(2000)).place([1.0, 0.0, 0.0]);
        assert!(Pose::at(point).distance_to(Pose::at([0.0, 1.0, -1.0])) < 1e-12);
    }

    #[test]
    fn a_motion_accelerates_and_grows_until_its_end() {
        let motion = Motion {
            acceleration: [0.0, -10.0, 0.0],
            growth: 2.0,
            until: at(3000),
            ..Motion::default()
        };
        assert_eq!(
            (motion.at(at(9000)).position, motion.scale_at(at(9000))),
            ([0.0, -45.0, 0.0], 8.0)
        );
        assert!(!motion.rests_from(at(2999)) && motion.rests_from(at(3000)));
        assert_eq!(Motion { until: NEVER, ..motion }.scale_at(at(9_000_000)), MAX_SCALE);
    }

    #[test]
    fn only_cubic_convergence_keeps_the_speed_and_only_a_snap_jumps() {
        let shown =
            Motion { velocity: [1.0, 0.0, 0.0], spin: [0.0, 1.0, 0.0], ..Motion::default() };
        let truth =
            Motion { velocity: [0.0, 1.0, 0.0], ..Motion::still(Pose::at([0.0, 0.0, 0.1])) };
        let time = Duration::from_millis(200);
        let moment = Duration::from_micros(1);
        let speed = |motion: &Motion, time| {
            motion.at(time).twist_to(motion.at(time + moment)) / moment.as_secs_f64()
        };
        for (how, expected) in [
            (Convergence::Snap, [false, false, true]),
            (Convergence::Linear(time), [true, false, false]),
            (Convergence::Cubic(time), [true, true, true]),
        ] {
            let start = at(100);
            let end = at(300);
            let motion = truth.converging(&shown, start, how);
            let jumps = [
                motion.at(start).twist_to(shown.at(start)),
                speed(&motion, start) - speed(&shown, start),
                speed(&motion, end - moment) - speed(&truth, end),
            ];
            assert_eq!(
                jumps.map(|jump| crate::quaternion::norm(&jump.0) < 1e-3),
                expected,
                "{how:?}"
            );
            assert_eq!(motion.at(end), truth.at(end));
        }
    }

    #[test]
    fn numbers_that_give_no_pose_are_invalid() {
        assert!(Motion::default().is_valid());
        assert!(!Motion::still(Pose { rotation: [0.0; 4], ..Pose::default() }).is_valid());
        assert!(!Motion::still(Pose::at([f64::NAN, 0.0, 0.0])).is_valid());
        assert!(!Motion { spin: [1e10; 3], ..Motion::default() }.is_valid());
        assert!(!Motion { scale: 0.0, ..Motion::default() }.is_valid());
        assert!(!Motion { growth: -1.0, ..Motion::default() }.is_valid());
    }
}
