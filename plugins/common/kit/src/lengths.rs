//! Units of length, lengths that users type, and the length of a vector.

use std::{fmt, str::FromStr};

/// A unit of length that a user may name for a model file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    /// The unit's symbol, such as `mm`.
    pub name: &'static str,
    /// The unit's length in metres.
    pub metres: f64,
}

impl Unit {
    /// Every unit that a user can name.
    pub const ALL: [Self; 4] = [
        Self { name: "mm", metres: 0.001 },
        Self { name: "cm", metres: 0.01 },
        Self { name: "m", metres: 1.0 },
        Self { name: "in", metres: 0.0254 },
    ];
}

impl FromStr for Unit {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|unit| unit.name == name);
        found.ok_or_else(|| format!("{name:?} is no unit; use mm, cm, m or in"))
    }
}

/// A physical length in the user's room, such as the setting `viewer.ipd`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Length {
    /// The length in metres, from 0.001 to 100.
    pub metres: f64,
}

impl Length {
    /// The default distance from the eyes to the screen, which the setting `viewer.screen_distance`
    /// overrides.
    pub const TO_SCREEN: Self = Self { metres: 0.6 };
}

impl FromStr for Length {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let parts = number.trim().parse::<f64>().ok().zip(unit.parse::<Unit>().ok());
        let metres = parts.map(|(number, unit)| number * unit.metres);
        metres
            .filter(|metres| (1e-3..=100.0).contains(metres))
            .map(|metres| Self { metres })
            .ok_or("write it like 63mm, in mm, cm, m or in, from 1mm to 100m")
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}m", self.metres)
    }
}

/// The Euclidean length of a vector.
pub fn length(vector: [f64; 3]) -> f64 {
    vector.iter().map(|component| component * component).sum::<f64>().sqrt()
}
