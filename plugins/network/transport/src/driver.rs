//! The I/O half of a transport: runs a [`TransportProtocol`] on the `udp` service's sockets and
//! the kernel's timers.

use crate::log_throttle::LogThrottle;
use crate::protocol::{Outbox, PacketSource, TransportParams, TransportProtocol};
use madake_module::abi::{RSome, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::transport::{
    Carriage, ChannelId, Destination, Route, Status, Transport, TransportProvider,
};
use madake_world::udp::{Address, SocketId, Udp};
use madake_world::{Batch, PeerId};
use std::collections::{BTreeMap, BTreeSet};
use std::{net::SocketAddr, time::Duration};
use tracing::debug;

/// The bytes of datagrams that may wait for the consumer. Past this, all waiting datagrams are
/// dropped, while forwarding for others goes on.
const MAX_UNREAD: usize = 16 << 20;

/// The module that offers `transport/1` by running the protocol `P`.
pub struct TransportDriver<P: TransportProtocol> {
    host: Host<Self>,
    udp: Udp,
    /// The callback that runs when any of the sockets has packets.
    receive_callback: NodeId,
    /// The callback that polls the protocol.
    timer_callback: NodeId,
    /// The time for which `timer_callback` is scheduled.
    timer_deadline: Option<Time>,
    /// The unicast socket. Every packet is sent from it, multicast ones too.
    socket: SocketId,
    /// The local address of `socket`.
    address: Address,
    /// The receiving socket of each multicast group that we have joined.
    group_sockets: BTreeMap<Address, SocketId>,
    /// `None` until the consumer opens the transport.
    protocol: Option<P>,
    /// A reused buffer for the packets read from one socket.
    received: Batch<Address>,
    outbox: Outbox,
    packets_sent: u64,
    /// The warnings that the user has seen, so that none is shown twice.
    shown_warnings: BTreeSet<String>,
    /// Whether any packet has come by unicast, and by multicast. The first of each is logged.
    has_received_unicast: bool,
    has_received_multicast: bool,
    unread_overflows: LogThrottle,
}

impl<P: TransportProtocol> Module for TransportDriver<P> {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        let udp: Udp = host.service()?;
        let receive_callback = host.add_callback("arrivals", Place::Root, Self::receive_packets)?;
        let timer_callback = host.add_callback("timers", Place::Root, Self::poll)?;
        host.offer::<Transport>()?;
        let socket = udp.bind(receive_callback)?;
        Ok(Self {
            address: udp.address(socket)?,
            host,
            udp,
            receive_callback,
            timer_callback,
            timer_deadline: None,
            socket,
            group_sockets: BTreeMap::new(),
            protocol: None,
            received: Batch::default(),
            outbox: Outbox::default(),
            packets_sent: 0,
            shown_warnings: BTreeSet::new(),
            has_received_unicast: false,
            has_received_multicast: false,
            unread_overflows: LogThrottle::default(),
        })
    }
}

impl<P: TransportProtocol> TransportDriver<P> {
    fn receive_packets(&mut self) -> Result<()> {
        let Some(protocol) = &mut self.protocol else { return Ok(()) };
        let now = self.host.now();
        let address = self.udp.address(self.socket)?;
        if std::mem::replace(&mut self.address, address) != address {
            protocol.set_address(address);
        }
        if self.outbox.datagrams.size() > MAX_UNREAD {
            self.outbox.datagrams.clear();
            if let Some(count) = self.unread_overflows.count() {
                debug!(count, "dropped all waiting datagrams, because nothing reads them");
            }
        }
        for socket in self.group_sockets.values().chain([&self.socket]) {
            self.udp.receive(*socket, &mut self.received)?;
            let by_multicast = *socket != self.socket;
            let has_received = if by_multicast {
                &mut self.has_received_multicast
            } else {
                &mut self.has_received_unicast
            };
            for (address, packet) in self.received.iter() {
                // Our own multicast loops back, where the system cannot filter it out.
                if address == self.address {
                    continue;
                }
                if !std::mem::replace(has_received, true) {
                    let way = if by_multicast { "multicast" } else { "unicast" };
                    debug!(from = %SocketAddr::from(address), "received the first {way} packet");
                }
                let source = PacketSource { address, by_multicast };
                protocol.handle_packet(now, source, packet, &mut self.outbox);
            }
            self.received.clear();
        }
        self.flush_outbox()
    }

    fn poll(&mut self) -> Result<()> {
        self.timer_deadline = None;
        self.drive(P::poll)
    }

