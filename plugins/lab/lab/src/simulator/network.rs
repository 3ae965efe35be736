//! The simulated network: a star of one switch, with an uplink and a downlink for each machine. A
//! datagram lost on an uplink is lost to every receiver; one lost on a downlink is lost to one.

use super::MachineId;
use crate::plane::{self, Point};
use madake_kit::Impairment;
use madake_module::{Time, Waker};
use madake_udp::Line;
use madake_world::udp::SocketId;
use madake_world::{Batch, udp::Address};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

/// Decides whether the switch drops a datagram, given its sender, its receiver and its destination
/// address.
type DropFilter = Box<dyn Fn(MachineId, MachineId, Address) -> bool>;

/// The delay, loss and other impairments of the two directions of one machine's link.
#[derive(Clone, Copy, Default)]
pub(crate) struct LinkImpairments {
    /// The impairment from the machine to the switch.
    pub(crate) up: Impairment,
    /// The impairment from the switch to the machine.
    pub(crate) down: Impairment,
}

impl LinkImpairments {
    /// A link with the same impairment in each direction.
    pub(crate) fn symmetric(impairment: Impairment) -> Self {
        Self { up: impairment, down: impairment }
    }

    /// A link with a perfect uplink, so that each receiver's losses and jitter are independent.
    pub(crate) fn downlink(down: Impairment) -> Self {
        Self { up: Impairment::default(), down }
    }
}

/// The UDP payload bytes of one machine, without IP headers.
#[derive(Clone, Copy, Default)]
pub(crate) struct ByteCounts {
    pub(crate) sent: u64,
    pub(crate) received: u64,
}

/// A datagram on an uplink or a downlink.
struct InFlight {
    /// The socket at the end of the downlink, or `None` on an uplink, which ends at the switch.
    socket: Option<SocketId>,
    datagram: Rc<Datagram>,
}

struct Datagram {
    sender: MachineId,
    source: Address,
    destination: Address,
    bytes: Vec<u8>,
}

struct Socket {
    machine: MachineId,
    address: Address,
    /// Woken when a datagram arrives.
    reader: Waker,
    unread: Batch<Address>,
}

/// One machine's connection to the switch.
struct AccessLink {
    up: Line,
    down: Line,
}

#[derive(Default)]
pub(crate) struct SimulatedNetwork {
    /// The simulation's true time.
    pub(super) now: Time,
    /// Drops chosen datagrams at the switch, as in a network partition.
    pub(crate) drop_filter: Option<DropFilter>,
    /// Each machine's multicast domain. Multicast passes only within a domain, and the machines
    /// that are not listed form one domain.
    pub(crate) multicast_domains: BTreeMap<MachineId, usize>,
    /// Each machine's position on a plane whose unit is seconds. The distance between two machines
    /// is added to their links' delays.
    pub(crate) positions: Vec<Point>,
    /// How many packets of at least `min_large_packet_bytes` each machine has sent.
    pub(crate) large_packets: BTreeMap<MachineId, u64>,
    /// The size from which packets are counted in `large_packets`. With `None`, none are counted.
    pub(crate) min_large_packet_bytes: Option<usize>,
    /// Each machine's traffic, indexed by machine number.
    pub(crate) bytes: Vec<ByteCounts>,
    /// Each machine's link, indexed by machine number. It is `None` once the machine has
    /// disconnected.
    links: Vec<Option<AccessLink>>,
    /// Each socket, indexed by its id. It is `None` once closed.
    sockets: Vec<Option<Socket>>,
    /// The sockets that receive at each unicast or multicast address.
    listeners: HashMap<Address, BTreeSet<SocketId>>,
    /// The datagrams in flight, keyed by arrival time and then by order of departure.
    in_flight: BTreeMap<(Time, u64), InFlight>,
    /// How many datagrams have been put in flight. It breaks ties between equal arrival times.
    departures: u64,
    trace: DefaultHasher,
}

impl SimulatedNetwork {
    /// Changes the impairments of a machine's link.
    pub(crate) fn impair(&mut self, machine: MachineId, impairments: LinkImpairments) {
        if let Some(link) = &mut self.links[machine.0] {
            link.up.impairment = impairments.up;
            link.down.impairment = impairments.down;
        }
    }

    pub(crate) fn reset_byte_counts(&mut self) {
        self.bytes.fill(ByteCounts::default());
    }

    /// The propagation delay between two machines' `positions`, or zero if either has none.
    pub(crate) fn distance(&self, from: MachineId, to: MachineId) -> Duration {
        let positions = self.positions.get(from.0).zip(self.positions.get(to.0));
        Duration::from_secs_f64(positions.map_or(0.0, |(a, b)| plane::distance(*a, *b)))
    }

    /// A hash of every datagram sent so far, with its time. Equal hashes show that a run was
    /// replayed exactly.
    pub(crate) fn trace(&self) -> u64 {
        self.trace.finish()
    }

