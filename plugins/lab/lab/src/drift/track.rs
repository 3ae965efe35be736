//! The history of the motions that each peer showed, and the computation of drift from those
//! histories.

use super::script::{DriftScript, InputDevice};
use crate::{simulator::SkewedClock, statistics::mean};
use madake_module::{Result, Time};
use madake_world::{Motion, Pose};
use std::time::Duration;

/// The longest step in integrating drift over time. Between two changes of motion, drift is almost
/// linear.
const INTEGRATION_STEP: Duration = Duration::from_millis(100);

/// The motions that one peer showed for one object.
#[derive(Clone, Default)]
pub(super) struct MotionHistory {
    /// Each motion, with the true time from which it was shown.
    pub(super) motions: Vec<(Time, Motion)>,
    /// The peer's clock, by which its motions are evaluated.
    pub(super) clock: SkewedClock,
}

/// One peer's history of each cube.
pub(super) type PeerHistory = Vec<MotionHistory>;

impl MotionHistory {
    fn just_before(&self, time: Time) -> Pose {
        let earlier = &self.motions[..self.motions.partition_point(|(from, _)| *from < time)];
        earlier.last().map_or_else(Pose::default, |(_, motion)| motion.at(self.clock.read(time)))
    }

    fn degrees_from(&self, other: &Self, time: Time) -> f64 {
        self.just_before(time).angle_to(other.just_before(time)).to_degrees()
    }

    /// The times at which the motion was replaced by one that `differ` tells apart from it.
    fn changes_of(&self, differ: impl Fn(&Motion, &Motion) -> bool) -> Vec<Time> {
        self.motions
            .array_windows()
            .filter(|[(_, old), (_, new)]| differ(old, new))
            .map(|[_, (time, _)]| *time)
            .collect()
    }

    /// The mean angle from `other` between `first` and `last`: the dissertation's equation 8 with
    /// no threshold, divided by the time.
    fn mean_degrees_from(&self, other: &Self, [first, last]: [Time; 2]) -> f64 {
        let ticks = std::iter::successors(Some(first), |time| Some(*time + INTEGRATION_STEP))
            .take_while(|time| *time < last);
        let changes = self
            .motions
            .iter()
            .chain(&other.motions)
            .map(|(time, _)| *time)
            .filter(|time| (first..last).contains(time));
        let mut times: Vec<_> = ticks.chain(changes).chain([last]).collect();
        times.sort();
        let area = |[from, to]: &[Time; 2]| {
            self.degrees_from(other, *from + to.since(*from) / 2) * to.seconds_since(*from)
        };
        times.array_windows().map(area).sum::<f64>() / last.seconds_since(first)
    }
}

/// The drift of a run, in degrees, averaged over every pair of an active peer and another peer.
pub(super) struct Drift {
    /// For each action, the drift at its end, just before the next action.
    pub(super) by_action: Vec<f64>,
    /// The drift of the spun objects, averaged over time.
    pub(super) over_time: f64,
    /// The drift of the objects that trackers move, averaged over time, if there are any.
    pub(super) streamed: Option<f64>,
    /// How many copies, in all runs together, showed none of their active peer's actions.
    pub(super) unchanged_copies: usize,
}

impl Drift {
    /// Computes the drift from each peer's history. Fails if an active peer did not show all its
    /// own actions.
    pub(super) fn measure(script: &DriftScript, views: &[PeerHistory]) -> Result<Self> {
        let mut by_action = Vec::new();
        let mut over_time = Vec::new();
        let mut streamed = Vec::new();
        let mut unchanged_copies = 0;
        for (actor, role) in script.roles.iter().enumerate() {
            let own = &views[actor][actor];
            let copies = views
                .iter()
                .enumerate()
                .filter(|(peer, _)| *peer != actor)
                .map(|(_, view)| &view[actor]);
            let action_times = |history: &MotionHistory| match role {
                InputDevice::Panel => history.changes_of(|old, new| old.spin != new.spin),
                InputDevice::Tracker => history.changes_of(|old, new| old.pose != new.pose),
            };
            unchanged_copies += copies.clone().filter(|copy| action_times(copy).is_empty()).count();
            let times = action_times(own);
            let span = match times[..] {
                [first, .., last]
                    if *role == InputDevice::Tracker || times.len() == script.actions + 1 =>
                {
                    [first, last]
                }
                _ => return Err(format!("peer {actor} did not show all its own actions").into()),
            };
            let averages = copies.clone().map(|copy| copy.mean_degrees_from(own, span));
            if *role == InputDevice::Tracker {
                streamed.extend(averages);
            } else {
                over_time.extend(averages);
                by_action.extend(copies.map(|copy| {
                    times[1..].iter().map(|time| copy.degrees_from(own, *time)).collect()
                }));
            }
        }
        let by_action = mean_of_each(by_action.iter());
        Ok(Self {
            by_action,
            over_time: mean(over_time),
            streamed: (!streamed.is_empty()).then(|| mean(streamed)),
            unchanged_copies,
        })
    }

    /// Averages several runs of one case.
    pub(super) fn mean(runs: &[Self]) -> Self {
        Self {
            by_action: mean_of_each(runs.iter().map(|run| &run.by_action)),
            over_time: mean(runs.iter().map(|run| run.over_time)),
            streamed: runs.iter().map(|run| run.streamed).collect::<Option<Vec<_>>>().map(mean),
            unchanged_copies: runs.iter().map(|run| run.unchanged_copies).sum(),
        }
    }

    /// The mean of `by_action`, which is the dissertation's measure.
    pub(super) fn before_actions(&self) -> f64 {
        mean(self.by_action.iter().copied())
    }
}

/// The element-wise mean of several series, as long as the shortest of them.
fn mean_of_each<'a>(series: impl Iterator<Item = &'a Vec<f64>> + Clone) -> Vec<f64> {
    let length = series.clone().map(Vec::len).min().unwrap_or(0);
    (0..length).map(|nth| mean(series.clone().map(|values| values[nth]))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_update_with_a_correct_timestamp_drifts_only_until_it_arrives() {
        let at = |milliseconds: i64| Time::from_nanos(milliseconds * 1_000_000);
        let turning =
            Motion { spin: [0.0, 100_f64.to_radians(), 0.0], since: at(1000), ..Motion::default() };
        let track = |delay: i64| MotionHistory {
            clock: SkewedClock::default(),
            motions: vec![
                (at(0), Motion::default()),
                (at(1000 + delay), turning),
                (at(2000 + delay), turning.stopped_at(at(2000))),
            ],
        };
        let script = DriftScript {
            roles: vec![InputDevice::Panel],
            steps: Vec::new(),
            length: Duration::ZERO,
            actions: 1,
        };
        let drift = Drift::measure(&script, &[vec![track(0)], vec![track(50)]]).unwrap();
        // The drift over time is a triangle, 5° high and 50 ms long, averaged over one second.
        assert!(drift.before_actions() < 1e-5 && (drift.over_time - 0.125).abs() < 1e-5);
        assert_eq!(drift.unchanged_copies, 0);
        let unreached = Drift::measure(&script, &[vec![track(0)], vec![MotionHistory::default()]]);
        assert_eq!(unreached.unwrap().unchanged_copies, 1);
    }
}
