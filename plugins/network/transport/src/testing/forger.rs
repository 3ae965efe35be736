//! Fuzzing from inside a session: gives arbitrary bytes a valid tag and a fresh sequence number, as
//! a faulty participant that holds the key could.

use super::network::{SECRET, TestNetwork, address, peer};
use crate::handshake::{HANDSHAKE_KIND, MESSAGE_KIND, message_context};
use crate::packet_key::{PacketKey, TAG_LENGTH, source_context};
use crate::protocol::{PacketSource, TransportProtocol};
use madake_kit::encode;
use std::collections::BTreeSet;
use std::time::Duration;

/// After this many forged packets, the network runs for `SETTLING_TIME` and is then built afresh.
const PACKETS_PER_NETWORK: usize = 50;
/// Long enough for the protocols' time-outs to fire on whatever state the forged packets left.
const SETTLING_TIME: Duration = Duration::from_secs(5);
/// The simulated time between two forged packets.
const SEND_INTERVAL: Duration = Duration::from_millis(50);
/// How far forged sequence numbers run ahead of real ones. Real packets stay in the replay window.
const SEQUENCE_LEAD: usize = 500;

/// Sends forged packets to one node in the name of another. A fuzzer mutates "templates": packets
/// without their sequence number and their tag.
pub struct PacketForger<P> {
    build: fn() -> TestNetwork<P>,
    network: TestNetwork<P>,
    from: usize,
    to: usize,
    forged_count: usize,
}

/// What the forger must know of a kind of packet to complete a template.
struct PacketLayout {
    /// The offset of the sequence number, if the kind has one.
    sequence_offset: Option<usize>,
    tag_context: Vec<u8>,
}

impl<P: TransportProtocol> PacketForger<P> {
    /// A forger that impersonates node `from` towards node `to`, in networks that `build` makes.
    pub fn new(build: fn() -> TestNetwork<P>, from: usize, to: usize) -> Self {
        Self { build, network: build(), from, to, forged_count: 0 }
    }

    /// The distinct templates of the real packets from `from` to `to`, as the fuzzer's seed corpus.
    pub fn templates(&self) -> Vec<Vec<u8>> {
        let sent = self.network.packets.iter().filter(|packet| {
            packet.from == self.from
                && (packet.to == address(self.to) || packet.to.ip().is_multicast())
        });
        let templates = sent.filter_map(|packet| self.template_of(&packet.bytes));
        BTreeSet::from_iter(templates).into_iter().collect()
    }

    fn template_of(&self, packet: &[u8]) -> Option<Vec<u8>> {
        let kind = *packet.first()?;
        let layout = self.layout(kind);
        PacketKey::new(&SECRET).read::<()>(kind, &layout.tag_context, packet)?;
        let untagged = &packet[..packet.len() - TAG_LENGTH];
        let Some(offset) = layout.sequence_offset else { return Some(untagged.to_vec()) };
        let (_, rest) = postcard::take_from_bytes::<u64>(&untagged[offset..]).ok()?;
        Some([&untagged[..offset], rest].concat())
    }

    /// Completes `template` to a fresh, authentic packet, delivers it, and lets time pass. Returns
    /// whether the receiver could decode the packet.
    pub fn send(&mut self, template: &[u8]) -> bool {
        self.forged_count += 1;
        if self.forged_count.is_multiple_of(PACKETS_PER_NETWORK) {
            self.network.run_for(SETTLING_TIME);
            self.network = (self.build)();
        }
        let Some(&kind) = template.first() else { return false };
        let layout = self.layout(kind);
        let mut packet = template.to_vec();
        if let Some(offset) = layout.sequence_offset.filter(|offset| *offset <= template.len()) {
            let lead = SEQUENCE_LEAD + self.forged_count % PACKETS_PER_NETWORK;
            packet.truncate(offset);
            encode(&(self.network.packets.len() + lead), &mut packet);
            packet.extend_from_slice(&template[offset..]);
        }
        packet.extend(PacketKey::new(&SECRET).tag(&layout.tag_context, &packet).to_le_bytes());

        let by_multicast = ![HANDSHAKE_KIND, MESSAGE_KIND].contains(&kind);
        let source = PacketSource { address: address(self.from), by_multicast };
        let mut was_decoded = false;
        self.network.drive(self.to, |protocol, now, out| {
            protocol.handle_packet(now, source, &packet, out);
            // A protocol hands a packet that it cannot decode to its consumer unchanged.
            was_decoded = out.datagrams.bytes() != packet;
            out.datagrams.clear();
        });
        self.network.run_for(SEND_INTERVAL);
        was_decoded
    }

    fn layout(&self, kind: u8) -> PacketLayout {
        let source = address(self.from);
        match kind {
            HANDSHAKE_KIND => PacketLayout { sequence_offset: None, tag_context: Vec::new() },
            MESSAGE_KIND => PacketLayout {
                sequence_offset: Some(1),
                tag_context: message_context(peer(self.from), source, peer(self.to)).into(),
            },
            // In the LAN packets of `auto`, a version and the sender's id precede the number.
            _ => PacketLayout {
                sequence_offset: Some(3),
                tag_context: source_context(source).into(),
            },
        }
    }
}
