//! Joins a protocol to the sockets and the kernel.

use crate::{Outbox, PacketSource, TransportParams, TransportProtocol};
use madake_module::abi::{RSome, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::transport::{
    Carriage, ChannelId, Destination, Route, Status, Transport, TransportProvider,
};
use madake_world::udp::{Address, SocketId, Udp};
use madake_world::{Batch, PeerId};
use std::collections::{BTreeMap, BTreeSet};
use std::{net::SocketAddr, time::Duration};

/// What the consumer may leave unread before it is dropped. Forwarding goes on all the same.
const MAX_UNREAD: usize = 16 << 20;

/// The module that offers `transport/1` by a protocol.
pub struct TransportDriver<P: TransportProtocol> {
    host: Host<Self>,
    udp: Udp,
    arrivals: NodeId,
    timer: NodeId,
    alarm: Option<Time>,
    /// All is sent from this one.
    socket: SocketId,
    address: Address,
    groups: BTreeMap<Address, SocketId>,
    /// Once it has been opened.
    protocol: Option<P>,
    arrived: Batch<Address>,
    outbox: Outbox,
    packets_sent: u64,
    warned: BTreeSet<String>,
}

impl<P: TransportProtocol> Module for TransportDriver<P> {
    fn start(host: Host<Self>) -> Result<Self> {
        let udp: Udp = host.service()?;
        let arrivals = host.add_callback("arrivals", Place::Root, Self::take_in)?;
        let timer = host.add_callback("timers", Place::Root, Self::poll)?;
        host.offer::<Transport>()?;
        let socket = udp.bind(arrivals)?;
        Ok(Self {
            address: udp.address(socket)?,
            host,
            udp,
            arrivals,
            timer,
            alarm: None,
            socket,
            groups: BTreeMap::new(),
            protocol: None,
            arrived: Batch::default(),
            outbox: Outbox::default(),
            packets_sent: 0,
            warned: BTreeSet::new(),
        })
    }
}

impl<P: TransportProtocol> TransportDriver<P> {
    fn take_in(&mut self) -> Result<()> {
        let (now, Some(protocol)) = (self.host.now(), &mut self.protocol) else { return Ok(()) };
        if self.outbox.datagrams.size() > MAX_UNREAD {
            self.outbox.datagrams.clear();
        }
        for socket in self.groups.values().chain([&self.socket]) {
            self.udp.receive(*socket, &mut self.arrived)?;
            let by_multicast = *socket != self.socket;
            for (source, packet) in self.arrived.iter().filter(|(from, _)| *from != self.address) {
                let arrival = PacketSource { source, by_multicast };
                protocol.handle_packet(now, arrival, packet, &mut self.outbox);
            }
            self.arrived.clear();
        }
        self.drive(|_, _, _| ())
    }

    fn poll(&mut self) -> Result<()> {
        self.alarm = None;
        self.drive(P::poll)
    }

    /// Gives the protocol input, and does what it wants.
    fn drive(&mut self, input: impl FnOnce(&mut P, Time, &mut Outbox)) -> Result<()> {
        let Some(protocol) = &mut self.protocol else { return Ok(()) };
        input(protocol, self.host.now(), &mut self.outbox);
        let deadline = protocol.deadline();
        if std::mem::replace(&mut self.alarm, deadline) != deadline {
            self.host.wake_at(self.timer, deadline);
        }
        if let Some(groups) = self.outbox.groups.take() {
            self.hear(&groups)?;
        }
        if !self.outbox.packets.is_empty() {
            self.udp.send(self.socket, &self.outbox.packets)?;
            self.packets_sent += self.outbox.packets.len() as u64;
            self.outbox.packets.clear();
        }
        let warnings = self.outbox.warnings.drain(..);
        warnings.filter(|it| self.warned.insert(it.clone())).for_each(|it| self.host.warn(it));
        Ok(())
    }

    fn hear(&mut self, groups: &BTreeSet<Address>) -> Result<()> {
        for (_, socket) in self.groups.extract_if(.., |group, _| !groups.contains(group)) {
            self.udp.close(socket)?;
        }
        for group in groups {
            if !self.groups.contains_key(group) {
                match self.udp.join(*group, RSome(self.address), self.arrivals) {
                    Ok(socket) => _ = self.groups.insert(*group, socket),
                    Err(error) if P::NEEDS_GROUPS => return Err(error),
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    fn protocol(&self) -> Result<&P> {
        self.protocol.as_ref().ok_or("the transport carries no session".into())
    }
}

impl<P: TransportProtocol> TransportProvider for TransportDriver<P> {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.arrivals)
    }

    fn open(&mut self, carriage: Carriage) -> Result<()> {
        let Carriage { environment, key, me, contacts, has_cells } = carriage;
        let contacts = contacts.iter().filter_map(|it| it.parse::<SocketAddr>().ok());
        let (now, address, contacts) =
            (self.host.now(), self.address, contacts.map(Into::into).collect());
        let params =
            TransportParams { now, me, address, environment, secret: key, contacts, has_cells };
        self.protocol = Some(P::open(params, &self.host)?);
        self.drive(|_, _, _| ())
    }

    fn contacts(&mut self) -> Result<RVec<RString>> {
        Ok(vec![SocketAddr::from(self.address).to_string().into()].into())
    }

    fn groups(&mut self) -> Result<RVec<Address>> {
        Ok(self.protocol()?.groups().into())
    }

    fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()> {
        self.drive(|protocol, now, out| protocol.subscribe(now, channel, wanted, out))
    }

    fn confirm(&mut self, peer: PeerId, route: Route) -> Result<()> {
        self.drive(|protocol, now, out| protocol.confirm(now, peer, route, out))
    }

    fn forget(&mut self, peer: PeerId) -> Result<()> {
        self.drive(|protocol, now, _| protocol.forget(now, peer))
    }

    fn note_beat(&mut self, seconds: f64) -> Result<()> {
        let beat = Duration::try_from_secs_f64(seconds).map_err(madake_module::Error::new)?;
        self.drive(|protocol, _, _| protocol.note_beat(beat))
    }

    fn note_action(&mut self) -> Result<()> {
        self.drive(P::note_action)
    }

    fn send(&mut self, datagrams: &Batch<Destination>) -> Result<()> {
        self.drive(|protocol, now, out| {
            datagrams.iter().for_each(|(to, datagram)| protocol.send(now, to, datagram, out))
        })
    }

    fn receive(&mut self, into: &mut Batch<Route>) -> Result<()> {
        into.append(&mut self.outbox.datagrams);
        Ok(())
    }

    fn status(&mut self) -> Result<Status> {
        let (packets_sent, packets_forwarded) = (self.packets_sent, self.outbox.forwarded);
        Ok(Status { packets_sent, packets_forwarded, ..self.protocol()?.status(self.host.now()) })
    }
}

impl<P: TransportProtocol> Drop for TransportDriver<P> {
    fn drop(&mut self) {
        // If `udp` has stopped, its sockets went with it, and the others notice the silence.
        let _ = self.drive(P::leave);
        for socket in self.groups.values().chain([&self.socket]) {
            let _ = self.udp.close(*socket);
        }
    }
}
