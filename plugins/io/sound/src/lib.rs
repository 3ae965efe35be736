//! The signal processing of voices and of objects' sounds. It does no I/O, and reads no clock.
//!
//! ```text
//! microphone ─ Preprocessor ─ VoiceEncoder ─ network ─ jitter buffer ─ decoder ─ Mixer ─ speaker
//! ```

mod decoder;
mod encoder;
mod format;
mod jitter_buffer;
mod mixer;
#[cfg(not(target_family = "wasm"))]
mod preprocessor;
mod voice_activity;
mod wav;

pub use encoder::{CapturedFrame, VoiceEncoder};
pub use format::{BLOCK_SAMPLES, Block, FRAME_DURATION, OUTPUT_RATE, VoicePacket, is_voice_frame};
pub use mixer::{Gains, Mixer, MixerCommand};
#[cfg(not(target_family = "wasm"))]
pub use preprocessor::{INPUT_BLOCK_SAMPLES, INPUT_RATE, InputBlock, Preprocessor};
pub use wav::{Clip, WavReader};
