//! The units in which sound is handled: blocks of output, and frames of voice.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The sample rate of the output, in hertz.
pub const OUTPUT_RATE: u32 = 48_000;
/// The samples of each ear in a [`Block`].
pub const BLOCK_SAMPLES: usize = 480;
/// How much voice one packet holds.
pub const FRAME_DURATION: Duration = Duration::from_millis(20);
pub(crate) const BLOCKS_PER_FRAME: i64 = 2;

/// The most that one Opus frame may take. That is 100 kbit/s, over three times what is usual.
pub(crate) const MAX_OPUS_BYTES: usize = 250;
/// The first bytes of Opus packets that hold one mono SILK frame of 20 ms, in narrow, medium or wide
/// band (RFC 6716, section 3.1).
const SILK_HEADERS: [u8; 3] = [1 << 3, 5 << 3, 9 << 3];
/// The level of digital silence, in dBFS.
const MIN_LEVEL: f32 = -100.0;

/// 10 ms of output, for the left ear and then the right.
pub type Block = [[f32; BLOCK_SAMPLES]; 2];

/// One frame of a voice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VoicePacket {
    /// Counts the frames of the sender's microphone, including those that are not sent.
    pub sequence: u32,
    /// Whether silence follows, so that the next frame is not missed.
    pub ends_talkspurt: bool,
    /// An Opus packet.
    pub opus: Vec<u8>,
}

/// Whether an Opus packet is of the kind that voices use. No other reaches the decoder, which keeps
/// peers away from most of its code.
pub fn is_voice_frame(opus: &[u8]) -> bool {
    opus.len() <= MAX_OPUS_BYTES && opus.first().is_some_and(|byte| SILK_HEADERS.contains(byte))
}

/// The RMS level, in dBFS.
pub(crate) fn level_of(samples: &[f32]) -> f32 {
    let power = samples.iter().map(|sample| sample * sample).sum::<f32>() / samples.len() as f32;
    (10.0 * power.log10()).max(MIN_LEVEL)
}
