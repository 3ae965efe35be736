//! What passes by multicast between a gateway, which has neighbours in a tree, and its mates.
//!
//! A gateway may forward only what it knows to be a member's and fresh, and only to a network that
//! hears it. So it and its mates send beacons, each echoes the other's, and the mates tag what they
//! send. Where there is no gateway, none of this is sent but a newcomer's first beacons.

use crate::multicast_peers::HeardList;
use madake_cbt::{CoreClaim, GatewayRank};
use madake_kit::ReplayWindow;
use madake_module::Time;
use madake_transport::{
    ChannelFilter, Outbox, PacketKey, ProtocolVersion, RoutedPacket, TransportParams,
    source_context,
};
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) const KIND: u8 = 0xF2;
/// Of these packets. Its version follows the kind in every one, and its letter is not sent.
const VERSION: ProtocolVersion = ProtocolVersion { letter: b'l', version: 1 };
/// A reply fits in this, and no beacon is shorter, so replaying one gains an outsider nothing.
const LEAST_BEACON: usize = 72;
const MAX_ECHOES: usize = 20;
const MAX_MATES: usize = 4096;
const INTERVAL: Duration = Duration::from_secs(1);
/// One beacon serves all the mates that turn up within this.
const GATHERING: Duration = Duration::from_millis(10);
/// A newcomer asks so many times whether there is a gateway.
const HAILS: u8 = 3;
const HAIL_INTERVAL: Duration = Duration::from_millis(250);
/// How long an echo proves that a mate is there, and how long it proves that multicast works.
const BELIEF: Duration = Duration::from_secs(10);
const RELIANCE: Duration = Duration::from_millis(2500);
/// After so many echoes in a row, multicast is trusted to replace a parent.
const STEADY: u8 = 3;

#[derive(Serialize, Deserialize)]
struct LanPacket<'a> {
    version: u8,
    from: PeerId,
    number: u64,
    #[serde(borrow)]
    body: LanBody<'a>,
}

#[derive(Serialize, Deserialize)]
enum LanBody<'a> {
    Data(#[serde(borrow)] RoutedPacket<'a>),
    /// With no `info`, it is a reply to a stranger.
    Beacon {
        sent: Time,
        is_gateway: bool,
        echoes: Vec<(PeerId, Time)>,
        info: Option<BeaconInfo>,
    },
    HeardList(HeardList),
}

/// What a packet from a holder of the key turned out to be.
pub(crate) enum LanEvent<'a> {
    RoutedPacket {
        sender: PeerId,
        routed: RoutedPacket<'a>,
        /// Whether a mate has just sent it. If not, it may be delivered, but not forwarded.
        is_proved: bool,
    },
    HeardList(PeerId, HeardList),
    /// The mates may have changed.
    Beacon,
    /// It is a repeat, or of another version.
    Nothing,
}

/// What a beacon says of its sender.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BeaconInfo {
    pub(crate) rank: Option<GatewayRank>,
    pub(crate) wants: ChannelFilter,
}

struct LanPeer {
    window: ReplayWindow,
    is_gateway: bool,
    info: BeaconInfo,
    /// When its last beacon was sent, until that has been echoed.
    to_echo: Option<Time>,
    last_echo: Time,
    echoes_in_a_row: u8,
}

pub(crate) struct LanProtocol {
    me: PeerId,
    address: Address,
    key: PacketKey,
    /// For beacons.
    group: Address,
    /// Once it is closed, nothing is sent or believed.
    is_open: bool,
    is_gateway: bool,
    lan_peers: BTreeMap<PeerId, LanPeer>,
    next_number: u64,
    next_beacon: Option<Time>,
    hails_left: u8,
    scratch: Vec<u8>,
}

