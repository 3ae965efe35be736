//! Rigid-body poses. They hold plain arrays, so that authors may use any version of any linear
//! algebra crate.

use nalgebra::{Isometry3, Point3, Quaternion, UnitQuaternion, Vector3, Vector6};
use serde::{Deserialize, Serialize};

/// A translation followed by a rotation vector (axis times angle), or the rates of both.
pub(crate) type Twist = Vector6<f64>;

pub(crate) fn twist(shift: [f64; 3], turn: [f64; 3]) -> Twist {
    Twist::from_iterator(shift.into_iter().chain(turn))
}

pub(crate) fn linear_and_angular(twist: Twist) -> [[f64; 3]; 2] {
    [0, 3].map(|first| twist.fixed_rows::<3>(first).into())
}

/// A position and an orientation: a rigid transform.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub struct Pose {
    /// The position, in metres.
    pub position: [f64; 3],
    /// The orientation, as a unit quaternion: x, y, z, w.
    pub rotation: [f64; 4],
}

impl Default for Pose {
    fn default() -> Self {
        Self::at([0.0; 3])
    }
}

impl Pose {
    /// Creates a pose at `position`, with no rotation.
    pub const fn at(position: [f64; 3]) -> Self {
        Self { position, rotation: [0.0, 0.0, 0.0, 1.0] }
    }

    /// Returns this pose rotated in place, about the direction of `turn` and by its length in
    /// radians.
    pub fn turned(self, turn: [f64; 3]) -> Self {
        let rotation = UnitQuaternion::from_scaled_axis(Vector3::from(turn)) * self.quaternion();
        Self { rotation: rotation.coords.into(), ..self }
    }

    /// Creates a pose at `position`, with the shortest rotation that points its Y axis along
    /// `direction`.
    pub fn standing(position: [f64; 3], direction: [f64; 3]) -> Self {
        let upside_down = [1.0, 0.0, 0.0, 0.0];
        let turn = UnitQuaternion::rotation_between(&Vector3::y(), &direction.into());
        Self { position, rotation: turn.map_or(upside_down, |turn| turn.coords.into()) }
    }

    /// Returns the inverse transform.
    pub fn inverse(self) -> Self {
        Self::from_isometry(self.isometry().inverse())
    }

    /// Composes two transforms: converts `inner`, given relative to this pose, to the frame that
    /// this pose is given in.
    pub fn then(self, inner: Self) -> Self {
        Self::from_isometry(self.isometry() * inner.isometry())
    }

    /// Transforms `point`, given relative to this pose, to the frame that this pose is given in.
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

    /// Whether every number is finite, and the rotation can be normalised.
    pub fn is_valid(self) -> bool {
        is_finite(self.position) && Quaternion::from(self.rotation).norm_squared().is_normal()
    }

    /// Returns this pose translated by the linear half of `twist`, and rotated in place by its
    /// angular half.
    pub(crate) fn displaced(self, twist: Twist) -> Self {
        let [shift, turn] = linear_and_angular(twist);
        let position = Vector3::from(self.position) + Vector3::from(shift);
        Self { position: position.into(), ..self }.turned(turn)
    }

    /// Returns the translation and the shortest rotation that take this pose to `other`.
    pub(crate) fn twist_to(self, other: Self) -> Twist {
        let shift = Vector3::from(other.position) - Vector3::from(self.position);
        twist(shift.into(), self.quaternion().rotation_to(&other.quaternion()).scaled_axis().into())
    }

    fn from_isometry(isometry: Isometry3<f64>) -> Self {
        Self { position: isometry.translation.into(), rotation: isometry.rotation.coords.into() }
    }

    fn quaternion(self) -> UnitQuaternion<f64> {
        UnitQuaternion::new_normalize(self.rotation.into())
    }

    fn isometry(self) -> Isometry3<f64> {
        Isometry3::from_parts(self.position.into(), self.quaternion())
    }
}

/// Whether a vector's components are finite, and its squared length does not overflow.
pub(crate) fn is_finite(vector: [f64; 3]) -> bool {
    Vector3::from(vector).norm_squared().is_finite()
}
