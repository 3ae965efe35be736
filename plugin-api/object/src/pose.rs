//! Rigid-body poses. They hold plain arrays, so that authors may use any version of any linear
//! algebra crate.

use crate::quaternion::{Quaternion, norm, norm_squared};
use crate::twist::Twist;
use serde::{Deserialize, Serialize};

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
        Self { rotation: Quaternion::from_scaled_axis(turn).after(self.quaternion()).0, ..self }
    }

    /// Creates a pose at `position`, with the shortest rotation that points its Y axis along
    /// `direction`.
    pub fn standing(position: [f64; 3], direction: [f64; 3]) -> Self {
        Self { position, rotation: Quaternion::from_y_to(direction).0 }
    }

    /// Returns the inverse transform.
    pub fn inverse(self) -> Self {
        let rotation = self.quaternion().inverse();
        Self {
            position: rotation.rotate(self.position.map(|metres| -metres)),
            rotation: rotation.0,
        }
    }

    /// Composes two transforms: converts `inner`, given relative to this pose, to the frame that
    /// this pose is given in.
    pub fn then(self, inner: Self) -> Self {
        Self {
            position: self.place(inner.position),
            rotation: self.quaternion().after(inner.quaternion()).0,
        }
    }

    /// Transforms `point`, given relative to this pose, to the frame that this pose is given in.
    pub fn place(self, point: [f64; 3]) -> [f64; 3] {
        sum(self.quaternion().rotate(point), self.position)
    }

    /// The angle between two orientations, in radians.
    pub fn angle_to(self, other: Self) -> f64 {
        self.rotation_to(other).angle()
    }

    /// The distance between two positions, in metres.
    pub fn distance_to(self, other: Self) -> f64 {
        norm(&self.shift_to(other))
    }

    /// Whether every number is finite, and the rotation can be normalised.
    pub fn is_valid(self) -> bool {
        is_finite(self.position) && norm_squared(&self.rotation).is_normal()
    }

    /// Returns this pose translated by the linear half of `twist`, and rotated in place by its
    /// angular half.
    pub(crate) fn displaced(self, twist: Twist) -> Self {
        let [shift, turn] = twist.linear_and_angular();
        Self { position: sum(self.position, shift), ..self }.turned(turn)
    }

    /// Returns the translation and the shortest rotation that take this pose to `other`.
    pub(crate) fn twist_to(self, other: Self) -> Twist {
        Twist::new(self.shift_to(other), self.rotation_to(other).scaled_axis())
    }

    fn shift_to(self, other: Self) -> [f64; 3] {
        [0, 1, 2].map(|axis| other.position[axis] - self.position[axis])
    }

    fn rotation_to(self, other: Self) -> Quaternion {
        other.quaternion().after(self.quaternion().inverse())
    }

    fn quaternion(self) -> Quaternion {
        Quaternion::normalised(self.rotation)
    }
}

fn sum(one: [f64; 3], other: [f64; 3]) -> [f64; 3] {
    [0, 1, 2].map(|axis| one[axis] + other[axis])
}

/// Whether a vector's components are finite, and its squared length does not overflow.
pub(crate) fn is_finite(vector: [f64; 3]) -> bool {
    norm_squared(&vector).is_finite()
}
