//! The multicast protocol between a border node, which has neighbours in a tree, and the peers on its LAN.
//!
//! A border node may forward only packets that are authentic and fresh, and only onto a LAN that hears
//! it. So a border node and its LAN peers send beacons and echo each other's, and the peers authenticate
//! and number their datagrams. On a LAN with no border node, only a newcomer's first beacons are sent.

use crate::lan_packet::{
    Beacon, BeaconEcho, BeaconInfo, HeardList, LAN_KIND, LanBody, LanPacket, VERSION,
};
use madake_cbt::{BorderRank, CoreClaim};
use madake_kit::ReplayWindow;
use madake_module::Time;
use madake_transport::{
    ChannelFilter, LogThrottle, Outbox, PacketKey, ProtocolVersion, RoutedPacket, TransportParams,
    source_context,
};
use madake_world::{PeerId, udp::Address};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;
use tracing::debug;

/// Every beacon is padded to this many bytes. A reply fits in them, so a replay amplifies nothing.
const MIN_BEACON_LENGTH: usize = 72;
const MAX_ECHOES_PER_BEACON: usize = 20;
const MAX_LAN_PEERS: usize = 4096;
const BEACON_INTERVAL: Duration = Duration::from_secs(1);
/// How long a triggered beacon is delayed for each participant on the LAN, so that one beacon serves
/// several changes or new peers. Everybody hears every beacon, so a crowd must send them more rarely.
const BEACON_COALESCING_DELAY: Duration = Duration::from_millis(10);
/// How many quick beacons a newcomer sends to discover a border node, and a new border node to announce itself.
const DISCOVERY_BEACONS: u8 = 3;
const DISCOVERY_INTERVAL: Duration = Duration::from_millis(250);
/// A LAN peer is dropped this long after its last echo, and an echo of an older beacon is ignored.
const PEER_TIMEOUT: Duration = Duration::from_secs(10);
/// For this long after a border node's last echo, multicast to and from the border node counts as working.
const BORDER_TIMEOUT: Duration = Duration::from_millis(2500);
/// After this many consecutive echoes, another border node is trusted to replace our own tree parent.
const ECHOES_FOR_STABLE_BORDER: u8 = 3;

/// What an authentic LAN packet means to the transport.
pub(crate) enum LanEvent<'a> {
    Data {
        /// The participant that put the packet on the LAN: its origin, or a border node.
        sender: PeerId,
        packet: RoutedPacket<'a>,
        /// Whether the packet came from a verified LAN peer and passed its replay window. If not,
        /// the packet may be delivered locally, but must not be forwarded.
        is_fresh: bool,
    },
    HeardList(PeerId, HeardList),
    /// A beacon has been handled, so the set of LAN peers may have changed.
    Beacon,
    /// The packet is a duplicate, is our own, or has another version.
    Ignored,
}

/// A participant that has echoed one of our beacons, which proves that multicast works both ways.
/// Peers are tracked only where one of the two is a border node.
struct LanPeer {
    window: ReplayWindow,
    is_border: bool,
    info: BeaconInfo,
    /// The `sent` of the peer's last beacon, until we have echoed it.
    pending_echo: Option<Time>,
    /// When the peer last echoed one of our beacons.
    last_echo: Time,
    consecutive_echoes: u8,
}

impl LanPeer {
    fn handle_beacon(&mut self, now: Time, beacon: Beacon, echoes_ours: bool) {
        self.pending_echo = Some(beacon.sent);
        self.is_border = beacon.is_border;
        if let Some(info) = beacon.info {
            self.info = info;
        }
        if echoes_ours {
            if !self.has_recent_echo(now) {
                self.consecutive_echoes = 0;
            }
            self.consecutive_echoes = self.consecutive_echoes.saturating_add(1);
            self.last_echo = now;
        }
    }

    fn has_recent_echo(&self, now: Time) -> bool {
        now < self.last_echo + BORDER_TIMEOUT
    }
}

