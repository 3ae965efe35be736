//! Generates synthetic tracker data: a hand that makes one minimum-jerk reach after another, with
//! Gaussian noise.

use crate::value_parsers::parse_millimetres_or_degrees;
use madake_world::Pose;
use std::f64::consts::TAU;

pub(crate) const FRAMES_PER_SECOND: u32 = 60;
/// The distance of one reach, which takes a second.
const REACH_METRES: f64 = 0.2;
/// The rotation of the hand during one reach.
const REACH_DEGREES: f64 = 45.0;

/// The standard deviation of the tracker's error along and about each axis.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct TrackerNoise {
    /// The tracker's noise along each axis, in millimetres
    #[arg(id = "noise", long, value_name = "MM", default_value_t = 0.25, value_parser = parse_millimetres_or_degrees)]
    millimetres: f64,
    /// Its noise about each axis, in degrees
    #[arg(id = "angular-noise", long, value_name = "DEGREES", default_value_t = 0.0, value_parser = parse_millimetres_or_degrees)]
    degrees: f64,
}

/// One tracker frame: the hand's true pose, and the noisy pose that the tracker reports.
#[derive(Clone, Copy)]
pub(crate) struct TrackedFrame {
    pub(crate) truth: Pose,
    pub(crate) tracked: Pose,
}

/// Three samples of the standard normal distribution, by the Box-Muller transform.
fn gaussian(random: &mut fastrand::Rng) -> [f64; 3] {
    [(); 3].map(|()| (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos())
}

/// Translates `pose` by `shift` times `metres`, and rotates it by the vector `turn` times
/// `degrees`.
fn moved(pose: Pose, shift: [f64; 3], metres: f64, turn: [f64; 3], degrees: f64) -> Pose {
    let position = std::array::from_fn(|axis| pose.position[axis] + shift[axis] * metres);
    Pose { position, ..pose }.turned(turn.map(|part| part * degrees.to_radians()))
}

/// An endless stream of frames at [`FRAMES_PER_SECOND`]. Each reach has a random direction and
/// axis.
pub(crate) fn frames(
    noise: TrackerNoise,
    mut random: fastrand::Rng,
) -> impl Iterator<Item = TrackedFrame> {
    let mut next_start = Pose::default();
    let reach = move || {
        let [direction, axis] = [(); 2].map(|()| {
            let vector = gaussian(&mut random);
            vector.map(|part| part / madake_kit::length(vector))
        });
        let start = next_start;
        let at =
            |done: f64| moved(start, direction, REACH_METRES * done, axis, REACH_DEGREES * done);
        next_start = at(1.0);
        let frame = |nth| {
            let time = f64::from(nth) / f64::from(FRAMES_PER_SECOND);
            let truth = at(time.powi(3) * (10.0 - 15.0 * time + 6.0 * time * time));
            let [shift, turn] = [(); 2].map(|()| gaussian(&mut random));
            TrackedFrame {
                truth,
                tracked: moved(truth, shift, noise.millimetres / 1e3, turn, noise.degrees),
            }
        };
        (0..FRAMES_PER_SECOND).map(frame).collect::<Vec<_>>()
    };
    std::iter::repeat_with(reach).flatten()
}
