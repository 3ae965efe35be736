//! Encodes the microphone's speech with Opus.

use crate::format::{MAX_OPUS_BYTES, level_of};
use crate::voice_activity::VoiceActivityDetector;
use ropus::{Application, Bandwidth, Bitrate, Channels, Encoder, InbandFec, Signal};
use serde::{Deserialize, Serialize};

/// In bits a second. It includes the forward error correction.
const BITRATE: u32 = 27_000;
/// The loss for which the encoder spends bits on forward error correction, in percent.
const EXPECTED_LOSS: u8 = 5;
/// On Opus's scale of 0 to 10.
const COMPLEXITY: u8 = 10;

/// What the microphone has heard in one frame's time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CapturedFrame {
    /// In dBFS.
    pub level: f32,
    /// An Opus packet, or `None` in a pause.
    pub opus: Option<Vec<u8>>,
    /// Whether a pause follows.
    pub ends_talkspurt: bool,
}

/// Turns mono sound into frames of voice.
pub struct VoiceEncoder {
    opus: Encoder,
    detector: VoiceActivityDetector,
}

impl VoiceEncoder {
    /// # Panics
    ///
    /// Unless `rate` is one that Opus has: 8, 12, 16, 24 or 48 kHz.
    pub fn new(rate: u32) -> Self {
        let opus = Encoder::builder(rate, Channels::Mono, Application::Voip)
            .signal(Signal::Voice)
            .max_bandwidth(Bandwidth::Wideband)
            .bitrate(Bitrate::Bits(BITRATE))
            .inband_fec(InbandFec::Enabled)
            .packet_loss_perc(EXPECTED_LOSS)
            .complexity(COMPLEXITY)
            .build()
            .expect("Opus has this rate");
        Self { opus, detector: VoiceActivityDetector::default() }
    }

    /// Takes the samples of one [frame](crate::FRAME_DURATION).
    pub fn encode(&mut self, samples: &[f32]) -> CapturedFrame {
        let level = level_of(samples);
        let frames_left = self.detector.frames_left(level);
        let mut opus = None;
        if frames_left > 0 {
            let mut bytes = [0; MAX_OPUS_BYTES];
            let length = self.opus.encode_float(samples, &mut bytes);
            opus = length.ok().map(|length| bytes[..length].to_vec());
        }
        CapturedFrame { level, opus, ends_talkspurt: frames_left == 1 }
    }
}
