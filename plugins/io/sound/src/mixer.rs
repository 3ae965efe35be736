//! Mixes voices and clips for two ears.

use crate::decoder::VoiceDecoder;
use crate::format::{BLOCK_SAMPLES, Block, OUTPUT_RATE, VoicePacket, is_voice_frame};
use crate::wav::Clip;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The most voices that have a decoder. A voice keeps its own for ten seconds of silence.
const MAX_VOICES: usize = 32;
/// The mixer is not idle until this many blocks after a clip, so that a game's sounds share a stream.
const CLIP_LINGER_BLOCKS: i64 = 1000;
/// Samples above this are compressed, so that the mix never clips.
const LIMITER_KNEE: f32 = 0.8;

/// The factors of a sound for the left ear and the right.
pub type Gains = [f32; 2];

/// Something for the mixer to play.
#[derive(Debug, Serialize, Deserialize)]
pub enum MixerCommand {
    /// A packet has come from the speaker with this id, who is now to be heard with these gains.
    Voice(u64, VoicePacket, Gains),
    /// Plays a clip once.
    Clip(Clip, Gains),
}

struct Voice {
    decoder: VoiceDecoder,
    gains: Gains,
    /// The gains at the end of the last block. A change is spread over one block, or it would click.
    last_gains: Gains,
    last_heard: i64,
}

struct PlayingClip {
    clip: Clip,
    gains: Gains,
    /// How many samples of output it has given.
    position: usize,
}

/// Plays what it is given, one [`Block`] at a time. Those blocks are its only clock.
#[derive(Default)]
pub struct Mixer {
    now: i64,
    voices: BTreeMap<u64, Voice>,
    clips: Vec<PlayingClip>,
    lingers_until: i64,
}

impl Mixer {
    /// Takes a packet as soon as it has come, or a clip when it is to begin.
    pub fn handle(&mut self, command: MixerCommand) {
        match command {
            MixerCommand::Voice(speaker, packet, gains) if is_voice_frame(&packet.opus) => {
                self.make_room_for(speaker);
                let voice = self.voices.entry(speaker).or_insert_with(|| Voice {
                    decoder: VoiceDecoder::new(),
                    gains,
                    last_gains: gains,
                    last_heard: 0,
                });
                voice.gains = gains;
                voice.last_heard = self.now;
                voice.decoder.insert(self.now, packet);
            }
            MixerCommand::Voice(..) => {}
            MixerCommand::Clip(clip, gains) => {
                self.clips.push(PlayingClip { clip, gains, position: 0 })
            }
        }
    }

    /// Whether there has been nothing to play for a while. Until then, keep taking blocks.
    pub fn is_idle(&self) -> bool {
        self.voices.is_empty() && self.clips.is_empty() && self.now >= self.lingers_until
    }

    /// Returns the next 10 ms. Call this when the sound card needs them.
    pub fn next_block(&mut self) -> Block {
        let mut block = [[0.0; BLOCK_SAMPLES]; 2];
        for voice in self.voices.values_mut() {
            if let Some(samples) = voice.decoder.block(self.now) {
                add(&mut block, samples, voice.last_gains, voice.gains);
            }
            voice.last_gains = voice.gains;
        }
        for playing in &mut self.clips {
            add(&mut block, &playing.next_samples(), playing.gains, playing.gains);
            self.lingers_until = self.now + CLIP_LINGER_BLOCKS;
        }
        self.now += 1;
        self.voices.retain(|_, voice| !voice.decoder.is_stale(self.now));
        self.clips.retain(|playing| !playing.has_ended());
        block.map(|ear| ear.map(limit))
    }

    fn make_room_for(&mut self, speaker: u64) {
        if self.voices.len() == MAX_VOICES
            && !self.voices.contains_key(&speaker)
            && let Some((&oldest, _)) = self.voices.iter().min_by_key(|(_, voice)| voice.last_heard)
        {
            self.voices.remove(&oldest);
        }
    }
}

impl PlayingClip {
    /// The position in the clip's own samples.
    fn source_position(&self) -> f64 {
        self.position as f64 * f64::from(self.clip.rate) / f64::from(OUTPUT_RATE)
    }

