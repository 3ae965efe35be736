//! A simulated user calibrates a simulated display.

use super::*;
use fastrand::Rng;
use madake_world::Pose;

/// A display of about 40° by 23°.
const LAYOUT: DisplayLayout = DisplayLayout { is_stereo: true, pixels: [1280, 720] };
const ARMS_LENGTH: f64 = 0.6;

fn gaussian(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

/// Two eyes behind a tool that sits on the display at any angle.
fn random_eyes(random: &mut Rng) -> [CalibratedEye; 2] {
    let mut within = |limit: f64| limit * (2.0 * random.f64() - 1.0);
    let head = Pose::at([0.1; 3].map(&mut within)).turned([2.0; 3].map(&mut within));
    [-0.032, 0.032].map(|side| CalibratedEye {
        pose: head.then(Pose::at([side, 0.0, 0.0]).turned([0.02; 3].map(&mut within))),
        fov_tangents: [-0.364, 0.364, -0.205, 0.205].map(|tangent| tangent + within(0.02)),
        distortion: within(0.08),
    })
}

/// The point at `distance` along the line on which `eye` sees the place `shown`.
fn seen_at(eye: &CalibratedEye, [x, y]: [f64; 2], distance: f64) -> Point {
    let [width, height] = LAYOUT.pixels.map(f64::from);
    let factor =
        1.0 + eye.distortion * ((x * width).hypot(y * height) / width.hypot(height)).powi(2);
    let [left, right, bottom, top] = eye.fov_tangents;
    let between =
        |low: f64, high: f64, place: f64| low + (high - low) * (place * factor + 1.0) / 2.0;
    let direction = Point::new(between(left, right, x), between(bottom, top, y), -1.0).normalize();
    eye.pose.place((direction * distance).into()).into()
}

/// The place at which the viewer draws `point`, found by inverting [`seen_at`].
fn drawn_at(eye: &CalibratedEye, point: Point) -> [f64; 2] {
    let tangents = |point: Point| {
        let [x, y, z] = eye.pose.inverse().place(point.into());
        [x / -z, y / -z]
    };
    (0..50).fold([0.0; 2], |place, _| {
        let [wanted, found] = [point, seen_at(eye, place, 1.0)].map(tangents);
        [0, 1].map(|axis| place[axis] + 2.5 * (wanted[axis] - found[axis]))
    })
}

/// Runs the procedure. `align` gets the cross and the distance that is asked for.
fn calibrate(mut align: impl FnMut(Cross, f64) -> Point) -> Result<DisplayCalibration> {
    let mut procedure = DisplayAlignments::new(LAYOUT);
    loop {
        let share = if procedure.instruction("").contains("half") { 0.5 } else { 1.0 };
        if let Some(calibration) = procedure.add(align(procedure.cross(), share * ARMS_LENGTH))? {
            return Ok(calibration);
        }
    }
}

#[test]
fn exact_alignments_give_the_eye_points_the_projections_and_the_distortion() {
    let eyes = random_eyes(&mut Rng::with_seed(1));
    let found =
        calibrate(|cross, distance| seen_at(&eyes[cross.eye as usize], cross.place, distance))
            .unwrap();
    for (found, eye) in found.eyes.iter().map(|result| result.eye).zip(eyes) {
        assert!(found.pose.distance_to(eye.pose) < 1e-7 && found.pose.angle_to(eye.pose) < 1e-6);
        assert!(
            (0..4).all(|side| (found.fov_tangents[side] - eye.fov_tangents[side]).abs() < 1e-6)
        );
        assert!((found.distortion - eye.distortion).abs() < 1e-6);
    }
    assert!(found.residual() < 1e-8);
}

#[test]
fn with_a_noisy_tracker_and_an_unsteady_hand_a_point_at_arms_length_is_drawn_within_2_mm() {
    let mut across = Vec::new();
    let mut in_space = Vec::new();
    let mut alignments = 0;
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed);
        let eyes = random_eyes(random);
        let found = calibrate(|cross, distance| {
            alignments += 1;
            let aim = [0, 1].map(|axis| {
                cross.place[axis] + 2.0 * gaussian(random) * 2.0 / f64::from(LAYOUT.pixels[axis])
            });
            let point =
                seen_at(&eyes[cross.eye as usize], aim, distance * (1.0 + 0.1 * gaussian(random)));
            // Each of the two tools is off by 0.25 mm on each axis, and averaging does not help.
            point.map(|coordinate| coordinate + 0.00025 * (gaussian(random) + gaussian(random)))
        });
        let found = found.unwrap();
        for _ in 0..20 {
            let real = seen_at(
                &eyes[0],
                [1.4 * random.f64() - 0.4, 2.0 * random.f64() - 1.0],
                ARMS_LENGTH,
            );
            let lines = [0, 1].map(|side| {
                let origin = Point::from(eyes[side].pose.position);
                (origin, seen_at(&eyes[side], drawn_at(&found.eyes[side].eye, real), 1.0) - origin)
            });
            across
                .extend(lines.map(|(origin, direction)| (real - origin).cross(&direction).norm()));
            let [(left, leftwards), (right, rightwards)] = lines;
            let normal = leftwards.cross(&rightwards);
            let fused = left
                + leftwards * (right - left).cross(&rightwards).dot(&normal)
                    / normal.norm_squared();
            in_space.push((fused - real).norm());
        }
    }
    let mean = |errors: &[f64]| 1e3 * errors.iter().sum::<f64>() / errors.len() as f64;
    println!(
        "{:.2} mm across the line of sight; {:.1} mm with stereo depth",
        mean(&across),
        mean(&in_space)
    );
    println!("{} alignments were asked for again", alignments - 100 * 2 * ALIGNMENTS_PER_EYE);
    assert!(mean(&across) < 2.0);
    assert!(alignments < 100 * 2 * ALIGNMENTS_PER_EYE + 50);
}

