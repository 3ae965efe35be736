//! What the sound devices report, natively or in a browser.

use madake_module::Result;
use madake_sound::CapturedFrame;
use madake_world::voice::Device;

pub(crate) enum AudioEvent {
    MicrophoneOpened,
    /// The microphone could not be opened or has stopped, for this reason.
    MicrophoneFailed(String),
    Captured(CapturedFrame),
    /// Why nothing can be played, or `None` once something can.
    OutputProblem(Option<String>),
    Devices(Result<Vec<Device>>),
}