    pub(super) fn connect(
        &mut self,
        impairments: LinkImpairments,
        random: &mut fastrand::Rng,
    ) -> MachineId {
        let up = Line::new(impairments.up, random.u64(..));
        let down = Line::new(impairments.down, random.u64(..));
        self.links.push(Some(AccessLink { up, down }));
        self.bytes.push(ByteCounts::default());
        MachineId(self.links.len() - 1)
    }

    pub(super) fn disconnect(&mut self, machine: MachineId) {
        self.links[machine.0] = None;
    }

    pub(super) fn open(&mut self, machine: MachineId, address: Address, reader: Waker) -> SocketId {
        let id = SocketId(self.sockets.len() as u64);
        self.sockets.push(Some(Socket { machine, address, reader, unread: Batch::default() }));
        self.listeners.entry(address).or_default().insert(id);
        id
    }

    pub(super) fn close(&mut self, id: SocketId) -> Option<()> {
        let socket = self.sockets.get_mut(id.0 as usize)?.take()?;
        self.listeners.get_mut(&socket.address)?.remove(&id).then_some(())
    }

    pub(super) fn address(&mut self, id: SocketId) -> Option<Address> {
        Some(self.socket(id)?.address)
    }

    pub(super) fn receive(&mut self, id: SocketId, into: &mut Batch<Address>) -> Option<()> {
        into.append(&mut self.socket(id)?.unread);
        Some(())
    }

    pub(super) fn send(&mut self, id: SocketId, destination: Address, bytes: &[u8]) -> Option<()> {
        let Socket { machine: sender, address: source, .. } = *self.socket(id)?;
        (self.now, destination, bytes).hash(&mut self.trace);
        self.bytes[sender.0].sent += bytes.len() as u64;
        if self.min_large_packet_bytes.is_some_and(|least| bytes.len() >= least) {
            *self.large_packets.entry(sender).or_default() += 1;
        }
        self.transmit(
            sender,
            None,
            &Rc::new(Datagram { sender, source, destination, bytes: bytes.into() }),
        );
        Some(())
    }

    pub(super) fn next_arrival(&self) -> Option<Time> {
        self.in_flight.keys().next().map(|(time, _)| *time)
    }

    /// Advances the time to `now`, which must not be after the next arrival, and delivers the
    /// datagrams that are due. Returns the machines that received any.
    pub(super) fn advance(&mut self, now: Time) -> BTreeSet<MachineId> {
        self.now = self.now.max(now);
        let mut woken = BTreeSet::new();
        while let Some(arrival) = self.in_flight.first_entry().filter(|entry| entry.key().0 <= now)
        {
            match arrival.remove() {
                InFlight { socket: None, datagram } => self.switch(&datagram),
                InFlight { socket: Some(id), datagram } => {
                    if let Some(socket) = self.socket(id) {
                        socket.unread.push(datagram.source, &datagram.bytes);
                        socket.reader.wake();
                        let machine = socket.machine;
                        woken.insert(machine);
                        self.bytes[machine.0].received += datagram.bytes.len() as u64;
                    }
                }
            }
        }
        woken
    }

    /// Forwards a datagram that has reached the switch to each socket that listens at its
    /// destination.
    fn switch(&mut self, datagram: &Rc<Datagram>) {
        let Datagram { sender, destination, .. } = **datagram;
        let listeners = self.listeners.get(&destination).into_iter().flatten();
        let receivers =
            listeners.filter_map(|id| Some((*id, self.sockets[id.0 as usize].as_ref()?.machine)));
        let is_dropped = |to| {
            let is_in_other_domain =
                self.multicast_domains.get(&sender) != self.multicast_domains.get(&to);
            to == sender
                || is_in_other_domain && destination.ip().is_multicast()
                || self.drop_filter.as_ref().is_some_and(|drops| drops(sender, to, destination))
        };
        for (socket, machine) in
            receivers.filter(|(_, machine)| !is_dropped(*machine)).collect::<Vec<_>>()
        {
            self.transmit(machine, Some(socket), datagram);
        }
    }

    /// Puts a datagram on `machine`'s downlink towards `socket`, or with no socket on its uplink.
    fn transmit(&mut self, machine: MachineId, socket: Option<SocketId>, datagram: &Rc<Datagram>) {
        let distance = self.distance(datagram.sender, machine);
        let Some(AccessLink { up, down }) = &mut self.links[machine.0] else { return };
        for time in
            if socket.is_some() { down } else { up }.arrivals(self.now, datagram.bytes.len())
        {
            self.departures += 1;
            self.in_flight.insert(
                (time + distance, self.departures),
                InFlight { socket, datagram: datagram.clone() },
            );
        }
    }

    fn socket(&mut self, id: SocketId) -> Option<&mut Socket> {
        self.sockets.get_mut(id.0 as usize)?.as_mut()
    }
}
