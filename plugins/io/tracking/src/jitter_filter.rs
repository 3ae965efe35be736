//! Keeps a tracker's tremble out of the session.

use madake_module::Time;
use madake_world::Pose;
use nalgebra::{Isometry3, UnitQuaternion};
use std::time::Duration;

/// A tool rests once it has stayed within these metres and degrees for this long.
const REST: (f64, f64) = (0.0005, 0.25);
const REST_DELAY: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(crate) struct JitterFilter {
    smoothed: Option<(Time, Pose)>,
    /// Since when it has been about there.
    rest_candidate: Option<(Time, Pose)>,
}

impl JitterFilter {
    /// An exponential mean, which lags by `time`.
    pub(crate) fn smooth(&mut self, now: Time, pose: Pose, time: Duration) -> Pose {
        let blend = |(then, old): (Time, Pose)| {
            let [old, new] = [old, pose].map(|it| {
                Isometry3::from_parts(
                    it.position.into(),
                    UnitQuaternion::new_normalize(it.rotation.into()),
                )
            });
            let between = old.try_lerp_slerp(
                &new,
                1.0 - (-now.since(then).div_duration_f64(time)).exp(),
                0.0,
            )?;
            Some(Pose {
                position: between.translation.into(),
                rotation: between.rotation.coords.into(),
            })
        };
        let blended = self.smoothed.filter(|_| !time.is_zero()).and_then(blend);
        self.smoothed.insert((now, blended.unwrap_or(pose))).1
    }

    /// A tool at rest says nothing, so its participant is passive and no frame is drawn for it.
    pub(crate) fn is_moving(&mut self, now: Time, pose: Pose) -> bool {
        self.rest_candidate.take_if(|(_, it)| {
            it.distance_to(pose) > REST.0 || it.angle_to(pose).to_degrees() > REST.1
        });
        now < self.rest_candidate.get_or_insert((now, pose)).0 + REST_DELAY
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
        let (mut filter, time) = (JitterFilter::default(), Duration::from_millis(100));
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
