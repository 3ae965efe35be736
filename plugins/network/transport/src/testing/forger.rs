//! A member that holds the key, and says anything at all.

use super::{SECRET, TestNetwork, address, peer};
use crate::links::{HANDSHAKE_KIND, MESSAGE_KIND, context};
use crate::packet_key::{PacketKey, TAG_LENGTH, source_context};
use crate::{PacketSource, TransportProtocol};
use madake_kit::encode;
use std::collections::BTreeSet;
use std::time::Duration;

/// After so many forgeries, all time-outs run and the network is built afresh.
const SPELL: usize = 50;
const TIME_OUTS: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_millis(50);
/// A forgery's number is so far ahead of the real ones, which stay within the replay window.
const LEAD: usize = 500;

/// Speaks as one node to another. A draft is a packet without its number and its tag.
pub struct PacketForger<P> {
    build: fn() -> TestNetwork<P>,
    network: TestNetwork<P>,
    from: usize,
    to: usize,
    forged: usize,
}

impl<P: TransportProtocol> PacketForger<P> {
    pub fn new(build: fn() -> TestNetwork<P>, from: usize, to: usize) -> Self {
        Self { build, network: build(), from, to, forged: 0 }
    }

    /// Of what the one has really sent to the other.
    pub fn drafts(&self) -> Vec<Vec<u8>> {
        let sent = self.network.packets.iter().filter(|it| {
            it.from == self.from && (it.to == address(self.to) || it.to.ip().is_multicast())
        });
        let drafts = sent.filter_map(|packet| {
            let (bytes, kind) = (&packet.bytes, *packet.bytes.first()?);
            let (place, context) = self.layout(kind);
            PacketKey::new(&SECRET).read::<()>(kind, &context, bytes)?;
            let untagged = &bytes[..bytes.len() - TAG_LENGTH];
            let Some(place) = place else { return Some(untagged.to_vec()) };
            let (_, rest) = postcard::take_from_bytes::<u64>(&untagged[place..]).ok()?;
            Some([&untagged[..place], rest].concat())
        });
        BTreeSet::from_iter(drafts).into_iter().collect()
    }

    /// Sends a draft, fresh and authentic, and lets time pass. Returns whether it could be read.
    pub fn send(&mut self, draft: &[u8]) -> bool {
        self.forged += 1;
        if self.forged.is_multiple_of(SPELL) {
            self.network.run_for(TIME_OUTS);
            self.network = (self.build)();
        }
        let Some((place, context)) = draft.first().map(|kind| self.layout(*kind)) else {
            return false;
        };
        let mut packet = draft.to_vec();
        if let Some(place) = place.filter(|place| *place <= draft.len()) {
            packet.truncate(place);
            encode(&(self.network.packets.len() + LEAD + self.forged % SPELL), &mut packet);
            packet.extend_from_slice(&draft[place..]);
        }
        packet.extend(PacketKey::new(&SECRET).tag(&context, &packet).to_le_bytes());

        let by_multicast = ![HANDSHAKE_KIND, MESSAGE_KIND].contains(&draft[0]);
        let (arrival, mut is_read) =
            (PacketSource { source: address(self.from), by_multicast }, false);
        self.network.on(self.to, |protocol, now, out| {
            protocol.handle_packet(now, arrival, &packet, out);
            is_read = out.datagrams.bytes() != packet;
            out.datagrams.clear();
        });
        self.network.run_for(INTERVAL);
        is_read
    }

    /// Where a kind of packet has its number, and the context of its tag.
    fn layout(&self, kind: u8) -> (Option<usize>, Vec<u8>) {
        let source = address(self.from);
        match kind {
            HANDSHAKE_KIND => (None, Vec::new()),
            MESSAGE_KIND => (Some(1), context(peer(self.from), source, peer(self.to)).to_vec()),
            // Those of `auto` have a version and their sender first.
            _ => (Some(3), source_context(source).to_vec()),
        }
    }
}
