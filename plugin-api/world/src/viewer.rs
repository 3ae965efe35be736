//! The picture.

use madake_module::abi::RStr;
use madake_module::{Reply, interface};
use std::{fmt, str::FromStr};

/// The setting `viewer.size`, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

interface! {
    /// Draws the scene, in a window unless the setting `viewer.window` is false.
    pub struct Viewer = "viewer/1";
    pub trait ViewerProvider {
        /// Answers whether there is a window, once that is known.
        fn has_window(&mut self, reply: Reply<bool>) -> Result<()>;
        /// Saves the present view as a PNG file, once the scene's models have been read.
        fn screenshot(&mut self, path: RStr<'_>, reply: Reply<()>) -> Result<()>;
    }
}
