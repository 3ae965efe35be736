//! Conversion between the session's poses, in metres, and OpenIGTLink's matrices, in millimetres.

use madake_world::{Axes, Pose, models::Model};
use nalgebra::{Isometry3, Matrix3, Matrix3x4, Rotation3, UnitQuaternion, Vector3};

/// How far from orthonormal a matrix may be, as the Frobenius norm of RᵀR − I, and still count as a
/// rotation.
const ORTHONORMAL_TOLERANCE: f64 = 0.01;

/// The coordinate system of the program at the other end: RAS, as in 3D Slicer, or the world's
/// axes.
#[derive(Clone, Copy)]
pub(crate) struct WireAxes(pub(crate) Axes);

impl WireAxes {
    /// The rotation from a model's coordinates, as the other program holds them, to those of its
    /// file. Slicer converts a model to RAS as it loads, and assumes that a file is in LPS unless
    /// the file says otherwise.
    pub(crate) fn loaded_to_file(self, model: &Model) -> Pose {
        let file = match model.stated_axes.into_option() {
            _ if self.0 != Axes::Ras => self.0,
            Some(Axes::Ras) => Axes::Ras,
            _ => Axes::Lps,
        };
        file.rotation().inverse().then(self.0.rotation())
    }

    /// The matrix of a TRANSFORM message that puts a model at `pose` in the world, scaled by
    /// `scale`.
    pub(crate) fn matrix(self, pose: Pose, scale: f64) -> Matrix3x4<f32> {
        let Pose { position, rotation } = self.0.rotation().inverse().then(pose);
        let isometry = Isometry3::from_parts(
            position.map(|metres| metres * 1e3).into(),
            UnitQuaternion::new_normalize(rotation.into()),
        );
        isometry
            .to_homogeneous()
            .prepend_scaling(scale)
            .fixed_rows::<3>(0)
            .map(|element| element as f32)
    }

    /// The pose of a tool with this matrix. The tool's own axes are converted in the same way as
    /// the tracker's. None if the matrix scales, shears or mirrors.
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
        let sent = Pose { position: (translation / 1e3).into(), rotation };
        let to_world = self.0.rotation();
        Some(to_world.then(sent).then(to_world.inverse()))
            .filter(|pose| is_rigid && pose.is_valid())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rigid_matrix_is_a_pose() {
        let axes = WireAxes(Axes::Ras);
        let pose = Pose::at([0.1, 0.2, 0.3]).turned([1.0, 2.0, 0.5]);
        let matrix = axes.matrix(pose.then(Axes::Ras.rotation()), 1.0);
        assert_eq!(matrix.column(3), Vector3::new(-100.0, 300.0, 200.0));
        let back = axes.pose(matrix).unwrap();
        assert!(back.distance_to(pose) < 1e-7 && back.angle_to(pose) < 1e-6);
        for wrong in [axes.matrix(pose, 2.0), -matrix, matrix * f32::NAN, Matrix3x4::zeros()] {
            assert_eq!(axes.pose(wrong), None);
        }
    }
}
