//! Decodes one voice, as its jitter buffer releases the frames.

use crate::format::{BLOCK_SAMPLES, BLOCKS_PER_FRAME, OUTPUT_RATE, VoicePacket, level_of};
use crate::jitter_buffer::{JitterBuffer, Playout};
use ropus::{Channels, DecodeMode, Decoder};

const FRAME_SAMPLES: usize = BLOCK_SAMPLES * BLOCKS_PER_FRAME as usize;
/// Below this level, in dBFS, a skipped frame is not heard.
const QUIET_LEVEL: f32 = -50.0;

type Frame = [f32; FRAME_SAMPLES];

/// Whether a packet of one SILK frame also holds the frame before (RFC 6716, section 4.2.3).
fn has_fec(opus: &[u8]) -> bool {
    opus.get(1).is_some_and(|flags| flags & 0x40 != 0)
}

pub(crate) struct VoiceDecoder {
    buffer: JitterBuffer,
    opus: Box<Decoder>,
    /// The frame that is being played, with the block at which it began.
    playing: Option<(i64, Frame)>,
    /// The packet of the last frame, if that came in time.
    repeatable: Vec<u8>,
}

impl VoiceDecoder {
    pub(crate) fn new() -> Self {
        let opus = Decoder::new(OUTPUT_RATE, Channels::Mono).expect("Opus has this rate");
        Self {
            buffer: JitterBuffer::default(),
            opus: opus.into(),
            playing: None,
            repeatable: Vec::new(),
        }
    }

    pub(crate) fn insert(&mut self, now: i64, packet: VoicePacket) {
        self.buffer.insert(now, packet);
    }

    pub(crate) fn is_stale(&self, now: i64) -> bool {
        self.buffer.is_stale(now)
    }

    /// The voice's samples for the block `now`, unless it is silent. Call this for every block.
    pub(crate) fn block(&mut self, now: i64) -> Option<&[f32]> {
        let is_quiet =
            self.playing.as_ref().is_some_and(|(_, frame)| level_of(frame) < QUIET_LEVEL);
        if let Some(playout) = self.buffer.poll(now, is_quiet) {
            self.playing = self.frame(playout).map(|frame| (now, frame));
        }
        let (began, frame) = self.playing.as_ref()?;
        frame.chunks(BLOCK_SAMPLES).nth((now - began) as usize)
    }

    fn frame(&mut self, playout: Playout) -> Option<Frame> {
        let last = std::mem::take(&mut self.repeatable);
        match playout {
            Playout::Silence => None,
            Playout::Frame(opus) => {
                self.repeatable.clone_from(&opus);
                self.decode(&opus, DecodeMode::Normal)
            }
            Playout::Recovered(next) if has_fec(&next) => self.decode(&next, DecodeMode::Fec),
            // ropus's own concealment drops a vowel at once, so it is used only from the second loss on.
            Playout::Recovered(_) | Playout::Concealed => self.decode(&last, DecodeMode::Normal),
            Playout::Merged(first, second) => {
                let first = self.decode(&first, DecodeMode::Normal)?;
                let second = self.decode(&second, DecodeMode::Normal)?;
                Some(std::array::from_fn(|index| {
                    let fade = index as f32 / FRAME_SAMPLES as f32;
                    first[index] * (1.0 - fade) + second[index] * fade
                }))
            }
        }
    }

    /// An empty packet stands for a lost one. A damaged one gives nothing.
    fn decode(&mut self, opus: &[u8], mode: DecodeMode) -> Option<Frame> {
        let mut frame = [0.0; FRAME_SAMPLES];
        self.opus.decode_float(opus, &mut frame, mode).ok()?;
        Some(frame)
    }
}