    /// Gives the protocol one input, and carries out its output. Does nothing before `open`.
    fn drive(&mut self, input: impl FnOnce(&mut P, Time, &mut Outbox)) -> Result<()> {
        let Some(protocol) = &mut self.protocol else { return Ok(()) };
        input(protocol, self.host.now(), &mut self.outbox);
        self.flush_outbox()
    }

    /// Sets the timer to the protocol's deadline, and carries out what is in the outbox.
    fn flush_outbox(&mut self) -> Result<()> {
        let deadline = self.protocol.as_ref().and_then(P::deadline);
        if self.timer_deadline != deadline {
            self.timer_deadline = deadline;
            self.host.wake_at(self.timer_callback, deadline);
        }
        if let Some(groups) = self.outbox.groups.take() {
            self.set_groups(&groups)?;
        }
        if !self.outbox.packets.is_empty() {
            self.udp.send(self.socket, &self.outbox.packets)?;
            self.packets_sent += self.outbox.packets.len() as u64;
            self.outbox.packets.clear();
        }
        for warning in self.outbox.warnings.drain(..) {
            if self.shown_warnings.insert(warning.clone()) {
                self.host.warn(warning);
            }
        }
        Ok(())
    }

    /// Leaves and joins multicast groups, so as to be a member of exactly `groups`.
    fn set_groups(&mut self, groups: &BTreeSet<Address>) -> Result<()> {
        for (_, socket) in self.group_sockets.extract_if(.., |group, _| !groups.contains(group)) {
            self.udp.close(socket)?;
        }
        for group in groups {
            if self.group_sockets.contains_key(group) {
                continue;
            }
            match self.udp.join(*group, RSome(self.address), self.receive_callback) {
                Ok(socket) => {
                    self.group_sockets.insert(*group, socket);
                }
                Err(error) if P::NEEDS_GROUPS => return Err(error),
                // The `udp` module logs and counts the failure.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn protocol(&self) -> Result<&P> {
        self.protocol.as_ref().ok_or("the transport carries no session".into())
    }
}

/// The UDP addresses among an invitation link's contacts.
fn parse_contacts(contacts: &[RString]) -> Vec<Address> {
    let mut addresses = Vec::new();
    for contact in contacts {
        match contact.parse::<SocketAddr>() {
            Ok(address) => addresses.push(address.into()),
            Err(_) => debug!(?contact, "ignored a contact that is not an IP address and a port"),
        }
    }
    addresses
}

impl<P: TransportProtocol> TransportProvider for TransportDriver<P> {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.receive_callback)
    }

    fn open(&mut self, session: Carriage) -> Result<()> {
        debug!(
            transport = P::NAME,
            me = %session.me,
            address = %SocketAddr::from(self.address),
            contacts = ?session.contacts,
            "opening the transport"
        );
        let params = TransportParams {
            now: self.host.now(),
            me: session.me,
            address: self.address,
            session_id: session.environment,
            secret: session.key,
            contacts: parse_contacts(&session.contacts),
            has_cells: session.has_cells,
            first_sequence: self.host.setting("transport.first_sequence")?.unwrap_or(0),
        };
        self.protocol = Some(P::open(params, &self.host)?);
        self.flush_outbox()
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
        let interval = Duration::try_from_secs_f64(seconds).map_err(madake_module::Error::new)?;
        self.drive(|protocol, _, _| protocol.note_beat(interval))
    }

    fn note_action(&mut self) -> Result<()> {
        self.drive(P::note_action)
    }

    fn send(&mut self, datagrams: &Batch<Destination>) -> Result<()> {
        self.drive(|protocol, now, out| {
            for (to, datagram) in datagrams.iter() {
                protocol.send(now, to, datagram, out);
            }
        })
    }

    fn receive(&mut self, into: &mut Batch<Route>) -> Result<()> {
        into.append(&mut self.outbox.datagrams);
        Ok(())
    }

    fn status(&mut self) -> Result<Status> {
        Ok(Status {
            packets_sent: self.packets_sent,
            packets_forwarded: self.outbox.forwarded,
            ..self.protocol()?.status(self.host.now())
        })
    }
}

impl<P: TransportProtocol> Drop for TransportDriver<P> {
    fn drop(&mut self) {
        // These calls fail if `udp` has stopped. Its sockets are then closed already, and the
        // neighbours time us out.
        let _ = self.drive(P::leave);
        for socket in self.group_sockets.values().chain([&self.socket]) {
            let _ = self.udp.close(*socket);
        }
    }
}
