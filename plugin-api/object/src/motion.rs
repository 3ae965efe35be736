//! Poses and motions. They hold plain arrays, so that authors may use any version of any
//! linear algebra crate.

use crate::Time;
use abi_stable::StableAbi;
use nalgebra::{Isometry3, Point3, Quaternion, UnitQuaternion, Vector3};
use serde::{Deserialize, Serialize};

/// Where something is, and how it is turned.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, StableAbi)]
pub struct Pose {
    /// In metres.
    pub position: [f64; 3],
    /// A unit quaternion: x, y, z, w.
    pub rotation: [f64; 4],
}

impl Default for Pose {
    fn default() -> Self {
        Self::at([0.0; 3])
    }
}

impl Pose {
    /// At `position`, and not turned.
    pub const fn at(position: [f64; 3]) -> Self {
        Self { position, rotation: [0.0, 0.0, 0.0, 1.0] }
    }

    /// This pose, turned in place about the direction of `turn` by its length in radians.
    pub fn turned(self, turn: [f64; 3]) -> Self {
        let rotation = UnitQuaternion::from_scaled_axis(Vector3::from(turn)) * self.quaternion();
        Self { rotation: rotation.coords.into(), ..self }
    }

    /// Where `inner` is, if it is given relative to this pose.
    pub fn then(self, inner: Self) -> Self {
        let whole = self.isometry() * inner.isometry();
        Self { position: whole.translation.into(), rotation: whole.rotation.coords.into() }
    }

    /// Where `point` is, if it is given relative to this pose.
    pub fn place(self, point: [f64; 3]) -> [f64; 3] {
        (self.isometry() * Point3::from(point)).into()
    }

    /// The angle between two orientations, in radians.
    pub fn angle_to(self, other: Self) -> f64 {
        self.quaternion().angle_to(&other.quaternion())
    }

    /// The distance between two positions, in metres.
    pub fn distance_to(self, other: Self) -> f64 {
        Vector3::from(self.position).metric_distance(&Vector3::from(other.position))
    }

    /// Whether every number is finite, and the rotation can be scaled to unit length.
    pub fn is_valid(self) -> bool {
        is_finite(self.position) && Quaternion::from(self.rotation).norm_squared().is_normal()
    }

    fn quaternion(self) -> UnitQuaternion<f64> {
        UnitQuaternion::new_normalize(self.rotation.into())
    }

    fn isometry(self) -> Isometry3<f64> {
        Isometry3::from_parts(self.position.into(), self.quaternion())
    }
}

/// Also false of a vector so long that its length overflows.
fn is_finite(vector: [f64; 3]) -> bool {
    Vector3::from(vector).norm_squared().is_finite()
}

/// A pose with its rates of change: it tells where something is at any time.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, StableAbi)]
pub struct Motion {
    /// The pose at `since`.
    pub pose: Pose,
    /// In metres a second.
    pub velocity: [f64; 3],
    /// The axis of turning, with the speed in radians a second as its length.
    pub spin: [f64; 3],
    /// When `pose` held. Start a motion at a message's `sent`, and latency is compensated.
    pub since: Time,
}

impl Motion {
    /// At rest in `pose`.
    pub fn still(pose: Pose) -> Self {
        Self { pose, ..Self::default() }
    }

    /// The pose at `time`.
    pub fn at(&self, time: Time) -> Pose {
        let seconds = time.seconds_since(self.since);
        let position = Vector3::from(self.pose.position) + Vector3::from(self.velocity) * seconds;
        Pose { position: position.into(), ..self.pose }.turned(self.spin.map(|rate| rate * seconds))
    }

    /// Whether the pose is the same at every time.
    pub fn is_still(&self) -> bool {
        self.velocity == [0.0; 3] && self.spin == [0.0; 3]
    }

    /// Whether it gives a valid pose. A session ignores any other motion.
    pub fn is_valid(&self) -> bool {
        self.pose.is_valid() && is_finite(self.velocity) && is_finite(self.spin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::f64::consts::FRAC_PI_2;
    use std::time::Duration;

    #[test]
    fn a_quarter_turn_about_y_takes_x_to_minus_z() {
        let spin = [0.0, FRAC_PI_2 / 2.0, 0.0];
        let motion = Motion { velocity: [0.0, 0.5, 0.0], spin, ..Motion::default() };
        let point = motion.at(motion.since + Duration::from_secs(2)).place([1.0, 0.0, 0.0]);
        assert!(Pose::at(point).distance_to(Pose::at([0.0, 1.0, -1.0])) < 1e-12);
    }

    #[test]
    fn numbers_that_give_no_pose_are_invalid() {
        assert!(Motion::default().is_valid());
        assert!(!Motion::still(Pose { rotation: [0.0; 4], ..Pose::default() }).is_valid());
        assert!(!Motion::still(Pose::at([f64::NAN, 0.0, 0.0])).is_valid());
        assert!(!Motion { spin: [f64::MAX; 3], ..Motion::default() }.is_valid());
    }
}
