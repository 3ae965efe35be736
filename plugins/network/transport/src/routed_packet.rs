//! Datagrams that may pass through several participants.

use madake_kit::ReplayWindow;
use madake_module::Time;
use madake_world::transport::{ChannelId, Destination, MAX_DATAGRAM};
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const MAX_ORIGINS: usize = 4096;
/// So many channels can be listed in a packet.
const MAX_WANTED: usize = 64;
/// The channels of cells that are near each other differ in their remainders by this.
const REMAINDERS: u64 = ChannelId::FIRST_OF_CELLS.0;

/// A datagram, with what a forwarder needs to know of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RoutedPacket<'a> {
    /// Who sent it first.
    pub origin: PeerId,
    number: u64,
    /// Whom it is for.
    pub to: Destination,
    /// What the origin's consumer gave it.
    #[serde(with = "serde_bytes")]
    pub datagram: &'a [u8],
}

impl RoutedPacket<'_> {
    /// Whether it is for this participant, who takes these channels.
    pub fn is_for(&self, me: PeerId, channels: &BTreeSet<ChannelId>) -> bool {
        match self.to {
            Destination::Channel(channel) => channels.contains(&channel),
            Destination::Peer(peer) => peer == me,
        }
    }
}

struct OriginEntry {
    window: ReplayWindow,
    /// Who brought its newest parcel.
    via: Address,
    /// When one for everybody last came. Those for us alone may have found some other way.
    last_heard: Time,
}

/// Whose parcels have come, and by way of whom. Each is admitted once, so no datagram can circle,
/// and one may come by two ways while a participant moves.
pub struct OriginTable {
    me: PeerId,
    next_number: u64,
    origins: BTreeMap<PeerId, OriginEntry>,
}

impl OriginTable {
    /// With none yet.
    pub fn new(me: PeerId) -> Self {
        Self { me, next_number: 0, origins: BTreeMap::new() }
    }

    /// One of our own.
    pub fn wrap<'a>(&mut self, to: Destination, datagram: &'a [u8]) -> RoutedPacket<'a> {
        self.next_number += 1;
        RoutedPacket { origin: self.me, number: self.next_number, to, datagram }
    }

    /// Whether a parcel is new. Ask only about one that a participant is known to have just sent.
    pub fn admit(&mut self, now: Time, via: Address, routed: &RoutedPacket) -> bool {
        if routed.origin == self.me || routed.datagram.len() > MAX_DATAGRAM {
            return false;
        }
        if self.origins.len() >= MAX_ORIGINS && !self.origins.contains_key(&routed.origin) {
            let longest_silent = self.origins.iter().min_by_key(|(_, it)| it.last_heard);
            if let Some((&id, _)) = longest_silent {
                self.origins.remove(&id);
            }
        }
        let origin = self.origins.entry(routed.origin).or_insert_with(|| OriginEntry {
            window: ReplayWindow::default(),
            via,
            last_heard: now,
        });
        let is_new = origin.window.admit(routed.number);
        if is_new && origin.window.is_newest(routed.number) {
            origin.via = via;
        }
        if is_new && matches!(routed.to, Destination::Channel(_)) {
            origin.last_heard = now;
        }
        is_new
    }

    /// The way back to a peer. Everybody's heartbeats keep it fresh.
    pub fn towards(&self, peer: PeerId) -> Option<Address> {
        Some(self.origins.get(&peer)?.via)
    }

    /// When a peer was last heard.
    pub fn last_heard(&self, peer: PeerId) -> Option<Time> {
        Some(self.origins.get(&peer)?.last_heard)
    }
}

/// The channels that somebody, or anybody behind them, has subscribed to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelFilter {
    /// In order.
    List(Vec<ChannelId>),
    /// Too many to list: a bit for each remainder.
    Bitmap(Vec<u8>),
    /// Also if they are not known.
    All,
}

/// The byte and the bit that stand for a channel.
fn bit_of(channel: ChannelId) -> (usize, u8) {
    ((channel.0 % REMAINDERS / 8) as usize, 1 << (channel.0 % 8))
}

impl ChannelFilter {
    /// No channel.
    pub const NONE: Self = Self::List(Vec::new());

    /// These channels.
    pub fn of<'a>(channels: impl IntoIterator<Item = &'a ChannelId>) -> Self {
        let mut channels: Vec<_> = channels.into_iter().copied().collect();
        channels.sort_unstable();
        channels.dedup();
        if channels.len() <= MAX_WANTED {
            return Self::List(channels);
        }
        Self::Bitmap(Vec::new()).with(&Self::List(channels))
    }

    /// What either wants.
    pub fn with(self, other: &Self) -> Self {
        match (self, other) {
            (Self::List(ours), Self::List(theirs)) => Self::of(ours.iter().chain(theirs)),
            (Self::All, _) | (_, Self::All) => Self::All,
            (ours, theirs) => {
                let mut bits = vec![0; REMAINDERS as usize / 8];
                for wants in [&ours, theirs] {
                    match wants {
                        Self::List(channels) => channels
                            .iter()
                            .map(|it| bit_of(*it))
                            .for_each(|(at, bit)| bits[at] |= bit),
                        Self::Bitmap(more) => bits.iter_mut().zip(more).for_each(|(a, b)| *a |= b),
                        Self::All => {}
                    }
                }
                Self::Bitmap(bits)
            }
        }
    }

    /// Whether a channel is wanted.
    pub fn includes(&self, channel: ChannelId) -> bool {
        match self {
            Self::List(channels) => channels.binary_search(&channel).is_ok(),
            Self::Bitmap(bits) => {
                let (at, bit) = bit_of(channel);
                bits.get(at).is_some_and(|byte| byte & bit != 0)
            }
            Self::All => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::cells::Cell;

    #[test]
    fn whoever_wants_many_cells_is_not_sent_those_beside_them() {
        let column = |x| Vec::from_iter((0..32).map(|z| ChannelId::directory(Cell::at([x, z]))));
        let wants = (0..4)
            .map(|x| ChannelFilter::of(&column(x)))
            .fold(ChannelFilter::NONE, |all, it| all.with(&it));
        assert!(matches!(wants, ChannelFilter::Bitmap(_)));
        assert!((0..32).all(|x| column(x).iter().all(|it| wants.includes(*it) == (x < 4))));
    }
}
