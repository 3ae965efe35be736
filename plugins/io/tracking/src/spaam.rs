//! Fits one eye of a see-through display to the user's alignments: the Single Point Active Alignment Method
//! (SPAAM) of Tuceryan and Navab. A direct linear transform (DLT) gives a pinhole camera, and Gauss-Newton
//! iteration refines that together with the radial distortion.

use crate::solvers::{Point, covariance, mean, rms_spread};
use madake_kit::CalibratedEye;
use madake_module::Result;
use madake_world::Pose;
use nalgebra::{
    DMatrix, DVector, Matrix3, Matrix3x4, Rotation3, SMatrix, SVector, UnitQuaternion, Vector2,
};

/// The least RMS distance of the points from the plane that fits them best, as a share of their lesser
/// spread within that plane. With less, a nearer eye cannot be told from a wider field of view.
const MIN_THICKNESS_RATIO: f64 = 0.2;
/// The same lower limit, in metres.
const MIN_THICKNESS: f64 = 0.01;
const MAX_ITERATIONS: usize = 50;
/// Iteration ends when no step lessens the error by this many pixels.
const MIN_IMPROVEMENT: f64 = 1e-7;
/// The step with which derivatives are taken numerically.
const DERIVATIVE_STEP: f64 = 1e-7;

/// A change of the position (3), the rotation (3), the tangents (4) and the distortion.
type Step = SVector<f64, 11>;

/// A real point that the user has seen behind the cross.
#[derive(Clone, Copy)]
pub(crate) struct Alignment {
    /// The cross's place in the image, from -1 to 1.
    pub(crate) cross: [f64; 2],
    /// The point, in metres in the frame of the tool on the display.
    pub(crate) point: Point,
}

/// How far a point would be drawn from its cross.
#[derive(Clone, Copy)]
pub(crate) struct AlignmentError {
    pub(crate) pixels: f64,
    /// The same distance across the line of sight, at the point.
    pub(crate) metres: f64,
}

/// The place at which the optics make the place `shown` appear, in an image of the size `pixels`.
fn apparent_place(shown: [f64; 2], distortion: f64, pixels: Vector2<f64>) -> Vector2<f64> {
    let shown = Vector2::from(shown);
    shown * (1.0 + distortion * shown.component_mul(&pixels).norm_squared() / pixels.norm_squared())
}

/// The width and height of the undistorted image, at a depth of 1.
fn extent(eye: &CalibratedEye) -> Vector2<f64> {
    let [left, right, bottom, top] = eye.fov_tangents;
    Vector2::new(right - left, top - bottom)
}

/// The way from an alignment's cross to its point, in shares of the image's sides, and the point's depth.
fn offset(eye: &CalibratedEye, alignment: &Alignment, pixels: Vector2<f64>) -> (Vector2<f64>, f64) {
    let [x, y, z] = eye.pose.inverse().place(alignment.point.into());
    let [left, _, bottom, _] = eye.fov_tangents;
    let point = Vector2::new(x / -z - left, y / -z - bottom).component_div(&extent(eye));
    let cross = apparent_place(alignment.cross, eye.distortion, pixels).add_scalar(1.0) / 2.0;
    (point - cross, -z)
}

pub(crate) fn alignment_error(
    eye: &CalibratedEye,
    alignment: &Alignment,
    pixels: [u32; 2],
) -> AlignmentError {
    let pixels = Vector2::from(pixels).cast();
    let (offset, depth) = offset(eye, alignment, pixels);
    AlignmentError {
        pixels: offset.component_mul(&pixels).norm(),
        metres: offset.component_mul(&extent(eye)).norm() * depth.abs(),
    }
}

/// Finds the eye that best explains `alignments`, for an image of the size `pixels`. The result may be
/// invalid if they are inconsistent.
pub(crate) fn fit_eye(alignments: &[Alignment], pixels: [u32; 2]) -> Result<CalibratedEye> {
    let points = Vec::from_iter(alignments.iter().map(|alignment| alignment.point));
    check_thickness(&points)?;
    let mut eye = decompose(&direct_linear_transform(alignments, &points))?;
    let pixels = Vector2::from(pixels).cast();
    let errors = |eye: &CalibratedEye| {
        let offsets = alignments
            .iter()
            .map(|alignment| offset(eye, alignment, pixels).0.component_mul(&pixels));
        DVector::from_iterator(2 * alignments.len(), offsets.flat_map(<[f64; 2]>::from))
    };
    for _ in 0..MAX_ITERATIONS {
        let present = errors(&eye);
        let derivative = |index| {
            (errors(&moved(&eye, Step::ith(index, DERIVATIVE_STEP))) - &present) / DERIVATIVE_STEP
        };
        let jacobian =
            DMatrix::from_columns(&Vec::from_iter((0..Step::zeros().len()).map(derivative)));
        let Some(normal) = jacobian.tr_mul(&jacobian).cholesky() else { break };
        let step = -Step::from_column_slice(normal.solve(&jacobian.tr_mul(&present)).as_slice());
        // Far from the solution a whole step may overshoot.
        let mut candidates = (0..10).map(|halvings| moved(&eye, step * 0.5_f64.powi(halvings)));
        let Some(better) = candidates
            .find(|candidate| errors(candidate).norm() < present.norm() - MIN_IMPROVEMENT)
        else {
            break;
        };
        eye = better;
    }
    Ok(eye)
}

