//! Presents frames to a headset, and reads the headset's poses and controllers: through OpenXR in a
//! native program, and through WebXR in a browser.
//!
//! This crate is separate from the viewer because it needs unsafe code. Poses are in the `local`
//! reference space: metres from the user's initial head position, with Y up.

mod frame;
#[cfg(not(target_family = "wasm"))]
mod open_xr;
#[cfg(target_family = "wasm")]
mod web_xr;

pub use frame::{ControllerState, EyeView, GpuHandles, HeadsetPoses};
#[cfg(not(target_family = "wasm"))]
pub use open_xr::{Headset, HeadsetFrame, HeadsetState};
#[cfg(target_family = "wasm")]
pub use web_xr::WebHeadset;
