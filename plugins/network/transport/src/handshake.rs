//! The wire format of unicast links: the handshake packet, and the tag context of a message.

use crate::packet_key::source_context;
use madake_module::Time;
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};

/// The first byte of a handshake packet, and of a version notice.
pub(crate) const HANDSHAKE_KIND: u8 = 0xF0;
/// The first byte of a packet that carries a message over an established link.
pub(crate) const MESSAGE_KIND: u8 = 0xF1;
/// Every handshake packet is padded to this many bytes, so that no answer amplifies a replay.
pub(crate) const HANDSHAKE_LENGTH: usize = 112;

/// Which transport protocol a participant speaks, and which version of it. These two bytes open a
/// handshake packet in every version.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProtocolVersion {
    /// An ASCII letter that names the protocol, such as `m` for `mesh`.
    pub protocol: u8,
    /// The version of the protocol's messages, and of the rest of the handshake packet.
    pub number: u8,
}

impl ProtocolVersion {
    /// The warning that tells the user why a peer with `theirs` cannot connect, and who must act.
    pub fn mismatch_warning(self, theirs: Self) -> String {
        if theirs.protocol != self.protocol {
            return "a participant's transport differs from yours, so you cannot connect; all must open the link as the host gave it".into();
        }
        let (theirs, ours) = (theirs.number, self.number);
        let who = if theirs > ours { "you" } else { "they" };
        format!(
            "a participant's transport has version {theirs} and yours has {ours}, so you cannot connect; {who} must upgrade Madake"
        )
    }
}

/// A value that the other end must echo, to prove that it is running now at the address `to`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Challenge {
    pub(crate) from: PeerId,
    /// The time of sending, on the challenger's clock.
    pub(crate) sent: Time,
    /// The address that the challenge was sent to, which tells a peer behind NAT its public address.
    pub(crate) to: Address,
}

/// Each of the three packets of the challenge-response handshake has this form.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub(crate) version: ProtocolVersion,
    pub(crate) challenge: Challenge,
    /// The receiver's challenge that this packet answers. The first packet has none.
    pub(crate) echo: Option<Challenge>,
    pub(crate) wants_answer: bool,
    /// The sender's later messages have this sequence number or a higher one.
    pub(crate) next_sequence: u64,
}

/// The tag context of a message. It binds the message to its sender, its receiver and its source
/// address as the receiver sees it.
pub(crate) fn message_context(from: PeerId, source: Address, to: PeerId) -> [u8; 34] {
    let mut context = [0; 34];
    context[..8].copy_from_slice(&from.0.to_le_bytes());
    context[8..16].copy_from_slice(&to.0.to_le_bytes());
    context[16..].copy_from_slice(&source_context(source));
    context
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PacketKey;
    use std::net::SocketAddr;

    #[test]
    fn the_longest_handshake_fits_the_padded_length() {
        let to = "[ffff::1]:65535".parse::<SocketAddr>().unwrap().into();
        let challenge = Challenge { from: PeerId(u64::MAX), sent: Time::from_nanos(i64::MIN), to };
        let handshake = Handshake {
            version: ProtocolVersion { protocol: u8::MAX, number: u8::MAX },
            challenge,
            echo: Some(challenge),
            wants_answer: true,
            next_sequence: u64::MAX,
        };
        let key = PacketKey::new(&[0; 32]);
        let mut packet = Vec::new();
        key.write(HANDSHAKE_KIND, &[], &handshake, HANDSHAKE_LENGTH, &mut packet);
        assert_eq!(packet.len(), HANDSHAKE_LENGTH);
    }
}
