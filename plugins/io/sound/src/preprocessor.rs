//! Cleans the microphone's signal: acoustic echo cancellation, and then noise suppression.

use crate::format::{BLOCK_SAMPLES, Block, OUTPUT_RATE};
use sonora::config::EchoCanceller;
use sonora::{AudioProcessing, Config, StreamConfig};
use sonora_ns::{config::SuppressionLevel, noise_suppressor::NoiseSuppressor};

/// The sample rate of the microphone, in hertz. Voices are wideband, so they need no more.
pub const INPUT_RATE: u32 = 16_000;
/// The samples in an [`InputBlock`].
pub const INPUT_BLOCK_SAMPLES: usize = 160;
/// The weight of one sample in the running mean, which gives a cutoff of 10 Hz.
const OFFSET_WEIGHT: f32 = 0.004;
/// The noise suppressor takes samples on the scale of 16-bit integers.
const SUPPRESSOR_SCALE: f32 = 32_768.0;

/// 10 ms from the microphone.
pub type InputBlock = [f32; INPUT_BLOCK_SAMPLES];

/// Takes the speaker's echo and steady noise out of what the microphone hears.
///
/// sonora's own pipeline would add a high-pass filter that thins low voices, and costs 0.5 of PESQ. So
/// its noise suppressor is used apart, and only the DC offset is filtered out.
pub struct Preprocessor {
    dc_offset: f32,
    echo_canceller: AudioProcessing,
    noise_suppressor: NoiseSuppressor,
}

impl Default for Preprocessor {
    fn default() -> Self {
        let unfiltered =
            EchoCanceller { enforce_high_pass_filtering: false, ..EchoCanceller::default() };
        let builder = AudioProcessing::builder()
            .config(Config { echo_canceller: Some(unfiltered), ..Config::default() })
            .capture_config(StreamConfig::new(INPUT_RATE, 1))
            .render_config(StreamConfig::new(OUTPUT_RATE, 2));
        Self {
            dc_offset: 0.0,
            echo_canceller: builder.build(),
            noise_suppressor: NoiseSuppressor::with_level(SuppressionLevel::K12dB),
        }
    }
}

impl Preprocessor {
    /// Takes a block that has been sent to the speaker, and whose echo is yet to be heard.
    pub fn add_output(&mut self, [left, right]: &Block) {
        let [mut unused_left, mut unused_right] = [[0.0; BLOCK_SAMPLES]; 2];
        self.echo_canceller
            .process_render_f32(&[left, right], &mut [&mut unused_left, &mut unused_right])
            .expect("the block has the configured format");
    }

    /// Returns a block of the microphone's, cleaned.
    pub fn process(&mut self, input: &InputBlock) -> InputBlock {
        let centred = input.map(|sample| {
            self.dc_offset += (sample - self.dc_offset) * OFFSET_WEIGHT;
            sample - self.dc_offset
        });
        let mut block = [0.0; INPUT_BLOCK_SAMPLES];
        self.echo_canceller
            .process_capture_f32(&[&centred], &mut [&mut block])
            .expect("the block has the configured format");
        block = block.map(|sample| sample * SUPPRESSOR_SCALE);
        self.noise_suppressor.analyze(&block);
        self.noise_suppressor.process(&mut block);
        block.map(|sample| sample / SUPPRESSOR_SCALE)
    }
}
