//! The service `see-through/1`: the viewer's window on a tracked, optical see-through display.

use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Reply, interface};
use madake_world::Pose;
use serde::{Deserialize, Serialize};
use std::fmt;

/// How many images the window has, and their size.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DisplayLayout {
    /// Whether each eye has an image of its own.
    pub is_stereo: bool,
    /// The width and height of one image, in pixels.
    pub pixels: [u32; 2],
}

impl DisplayLayout {
    /// The number of images.
    pub fn eye_count(self) -> usize {
        if self.is_stereo { 2 } else { 1 }
    }
}

impl fmt::Display for DisplayLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [width, height] = self.pixels;
        write!(f, "{width}x{height}{}", if self.is_stereo { " for each eye" } else { "" })
    }
}

/// How one eye sees the display's image.
///
/// A place in the image is given from -1 to 1, with X to the right and Y up.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibratedEye {
    /// The eye point and its axes, in the frame of the tool on the display. The eye looks along its -Z.
    pub pose: Pose,
    /// The tangents of the angles from the view axis to the undistorted image's left, right, bottom and top.
    pub fov_tangents: [f64; 4],
    /// The coefficient k of radial distortion. A pixel at r from the image's centre appears at r(1 + kr²),
    /// where a corner has r = 1.
    pub distortion: f64,
}

impl CalibratedEye {
    /// The greatest magnitude of `distortion`. Below -1/3, the image would fold over.
    const MAX_DISTORTION: f64 = 0.3;

    /// Whether the numbers describe a view that can be drawn.
    pub fn is_valid(&self) -> bool {
        let [left, right, bottom, top] = self.fov_tangents;
        let has_extent = |extent: f64| (1e-3..1e3).contains(&extent);
        self.pose.is_valid()
            && has_extent(right - left)
            && has_extent(top - bottom)
            && self.distortion.abs() <= Self::MAX_DISTORTION
    }
}

/// A cross for the user to line up with a real point.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Cross {
    /// The only eye that is shown it: 0 for the left or only one, and 1 for the right.
    pub eye: u32,
    /// Its place in that eye's image.
    pub place: [f64; 2],
}

/// What the window shows in place of the scene.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Prompt {
    /// What the user should do.
    pub text: RString,
    /// The cross of a calibration.
    pub cross: ROption<Cross>,
    /// Whether Enter captures an alignment.
    pub awaits_capture: bool,
}

/// Where the user's eyes are in the world.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct TrackedEyes {
    /// One valid eye for each image of the [`DisplayLayout`].
    pub eyes: RVec<CalibratedEye>,
    /// The pose of the tool on the display.
    pub pose: Pose,
    /// The length in the world of one real metre.
    pub scale: f64,
}

/// What a see-through display shows.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub enum SeeThroughView {
    /// There is no such display, and the user moves the camera.
    Off,
    /// The scene is hidden, since it could not be drawn in its real place.
    Prompt(Prompt),
    /// The scene, over the real world.
    Scene(TrackedEyes),
}

interface! {
    /// Draws for a see-through display.
    pub struct SeeThroughDisplay = "see-through/1";
    pub trait SeeThroughDisplayProvider {
        /// Opens the window if there is none yet, and replies whether there is one.
        fn open_window(&mut self, reply: Reply<bool>) -> Result<()>;
        /// Returns the window's present layout. Fails for a stereo mode that no such display has.
        fn layout(&mut self) -> Result<DisplayLayout>;
        /// Shows `view` from now on.
        fn show(&mut self, view: SeeThroughView) -> Result<()>;
    }
}