    fn has_ended(&self) -> bool {
        self.source_position() >= self.clip.samples.len() as f64
    }

    /// Resamples by linear interpolation.
    fn next_samples(&mut self) -> [f32; BLOCK_SAMPLES] {
        std::array::from_fn(|_| {
            let position = self.source_position();
            self.position += 1;
            let sample = |index: usize| self.clip.samples.get(index).copied().unwrap_or(0.0);
            let before = sample(position as usize);
            before + (sample(position as usize + 1) - before) * position.fract() as f32
        })
    }
}

/// Adds mono `samples` to `block`, with gains that go from `first` to `last`.
fn add(block: &mut Block, samples: &[f32], first: Gains, last: Gains) {
    for (ear, mix) in block.iter_mut().enumerate() {
        let step = (last[ear] - first[ear]) / BLOCK_SAMPLES as f32;
        for (index, (sum, sample)) in mix.iter_mut().zip(samples).enumerate() {
            *sum += sample * (first[ear] + step * index as f32);
        }
    }
}

fn limit(sample: f32) -> f32 {
    if sample.abs() <= LIMITER_KNEE {
        return sample;
    }
    let headroom = 1.0 - LIMITER_KNEE;
    (LIMITER_KNEE + headroom * ((sample.abs() - LIMITER_KNEE) / headroom).tanh()).copysign(sample)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{VoiceEncoder, format::level_of};

    /// The Opus packets of a buzz whose pitch rises.
    fn buzz(frames: usize) -> Vec<Vec<u8>> {
        let sample = |index| {
            let seconds = index as f32 / 16e3;
            0.4 * ((120.0 * seconds + 60.0 * seconds * seconds).fract() - 0.5)
        };
        let samples = Vec::from_iter((0..320 * frames).map(sample));
        let mut encoder = VoiceEncoder::new(16_000);
        samples.chunks(320).map(|frame| encoder.encode(frame).opus.unwrap()).collect()
    }

    fn voice(sequence: u32, opus: &[u8], gains: Gains) -> MixerCommand {
        let packet = VoicePacket { sequence, ends_talkspurt: false, opus: opus.into() };
        MixerCommand::Voice(7, packet, gains)
    }

    #[test]
    fn a_voice_is_heard_with_its_gains_through_a_loss_and_then_the_mixer_idles() {
        let mut mixer = Mixer::default();
        for (sequence, opus) in (0..).zip(buzz(50)) {
            if sequence != 30 {
                mixer.handle(voice(sequence, &opus, [1.0, 0.1]));
            }
            for [left, right] in [mixer.next_block(), mixer.next_block()] {
                let [left, right] = [level_of(&left), level_of(&right)];
                assert!(
                    sequence < 5 || left > -28.0 && (left - right - 20.0).abs() < 0.1,
                    "{left}"
                );
            }
        }
        let blocks = (0..).take_while(|_| {
            mixer.next_block();
            !mixer.is_idle()
        });
        assert!((990..1000).contains(&blocks.count()));
    }

    #[test]
    fn damaged_packets_give_bounded_sound() {
        let mut mixer = Mixer::default();
        let mut random = fastrand::Rng::with_seed(1);
        let mut sequence = 0;
        madake_fuzz::bytes(&buzz(12), 20_000, |opus| {
            mixer.handle(voice(sequence, opus, [2.0, 2.0]));
            // Gaps bring concealment and error correction into play.
            let frames = random.u32(1..=2);
            sequence += frames;
            for _ in 0..2 * frames {
                assert!(mixer.next_block().as_flattened().iter().all(|sample| sample.abs() <= 1.0));
            }
            is_voice_frame(opus)
        });
    }

    #[test]
    fn a_clip_of_any_rate_keeps_its_length() {
        for rate in [8_000, 44_100, 96_000] {
            let mut mixer = Mixer::default();
            let clip = Clip { rate, samples: vec![0.5; rate as usize / 10] };
            mixer.handle(MixerCommand::Clip(clip, [1.0, 0.0]));
            let is_heard = |_: &_| mixer.next_block()[0][100] == 0.5;
            assert_eq!((0..20).filter(is_heard).count(), 10);
        }
    }
}
