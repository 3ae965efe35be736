use std::{fmt, str::FromStr};

/// A unit of length that a user may name for a model file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    /// Its symbol.
    pub name: &'static str,
    /// How long it is.
    pub metres: f64,
}

impl Unit {
    /// All that have a name.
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

/// A length in the user's room, as in the setting `viewer.ipd`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Length {
    /// From a millimetre to 100 metres.
    pub metres: f64,
}

impl Length {
    /// From the eyes, unless the setting `viewer.screen_distance` says.
    pub const TO_SCREEN: Self = Self { metres: 0.6 };
}

impl FromStr for Length {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let parts = number.trim().parse::<f64>().ok().zip(unit.parse::<Unit>().ok());
        let metres = parts.map(|(number, unit)| number * unit.metres);
        metres
            .filter(|it| (1e-3..=100.0).contains(it))
            .map(|metres| Self { metres })
            .ok_or("write it like 63mm, in mm, cm, m or in, from 1mm to 100m")
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}m", self.metres)
    }
}

/// Of a vector.
pub fn length(vector: [f64; 3]) -> f64 {
    vector.iter().map(|it| it * it).sum::<f64>().sqrt()
}
