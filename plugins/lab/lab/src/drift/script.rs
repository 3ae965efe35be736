//! Generates the timed actions of a drift run. A seed gives the same script for every method, and
//! for simulated and real peers.

use super::case::{Activity, DriftCase};
use super::options::DriftOptions;
use crate::tracked_hand::{self, FRAMES_PER_SECOND};
use madake_world::Pose;
use std::time::Duration;

/// The indexes of the active peers that use a tracker: the third and the fifth, as in the
/// dissertation.
const TRACKER_PEERS: [usize; 2] = [2, 4];
const AXES: [[f64; 3]; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
/// How long a run continues after its last action, so that the action reaches every peer.
const FINAL_WAIT: Duration = Duration::from_secs(2);

/// How an active peer moves its cube.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputDevice {
    /// A control panel, which starts a spin about one axis at each action.
    Panel,
    /// A tracked hand, which streams poses at 60 Hz.
    Tracker,
}

#[derive(Clone, Copy)]
pub(super) enum ScriptAction {
    Spin { axis: [f64; 3], degrees_per_second: f64 },
    Grab,
    Place(Pose),
}

pub(super) struct DriftScript {
    /// The input device of each active peer. Active peers come first, and each moves the cube with
    /// its own index.
    pub(super) roles: Vec<InputDevice>,
    /// Each action with its time since the last peer arrived and its peer's index, sorted by time.
    pub(super) steps: Vec<(Duration, usize, ScriptAction)>,
    /// The time from the last peer's arrival to the end of the run.
    pub(super) length: Duration,
    /// How many spins each peer with a panel starts.
    pub(super) actions: usize,
}

impl DriftScript {
    pub(super) fn write(options: &DriftOptions, case: DriftCase, seed: u64) -> Self {
        let DriftOptions { actions, interval, noise, .. } = *options;
        let warm_up = Duration::from_secs(options.warm_up);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut steps = Vec::new();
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
