//! Where the emulator's tools are, in the tracker's axes.

use crate::report::Handle;
use madake_world::Pose;
use std::collections::BTreeMap;
use std::f64::consts::FRAC_PI_2;

/// Of every tool, in metres in its own frame.
const TIP: [f64; 3] = [-0.018, 0.001, -0.158];
/// A turn that has a tool's tip point down.
const UPRIGHT: [f64; 3] = [0.0, -FRAC_PI_2, 0.0];
/// In metres between the tools' places, and in radians of a swivel.
const SPACING: f64 = 0.12;
const SWIVEL: f64 = 0.45;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Habit {
    Wander,
    Pivot,
    Still,
}

#[derive(Clone, Copy)]
pub(crate) enum Movement {
    Wander,
    Pivot,
    Touch([f64; 3]),
}

pub(crate) struct Hand {
    habit: Habit,
    /// In metres, RMS.
    noise: f64,
    movements: BTreeMap<Handle, Movement>,
}

impl Hand {
    pub(crate) fn new(habit: Habit, noise: f64) -> Self {
        Self { habit, noise, movements: BTreeMap::new() }
    }

    pub(crate) fn direct(&mut self, tool: Handle, movement: Movement) {
        self.movements.insert(tool, movement);
    }

    /// The same instant always gives the same pose.
    pub(crate) fn pose(&self, tool: Handle, seconds: f64) -> Pose {
        let home = [0.0, SPACING * f64::from(tool.0.saturating_sub(1) % 4), -1.5];
        let wave = |pace: f64| (pace * seconds + f64::from(tool.0)).sin();
        let (tip, turn) = match (self.movements.get(&tool), self.habit) {
            (Some(Movement::Wander), _) | (None, Habit::Wander) => {
                let stray = [0.03 * wave(1.1), 0.05 * wave(0.7), 0.04 * wave(0.9)];
                (
                    [0, 1, 2].map(|axis| home[axis] + stray[axis]),
                    [0.4, 0.6, 0.8].map(|pace| 0.3 * wave(pace)),
                )
            }
            (Some(Movement::Pivot), _) | (None, Habit::Pivot) => {
                (home, [0.0, SWIVEL * wave(2.3), SWIVEL * wave(3.1)])
            }
            (Some(Movement::Touch(point)), _) => (*point, [0.0; 3]),
            (None, Habit::Still) => (home, [0.0; 3]),
        };
        let mut random = fastrand::Rng::with_seed(seconds.to_bits() ^ u64::from(tool.0));
        let measured = tip.map(|it| it + self.noise * (2.0 * random.f64() - 1.0));
        Pose::at(measured).turned(UPRIGHT).turned(turn).then(Pose::at(TIP).inverse())
    }
}
