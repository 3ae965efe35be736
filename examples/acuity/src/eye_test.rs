//! The two tests: which ring each trial shows, and what the result means.

use crate::staircase::{DIRECTIONS, Staircase, Threshold};
use serde::{Deserialize, Serialize};

/// The length of the chart's bar, in metres in the world.
pub(crate) const BAR_LENGTH: f64 = 0.1;
/// The gap of the largest ring that fits the chart, in metres in the world.
const MAX_GAP: f64 = 0.03;
const BEST_LOGMAR: f64 = -0.5;
/// The largest ring of the acuity test, and the ring of the contrast test.
const WORST_LOGMAR: f64 = 1.3;
/// The logarithm of the least Weber contrast. That is one step of an 8-bit display, at the chart's grey.
const LEAST_LOG_CONTRAST: f64 = -1.9;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum TestKind {
    Acuity,
    Contrast,
}

/// How the observer sees the chart. An object cannot know this, so the user measures it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ViewingSetup {
    /// From the eye to the screen, in metres.
    pub(crate) distance: f64,
    /// The length of the chart's bar on the screen, in millimetres.
    pub(crate) bar: f64,
}

impl ViewingSetup {
    pub(crate) const DISTANCES: [f64; 2] = [0.3, 6.0];
    pub(crate) const BARS: [f64; 2] = [10.0, 500.0];

    pub(crate) fn is_valid(self) -> bool {
        let is_within = |value: f64, [min, max]: [f64; 2]| (min..=max).contains(&value);
        is_within(self.distance, Self::DISTANCES) && is_within(self.bar, Self::BARS)
    }

    /// The length in the world that the observer sees as one minute of arc.
    fn arc_minute(self) -> f64 {
        self.distance * (1.0_f64 / 60.0).to_radians() * BAR_LENGTH / (self.bar / 1e3)
    }

    fn largest_logmar(self) -> f64 {
        (MAX_GAP / self.arc_minute()).log10().min(WORST_LOGMAR)
    }
}

/// A Landolt C.
pub(crate) struct LandoltC {
    /// The width of the gap and of the stroke, in metres in the world. The ring is five times as wide.
    pub(crate) gap: f64,
    /// Where the gap faces, in eighths of a turn anticlockwise from the right.
    pub(crate) direction: u8,
    /// The Weber contrast: by what share the ring is darker than the chart.
    pub(crate) contrast: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EyeTest {
    kind: TestKind,
    pub(crate) staircase: Staircase,
    seed: u64,
}

impl EyeTest {
    pub(crate) fn new(kind: TestKind, viewing: ViewingSetup, seed: u64) -> Self {
        let staircase = match kind {
            TestKind::Acuity => Staircase::new(BEST_LOGMAR, viewing.largest_logmar()),
            TestKind::Contrast => Staircase::new(LEAST_LOG_CONTRAST, 0.0),
        };
        Self { kind, staircase, seed }
    }

    pub(crate) fn ring(&self, viewing: ViewingSetup) -> LandoltC {
        let level = self.staircase.level();
        let (logmar, contrast) = match self.kind {
            TestKind::Acuity => (level, 1.0),
            TestKind::Contrast => (viewing.largest_logmar(), 10_f64.powf(level)),
        };
        let mut random = fastrand::Rng::with_seed(self.seed);
        let direction =
            std::iter::repeat_with(|| random.u8(..DIRECTIONS)).nth(self.staircase.answered());
        LandoltC {
            gap: viewing.arc_minute() * 10_f64.powf(logmar),
            direction: direction.unwrap_or(0),
            contrast,
        }
    }

    /// The result: acuity in logMAR, or the logarithm of the contrast sensitivity.
    pub(crate) fn result(&self) -> String {
        let (level, remark) = match self.staircase.threshold() {
            Threshold::At(level) => (level, ""),
            Threshold::Below(level) => (level, " or better"),
            Threshold::Above(level) => (level, " or worse"),
        };
        let (unit, value) = match self.kind {
            TestKind::Acuity => ("logMAR", level),
            TestKind::Contrast => ("logCS", -level),
        };
        // Adding zero turns -0 into 0.
        format!("{unit} {:.2}{remark}", (value * 100.0).round() / 100.0 + 0.0)
    }
}
