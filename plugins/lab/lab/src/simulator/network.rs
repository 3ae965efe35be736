//! A switch with a line to and from each machine. What is lost on the way up is lost to every
//! receiver, and what is lost on the way down, to one.

use super::MachineId;
use madake_kit::Impairment;
use madake_module::{Time, Waker};
use madake_udp::Line;
use madake_world::udp::SocketId;
use madake_world::{Batch, udp::Address};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

/// Whether the switch drops what the first machine sends to the second, at this address.
type Barrier = Box<dyn Fn(MachineId, MachineId, Address) -> bool>;

struct Datagram {
    sender: MachineId,
    source: Address,
    destination: Address,
    bytes: Vec<u8>,
}

struct Socket {
    machine: MachineId,
    address: Address,
    reader: Waker,
    unread: Batch<Address>,
}

struct Cable {
    up: Line,
    down: Line,
}

#[derive(Default)]
pub(crate) struct Network {
    pub(super) now: Time,
    pub(crate) barrier: Option<Barrier>,
    /// Multicast passes only between machines with the same number here, or with none.
    pub(crate) islands: BTreeMap<MachineId, usize>,
    /// Points on a plane, in seconds. The distance between two machines adds to their lines' delays.
    pub(crate) places: Vec<[f64; 2]>,
    /// How many packets each machine has sent of at least `large` bytes.
    pub(crate) large_packets: BTreeMap<MachineId, u64>,
    pub(crate) large: Option<usize>,
    /// For each machine, the bytes that it has sent and that have reached it, without IP headers.
    pub(crate) bytes: Vec<[u64; 2]>,
    /// None once a machine has gone.
    cables: Vec<Option<Cable>>,
    /// None once closed.
    sockets: Vec<Option<Socket>>,
    listeners: HashMap<Address, BTreeSet<SocketId>>,
    /// By time of arrival and order of departure; bound for a socket, or else for the switch.
    in_flight: BTreeMap<(Time, u64), (Option<SocketId>, Rc<Datagram>)>,
    departures: u64,
    trace: DefaultHasher,
}

impl Network {
    /// Changes a machine's lines, up and down.
    pub(crate) fn impair(&mut self, machine: MachineId, [up, down]: [Impairment; 2]) {
        if let Some(cable) = &mut self.cables[machine.0] {
            (cable.up.impairment, cable.down.impairment) = (up, down);
        }
    }

    pub(crate) fn distance(&self, from: MachineId, to: MachineId) -> Duration {
        let places = self.places.get(from.0).zip(self.places.get(to.0));
        Duration::from_secs_f64(places.map_or(0.0, |(a, b)| (a[0] - b[0]).hypot(a[1] - b[1])))
    }

    /// A hash of every datagram so far, with its time.
    pub(crate) fn trace(&self) -> u64 {
        self.trace.finish()
    }

    pub(super) fn connect(
        &mut self,
        lines: [Impairment; 2],
        random: &mut fastrand::Rng,
    ) -> MachineId {
        let [up, down] = lines.map(|impairment| Line::new(impairment, random.u64(..)));
        self.cables.push(Some(Cable { up, down }));
        self.bytes.push([0; 2]);
        MachineId(self.cables.len() - 1)
    }

    pub(super) fn disconnect(&mut self, machine: MachineId) {
        self.cables[machine.0] = None;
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
        self.socket(id).map(|socket| into.append(&mut socket.unread))
    }

    pub(super) fn send(&mut self, id: SocketId, destination: Address, bytes: &[u8]) -> Option<()> {
        let Socket { machine: sender, address: source, .. } = *self.socket(id)?;
        (self.now, destination, bytes).hash(&mut self.trace);
        self.bytes[sender.0][0] += bytes.len() as u64;
        if self.large.is_some_and(|least| bytes.len() >= least) {
            *self.large_packets.entry(sender).or_default() += 1;
        }
        self.launch(
            sender,
            None,
            &Rc::new(Datagram { sender, source, destination, bytes: bytes.into() }),
        );
        Some(())
    }

    pub(super) fn next_arrival(&self) -> Option<Time> {
        self.in_flight.keys().next().map(|(time, _)| *time)
    }

    /// Moves on to `now`, which is not past the next arrival. Returns the machines that have input.
    pub(super) fn advance(&mut self, now: Time) -> BTreeSet<MachineId> {
        self.now = self.now.max(now);
        let mut woken = BTreeSet::new();
        while let Some(arrival) = self.in_flight.first_entry().filter(|it| it.key().0 <= now) {
            match arrival.remove() {
                (None, datagram) => self.switch(&datagram),
                (Some(id), datagram) => {
                    if let Some(socket) = self.socket(id) {
                        socket.unread.push(datagram.source, &datagram.bytes);
                        socket.reader.wake();
                        let machine = socket.machine;
                        woken.insert(machine);
                        self.bytes[machine.0][1] += datagram.bytes.len() as u64;
                    }
                }
            }
        }
        woken
    }

    fn switch(&mut self, datagram: &Rc<Datagram>) {
        let Datagram { sender, destination, .. } = **datagram;
        let listeners = self.listeners.get(&destination).into_iter().flatten();
        let receivers =
            listeners.filter_map(|id| Some((*id, self.sockets[id.0 as usize].as_ref()?.machine)));
        let is_barred = |to| {
            let is_abroad = self.islands.get(&sender) != self.islands.get(&to);
            to == sender
                || is_abroad && destination.ip().is_multicast()
                || self.barrier.as_ref().is_some_and(|bars| bars(sender, to, destination))
        };
        for (socket, machine) in
            receivers.filter(|(_, machine)| !is_barred(*machine)).collect::<Vec<_>>()
        {
            self.launch(machine, Some(socket), datagram);
        }
    }

    fn launch(&mut self, machine: MachineId, socket: Option<SocketId>, datagram: &Rc<Datagram>) {
        let distance = self.distance(datagram.sender, machine);
        let Some(Cable { up, down }) = &mut self.cables[machine.0] else { return };
        for time in
            if socket.is_some() { down } else { up }.arrivals(self.now, datagram.bytes.len())
        {
            self.departures += 1;
            self.in_flight.insert((time + distance, self.departures), (socket, datagram.clone()));
        }
    }

    fn socket(&mut self, id: SocketId) -> Option<&mut Socket> {
        self.sockets.get_mut(id.0 as usize)?.as_mut()
    }
}
