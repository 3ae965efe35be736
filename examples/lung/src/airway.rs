//! The airway's centre line, and the position of the breathing tube's tip along it.
//!
//! The origin is the carina, where the trachea forks, and the patient faces +Z. A *height* is a
//! distance along the centre line, in metres above the carina.

use madake_object::Pose;
use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

/// The height of the lower end of each main bronchus, in metres above the carina.
pub(crate) const END_OF_BRONCHUS: f64 = -0.045;
/// The height of the vocal cords, in metres above the carina.
pub(crate) const VOCAL_CORDS: f64 = 0.115;
/// The height at which the airway starts to bend, in metres above the carina.
pub(crate) const THROAT: f64 = 0.145;
/// The greatest height of the tube's tip, outside the patient, in metres above the carina.
const OUTSIDE: f64 = 0.19;
/// The radius of the airway's bend above the throat, in metres.
const BEND_RADIUS: f64 = 0.05;
/// The spacing of the positions that the tube's tip can take along the airway, in metres.
const SEARCH_STEP: f64 = 0.0005;

/// A side of the body, from the patient's point of view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Side {
    Right,
    Left,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Right, Self::Left];

    /// The sign of X on this side: positive on the patient's left.
    pub(crate) fn sign(self) -> f64 {
        if self == Self::Left { 1.0 } else { -1.0 }
    }

    /// The point of the airway's centre line at `height`. Below the carina the line follows this
    /// side's bronchus, and the right bronchus is the steeper.
    pub(crate) fn airway(self, height: f64) -> Vector3<f64> {
        let (sin, cos) = f64::to_radians(if self == Self::Left { 48.0 } else { 32.0 }).sin_cos();
        let turn = ((height - THROAT) / BEND_RADIUS).clamp(0.0, 1.5);
        let beyond = height - THROAT - turn * BEND_RADIUS;
        if height < 0.0 {
            Vector3::new(-self.sign() * sin, cos, 0.0) * height
        } else if height < THROAT {
            Vector3::y() * height
        } else {
            Vector3::new(
                BEND_RADIUS * (turn.cos() - 1.0) - beyond * turn.sin(),
                THROAT + BEND_RADIUS * turn.sin() + beyond * turn.cos(),
                0.0,
            )
        }
    }
}

/// The position of the tube's tip in the airway.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub(crate) height: f64,
    /// The bronchus that the tip is in. The side matters only below the carina.
    pub(crate) side: Side,
    /// Whether the tracker has lost sight of the probe that moves the tip.
    pub(crate) is_stale: bool,
}

impl Tip {
    pub(crate) const WELL_PLACED: Self = Self { height: 0.04, side: Side::Right, is_stale: false };

    /// Returns the position in the airway that is nearest to `hand`, since the tube cannot leave
    /// the airway.
    pub(crate) fn nearest(hand: Pose) -> Self {
        let steps = (END_OF_BRONCHUS / SEARCH_STEP) as i32..=(OUTSIDE / SEARCH_STEP) as i32;
        let all = steps.flat_map(|step| {
            Side::BOTH.map(|side| Self {
                height: f64::from(step) * SEARCH_STEP,
                side,
                is_stale: false,
            })
        });
        let distance = |tip: &Self| (tip.position() - Vector3::from(hand.position)).norm();
        all.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(Self::WELL_PLACED)
    }

    pub(crate) fn position(self) -> Vector3<f64> {
        self.side.airway(self.height)
    }

    pub(crate) fn is_valid(self) -> bool {
        (END_OF_BRONCHUS - SEARCH_STEP..=OUTSIDE + SEARCH_STEP).contains(&self.height)
    }

    /// Whether air from the tube reaches `lung`.
    pub(crate) fn inflates(self, lung: Side) -> bool {
        self.height < VOCAL_CORDS && (self.height >= 0.0 || self.side == lung)
    }

    pub(crate) fn ventilation_text(self) -> &'static str {
        match Side::BOTH.map(|lung| self.inflates(lung)) {
            [true, true] => "Both lungs inflate",
            [true, false] => "Only the right lung inflates",
            [false, true] => "Only the left lung inflates",
            [false, false] => "Neither lung inflates",
        }
    }

    pub(crate) fn position_text(self) -> String {
        let centimetres = self.height.abs() * 100.0;
        match self.side {
            _ if self.is_stale => "Tracking lost".into(),
            _ if self.height >= VOCAL_CORDS => "Tip above the vocal cords".into(),
            _ if self.height >= 0.0 => format!("Tip {centimetres:.1} cm above the carina"),
            Side::Right => format!("Tip {centimetres:.1} cm into the right bronchus"),
            Side::Left => format!("Tip {centimetres:.1} cm into the left bronchus"),
        }
    }
}
