//! The one message of the voice protocol. The specification is `docs/protocols/voice-and-chat.md`.

use madake_sound::{VoicePacket, is_voice_frame};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct VoiceMessage {
    /// The sender's recent level of speech, in decibels above −100 dBFS.
    pub(crate) loudness: u8,
    pub(crate) packet: VoicePacket,
}

impl VoiceMessage {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let message = postcard::from_bytes::<Self>(bytes).ok()?;
        is_voice_frame(&message.packet.opus).then_some(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_sound::{Mixer, MixerCommand, VoiceEncoder};

    fn sample(opus: Vec<u8>) -> VoiceMessage {
        VoiceMessage {
            loudness: 75,
            packet: VoicePacket { sequence: 300, ends_talkspurt: false, opus },
        }
    }

    #[test]
    fn a_message_is_as_released() {
        madake_fuzz::pin_serialised("src/message.pinned", &[("voice", sample(vec![0x48, 1, 2]))]);
    }

    #[test]
    fn only_one_small_frame_of_speech_is_taken() {
        let is_taken = |opus| VoiceMessage::parse(&madake_kit::encoded(&sample(opus))).is_some();
        assert!(is_taken(vec![0x48; 250]));
        for opus in [vec![], vec![0x48; 251], vec![0x4b, 0x30], vec![0x4c, 0], vec![0xf8, 0]] {
            assert!(!is_taken(opus));
        }
    }

    /// A talkspurt with a loss in it. Each datagram comes after two bytes: how many blocks are played
    /// before it arrives, and its length.
    fn talkspurt() -> Vec<u8> {
        let sample = |index: usize| 0.4 * ((index as f32 * 120.0 / 16e3).fract() - 0.5);
        let buzz = Vec::from_iter((0..320 * 6).map(sample));
        let mut encoder = VoiceEncoder::new(16_000);
        let mut bytes = Vec::new();
        for (sequence, frame) in [0, 1, 2, 4, 5, 6].into_iter().zip(buzz.chunks(320)) {
            let opus = encoder.encode(frame).opus.unwrap();
            let packet = VoicePacket { sequence, ends_talkspurt: sequence == 6, opus };
            let datagram = madake_kit::encoded(&VoiceMessage { loudness: 75, packet });
            bytes.extend([2, u8::try_from(datagram.len()).unwrap()]);
            bytes.extend(datagram);
        }
        bytes
    }

    #[test]
    fn damaged_messages_in_any_order_and_at_any_pace_give_bounded_sound() {
        let play = |mixer: &mut Mixer, blocks: u8| {
            for _ in 0..blocks {
                assert!(mixer.next_block().as_flattened().iter().all(|sample| sample.abs() <= 1.0));
            }
        };
        madake_fuzz::bytes(&[talkspurt()], 300, |input| {
            let mut mixer = Mixer::default();
            let mut rest = input;
            while let [blocks, length, tail @ ..] = rest {
                let (datagram, after) = tail.split_at(usize::from(*length).min(tail.len()));
                let Some(message) = VoiceMessage::parse(datagram) else { break };
                play(&mut mixer, blocks % 8);
                mixer.handle(MixerCommand::Voice(1, message.packet, [1.0; 2]));
                rest = after;
            }
            play(&mut mixer, 12);
            rest.is_empty()
        });
    }
}
