//! The framing and the message authentication code (MAC) of the transports' own packets.
//!
//! A packet is a kind byte, a postcard value, optional zero padding, and a tag. The tag is
//! SipHash-2-4 under the session's transport key. Nothing is encrypted: the datagrams inside are
//! already sealed by `channels`, and the rest is addresses and ids.

use madake_kit::encode;
use madake_world::udp::Address;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher24;
use std::hash::Hasher;
use std::net::{IpAddr, SocketAddr};

/// The bytes of the authentication tag that ends each packet.
pub(crate) const TAG_LENGTH: usize = 8;

/// Writes and verifies authenticated packets.
///
/// Each tag also covers a `context`: associated data that both ends know and that is not sent. A
/// packet verifies only in the context that it was written for.
#[derive(Clone, Copy)]
pub struct PacketKey(SipHasher24);

impl PacketKey {
    /// Takes the first 16 bytes of the session's transport secret as the SipHash key.
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(SipHasher24::new_with_key(&std::array::from_fn(|index| secret[index])))
    }

    /// Replaces `packet` with an authenticated packet, padded to at least `min_length` bytes.
    pub fn write(
        &self,
        kind: u8,
        context: &[u8],
        value: &impl Serialize,
        min_length: usize,
        packet: &mut Vec<u8>,
    ) {
        packet.clear();
        packet.push(kind);
        encode(value, packet);
        packet.resize(packet.len().max(min_length.saturating_sub(TAG_LENGTH)), 0);
        packet.extend(self.tag(context, packet).to_le_bytes());
    }

    /// Decodes the value in `packet`, if the packet has this `kind` and a valid tag. A valid tag
    /// shows that a holder of the key wrote the packet, but not that the packet is fresh.
    pub fn read<'a, T: Deserialize<'a>>(
        &self,
        kind: u8,
        context: &[u8],
        packet: &'a [u8],
    ) -> Option<T> {
        let (covered, tag) = packet.split_last_chunk::<TAG_LENGTH>()?;
        let value = covered.strip_prefix(&[kind])?;
        if self.tag(context, covered) != u64::from_le_bytes(*tag) {
            return None;
        }
        postcard::from_bytes(value).ok()
    }

    pub(crate) fn tag(&self, context: &[u8], covered: &[u8]) -> u64 {
        let mut hasher = self.0;
        hasher.write_u8(context.len() as u8);
        hasher.write(context);
        hasher.write(covered);
        hasher.finish()
    }
}

/// A tag context that binds a packet to its source address, so that a replay from another address
/// fails to verify.
pub fn source_context(source: Address) -> [u8; 18] {
    let ip = match source.ip() {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    };
    let mut context = [0; 18];
    context[..16].copy_from_slice(&ip.octets());
    context[16..].copy_from_slice(&SocketAddr::from(source).port().to_le_bytes());
    context
}
