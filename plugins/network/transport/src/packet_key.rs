//! A packet is a byte for its kind, a value in postcard's encoding, any padding, and a tag.
//!
//! The tag is SipHash-2-4 under the session's transport key. Nothing is hidden: the datagrams inside
//! are sealed already, and the rest is addresses and ids.

use madake_kit::encode;
use madake_world::udp::Address;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher24;
use std::hash::Hasher;
use std::net::{IpAddr, SocketAddr};

pub(crate) const TAG_LENGTH: usize = 8;

/// Makes and checks packets. One is good only in the `context` that it was made for, which both
/// ends know and which is not sent.
#[derive(Clone, Copy)]
pub struct PacketKey(SipHasher24);

impl PacketKey {
    /// From the transport's secret.
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(SipHasher24::new_with_key(&std::array::from_fn(|index| secret[index])))
    }

    /// Replaces `packet` with one of at least `least` bytes.
    pub fn write(
        &self,
        kind: u8,
        context: &[u8],
        value: &impl Serialize,
        least: usize,
        packet: &mut Vec<u8>,
    ) {
        packet.clear();
        packet.push(kind);
        encode(value, packet);
        packet.resize(packet.len().max(least.saturating_sub(TAG_LENGTH)), 0);
        packet.extend(self.tag(context, packet).to_le_bytes());
    }

    /// The value in a packet of this kind that a holder of the key made, at some time.
    pub fn read<'a, T: Deserialize<'a>>(
        &self,
        kind: u8,
        context: &[u8],
        packet: &'a [u8],
    ) -> Option<T> {
        let (covered, tag) = packet.split_last_chunk::<TAG_LENGTH>()?;
        let value = covered.strip_prefix(&[kind])?;
        let is_authentic = self.tag(context, covered) == u64::from_le_bytes(*tag);
        is_authentic.then(|| postcard::from_bytes(value).ok())?
    }

    pub(crate) fn tag(&self, context: &[u8], covered: &[u8]) -> u64 {
        let mut hasher = self.0;
        hasher.write_u8(context.len() as u8);
        hasher.write(context);
        hasher.write(covered);
        hasher.finish()
    }
}

/// A context in which a packet is good from this address alone.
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
