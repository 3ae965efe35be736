//! The least-squares solvers for pivot calibration and for point-based rigid registration. All
//! lengths are in metres.

use madake_module::Result;
use madake_world::Pose;
use nalgebra::{Matrix3, Rotation3, UnitQuaternion, Vector3};

pub(crate) type Point = Vector3<f64>;

/// The least RMS rotation, in degrees, that a pivot calibration needs in every direction. With
/// less, the tip's error would be over ten times the tracker's.
const MIN_PIVOT_ROTATION: f64 = 5.0;
/// The least RMS distance of fiducials from the line that fits them best. With less they are nearly
/// collinear, and the rotation about that line would be mostly noise.
const MIN_LINE_DISTANCE: f64 = 0.001;
/// The same lower limit as [`MIN_LINE_DISTANCE`], as a fraction of the fiducials' RMS spread along the
/// line. Both limits apply.
const MIN_LINE_DISTANCE_RATIO: f64 = 0.05;

/// A least-squares solution, with its RMS residual in metres.
#[derive(Debug)]
pub(crate) struct Solution<T> {
    pub(crate) value: T,
    pub(crate) residual: f64,
}

pub(crate) fn mean(points: &[Point]) -> Point {
    points.iter().sum::<Point>() / points.len() as f64
}

/// The RMS distance of `points` from their centroid.
pub(crate) fn rms_spread(points: &[Point]) -> f64 {
    covariance(points, points).trace().sqrt()
}

pub(crate) fn covariance(these: &[Point], those: &[Point]) -> Matrix3<f64> {
    let this = mean(these);
    let that = mean(those);
    let products = these.iter().zip(those).map(|(a, b)| (a - this) * (b - that).transpose());
    products.sum::<Matrix3<f64>>() / these.len() as f64
}

fn transform_point(pose: Pose, point: Point) -> Point {
    pose.place(point.into()).into()
}

/// Finds a tool's tip: the point, in the tool's own frame, that moves least over `poses`.
pub(crate) fn pivot_calibration(poses: &[Pose]) -> Result<Solution<Point>> {
    let rotation = |pose: &Pose| {
        UnitQuaternion::new_normalize(pose.rotation.into()).to_rotation_matrix().into_inner()
    };
    let count = poses.len().max(1) as f64;
    let mean_rotation = poses.iter().map(rotation).sum::<Matrix3<f64>>() / count;
    // Accumulate the normal equations of (rotation - mean rotation) · tip = mean position -
    // position.
    let mut normal = Matrix3::zeros();
    let mut moments = Point::zeros();
    for pose in poses {
        let deviation = rotation(pose) - mean_rotation;
        normal += deviation.tr_mul(&deviation) / count;
        moments -= deviation.tr_mul(&Point::from(pose.position)) / count;
    }
    let swivel = normal.symmetric_eigenvalues().min().max(0.0).sqrt().to_degrees();
    let Some(solver) = normal.cholesky().filter(|_| swivel >= MIN_PIVOT_ROTATION) else {
        return Err(format!(
            "there was too little motion: {swivel:.1}° where it was least, and {MIN_PIVOT_ROTATION}° is needed; swivel the tool in a wide cone"
        )
        .into());
    };
    let tip = solver.solve(&moments);
    Ok(Solution {
        value: tip,
        residual: rms_spread(&Vec::from_iter(poses.iter().map(|pose| transform_point(*pose, tip)))),
    })
}

/// Fails unless `points` determine a pose: there must be three or more, and they must not be
/// collinear. `what` names the points in the error message.
pub(crate) fn check_fiducials(points: &[Point], what: &str) -> Result<()> {
    if points.len() < 3 {
        return Err(format!("it takes three {what} or more, and there are {}", points.len()).into());
    }
    let scatter = Some(covariance(points, points)).filter(|scatter| scatter.norm().is_finite());
    let scatter = scatter.ok_or_else(|| format!("the {what} are too far apart to compute with"))?;
    let along = scatter.symmetric_eigenvalues().max();
    let line_distance = (scatter.trace() - along).max(0.0).sqrt();
    if line_distance < MIN_LINE_DISTANCE.max(MIN_LINE_DISTANCE_RATIO * along.sqrt()) {
        return Err(format!("the {what} lie on one line, which leaves the turn about it open; add one well off that line").into());
    }
    Ok(())
}

