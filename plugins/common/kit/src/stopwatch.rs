//! The service through which the lab's rendering benchmark times the viewer's frames.

use abi_stable::StableAbi;
use madake_module::{Reply, abi::RString, interface};
use madake_world::viewer::Size;

/// The measured time that it takes to render the scene.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Timing {
    /// The name of the graphics adapter.
    pub adapter: RString,
    /// Whether both eyes are rendered in one pass.
    pub has_multiview: bool,
    /// The median time from the start of a frame until the adapter has finished it, in seconds.
    pub seconds: f64,
    /// The median time that a frame spends on the CPU before it is submitted to the adapter, in
    /// seconds.
    pub preparing: f64,
}

interface! {
    /// Frame timing, which the viewer offers for benchmarks.
    pub struct Stopwatch = "stopwatch/1";
    pub trait StopwatchProvider {
        /// Renders `frames` complete frames off-screen, with `eye` as the size of each eye's image,
        /// and reports their timing.
        fn time_frames(&mut self, eye: Size, is_stereo: bool, frames: u32, reply: Reply<Timing>) -> Result<()>;
    }
}
