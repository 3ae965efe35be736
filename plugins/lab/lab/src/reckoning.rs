//! `lab reckoning`: how many packets dead reckoning saves on a tracked hand, and what error and
//! jerkiness it causes at a receiver.

use crate::Findings;
use crate::statistics::{maximum, mean};
use crate::tracked_hand::{self, FRAMES_PER_SECOND, TrackedFrame, TrackerNoise};
use crate::value_parsers::parse_millimetres_or_degrees;
use madake_module::Time;
use madake_object::{Convergence, Motion, Order, Reckoner, Tolerance};
use serde_json::json;
use std::time::Duration;

/// How long a receiver takes to blend from its old prediction to a new update.
const CONVERGENCE_TIME: Duration = Duration::from_millis(100);

/// The rounding error allowed on top of a tolerance, in millimetres and in degrees.
const ROUNDING_MARGIN: f64 = 1e-4;

#[derive(clap::Args)]
pub(crate) struct ReckoningOptions {
    /// How many reaches of 200 mm and 45° in 1 s
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    reaches: u32,
    /// How far a prediction may stray, in millimetres
    #[arg(long, default_value_t = 1.0, value_parser = parse_millimetres_or_degrees)]
    millimetres: f64,
    /// And in degrees
    #[arg(long, default_value_t = 0.5, value_parser = parse_millimetres_or_degrees)]
    degrees: f64,
    /// The delay to the receiver, in milliseconds
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u64).range(..=1000))]
    delay: u64,
    #[command(flatten)]
    noise: TrackerNoise,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// Runs both orders of prediction. The experiment fails if, at the sender, a prediction strays from
/// any sample by more than the tolerance.
pub(crate) fn run(options: &ReckoningOptions) -> Findings {
    let times = (0..options.reaches * FRAMES_PER_SECOND)
        .map(|nth| Time::default() + Duration::from_secs(nth.into()) / FRAMES_PER_SECOND);
    let frames: Vec<_> = times
        .zip(tracked_hand::frames(options.noise, fastrand::Rng::with_seed(options.seed)))
        .collect();
    let tolerance =
        Tolerance { distance: options.millimetres / 1e3, angle: options.degrees.to_radians() };
    let mut json = json!({});
    let mut lines = Vec::new();
    let mut failures = Vec::new();
    for (name, order) in [("first", Order::First), ("second", Order::Second)] {
        let mut reckoner = Reckoner::new(order, tolerance);
        let packets: Vec<_> = frames
            .iter()
            .filter_map(|(now, frame)| Some((*now, reckoner.sample(*now, frame.tracked)?)))
            .collect();
        let share = packets.len() as f64 / frames.len() as f64;
        let predicted = replay_at_receiver(&frames, &packets, Duration::ZERO, Convergence::Snap);
        let worst = |error: &dyn Fn(&ReceiverFrame) -> f64| maximum(predicted.iter().map(error));
        let millimetres =
            worst(&|shown| shown.motion.at(shown.now).distance_to(shown.frame.tracked)) * 1e3;
        let degrees =
            worst(&|shown| shown.motion.at(shown.now).angle_to(shown.frame.tracked)).to_degrees();
        lines.push(format!("{name} order: {:.1}% of the packets; at the sender within {millimetres:.3} mm and {degrees:.3}° of every sample", share * 100.0));
        if !is_within(tolerance, millimetres, degrees) {
            failures.push(format!("the {name} order strayed beyond its tolerance at the sender"));
        }
        json[name] = json!({ "packets": share, "millimetres": millimetres, "degrees": degrees });
        for (curve, convergence) in [
            ("snap", Convergence::Snap),
            ("linear", Convergence::Linear(CONVERGENCE_TIME)),
            ("cubic", Convergence::Cubic(CONVERGENCE_TIME)),
        ] {
            let shown = replay_at_receiver(
                &frames,
                &packets,
                Duration::from_millis(options.delay),
                convergence,
            );
            let positions: Vec<_> = shown.iter().map(|shown| shown.motion.at(shown.now)).collect();
            let error = mean(
                shown
                    .iter()
                    .zip(&positions)
                    .map(|(shown, pose)| pose.distance_to(shown.frame.truth)),
            ) * 1e3;
            let second_difference = |[a, b, c]: &[madake_world::Pose; 3]| {
                madake_kit::length(std::array::from_fn(|axis| {
                    a.position[axis] - 2.0 * b.position[axis] + c.position[axis]
                }))
            };
            let roughness = mean(positions.array_windows().map(second_difference)) * 1e3;
            lines.push(format!("  {curve:6} at the receiver: {error:.2} mm from the hand; steps change by {roughness:.2} mm a frame"));
            json[name][curve] = json!({ "error": error, "roughness": roughness });
        }
    }
    Findings { json, lines, failures }
}

/// Whether a prediction's worst errors of position and of rotation are within `tolerance`.
fn is_within(tolerance: Tolerance, millimetres: f64, degrees: f64) -> bool {
    millimetres <= tolerance.distance * 1e3 + ROUNDING_MARGIN
        && degrees <= tolerance.angle.to_degrees() + ROUNDING_MARGIN
}

/// One tracker frame, with the motion that a receiver is extrapolating at that time.
struct ReceiverFrame {
    now: Time,
    frame: TrackedFrame,
    motion: Motion,
}

/// The motion that a receiver shows at each frame, if every packet reaches it after `delay`.
fn replay_at_receiver(
    frames: &[(Time, TrackedFrame)],
    packets: &[(Time, Motion)],
    delay: Duration,
    convergence: Convergence,
) -> Vec<ReceiverFrame> {
    let mut packets = packets.iter().peekable();
    let mut motion = Motion::default();
    let show = |&(now, frame): &(Time, TrackedFrame)| {
        while let Some((sent, update)) = packets.next_if(|(sent, _)| *sent + delay <= now) {
            motion = update.converging(&motion, *sent + delay, convergence);
        }
        ReceiverFrame { now, frame, motion }
    };
    frames.iter().map(show).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prediction_outside_either_tolerance_fails() {
        let tolerance = Tolerance { distance: 1e-3, angle: 0.5_f64.to_radians() };
        assert!(is_within(tolerance, 1.0, 0.5));
        assert!(!is_within(tolerance, 1.01, 0.5));
        assert!(!is_within(tolerance, 1.0, 0.51));
    }
}