#[test]
fn points_in_a_plane_or_at_one_distance_are_refused() {
    let eyes = random_eyes(&mut Rng::with_seed(2));
    let on_wall = |cross: Cross, _| {
        let [x, y, z] = eyes[0].pose.inverse().place(seen_at(&eyes[0], cross.place, 1.0).into());
        seen_at(&eyes[0], cross.place, ARMS_LENGTH / (0.5 * x + 0.2 * y - z))
    };
    let on_sphere = |cross: Cross, _| seen_at(&eyes[0], cross.place, ARMS_LENGTH);
    for outcome in [calibrate(on_wall), calibrate(on_sphere), calibrate(|_, _| Point::zeros())] {
        assert!(outcome.err().unwrap().to_string().contains("in one plane"));
    }
}

#[test]
fn one_mistake_is_asked_for_again_wherever_it_is() {
    let eyes = random_eyes(&mut Rng::with_seed(3));
    for mistake in 0..ALIGNMENTS_PER_EYE {
        let mut asked = Vec::new();
        let found = calibrate(|cross, distance| {
            let slip = if asked.len() == mistake { 0.1 } else { 0.0 };
            asked.push(cross);
            seen_at(&eyes[cross.eye as usize], [cross.place[0] + slip, cross.place[1]], distance)
        });
        assert!(found.unwrap().residual() < 1e-6);
        assert_eq!(
            (asked.len(), asked[ALIGNMENTS_PER_EYE]),
            (2 * ALIGNMENTS_PER_EYE + 1, asked[mistake])
        );
    }
}

#[test]
fn a_mirrored_display_and_arbitrary_points_are_refused() {
    let random = &mut Rng::with_seed(4);
    let eyes = random_eyes(random);
    let mirrored =
        calibrate(|cross, distance| seen_at(&eyes[0], [-cross.place[0], cross.place[1]], distance));
    assert!(mirrored.err().unwrap().to_string().contains("mirror"));
    for scale in [1.0, 1.0, 1.0, 1e6, 1e300] {
        assert!(calibrate(|_, _| Point::from_fn(|_, _| scale * random.f64())).is_err());
    }
}
