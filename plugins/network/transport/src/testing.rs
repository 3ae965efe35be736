//! Protocols on a pretend network, whose clock jumps from one event to the next.
#![expect(missing_docs, reason = "only tests use it")]

mod forger;

pub use forger::PacketForger;

use crate::{Outbox, PacketSource, TransportParams, TransportProtocol};
use madake_module::Time;
use madake_world::transport::{ChannelId, Destination, Status};
use madake_world::{PeerId, udp::Address};
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

const HEARTBEAT: Duration = Duration::from_secs(1);
pub const SECRET: [u8; 32] = [1; 32];

pub fn address(node: usize) -> Address {
    SocketAddr::from((Ipv4Addr::from_bits(0x0A00_0000 + node as u32), 1)).into()
}

pub fn node_at(address: Address) -> usize {
    let IpAddr::V4(ip) = address.ip() else { return usize::MAX };
    (ip.to_bits() - 0x0A00_0000) as usize
}

pub fn peer(node: usize) -> PeerId {
    PeerId(node as u64)
}

#[derive(Clone)]
pub struct SentPacket {
    pub time: Time,
    pub from: usize,
    pub to: Address,
    pub bytes: Vec<u8>,
}

struct TestNode<P> {
    protocol: P,
    groups: BTreeSet<Address>,
    heartbeat: Time,
}

/// How long a packet takes from one node to another, by multicast or not, if it arrives.
type Delays = Box<dyn Fn(usize, usize, bool) -> Option<Duration>>;

/// Each node sends a heartbeat a second and confirms those of others, as `channels` would.
pub struct TestNetwork<P> {
    pub now: Time,
    pub delays: Delays,
    /// All that has been sent.
    pub packets: Vec<SentPacket>,
    /// What each node has been given, but heartbeats.
    delivered: BTreeMap<usize, Vec<Vec<u8>>>,
    pub warnings: BTreeMap<usize, Vec<String>>,
    nodes: BTreeMap<usize, TestNode<P>>,
    in_flight: BTreeMap<(Time, usize, usize), PacketSource>,
}

impl<P: TransportProtocol> TestNetwork<P> {
    pub fn new(delays: impl Fn(usize, usize, bool) -> Option<Duration> + 'static) -> Self {
        let (now, packets, delivered, warnings, nodes, in_flight) = Default::default();
        Self { now, delays: Box::new(delays), packets, delivered, warnings, nodes, in_flight }
    }

    pub fn start(
        &mut self,
        node: usize,
        contacts: &[usize],
        open: impl FnOnce(TransportParams) -> P,
    ) {
        let protocol = open(TransportParams {
            has_cells: false,
            now: self.now,
            me: peer(node),
            address: address(node),
            environment: [0; 16],
            secret: SECRET,
            contacts: contacts.iter().copied().map(address).collect(),
        });
        self.nodes
            .insert(node, TestNode { protocol, groups: BTreeSet::new(), heartbeat: self.now });
        self.subscribe(node, ChannelId::PRESENCE, true);
    }

    pub fn crash(&mut self, node: usize) {
        self.nodes.remove(&node);
    }

    pub fn stop(&mut self, node: usize) {
        self.on(node, P::leave);
        self.crash(node);
    }

    fn protocol(&self, node: usize) -> &P {
        &self.nodes[&node].protocol
    }

    pub fn status(&self, node: usize) -> Status {
        self.protocol(node).status(self.now)
    }

    pub fn neighbours(&self, node: usize) -> Vec<usize> {
        self.status(node).neighbours.iter().map(|peer| peer.0 as usize).collect()
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        Some(self.status(node).place.into_option()?.parent.into_option()?.0 as usize)
    }

    pub fn subscribe(&mut self, node: usize, channel: ChannelId, wanted: bool) {
        self.on(node, |protocol, now, out| protocol.subscribe(now, channel, wanted, out));
    }

    pub fn send(&mut self, node: usize, to: Destination, datagram: &[u8]) {
        self.on(node, |protocol, now, out| protocol.send(now, to, datagram, out));
    }

