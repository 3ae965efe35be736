//! How a CT or MR scan is shown, which is the same for everyone.

use serde::{Deserialize, Serialize};

/// A preset of volume rendering.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
#[serde(rename_all = "kebab-case")]
pub enum Rendering {
    /// Only slices are shown.
    Off,
    /// Bone, or an MR's brightest tissue.
    Bone,
    /// Translucent muscle and organs, over bone.
    SoftTissue,
    /// The outside of the body.
    Skin,
}

/// The settings with which a scan is shown.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub struct ScanView {
    /// The preset of its volume rendering.
    pub rendering: Rendering,
    /// The width of the range of values that slices show from black to white. It is above 0.
    pub window: f32,
    /// The middle of that range.
    pub level: f32,
    /// Where the sagittal, the coronal and the axial slice meet, in the scan's LPS millimetres.
    pub crosshair: [f32; 3],
    /// Whether those slices are also drawn in the 3D scene.
    pub has_planes: bool,
}

impl ScanView {
    /// Whether its numbers are finite, and its window is above 0.
    pub fn is_valid(&self) -> bool {
        let mut numbers = self.crosshair.iter().chain([&self.window, &self.level]);
        self.window > 0.0 && numbers.all(|number| number.is_finite())
    }
}

/// A change of a [`ScanView`].
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub enum ScanAdjustment {
    /// Chooses a preset.
    Rendering(Rendering),
    /// Sets the window.
    Window(f32),
    /// Sets the level.
    Level(f32),
    /// Sets one coordinate of the crosshair, by its index.
    Slice(u8, f32),
    /// Moves the crosshair by these LPS millimetres.
    Scroll([f32; 3]),
    /// Shows or hides the slices in the 3D scene.
    Planes(bool),
}
