//! Keeps a tracker's jitter out of the session, by smoothing poses and by detecting when a tool is
//! at rest.

use madake_module::Time;
use madake_world::Pose;
use nalgebra::{Isometry3, UnitQuaternion};
use std::time::Duration;

/// How far a tool may move and still be at rest.
const REST_METRES: f64 = 0.0005;
/// How far a tool may turn and still be at rest.
const REST_DEGREES: f64 = 0.25;
/// How long a tool must stay within [`REST_METRES`] and [`REST_DEGREES`] before it counts as at
/// rest.
const REST_DELAY: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(crate) struct JitterFilter {
    smoothed: Option<(Time, Pose)>,
    /// The pose near which the tool has stayed, and since when.
    rest_candidate: Option<(Time, Pose)>,
}

impl JitterFilter {
    /// Adds `pose` to an exponential moving average, and returns the average. The average lags by
    /// `time_constant`.
    pub(crate) fn smooth(&mut self, now: Time, pose: Pose, time_constant: Duration) -> Pose {
        let blend = |(then, old): (Time, Pose)| {
            let [old, new] = [old, pose].map(|pose| {
                Isometry3::from_parts(
                    pose.position.into(),
                    UnitQuaternion::new_normalize(pose.rotation.into()),
                )
            });
            let between = old.try_lerp_slerp(
                &new,
                1.0 - (-now.since(then).div_duration_f64(time_constant)).exp(),
                0.0,
            )?;
            Some(Pose {
                position: between.translation.into(),
                rotation: between.rotation.coords.into(),
            })
        };
        let blended = self.smoothed.filter(|_| !time_constant.is_zero()).and_then(blend);
        let smoothed = blended.unwrap_or(pose);
        self.smoothed = Some((now, smoothed));
        smoothed
    }

    /// Whether the tool is moving. Nothing is sent for a tool at rest, so its participant stays
    /// passive and no frame is drawn for it.
    pub(crate) fn is_moving(&mut self, now: Time, pose: Pose) -> bool {
        if let Some((_, resting)) = self.rest_candidate
            && (resting.distance_to(pose) > REST_METRES
                || resting.angle_to(pose).to_degrees() > REST_DEGREES)
        {
            self.rest_candidate = None;
        }
        let (since, _) = *self.rest_candidate.get_or_insert((now, pose));
        now < since + REST_DELAY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(nth: i64) -> Time {
        Time::from_nanos(nth * 10_000_000)
    }

    #[test]
    fn a_step_is_two_thirds_done_after_the_smoothing_time() {
        let mut filter = JitterFilter::default();
        let time = Duration::from_millis(100);
        filter.smooth(frame(0), Pose::default(), time);
        let target = Pose::at([1.0, 0.0, 0.0]).turned([0.0, 1.0, 0.0]);
        let pose = (1..=10).fold(target, |_, nth| filter.smooth(frame(nth), target, time));
        for left in [pose.distance_to(target), pose.angle_to(target)] {
            assert!((left - (-1_f64).exp()).abs() < 1e-9);
        }
    }

    #[test]
    fn jitter_counts_as_rest_and_slow_drift_does_not() {
        let moves = |path: fn(f64) -> f64| {
            let mut filter = JitterFilter::default();
            (0..1000)
                .filter(|nth| {
                    filter.is_moving(frame(*nth), Pose::at([path(*nth as f64), 0.0, 0.0]))
                })
                .count()
        };
        assert_eq!([moves(|nth| 2e-4 * nth.sin()), moves(|nth| 2e-5 * nth)], [30, 1000]);
    }
}
