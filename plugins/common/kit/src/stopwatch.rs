use abi_stable::StableAbi;
use madake_module::{Reply, abi::RString, interface};
use madake_world::viewer::Size;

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
    /// What the viewer does for the lab.
    pub struct Stopwatch = "stopwatch/1";
    pub trait StopwatchProvider {
        /// Draws so many frames off the screen, each of them whole, with eyes of this size.
        fn time_frames(&mut self, eye: Size, is_stereo: bool, frames: u32, reply: Reply<Timing>) -> Result<()>;
    }
}
