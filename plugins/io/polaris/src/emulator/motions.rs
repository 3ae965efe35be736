//! Simulates the motion and the measurement noise of the emulator's tools, in the tracker's axes.

use crate::report::PortHandle;
use madake_world::Pose;
use std::collections::BTreeMap;
use std::f64::consts::FRAC_PI_2;

/// The tip of every tool, in metres in the tool's own frame.
const TIP: [f64; 3] = [-0.018, 0.001, -0.158];
/// The rotation vector that makes a tool's tip point down.
const UPRIGHT: [f64; 3] = [0.0, -FRAC_PI_2, 0.0];
/// The distance between the tools' resting places, in metres.
const TOOL_SPACING: f64 = 0.12;
/// How far a pivoting tool tilts about each axis, in radians.
const PIVOT_AMPLITUDE: f64 = 0.45;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum DefaultMotion {
    Wander,
    Pivot,
    Still,
}

#[derive(Clone, Copy)]
pub(crate) enum ToolMotion {
    Wander,
    Pivot,
    Touch([f64; 3]),
}

pub(crate) struct ToolMotions {
    default_motion: DefaultMotion,
    /// The RMS error of a tool's position, in metres.
    noise: f64,
    /// The motions that the user has set for single tools.
    overrides: BTreeMap<PortHandle, ToolMotion>,
}

impl ToolMotions {
    pub(crate) fn new(default_motion: DefaultMotion, noise: f64) -> Self {
        Self { default_motion, noise, overrides: BTreeMap::new() }
    }

    pub(crate) fn set(&mut self, tool: PortHandle, motion: ToolMotion) {
        self.overrides.insert(tool, motion);
    }

    /// The pose of `tool` at `seconds`, with noise. The same time always gives the same pose.
    pub(crate) fn pose(&self, tool: PortHandle, seconds: f64) -> Pose {
        let centre = [0.0, TOOL_SPACING * f64::from(tool.0.saturating_sub(1) % 4), -1.5];
        let wave = |frequency: f64| (frequency * seconds + f64::from(tool.0)).sin();
        let (tip, rotation) = match (self.overrides.get(&tool), self.default_motion) {
            (Some(ToolMotion::Wander), _) | (None, DefaultMotion::Wander) => {
                let offset = [0.03 * wave(1.1), 0.05 * wave(0.7), 0.04 * wave(0.9)];
                (
                    [0, 1, 2].map(|axis| centre[axis] + offset[axis]),
                    [0.4, 0.6, 0.8].map(|frequency| 0.3 * wave(frequency)),
                )
            }
            (Some(ToolMotion::Pivot), _) | (None, DefaultMotion::Pivot) => {
                (centre, [0.0, PIVOT_AMPLITUDE * wave(2.3), PIVOT_AMPLITUDE * wave(3.1)])
            }
            (Some(ToolMotion::Touch(point)), _) => (*point, [0.0; 3]),
            (None, DefaultMotion::Still) => (centre, [0.0; 3]),
        };
        let mut random = fastrand::Rng::with_seed(seconds.to_bits() ^ u64::from(tool.0));
        let measured = tip.map(|exact| exact + self.noise * (2.0 * random.f64() - 1.0));
        Pose::at(measured).turned(UPRIGHT).turned(rotation).then(Pose::at(TIP).inverse())
    }
}
