//! A deterministic in-memory network of transport protocols, whose clock jumps from event to event.

use crate::protocol::{Outbox, PacketSource, TransportParams, TransportProtocol};
use madake_module::Time;
use madake_world::transport::{ChannelId, Destination, Status};
use madake_world::{PeerId, udp::Address};
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// The transport secret that every node of a test network is given.
pub const SECRET: [u8; 32] = [1; 32];

/// The UDP address of the node with this number.
pub fn address(node: usize) -> Address {
    SocketAddr::from((Ipv4Addr::from_bits(0x0A00_0000 + node as u32), 1)).into()
}

/// The number of the node at `address`.
pub fn node_at(address: Address) -> usize {
    let IpAddr::V4(ip) = address.ip() else { return usize::MAX };
    (ip.to_bits() - 0x0A00_0000) as usize
}

/// The peer id of the node with this number.
pub fn peer(node: usize) -> PeerId {
    PeerId(node as u64)
}

/// The record of one packet that a node has sent.
#[derive(Clone)]
pub struct SentPacket {
    /// When the packet was sent.
    pub time: Time,
    /// The number of the sending node.
    pub from: usize,
    /// The host or the multicast group that the packet was sent to.
    pub to: Address,
    /// The UDP payload.
    pub bytes: Vec<u8>,
}

struct TestNode<P> {
    protocol: P,
    groups: BTreeSet<Address>,
    next_heartbeat: Time,
}

/// One packet on its way to one receiver. Deliveries sort by their time of arrival.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Delivery {
    time: Time,
    /// An index into `TestNetwork::packets`.
    packet: usize,
    receiver: usize,
}

/// Maps `(from, to, by_multicast)` to a packet's one-way delay, or to `None` if the packet is lost.
type DelayModel = Box<dyn Fn(usize, usize, bool) -> Option<Duration>>;

/// A network of numbered nodes that run the protocol `P`. Each node sends a heartbeat a second and
/// confirms the heartbeats of others, as `channels` would.
pub struct TestNetwork<P> {
    /// The simulated time.
    pub now: Time,
    /// The delay or loss between any two nodes. A test may replace it at any time.
    pub delays: DelayModel,
    /// Every packet sent so far, in order.
    pub packets: Vec<SentPacket>,
    /// The warnings that each node has given its user.
    pub warnings: BTreeMap<usize, Vec<String>>,
    /// The datagrams delivered to each node, heartbeats excepted.
    delivered: BTreeMap<usize, Vec<Vec<u8>>>,
    nodes: BTreeMap<usize, TestNode<P>>,
    in_flight: BTreeMap<Delivery, PacketSource>,
}

impl<P: TransportProtocol> TestNetwork<P> {
    /// An empty network. `delays` maps `(from, to, by_multicast)` to a delay, or to `None` for loss.
    pub fn new(delays: impl Fn(usize, usize, bool) -> Option<Duration> + 'static) -> Self {
        Self {
            now: Time::default(),
            delays: Box::new(delays),
            packets: Vec::new(),
            warnings: BTreeMap::new(),
            delivered: BTreeMap::new(),
            nodes: BTreeMap::new(),
            in_flight: BTreeMap::new(),
        }
    }

    /// Starts a node whose invitation link names the nodes in `contacts`.
    pub fn start(
        &mut self,
        node: usize,
        contacts: &[usize],
        open: impl FnOnce(TransportParams) -> P,
    ) {
        let protocol = open(TransportParams {
            has_cells: false,
            first_sequence: 0,
            now: self.now,
            me: peer(node),
            address: address(node),
            session_id: [0; 16],
            secret: SECRET,
            contacts: contacts.iter().copied().map(address).collect(),
        });
        let groups = BTreeSet::new();
        self.nodes.insert(node, TestNode { protocol, groups, next_heartbeat: self.now });
        self.subscribe(node, ChannelId::PRESENCE, true);
    }

    /// Removes a node without letting it say goodbye.
    pub fn crash(&mut self, node: usize) {
        self.nodes.remove(&node);
    }

    /// Removes a node after it has said goodbye.
    pub fn stop(&mut self, node: usize) {
        self.drive(node, P::leave);
        self.crash(node);
    }

    fn protocol(&self, node: usize) -> &P {
        &self.nodes[&node].protocol
    }

    /// The status that a node would show its user.
    pub fn status(&self, node: usize) -> Status {
        self.protocol(node).status(self.now)
    }

    /// The unicast neighbours of a node, other than its parent.
    pub fn neighbours(&self, node: usize) -> Vec<usize> {
        self.status(node).neighbours.iter().map(|peer| peer.0 as usize).collect()
    }

    /// The parent of a node in a tree.
    pub fn parent(&self, node: usize) -> Option<usize> {
        Some(self.status(node).place.into_option()?.parent.into_option()?.0 as usize)
    }

    /// Has a node start or stop receiving `channel`.
    pub fn subscribe(&mut self, node: usize, channel: ChannelId, wanted: bool) {
        self.drive(node, |protocol, now, out| protocol.subscribe(now, channel, wanted, out));
    }

    /// Has a node send a datagram.
    pub fn send(&mut self, node: usize, to: Destination, datagram: &[u8]) {
        self.drive(node, |protocol, now, out| protocol.send(now, to, datagram, out));
    }