fn moved(eye: &CalibratedEye, step: Step) -> CalibratedEye {
    CalibratedEye {
        pose: eye
            .pose
            .then(Pose::at([step[0], step[1], step[2]]).turned([step[3], step[4], step[5]])),
        fov_tangents: std::array::from_fn(|side| eye.fov_tangents[side] + step[6 + side]),
        distortion: eye.distortion + step[10],
    }
}

fn check_thickness(points: &[Point]) -> Result<()> {
    let scatter = Some(covariance(points, points)).filter(|scatter| scatter.norm().is_finite());
    let scatter = scatter.ok_or("the points are too far apart to compute with")?;
    let mut spreads: [f64; 3] =
        scatter.symmetric_eigenvalues().map(|variance| variance.max(0.0).sqrt()).into();
    spreads.sort_by(f64::total_cmp);
    if spreads[0] < MIN_THICKNESS.max(MIN_THICKNESS_RATIO * spreads[1]) {
        return Err("the points lie in one plane, which leaves the eye point open; hold the tool near and far in turn, as you are asked".into());
    }
    Ok(())
}

/// The projection matrix from the tool's frame to the image, scaled so that its last row gives depth.
fn direct_linear_transform(alignments: &[Alignment], points: &[Point]) -> Matrix3x4<f64> {
    // Centring and scaling the points conditions the equations. The crosses already span -1 to 1.
    let centre = mean(points);
    let normalise =
        nalgebra::Matrix4::new_translation(&-centre).append_scaling(rms_spread(points).recip());
    let mut normal = SMatrix::<f64, 12, 12>::zeros();
    for Alignment { cross, point } in alignments {
        let point = normalise * point.push(1.0);
        for (axis, coordinate) in cross.iter().enumerate() {
            let mut equation = SVector::<f64, 12>::zeros();
            equation.fixed_rows_mut::<4>(4 * axis).copy_from(&point);
            equation.fixed_rows_mut::<4>(8).copy_from(&(point * -*coordinate));
            normal += equation * equation.transpose();
        }
    }
    let eigen = normal.symmetric_eigen();
    let rows = eigen.eigenvectors.column(eigen.eigenvalues.imin());
    let projection = Matrix3x4::from_row_iterator(rows.iter().copied()) * normalise;
    let depth_of_centre = (projection * centre.push(1.0)).z;
    projection / projection.fixed_view::<1, 3>(2, 0).norm().copysign(depth_of_centre)
}

/// Splits a projection matrix into the eye's pose and field of view, and drops its skew.
fn decompose(projection: &Matrix3x4<f64>) -> Result<CalibratedEye> {
    let linear: Matrix3<f64> = projection.fixed_columns::<3>(0).into();
    let inverse = linear.try_inverse().filter(|_| linear.determinant() < 0.0).ok_or(
        "the alignments fit no eye, or only a mirror image; line up each cross, and turn off any mirroring of the display",
    )?;
    let [across, upwards, ahead] = [0, 1, 2].map(|row| linear.row(row).transpose());
    let up = across.cross(&ahead).normalize();
    let right = ahead.cross(&up);
    let rotation = UnitQuaternion::from(Rotation3::from_basis_unchecked(&[right, up, -ahead]));
    let edges =
        |row: Point, axis: Point| [-1.0, 1.0].map(|edge| (edge - row.dot(&ahead)) / row.dot(&axis));
    let [[left, right], [bottom, top]] = [edges(across, right), edges(upwards, up)];
    Ok(CalibratedEye {
        pose: Pose {
            position: (-inverse * projection.column(3)).into(),
            rotation: rotation.coords.into(),
        },
        fov_tangents: [left, right, bottom, top],
        distortion: 0.0,
    })
}
