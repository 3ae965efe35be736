//! Coordinate systems: the one place that converts patient space (LPS, RAS) and other file axes to
//! the world's axes.

use crate::Pose;
use serde::{Deserialize, Serialize};
use std::f64::consts::FRAC_1_SQRT_2;

/// The coordinate system of a file or of another program. All variants are right-handed. In the
/// world, Y is up, and a patient stands upright and faces +Z.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
#[serde(rename_all = "kebab-case")]
pub enum Axes {
    /// X is up.
    XUp,
    /// Y is up, as in the world.
    #[default]
    YUp,
    /// Z is up.
    ZUp,
    /// LPS: X, Y and Z point to a patient's left, posterior and superior, as in DICOM.
    Lps,
    /// RAS: X, Y and Z point to a patient's right, anterior and superior, as in 3D Slicer's scene.
    Ras,
}

impl Axes {
    /// Converts a point from this coordinate system to the world's.
    pub fn to_world(self, [x, y, z]: [f64; 3]) -> [f64; 3] {
        // `0.0 - x` is used instead of `-x`, because negation would show users a negative zero.
        match self {
            Self::XUp => [0.0 - y, x, z],
            Self::YUp => [x, y, z],
            Self::ZUp | Self::Lps => [x, z, 0.0 - y],
            Self::Ras => [0.0 - x, z, y],
        }
    }

    /// The rotation that [`to_world`](Self::to_world) applies.
    pub fn rotation(self) -> Pose {
        let rotation = match self {
            Self::XUp => [0.0, 0.0, FRAC_1_SQRT_2, FRAC_1_SQRT_2],
            Self::YUp => [0.0, 0.0, 0.0, 1.0],
            Self::ZUp | Self::Lps => [-FRAC_1_SQRT_2, 0.0, 0.0, FRAC_1_SQRT_2],
            Self::Ras => [0.0, FRAC_1_SQRT_2, FRAC_1_SQRT_2, 0.0],
        };
        Pose { position: [0.0; 3], rotation }
    }

    /// Whether this is an anatomical coordinate system: LPS or RAS.
    pub fn is_patient_space(self) -> bool {
        matches!(self, Self::Lps | Self::Ras)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patient_stands_upright_and_faces_z() {
        let (left, posterior, superior) = (1.0, 2.0, 3.0);
        let world = [left, superior, -posterior];
        assert_eq!(Axes::Lps.to_world([left, posterior, superior]), world);
        assert_eq!(Axes::Ras.to_world([-left, -posterior, superior]), world);
    }

    #[test]
    fn each_rotation_does_what_its_conversion_does() {
        for axes in [Axes::XUp, Axes::YUp, Axes::ZUp, Axes::Lps, Axes::Ras] {
            let point = [1.0, 2.0, 3.0];
            let turned = Pose::at(axes.rotation().place(point));
            assert!(turned.distance_to(Pose::at(axes.to_world(point))) < 1e-12, "{axes:?}");
        }
    }
}
