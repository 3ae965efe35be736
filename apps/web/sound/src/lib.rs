//! The page's codec and mixer, for `page/audio.js`.
//!
//! They are a WebAssembly module of their own. So a guest downloads them only once there is sound,
//! and a failure of the decoder does not end the session.

use madake_sound::{OUTPUT_RATE, VoiceEncoder};
use wasm_bindgen::prelude::*;

/// Plays voices and clips.
#[wasm_bindgen]
#[derive(Default)]
pub struct Mixer(madake_sound::Mixer);

#[wasm_bindgen]
impl Mixer {
    /// Makes one with nothing to play.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes a command in postcard.
    pub fn handle(&mut self, command: &[u8]) {
        if let Ok(command) = postcard::from_bytes(command) {
            self.0.handle(command);
        }
    }

    /// Whether there has been nothing to play for a while.
    pub fn is_idle(&self) -> bool {
        self.0.is_idle()
    }

    /// The next 10 ms: all the left ear's samples, and then the right's.
    pub fn next_block(&mut self) -> Vec<f32> {
        self.0.next_block().concat()
    }
}

/// Encodes the microphone, which has the output's sample rate.
#[wasm_bindgen]
pub struct Encoder(VoiceEncoder);

#[wasm_bindgen]
impl Encoder {
    /// Makes one that has heard nothing yet.
    pub fn start() -> Self {
        Self(VoiceEncoder::new(OUTPUT_RATE))
    }

    /// Takes 20 ms, and returns the captured frame in postcard.
    pub fn encode(&mut self, samples: &[f32]) -> Vec<u8> {
        postcard::to_stdvec(&self.0.encode(samples)).unwrap_or_default()
    }
}
