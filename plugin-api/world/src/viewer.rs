//! The service `viewer/1`: rendering the scene, screenshots, and control of the camera.

use crate::{Motion, PeerId};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr};
use madake_module::{Reply, interface};
use std::{fmt, str::FromStr};

/// The size of the rendered image in pixels, as in the setting `viewer.size`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Size {
    /// The image's width in pixels, never zero.
    pub width: u32,
    /// The image's height in pixels, never zero.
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

/// A request to position the camera.
#[repr(u8)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub enum Aim {
    /// Looks from the first point of the world at the second, with the camera upright. The second
    /// point then lies in the plane of the screen.
    From([f64; 3], [f64; 3]),
    /// Follows this participant's viewpoint, until the local user moves the camera.
    Follow(PeerId),
}

/// The viewer's current camera, and its rendering statistics.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Outlook {
    /// The camera's position in the world.
    pub eye: [f64; 3],
    /// The point of the world that the camera looks at.
    pub target: [f64; 3],
    /// The number of frames that the viewer has drawn.
    pub frames: u64,
    /// The number of triangles that were in view in the last frame.
    pub triangles: u64,
}

interface! {
    /// Draws the scene, in a window if the setting `viewer.window` is true.
    pub struct Viewer = "viewer/1";
    pub trait ViewerProvider {
        /// Replies whether the viewer has a window, once that is known.
        fn has_window(&mut self, reply: Reply<bool>) -> Result<()>;
        /// Saves the current view as a PNG file, once the scene's models have been read.
        fn screenshot(&mut self, path: RStr<'_>, reply: Reply<()>) -> Result<()>;
        /// Moves the camera if `aim` is given, and replies with the camera's state.
        fn look(&mut self, aim: ROption<Aim>, reply: Reply<Outlook>) -> Result<()>;
        /// Sets the tracked motion of the user's head, in metres from the centre of the screen,
        /// with X to the screen's right and Z out of the screen. With none, the head is straight in
        /// front of the screen.
        fn set_head(&mut self, head: ROption<Motion>) -> Result<()>;
    }
}