/// One participant's side of the LAN protocol.
pub(crate) struct LanProtocol {
    me: PeerId,
    /// Our source address, to which the tags of our packets are bound.
    pub(crate) address: Address,
    key: PacketKey,
    /// The multicast group to which beacons and heard lists are sent.
    group: Address,
    /// Whether multicast is in use. Once this is `false`, no beacon is sent and no peer is verified.
    is_enabled: bool,
    is_border: bool,
    peers: BTreeMap<PeerId, LanPeer>,
    /// How many others are heard by multicast.
    pub(crate) population: usize,
    /// The `sent` of the last beacon of each unverified sender, until we have replied.
    pending_replies: BTreeMap<PeerId, Time>,
    /// The earliest time for the next reply to unverified senders.
    next_reply: Time,
    next_sequence: u64,
    next_beacon: Option<Time>,
    discovery_beacons_left: u8,
    /// A reused buffer for the packet being written.
    scratch: Vec<u8>,
    unreadable_packets: LogThrottle,
    wrong_versions: LogThrottle,
}

impl LanProtocol {
    pub(crate) fn new(params: &TransportParams, group: Address) -> Self {
        Self {
            me: params.me,
            address: params.address,
            key: PacketKey::new(&params.secret),
            group,
            // In a world with cells most peers are never heard, so silence does not show that
            // multicast has failed.
            is_enabled: params.address.ip().is_ipv4() && !params.has_cells,
            is_border: false,
            peers: BTreeMap::new(),
            population: 0,
            pending_replies: BTreeMap::new(),
            next_reply: params.now,
            next_sequence: params.first_sequence,
            next_beacon: Some(params.now),
            discovery_beacons_left: DISCOVERY_BEACONS,
            scratch: Vec::new(),
            unreadable_packets: LogThrottle::default(),
            wrong_versions: LogThrottle::default(),
        }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Stops using multicast, permanently.
    pub(crate) fn disable(&mut self) {
        self.is_enabled = false;
        self.peers.clear();
        self.pending_replies.clear();
    }

    pub(crate) fn has_peers(&self) -> bool {
        !self.peers.is_empty()
    }

    /// The union of the subscriptions of all LAN peers.
    pub(crate) fn peers_filter(&self) -> ChannelFilter {
        let filters = self.peers.values().map(|peer| &peer.info.filter);
        filters.fold(ChannelFilter::NONE, ChannelFilter::union)
    }

    /// The trees that we reach through other border nodes on the LAN.
    pub(crate) fn reachable_trees(&self, now: Time) -> Vec<CoreClaim> {
        self.live_borders(now).map(|(_, rank)| rank.core).collect()
    }

    /// Whether the LAN has a stable border node to the same tree whose rank is higher than `ours`.
    pub(crate) fn has_better_border(&self, now: Time, ours: BorderRank) -> bool {
        self.live_borders(now).any(|(peer, theirs)| {
            let is_stable = peer.consecutive_echoes >= ECHOES_FOR_STABLE_BORDER;
            is_stable && theirs.core == ours.core && theirs > ours
        })
    }

    /// Records whether we are a border node. Returns whether that has changed.
    pub(crate) fn set_border(&mut self, now: Time, is_border: bool) -> bool {
        if self.is_border == is_border {
            return false;
        }
        self.is_border = is_border;
        if is_border {
            self.discovery_beacons_left = DISCOVERY_BEACONS;
            self.schedule_beacon(now);
        }
        true
    }

    /// Sends a beacon soon, so that the LAN peers learn of a change before the next regular one.
    pub(crate) fn trigger_beacon(&mut self, now: Time) {
        if self.has_peers() {
            self.schedule_beacon(now + self.coalescing_delay());
        }
    }

    pub(crate) fn send_data(&mut self, to: Address, packet: RoutedPacket, out: &mut Outbox) {
        self.send(to, LanBody::Data(packet), 0, out);
    }

    pub(crate) fn send_heard_list(&mut self, list: HeardList, out: &mut Outbox) {
        self.send(self.group, LanBody::HeardList(list), 0, out);
    }

    /// Handles a packet from the network. Returns `None` if it is not an authentic LAN packet.
    pub(crate) fn receive<'a>(
        &mut self,
        now: Time,
        source: Address,
        packet: &'a [u8],
        out: &mut Outbox,
    ) -> Option<LanEvent<'a>> {
        if packet.first() != Some(&LAN_KIND) {
            return None;
        }
        let decoded = self.key.read::<LanPacket>(LAN_KIND, &source_context(source), packet);
        let Some(LanPacket { from, sequence, body, .. }) =
            decoded.filter(|decoded| decoded.version == VERSION.number)
        else {
            return self.handle_undecodable(source, packet, out);
        };
        let is_verified = self.peers.contains_key(&from);
        let is_duplicate =
            self.peers.get_mut(&from).is_some_and(|peer| !peer.window.admit(sequence));
        if is_duplicate || from == self.me {
            return Some(LanEvent::Ignored);
        }
        Some(match body {
            LanBody::Data(packet) => LanEvent::Data { sender: from, packet, is_fresh: is_verified },
            LanBody::HeardList(list) => LanEvent::HeardList(from, list),
            LanBody::Beacon(beacon) => {
                self.handle_beacon(now, from, sequence, beacon, out);
                LanEvent::Beacon
            }
        })
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        let reply = (!self.pending_replies.is_empty()).then_some(self.next_reply);
        self.next_beacon.into_iter().chain(reply).min().filter(|_| self.is_enabled)
    }

    /// If a beacon is due, times peers out and sends the beacon, which describes us by `info`.
    pub(crate) fn poll(&mut self, now: Time, info: impl FnOnce() -> BeaconInfo, out: &mut Outbox) {
        self.send_replies(now, out);
        if !self.is_enabled || self.next_beacon.take_if(|time| *time <= now).is_none() {
            return;
        }
        self.peers.retain(|id, peer| {
            let has_timed_out = peer.last_echo + PEER_TIMEOUT <= now;
            if has_timed_out {
                debug!(peer = %id, "dropped a LAN peer: it has stopped echoing our beacons");
            }
            !has_timed_out && (peer.is_border || self.is_border)
        });
        if self.discovery_beacons_left == 0 && !self.is_border && !self.has_peers() {
            return;
        }
        self.discovery_beacons_left = self.discovery_beacons_left.saturating_sub(1);
        let interval =
            if self.discovery_beacons_left > 0 { DISCOVERY_INTERVAL } else { BEACON_INTERVAL };
        self.next_beacon = Some(now + interval);

        let mut echoes = Vec::new();
        for (id, peer) in &mut self.peers {
            if let Some(sent) = peer.pending_echo.take() {
                echoes.push(BeaconEcho { peer: *id, sent });
            }
        }
        let info = info();
        for chunk in echoes.chunks(MAX_ECHOES_PER_BEACON) {
            self.send_beacon(now, chunk.into(), Some(info.clone()), out);
        }
        if echoes.is_empty() {
            self.send_beacon(now, Vec::new(), Some(info), out);
        }
    }

    /// Warns the user if a LAN packet that cannot be decoded is authentic and has another version.
    fn handle_undecodable(
        &mut self,
        source: Address,
        packet: &[u8],
        out: &mut Outbox,
    ) -> Option<LanEvent<'static>> {
        let from = SocketAddr::from(source);
        let version = self.key.read::<u8>(LAN_KIND, &source_context(source), packet);
        let Some(number) = version.filter(|number| *number != VERSION.number) else {
            if let Some(count) = self.unreadable_packets.count() {
                debug!(
                    %from,
                    count,
                    "dropped a LAN packet that is malformed, has another session's key, or has passed a NAT"
                );
            }
            return None;
        };
        if let Some(count) = self.wrong_versions.count() {
            debug!(%from, version = number, count, "dropped a LAN packet of another version");
        }
        out.warnings.push(VERSION.mismatch_warning(ProtocolVersion { number, ..VERSION }));
        Some(LanEvent::Ignored)
    }

    fn handle_beacon(
        &mut self,
        now: Time,
        from: PeerId,
        sequence: u64,
        beacon: Beacon,
        out: &mut Outbox,
    ) {
        let involves_border = beacon.is_border || self.is_border;
        if !self.is_enabled || !involves_border {
            self.peers.remove(&from);
            return;
        }
        let echoes_ours = beacon
            .echoes
            .iter()
            .any(|echo| echo.peer == self.me && echo.sent <= now && now < echo.sent + PEER_TIMEOUT);
        if echoes_ours && !self.peers.contains_key(&from) && self.peers.len() < MAX_LAN_PEERS {
            debug!(peer = %from, is_border = beacon.is_border, "verified a LAN peer");
            self.add_peer(now, from, sequence);
        }
        if let Some(peer) = self.peers.get_mut(&from) {
            peer.handle_beacon(now, beacon, echoes_ours);
        } else if beacon.info.is_some() && self.pending_replies.len() < MAX_LAN_PEERS {
            self.pending_replies.insert(from, beacon.sent);
            self.send_replies(now, out);
        }
    }

    /// Replies to the unverified senders, unless we have just done so. They can echo a reply to be verified.
    fn send_replies(&mut self, now: Time, out: &mut Outbox) {
        if self.pending_replies.is_empty() || now < self.next_reply {
            return;
        }
        self.next_reply = now + self.coalescing_delay();
        let pending = std::mem::take(&mut self.pending_replies);
        let echoes =
            Vec::from_iter(pending.into_iter().map(|(peer, sent)| BeaconEcho { peer, sent }));
        for chunk in echoes.chunks(MAX_ECHOES_PER_BEACON) {
            self.send_beacon(now, chunk.into(), None, out);
        }
    }

    fn coalescing_delay(&self) -> Duration {
        let others = u32::try_from(self.population).unwrap_or(u32::MAX).max(1);
        BEACON_COALESCING_DELAY.saturating_mul(others).min(BEACON_INTERVAL)
    }

    /// The border nodes that have a path to a core and have echoed us lately, each with its rank.
    fn live_borders(&self, now: Time) -> impl Iterator<Item = (&LanPeer, BorderRank)> {
        let peers = self.peers.values();
        let borders = peers.filter(move |peer| peer.is_border && peer.has_recent_echo(now));
        borders.filter_map(|peer| Some((peer, peer.info.rank?)))
    }

    /// Adds a peer that has proved itself with the packet numbered `sequence`.
    fn add_peer(&mut self, now: Time, id: PeerId, sequence: u64) {
        let peer = LanPeer {
            window: ReplayWindow::starting_at(sequence.saturating_add(1)),
            is_border: false,
            info: BeaconInfo { rank: None, filter: ChannelFilter::All },
            pending_echo: None,
            last_echo: now,
            consecutive_echoes: 0,
        };
        self.peers.insert(id, peer);
        self.schedule_beacon(now + self.coalescing_delay());
    }

    /// Makes the next beacon due no later than `time`.
    fn schedule_beacon(&mut self, time: Time) {
        self.next_beacon = Some(self.next_beacon.map_or(time, |due| due.min(time)));
    }

    fn send_beacon(
        &mut self,
        now: Time,
        echoes: Vec<BeaconEcho>,
        info: Option<BeaconInfo>,
        out: &mut Outbox,
    ) {
        let beacon = Beacon { sent: now, is_border: self.is_border, echoes, info };
        self.send(self.group, LanBody::Beacon(beacon), MIN_BEACON_LENGTH, out);
    }

    fn send(&mut self, to: Address, body: LanBody, min_length: usize, out: &mut Outbox) {
        let sequence = self.next_sequence;
        self.next_sequence += 1;
        let packet = LanPacket { version: VERSION.number, from: self.me, sequence, body };
        let context = source_context(self.address);
        self.key.write(LAN_KIND, &context, &packet, min_length, &mut self.scratch);
        out.packets.push(to, &self.scratch);
    }
}