impl LanProtocol {
    pub(crate) fn new(params: &TransportParams, group: Address) -> Self {
        Self {
            me: params.me,
            address: params.address,
            key: PacketKey::new(&params.secret),
            group,
            // Among cells, not to hear somebody says nothing of the network.
            is_open: params.address.ip().is_ipv4() && !params.has_cells,
            is_gateway: false,
            lan_peers: BTreeMap::new(),
            next_number: 0,
            next_beacon: Some(params.now),
            hails_left: HAILS,
            scratch: Vec::new(),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(crate) fn close(&mut self) {
        self.is_open = false;
        self.lan_peers.clear();
    }

    pub(crate) fn has_peers(&self) -> bool {
        !self.lan_peers.is_empty()
    }

    pub(crate) fn wants(&self) -> ChannelFilter {
        self.lan_peers
            .values()
            .map(|lan_peer| &lan_peer.info.wants)
            .fold(ChannelFilter::NONE, ChannelFilter::with)
    }

    /// The trees that we are in by way of a gateway.
    pub(crate) fn cores(&self, now: Time) -> Vec<CoreClaim> {
        self.gateways(now).map(|(_, rank)| rank.core).collect()
    }

    /// Whether another gateway to the same tree makes one of this rank needless.
    pub(crate) fn outranks(&self, now: Time, ours: GatewayRank) -> bool {
        self.gateways(now).any(|(lan_peer, theirs)| {
            lan_peer.echoes_in_a_row >= STEADY && theirs.core == ours.core && theirs > ours
        })
    }

    /// Returns whether that is a change.
    pub(crate) fn set_gateway(&mut self, now: Time, is_gateway: bool) -> bool {
        let is_change = std::mem::replace(&mut self.is_gateway, is_gateway) != is_gateway;
        if is_change && is_gateway {
            self.hails_left = HAILS;
            self.beacon_by(now);
        }
        is_change
    }

    /// Lets the mates hear of a change without waiting.
    pub(crate) fn announce(&mut self, now: Time) {
        if self.has_peers() {
            self.beacon_by(now + GATHERING);
        }
    }

    pub(crate) fn send(&mut self, to: Address, routed: RoutedPacket, out: &mut Outbox) {
        self.write(to, LanBody::Data(routed), 0, out);
    }

    pub(crate) fn call_roll(&mut self, list: HeardList, out: &mut Outbox) {
        self.write(self.group, LanBody::HeardList(list), 0, out);
    }

    /// None if the packet is of another kind.
    pub(crate) fn receive<'a>(
        &mut self,
        now: Time,
        source: Address,
        packet: &'a [u8],
        out: &mut Outbox,
    ) -> Option<LanEvent<'a>> {
        let context = source_context(source);
        let read = self.key.read::<LanPacket>(KIND, &context, packet);
        let Some(LanPacket { from, number, body, .. }) =
            read.filter(|it| it.version == VERSION.version)
        else {
            let version = self.key.read::<u8>(KIND, &context, packet);
            let version = version.filter(|it| *it != VERSION.version)?;
            out.warnings.push(VERSION.explain(ProtocolVersion { version, ..VERSION }));
            return Some(LanEvent::Nothing);
        };
        let is_mate = self.lan_peers.contains_key(&from);
        let is_repeat =
            self.lan_peers.get_mut(&from).is_some_and(|lan_peer| !lan_peer.window.admit(number));
        Some(match body {
            _ if is_repeat || from == self.me => LanEvent::Nothing,
            LanBody::Data(routed) => {
                LanEvent::RoutedPacket { sender: from, routed, is_proved: is_mate }
            }
            LanBody::HeardList(list) => LanEvent::HeardList(from, list),
            LanBody::Beacon { is_gateway, .. }
                if !self.is_open || !(is_gateway || self.is_gateway) =>
            {
                self.lan_peers.remove(&from);
                LanEvent::Beacon
            }
            LanBody::Beacon { sent, is_gateway, echoes, info } => {
                let is_ours = |(peer, time): &(PeerId, Time)| {
                    *peer == self.me && *time <= now && now < *time + BELIEF
                };
                let is_echo = echoes.iter().any(is_ours);
                if is_echo && !is_mate {
                    self.enrol(now, from, number);
                }
                match self.lan_peers.get_mut(&from) {
                    Some(lan_peer) => lan_peer.hear(now, sent, is_gateway, is_echo, info),
                    None if info.is_some() => self.beacon(now, vec![(from, sent)], None, out),
                    None => {}
                }
                LanEvent::Beacon
            }
        })
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.next_beacon.filter(|_| self.is_open)
    }

