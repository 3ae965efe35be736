//! The picture.

use crate::{Motion, PeerId};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr};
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
    }
}
