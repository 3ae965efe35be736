//! The way that the tube takes. The origin is the carina, where the trachea forks. The patient faces +Z.

use madake_object::Pose;
use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

/// Places along the airway, in metres above the carina.
pub(crate) const END_OF_BRONCHUS: f64 = -0.045;
pub(crate) const VOCAL_CORDS: f64 = 0.115;
pub(crate) const THROAT: f64 = 0.145;
const OUTSIDE: f64 = 0.19;
/// The radius of the bend above the throat.
const BEND_RADIUS: f64 = 0.05;
/// Places are this far apart.
const SEARCH_STEP: f64 = 0.0005;

/// The patient's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Side {
    Right,
    Left,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Right, Self::Left];

    /// Which way it is along X.
    pub(crate) fn sign(self) -> f64 {
        if self == Self::Left { 1.0 } else { -1.0 }
    }

    /// The middle of the airway at a height along it. The right bronchus is the steeper.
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub(crate) height: f64,
    /// It matters only below the carina.
    pub(crate) side: Side,
    /// Whether the probe that moves it is out of sight.
    pub(crate) is_stale: bool,
}

impl Tip {
    pub(crate) const WELL_PLACED: Self = Self { height: 0.04, side: Side::Right, is_stale: false };

    /// The tube cannot leave the airway, so its tip goes as near to the hand as it can.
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