/// Finds the rigid transform that takes each fiducial closest to where it was touched, by SVD (the
/// Kabsch algorithm). The result is never a reflection, and its residual is the fiducial
/// registration error.
pub(crate) fn rigid_registration(fiducials: &[Point], touched: &[Point]) -> Result<Solution<Pose>> {
    check_fiducials(fiducials, "pins")?;
    check_fiducials(touched, "touched points")?;
    let svd = covariance(touched, fiducials).svd(true, true);
    let (left, right) = svd.u.zip(svd.v_t).expect("both were asked for");
    // If the best orthogonal fit is a reflection, flipping the axis of the least singular value
    // gives the best rotation.
    let reflection_fix =
        Matrix3::from_diagonal(&Vector3::new(1.0, 1.0, (left * right).determinant().signum()));
    let rotation =
        UnitQuaternion::from(Rotation3::from_matrix_unchecked(left * reflection_fix * right));
    let pose = Pose {
        position: (mean(touched) - rotation * mean(fiducials)).into(),
        rotation: rotation.coords.into(),
    };
    let errors = fiducials
        .iter()
        .zip(touched)
        .map(|(fiducial, point)| transform_point(pose, *fiducial) - point);
    Ok(Solution { value: pose, residual: rms_spread(&Vec::from_iter(errors)) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;
    use std::f64::consts::TAU;

    /// The standard deviation of the simulated measurement noise on each axis.
    const NOISE: f64 = 0.25e-3;

    fn normal(random: &mut Rng) -> Point {
        Point::from_fn(|_, _| {
            (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
        })
    }

    fn random_pose(random: &mut Rng) -> Pose {
        Pose::at(normal(random).into()).turned((normal(random) * 2.0).into())
    }

    fn rms_over_seeds(error: impl Fn(&mut Rng) -> f64) -> f64 {
        let squares = (0..100).map(|seed| error(&mut Rng::with_seed(seed)).powi(2));
        (squares.sum::<f64>() / 100.0).sqrt()
    }

    /// The noisy poses of a tool that pivots about `tip`, within a cone whose full angle is `cone`
    /// degrees.
    fn swivel(random: &mut Rng, tip: Point, cone: f64) -> Vec<Pose> {
        let divot = random_pose(random);
        Vec::from_iter((0..300).map(|_| {
            let tilt = cone.to_radians() / 2.0 * random.f64().sqrt();
            let bearing = TAU * random.f64();
            let tilted = Pose::default().turned([tilt * bearing.cos(), tilt * bearing.sin(), 0.0]);
            let pose = divot.then(tilted).then(Pose::at((-tip).into()));
            Pose { position: (Point::from(pose.position) + normal(random) * NOISE).into(), ..pose }
        }))
    }

    fn fiducials(random: &mut Rng) -> Vec<Point> {
        Vec::from_iter((0..6).map(|_| Point::from_fn(|_, _| (random.f64() - 0.5) * 0.1)))
    }

    #[test]
    fn a_pivot_finds_the_tip_through_noise() {
        let error = rms_over_seeds(|random| {
            let tip = Point::new(0.0, 0.0, -0.16) + normal(random) * 0.01;
            let solution = pivot_calibration(&swivel(random, tip, 30.0)).unwrap();
            assert!((solution.residual / (NOISE * 3_f64.sqrt()) - 1.0).abs() < 0.15);
            (solution.value - tip).norm()
        });
        println!("the tip is off by {:.2} mm RMS", error * 1e3);
        assert!(error < 0.5e-3);
    }

    #[test]
    fn a_narrow_cone_or_a_swing_about_one_axis_is_refused() {
        let narrow = swivel(&mut Rng::with_seed(1), Point::z(), 5.0);
        let swing =
            (0..300).map(|step| Pose::default().turned([f64::from(step) / 300.0, 0.0, 0.0]));
        for poses in [narrow, swing.collect(), Vec::new()] {
            assert!(
                pivot_calibration(&poses).unwrap_err().to_string().contains("too little motion")
            );
        }
    }

    #[test]
    fn a_registration_finds_the_pose_through_noise() {
        let error = rms_over_seeds(|random| {
            let truth = random_pose(random);
            let pins = fiducials(random);
            let touched = Vec::from_iter(
                pins.iter().map(|pin| transform_point(truth, *pin) + normal(random) * NOISE),
            );
            let found = rigid_registration(&pins, &touched).unwrap().value;
            // Measure the target registration error, at a point that took no part in the fit.
            let target = fiducials(random)[0];
            (transform_point(found, target) - transform_point(truth, target)).norm()
        });
        println!("a target is off by {:.2} mm RMS", error * 1e3);
        assert!(error < 0.5e-3);
    }

    #[test]
    fn a_mirror_image_gets_the_best_rotation_and_no_reflection() {
        for seed in 0..100 {
            let random = &mut Rng::with_seed(seed);
            let truth = random_pose(random);
            let pins = fiducials(random);
            let mirror = |pins: &[Point]| {
                Vec::from_iter(
                    pins.iter().map(|pin| transform_point(truth, Point::new(pin.x, pin.y, -pin.z))),
                )
            };
            let thinnest = covariance(&pins, &pins).symmetric_eigenvalues().min().sqrt();
            assert!(
                (rigid_registration(&pins, &mirror(&pins)).unwrap().residual - 2.0 * thinnest)
                    .abs()
                    < 1e-9
            );
            // Points in a plane fit their mirror image as well as they fit a rotation.
            let flat = Vec::from_iter(pins.iter().map(|pin| Point::new(pin.x, pin.y, 0.0)));
            assert!(
                rigid_registration(&flat, &mirror(&flat)).unwrap().value.angle_to(truth) < 1e-6
            );
        }
    }

    #[test]
    fn points_on_a_line_are_refused() {
        let random = &mut Rng::with_seed(1);
        let line = Vec::from_iter(
            (0..6).map(|nth| Point::x() * 0.02 * f64::from(nth) + normal(random) * NOISE),
        );
        let refusal = |pins: &[Point], touched: &[Point]| {
            rigid_registration(pins, touched).unwrap_err().to_string()
        };
        assert!(refusal(&line, &line).contains("pins lie on one line"));
        assert!(refusal(&fiducials(random), &line).contains("touched points lie on one line"));
        assert!(refusal(&line[..2], &line[..2]).contains("three pins"));
    }
}
