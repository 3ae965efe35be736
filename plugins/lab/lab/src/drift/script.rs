//! What the participants do. It is the same for every method, and for simulated and real peers.

use super::{Activity, DriftCase, DriftOptions};
use crate::tracked_hand::{self, FRAMES_PER_SECOND};
use madake_world::Pose;
use std::time::Duration;

/// As in the dissertation, the third and the fifth.
const TRACKER_PEERS: [usize; 2] = [2, 4];
const AXES: [[f64; 3]; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
/// Time for the last action to reach everyone.
const FINAL_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputDevice {
    Panel,
    Tracker,
}

#[derive(Clone, Copy)]
pub(super) enum ScriptAction {
    Spin { axis: [f64; 3], degrees_per_second: f64 },
    Grab,
    Place(Pose),
}

pub(super) struct DriftScript {
    /// Of the active peers, who come first. Each acts on the cube of its own number.
    pub(super) roles: Vec<InputDevice>,
    /// Who does what, in the order of their times since the last arrival.
    pub(super) steps: Vec<(Duration, usize, ScriptAction)>,
    pub(super) length: Duration,
    pub(super) actions: usize,
}

impl DriftScript {
    pub(super) fn write(options: &DriftOptions, case: DriftCase, seed: u64) -> Self {
        let DriftOptions { actions, interval, noise, .. } = *options;
        let warm_up = Duration::from_secs(options.warm_up);
        let (mut random, mut steps) = (fastrand::Rng::with_seed(seed), Vec::new());
        let role = |peer| {
            if TRACKER_PEERS.contains(&peer) { InputDevice::Tracker } else { InputDevice::Panel }
        };
        let roles: Vec<_> = (0..if case.roles == Activity::Active { case.peers.into() } else { 1 })
            .map(role)
            .collect();
        for (peer, role) in roles.iter().enumerate() {
            let mut time = warm_up + Duration::from_secs_f64(random.f64());
            if *role == InputDevice::Tracker {
                steps.push((time, peer, ScriptAction::Grab));
                let frames = (1..=u32::from(actions) * FRAMES_PER_SECOND)
                    .zip(tracked_hand::frames(noise, random.fork()));
                steps.extend(frames.map(|(nth, frame)| {
                    (
                        time + Duration::from_secs(nth.into()) / FRAMES_PER_SECOND,
                        peer,
                        ScriptAction::Place(frame.tracked),
                    )
                }));
                continue;
            }
            let mut axis = 0;
            for _ in 0..actions {
                axis = (axis + random.usize(1..AXES.len())) % AXES.len();
                let degrees_per_second =
                    f64::from(case.degrees_per_second) * if random.bool() { 1.0 } else { -1.0 };
                steps.push((
                    time,
                    peer,
                    ScriptAction::Spin { axis: AXES[axis], degrees_per_second },
                ));
                time += Duration::from_secs_f64(f64::from(interval) * (0.5 + random.f64()));
            }
            steps.push((
                time,
                peer,
                ScriptAction::Spin { axis: AXES[axis], degrees_per_second: 0.0 },
            ));
        }
        steps.sort_by_key(|(time, ..)| *time);
        let length = steps.last().map_or(warm_up, |(time, ..)| *time) + FINAL_WAIT;
        Self { roles, steps, length, actions: actions.into() }
    }
}