    /// Has a node send a datagram, and runs for 250 ms. Returns the receivers, once for each copy.
    pub fn reached(&mut self, node: usize, to: Destination) -> Vec<usize> {
        self.delivered.clear();
        self.send(node, to, b"roll call");
        self.run_for(Duration::from_millis(250));
        self.delivered.iter().flat_map(|(node, copies)| vec![*node; copies.len()]).collect()
    }

    /// Gives a node an outsider's packet. Any datagram in it is discarded, as `channels` would
    /// refuse it. Returns the number of bytes that the node sends in immediate response.
    pub fn inject(&mut self, node: usize, source: PacketSource, packet: &[u8]) -> usize {
        let before = self.packets.len();
        self.drive(node, |protocol, now, out| {
            protocol.handle_packet(now, source, packet, out);
            out.datagrams.clear();
        });
        self.packets[before..].iter().map(|packet| packet.bytes.len()).sum()
    }

    /// Gives a node's protocol one input, and carries out its output. A node that has stopped is
    /// skipped.
    pub fn drive(&mut self, node: usize, input: impl FnOnce(&mut P, Time, &mut Outbox)) {
        let Some(TestNode { protocol, groups, .. }) = self.nodes.get_mut(&node) else { return };
        let mut out = Outbox::default();
        input(protocol, self.now, &mut out);
        for (route, datagram) in std::mem::take(&mut out.datagrams).iter() {
            // A heartbeat is its sender's number, and nothing else has that length.
            match datagram.try_into().map(usize::from_be_bytes) {
                Ok(sender) => protocol.confirm(self.now, peer(sender), route, &mut out),
                Err(_) => self.delivered.entry(node).or_default().push(datagram.into()),
            }
        }
        if let Some(wanted) = out.groups {
            *groups = wanted;
        }
        self.warnings.entry(node).or_default().extend(out.warnings);
        for (to, bytes) in out.packets.iter() {
            self.transmit(node, to, bytes);
        }
    }

    fn transmit(&mut self, from: usize, to: Address, bytes: &[u8]) {
        let source = PacketSource { address: address(from), by_multicast: to.ip().is_multicast() };
        for (&receiver, TestNode { groups, .. }) in &self.nodes {
            if receiver != from
                && (to == address(receiver) || groups.contains(&to))
                && let Some(delay) = (self.delays)(from, receiver, source.by_multicast)
            {
                let time = self.now + delay;
                self.in_flight
                    .insert(Delivery { time, packet: self.packets.len(), receiver }, source);
            }
        }
        self.packets.push(SentPacket { time: self.now, from, to, bytes: bytes.into() });
    }

    /// Advances the clock by `duration`, running every delivery and timer on the way.
    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(next) = self.next_event().filter(|time| *time <= end) {
            self.now = self.now.max(next);
            self.run_due();
        }
        self.now = end;
    }

    fn next_event(&self) -> Option<Time> {
        let nodes = self.nodes.values();
        let timers = nodes.flat_map(|node| [node.protocol.deadline(), Some(node.next_heartbeat)]);
        let arrival = self.in_flight.keys().next().map(|delivery| delivery.time);
        timers.flatten().chain(arrival).min()
    }

    fn run_due(&mut self) {
        let now = self.now;
        while let Some(entry) = self.in_flight.first_entry().filter(|next| next.key().time <= now) {
            let (delivery, source) = entry.remove_entry();
            let packet = self.packets[delivery.packet].bytes.clone();
            self.drive(delivery.receiver, |protocol, now, out| {
                protocol.handle_packet(now, source, &packet, out);
            });
        }
        for node in Vec::from_iter(self.nodes.keys().copied()) {
            if self.protocol(node).deadline().is_some_and(|time| time <= now) {
                self.drive(node, P::poll);
            }
            if let Some(state) = self.nodes.get_mut(&node)
                && state.next_heartbeat <= now
            {
                state.next_heartbeat = now + HEARTBEAT_INTERVAL;
                self.send(node, Destination::Channel(ChannelId::PRESENCE), &node.to_be_bytes());
            }
        }
    }

    /// Replays to `node` every other node's packet that is over a second old: intact, with a bit
    /// flipped and truncated, from its sender's address and from another. Panics if the node ever
    /// answers with more bytes than it was given, which would be amplification.
    pub fn replay_all_to(&mut self, node: usize) {
        let is_old = |sent: &&SentPacket| sent.time + HEARTBEAT_INTERVAL < self.now;
        let others = self.packets.iter().filter(|sent| sent.from != node);
        let recording: Vec<_> = others.filter(is_old).cloned().collect();
        for (index, SentPacket { from, to, bytes, .. }) in recording.into_iter().enumerate() {
            let mut damaged = bytes.clone();
            damaged[index % bytes.len()] ^= 1;
            for packet in [&bytes[..], &damaged, &bytes[..index % bytes.len()]] {
                for address in [address(from), address(999)] {
                    let source = PacketSource { address, by_multicast: to.ip().is_multicast() };
                    let sent = self.inject(node, source, packet);
                    assert!(sent <= packet.len(), "{sent} bytes for {packet:?}");
                }
            }
        }
    }
}