    /// Who gets a datagram within a quarter of a second, once for each copy.
    pub fn reached(&mut self, node: usize, to: Destination) -> Vec<usize> {
        self.delivered.clear();
        self.send(node, to, b"roll call");
        self.run_for(Duration::from_millis(250));
        self.delivered.iter().flat_map(|(node, copies)| vec![*node; copies.len()]).collect()
    }

    /// Gives a node a packet, as an outsider could, whose datagrams `channels` would refuse. Returns
    /// the bytes that the node sends at once.
    pub fn inject(&mut self, node: usize, arrival: PacketSource, packet: &[u8]) -> usize {
        let before = self.packets.len();
        self.on(node, |protocol, now, out| {
            protocol.handle_packet(now, arrival, packet, out);
            out.datagrams.clear();
        });
        self.packets[before..].iter().map(|packet| packet.bytes.len()).sum()
    }

    pub fn on(&mut self, node: usize, input: impl FnOnce(&mut P, Time, &mut Outbox)) {
        let Some(TestNode { protocol, groups, .. }) = self.nodes.get_mut(&node) else { return };
        let mut out = Outbox::default();
        input(protocol, self.now, &mut out);
        for (route, datagram) in std::mem::take(&mut out.datagrams).iter() {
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
            let arrival =
                PacketSource { source: address(node), by_multicast: to.ip().is_multicast() };
            for (receiver, TestNode { groups, .. }) in self.nodes.iter().filter(|it| *it.0 != node)
            {
                if (to == address(*receiver) || groups.contains(&to))
                    && let Some(delay) = (self.delays)(node, *receiver, arrival.by_multicast)
                {
                    let key = (self.now + delay, self.packets.len(), *receiver);
                    self.in_flight.insert(key, arrival);
                }
            }
            self.packets.push(SentPacket { time: self.now, from: node, to, bytes: bytes.into() });
        }
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            let timers =
                self.nodes.values().flat_map(|it| [it.protocol.deadline(), Some(it.heartbeat)]);
            let arrival = self.in_flight.keys().next().map(|(time, ..)| *time);
            let Some(next) = timers.flatten().chain(arrival).min().filter(|it| *it <= end) else {
                break self.now = end;
            };
            self.now = self.now.max(next);
            self.run_due();
        }
    }

    fn run_due(&mut self) {
        let now = self.now;
        while let Some(entry) = self.in_flight.first_entry().filter(|it| it.key().0 <= now) {
            let ((_, packet, node), arrival) = entry.remove_entry();
            let packet = self.packets[packet].bytes.clone();
            self.on(node, |protocol, now, out| protocol.handle_packet(now, arrival, &packet, out));
        }
        for node in Vec::from_iter(self.nodes.keys().copied()) {
            if self.protocol(node).deadline().is_some_and(|time| time <= now) {
                self.on(node, P::poll);
            }
            if let Some(due) = self.nodes.get_mut(&node).filter(|it| it.heartbeat <= now) {
                due.heartbeat = now + HEARTBEAT;
                self.send(node, Destination::Channel(ChannelId::PRESENCE), &node.to_be_bytes());
            }
        }
    }

    /// Plays every packet that is over a second old to `node`, from its own sender's address and from another, whole
    /// and damaged. Panics if the node ever sends more than it was given.
    pub fn replay_all_to(&mut self, node: usize) {
        let has_landed = |it: &&SentPacket| it.from != node && it.time + HEARTBEAT < self.now;
        let recording: Vec<_> = self.packets.iter().filter(has_landed).cloned().collect();
        for (nth, SentPacket { from, to, bytes, .. }) in recording.into_iter().enumerate() {
            let mut damaged = bytes.clone();
            damaged[nth % bytes.len()] ^= 1;
            for packet in [&bytes[..], &damaged, &bytes[..nth % bytes.len()]] {
                for source in [address(from), address(999)] {
                    let arrival = PacketSource { source, by_multicast: to.ip().is_multicast() };
                    let sent = self.inject(node, arrival, packet);
                    assert!(sent <= packet.len(), "{sent} bytes for {packet:?}");
                }
            }
        }
    }
}
