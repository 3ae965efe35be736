//! Between the session's poses, in metres, and OpenIGTLink's matrices, in millimetres.

use madake_world::{Axes, Pose, models::Model};
use nalgebra::{Isometry3, Matrix3, Matrix3x4, Rotation3, UnitQuaternion, Vector3};

/// How far a matrix may be from a rotation by rounding.
const ORTHONORMAL_TOLERANCE: f64 = 0.01;

/// The axes of the program at the other end: RAS, as 3D Slicer has them, or else the world's.
#[derive(Clone, Copy)]
pub(crate) struct WireAxes(pub(crate) Axes);

impl WireAxes {
    /// Turns a model's coordinates, as the other end holds them, to its file's. Slicer converts what it
    /// loads to RAS, and takes a file for LPS unless that says otherwise.
    pub(crate) fn loaded_to_file(self, model: &Model) -> Pose {
        let file = match model.stated_axes.into_option() {
            _ if self.0 != Axes::Ras => self.0,
            Some(Axes::Ras) => Axes::Ras,
            _ => Axes::Lps,
        };
        file.rotation().inverse().then(self.0.rotation())
    }

    /// The transform that puts a model at this pose in the world.
    pub(crate) fn matrix(self, pose: Pose, scale: f64) -> Matrix3x4<f32> {
        let Pose { position, rotation } = self.0.rotation().inverse().then(pose);
        let isometry = Isometry3::from_parts(
            position.map(|it| it * 1e3).into(),
            UnitQuaternion::new_normalize(rotation.into()),
        );
        isometry.to_homogeneous().prepend_scaling(scale).fixed_rows::<3>(0).map(|it| it as f32)
    }

    /// A tool's pose, with the tool's own axes converted like the tracker's. None for a matrix that stretches, shears or mirrors.
    pub(crate) fn pose(self, matrix: Matrix3x4<f32>) -> Option<Pose> {
        let matrix = matrix.cast::<f64>();
        let (linear, translation): (Matrix3<f64>, Vector3<f64>) =
            (matrix.fixed_columns::<3>(0).into(), matrix.column(3).into());
        let is_rigid = (linear.tr_mul(&linear) - Matrix3::identity()).norm()
            < ORTHONORMAL_TOLERANCE
            && linear.determinant() > 0.0;
        let rotation = UnitQuaternion::from(Rotation3::from_matrix_unchecked(linear))
            .coords
            .normalize()
            .into();
        let (sent, to_world) =
            (Pose { position: (translation / 1e3).into(), rotation }, self.0.rotation());
        Some(to_world.then(sent).then(to_world.inverse())).filter(|it| is_rigid && it.is_valid())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rigid_matrix_is_a_pose() {
        let (axes, pose) = (WireAxes(Axes::Ras), Pose::at([0.1, 0.2, 0.3]).turned([1.0, 2.0, 0.5]));
        let matrix = axes.matrix(pose.then(Axes::Ras.rotation()), 1.0);
        assert_eq!(matrix.column(3), Vector3::new(-100.0, 300.0, 200.0));
        let back = axes.pose(matrix).unwrap();
        assert!(back.distance_to(pose) < 1e-7 && back.angle_to(pose) < 1e-6);
        for wrong in [axes.matrix(pose, 2.0), -matrix, matrix * f32::NAN, Matrix3x4::zeros()] {
            assert_eq!(axes.pose(wrong), None);
        }
    }
}