    pub(crate) fn poll(&mut self, now: Time, info: impl FnOnce() -> BeaconInfo, out: &mut Outbox) {
        if !self.is_open || self.next_beacon.take_if(|time| *time <= now).is_none() {
            return;
        }
        let is_of_use = |lan_peer: &LanPeer| lan_peer.is_gateway || self.is_gateway;
        self.lan_peers
            .retain(|_, lan_peer| now < lan_peer.last_echo + BELIEF && is_of_use(lan_peer));
        if self.hails_left == 0 && !self.is_gateway && !self.has_peers() {
            return;
        }
        self.hails_left = self.hails_left.saturating_sub(1);
        self.next_beacon = Some(now + if self.hails_left > 0 { HAIL_INTERVAL } else { INTERVAL });
        let echoes =
            self.lan_peers.iter_mut().filter_map(|(peer, it)| Some((*peer, it.to_echo.take()?)));
        let (echoes, info): (Vec<_>, _) = (echoes.collect(), info());
        for some in echoes.chunks(MAX_ECHOES).chain(echoes.is_empty().then_some(&[][..])) {
            self.beacon(now, some.into(), Some(info.clone()), out);
        }
    }

    fn gateways(&self, now: Time) -> impl Iterator<Item = (&LanPeer, GatewayRank)> {
        let reliable = self.lan_peers.values().filter(move |it| now < it.last_echo + RELIANCE);
        reliable
            .filter(|lan_peer| lan_peer.is_gateway)
            .filter_map(|lan_peer| Some((lan_peer, lan_peer.info.rank?)))
    }

    fn enrol(&mut self, now: Time, peer: PeerId, number: u64) {
        if self.lan_peers.len() < MAX_MATES {
            let lan_peer = LanPeer {
                window: ReplayWindow::starting_at(number.saturating_add(1)),
                is_gateway: false,
                info: BeaconInfo { rank: None, wants: ChannelFilter::All },
                to_echo: None,
                last_echo: now,
                echoes_in_a_row: 0,
            };
            self.lan_peers.insert(peer, lan_peer);
            self.beacon_by(now + GATHERING);
        }
    }

    fn beacon_by(&mut self, time: Time) {
        self.next_beacon = Some(self.next_beacon.map_or(time, |due| due.min(time)));
    }

    fn beacon(
        &mut self,
        now: Time,
        echoes: Vec<(PeerId, Time)>,
        info: Option<BeaconInfo>,
        out: &mut Outbox,
    ) {
        let beacon = LanBody::Beacon { sent: now, is_gateway: self.is_gateway, echoes, info };
        self.write(self.group, beacon, LEAST_BEACON, out);
    }

    fn write(&mut self, to: Address, body: LanBody, least: usize, out: &mut Outbox) {
        let packet =
            LanPacket { version: VERSION.version, from: self.me, number: self.next_number, body };
        self.next_number += 1;
        self.key.write(KIND, &source_context(self.address), &packet, least, &mut self.scratch);
        out.packets.push(to, &self.scratch);
    }
}

impl LanPeer {
    fn hear(
        &mut self,
        now: Time,
        sent: Time,
        is_gateway: bool,
        is_echo: bool,
        info: Option<BeaconInfo>,
    ) {
        (self.to_echo, self.is_gateway) = (Some(sent), is_gateway);
        if let Some(info) = info {
            self.info = info;
        }
        if is_echo {
            let earlier = if now < self.last_echo + RELIANCE { self.echoes_in_a_row } else { 0 };
            (self.last_echo, self.echoes_in_a_row) = (now, earlier.saturating_add(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_transport::OriginTable;
    use madake_world::transport::Destination;

    #[test]
    fn packets_are_as_released() {
        let (from, sent) = (PeerId(300), Time::from_nanos(500));
        // Only a tree can make one.
        let rank = postcard::from_bytes(&[2, 1, 3, 4, 5, 6, 7, 8]).unwrap();
        let info = Some(BeaconInfo { rank: Some(rank), wants: ChannelFilter::All });
        let bodies = [
            ("data", LanBody::Data(OriginTable::new(from).wrap(Destination::Peer(from), b"bytes"))),
            (
                "beacon",
                LanBody::Beacon { sent, is_gateway: true, echoes: vec![(from, sent)], info },
            ),
            ("roll", LanBody::HeardList(HeardList { sent, peers: vec![from] })),
        ];
        let packet = |body| LanPacket { version: VERSION.version, from, number: 9, body };
        madake_fuzz::pin_serialised("src/lan.pinned", &bodies.map(|(name, it)| (name, packet(it))));
    }
}
