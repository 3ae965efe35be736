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
}
