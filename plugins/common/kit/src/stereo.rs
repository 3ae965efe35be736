//! The viewer's stereo modes, as the command line and the settings name them.

use std::{fmt, str::FromStr};

/// The value of the setting `viewer.stereo`. The left eye's image is the left, top or red one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are as named")]
pub enum Stereo {
    #[default]
    Off,
    SideBySide,
    TopBottom,
    Anaglyph,
    Xr,
}

impl fmt::Display for Stereo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["off", "side-by-side", "top-bottom", "anaglyph", "xr"][*self as usize])
    }
}

impl FromStr for Stereo {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Off, Self::SideBySide, Self::TopBottom, Self::Anaglyph, Self::Xr]
            .into_iter()
            .find(|mode| mode.to_string() == text)
            .ok_or("stereo is off, side-by-side, top-bottom, anaglyph or xr")
    }
}
