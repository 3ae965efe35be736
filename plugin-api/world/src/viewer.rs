//! The picture.

use crate::{Motion, PeerId, models::Unit};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr, RString};
use madake_module::{Reply, interface};
use std::{fmt, str::FromStr};

/// The setting `viewer.size`, in pixels.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Size {
    /// Never zero.
    pub width: u32,
    /// Never zero.
    pub height: u32,
}

impl Default for Size {
    fn default() -> Self {
        Self { width: 1280, height: 720 }
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let side = |text: &str| text.parse().ok().filter(|pixels| (1..=8192).contains(pixels));
        let size = text
            .split_once('x')
            .and_then(|(w, h)| Some(Self { width: side(w)?, height: side(h)? }));
        size.ok_or("write it like 1280x720, each side from 1 to 8192")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// The setting `viewer.stereo`. The left eye comes first, is on top, or is red.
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
            .find(|it| it.to_string() == text)
            .ok_or("stereo is off, side-by-side, top-bottom, anaglyph or xr")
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

/// Where to look from.
#[repr(u8)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub enum Aim {
    /// Upright from this point of the world at that one, which is then in the plane of the screen.
    From([f64; 3], [f64; 3]),
    /// From where this participant does, until the user moves the view.
    Follow(PeerId),
}

/// What the viewer is showing.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Outlook {
    /// Where it looks from.
    pub eye: [f64; 3],
    /// What it looks at.
    pub target: [f64; 3],
    /// How many frames it has drawn.
    pub frames: u64,
    /// How many triangles were in view in the last.
    pub triangles: u64,
}

/// How fast the scene is drawn.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Timing {
    /// What draws it.
    pub adapter: RString,
    /// Whether two eyes take one pass.
    pub has_multiview: bool,
    /// The median time from the start of a frame until the adapter has finished it.
    pub seconds: f64,
    /// The median part of that before the adapter is given its work.
    pub preparing: f64,
}

interface! {
    /// Draws the scene, in a window if the setting `viewer.window` is true.
    pub struct Viewer = "viewer/1";
    pub trait ViewerProvider {
        /// Answers whether there is a window, once that is known.
        fn has_window(&mut self, reply: Reply<bool>) -> Result<()>;
        /// Saves the present view as a PNG file, once the scene's models have been read.
        fn screenshot(&mut self, path: RStr<'_>, reply: Reply<()>) -> Result<()>;
        /// Moves the view, if an aim is given, and reports on it.
        fn look(&mut self, aim: ROption<Aim>, reply: Reply<Outlook>) -> Result<()>;
        /// Says where the user's head is, in metres from the middle of the screen, with X to its right
        /// and Z out of it. With none, it is straight in front.
        fn set_head(&mut self, head: ROption<Motion>) -> Result<()>;
        /// Draws so many frames off the screen, each of them whole, with eyes of this size.
        fn time_frames(&mut self, eye: Size, is_stereo: bool, frames: u32, reply: Reply<Timing>) -> Result<()>;
    }
}
