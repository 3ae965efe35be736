//! Multi-hop forwarding: the routing header of a datagram, duplicate suppression and reverse paths.

use madake_kit::ReplayWindow;
use madake_module::Time;
use madake_world::transport::{ChannelId, Destination, MAX_DATAGRAM};
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The most origins that an [`OriginTable`] tracks. A new one evicts the one silent for longest.
const MAX_ORIGINS: usize = 4096;

/// A datagram with the routing header that forwarders need.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RoutedPacket<'a> {
    /// The participant that first sent the datagram.
    pub origin: PeerId,
    /// The origin's sequence number, by which receivers detect duplicates.
    sequence: u64,
    /// The channel or the peer that the datagram is for.
    pub to: Destination,
    /// The datagram as the origin's consumer gave it. The transport cannot read it.
    #[serde(with = "serde_bytes")]
    pub datagram: &'a [u8],
}

impl RoutedPacket<'_> {
    /// Whether to deliver the datagram to the participant `me`, who subscribes to `channels`.
    pub fn is_for(&self, me: PeerId, channels: &BTreeSet<ChannelId>) -> bool {
        match self.to {
            Destination::Channel(channel) => channels.contains(&channel),
            Destination::Peer(peer) => peer == me,
        }
    }
}

struct OriginEntry {
    window: ReplayWindow,
    /// The neighbour that delivered the origin's newest packet.
    next_hop: Address,
    /// When a packet to a channel last came from the origin. Packets addressed to us alone do not
    /// count, since they may have taken a path that the session's traffic does not.
    last_heard: Time,
}

/// Numbers our own routed packets, and tracks those of every other origin.
///
/// Each packet is admitted once. So no datagram can loop, and it is harmless for a packet to come by
/// two paths while a participant changes its place.
pub struct OriginTable {
    me: PeerId,
    last_sequence: u64,
    origins: BTreeMap<PeerId, OriginEntry>,
}

impl OriginTable {
    /// An empty table for the participant `me`, whose packets are numbered after `last_sequence`.
    pub fn new(me: PeerId, last_sequence: u64) -> Self {
        Self { me, last_sequence, origins: BTreeMap::new() }
    }

    /// Gives one of our own datagrams a routing header with the next sequence number.
    pub fn wrap<'a>(&mut self, to: Destination, datagram: &'a [u8]) -> RoutedPacket<'a> {
        self.last_sequence += 1;
        RoutedPacket { origin: self.me, sequence: self.last_sequence, to, datagram }
    }

    /// Returns whether `packet` is new, and learns the reverse path through the neighbour `via`.
    /// Call this only for a packet that has passed that neighbour's authentication and replay check.
    pub fn admit(&mut self, now: Time, via: Address, packet: &RoutedPacket) -> bool {
        if packet.origin == self.me || packet.datagram.len() > MAX_DATAGRAM {
            return false;
        }
        if self.origins.len() >= MAX_ORIGINS && !self.origins.contains_key(&packet.origin) {
            let longest_silent = self.origins.iter().min_by_key(|(_, entry)| entry.last_heard);
            if let Some((&peer, _)) = longest_silent {
                self.origins.remove(&peer);
            }
        }
        let entry = self.origins.entry(packet.origin).or_insert_with(|| OriginEntry {
            window: ReplayWindow::default(),
            next_hop: via,
            last_heard: now,
        });
        let is_new = entry.window.admit(packet.sequence);
        if is_new && entry.window.is_newest(packet.sequence) {
            entry.next_hop = via;
        }
        if is_new && matches!(packet.to, Destination::Channel(_)) {
            entry.last_heard = now;
        }
        is_new
    }

    /// The neighbour on the reverse path to `peer`. The peer's heartbeats keep the path up to date.
    pub fn next_hop(&self, peer: PeerId) -> Option<Address> {
        Some(self.origins.get(&peer)?.next_hop)
    }

    /// When `peer` was last heard on any channel.
    pub fn last_heard(&self, peer: PeerId) -> Option<Time> {
        Some(self.origins.get(&peer)?.last_heard)
    }
}
