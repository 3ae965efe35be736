//! The `udp` module: unicast and multicast UDP sockets, on the one interface that the user chose.

mod delay_queue;
mod impaired_line;
mod offload;
mod platform;
mod sockets;

pub use delay_queue::DelayQueue;
pub use impaired_line::Line;
pub use platform::{bind_shared, dropped_packets};
pub use sockets::{WANTED_RECEIVE_BUFFER, is_for_interface, open_socket, receive_buffer_size};

use madake_module::abi::{ROption, RVec};
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_world::Batch;
use madake_world::counters::{Count, Counters, CountersProvider};
use madake_world::udp::{Address, Roaming, RoamingProvider, SocketId, Udp, UdpProvider};
use offload::{OffloadSocket, ReceiveBuffers, SendFailure};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use tracing::debug;

/// The most reads of one socket in one callback, so that a flooded socket cannot starve the others.
const READS_PER_CALLBACK: usize = 64;
/// The bytes that may wait for a socket's reader. Past this, arriving datagrams are dropped.
const MAX_UNREAD: usize = 4 << 20;

/// The sending socket and the destination of a datagram that `udp.impair` is holding back.
#[derive(Clone, Copy)]
struct Flow {
    socket: SocketId,
    to: Address,
}

struct UdpModule {
    host: Host<Self>,
    interface: IpAddr,
    /// The setting `udp.port`; 0 lets the system choose.
    port: u16,
    /// The setting `udp.preferred_port`, which is tried first if `port` is 0.
    preferred_port: Option<u16>,
    open: BTreeMap<SocketId, OpenSocket>,
    last_id: u64,
    buffers: ReceiveBuffers,
    /// Holds outgoing datagrams back, if the setting `udp.impair` is given.
    delay_queue: Option<DelayQueue<Flow>>,
    /// The callback that sends the datagrams that are due in `delay_queue`.
    release_callback: NodeId,
    /// By source and group, how many of our own packets have looped back to a socket that filters
    /// them out. The system counts those as dropped, so we subtract them from its count.
    filtered_loopbacks: BTreeMap<(Address, Address), u64>,
    losses: LossCounters,
}

#[derive(Default)]
struct LossCounters {
    /// The datagrams dropped because a reader had `MAX_UNREAD` bytes waiting.
    dropped_unread: u64,
    /// The packets that the system dropped at sockets that have since been closed.
    dropped_at_closed_sockets: u64,
    failed_sends: u64,
    failed_joins: u64,
}

impl LossCounters {
    fn count_failed_send(&mut self, to: Address, failure: SendFailure) {
        let before = self.failed_sends;
        self.failed_sends += failure.datagram_count;
        // Logging only when the total passes a power of two keeps a dead link from flooding the log.
        if self.failed_sends.checked_ilog2() != before.checked_ilog2() {
            let to = SocketAddr::from(to);
            debug!(%to, error = %failure.error, count = self.failed_sends, "cannot send a datagram");
        }
    }
}

struct OpenSocket {
    socket: OffloadSocket,
    /// Our callback that reads the socket when it is readable.
    read_callback: NodeId,
    /// The callback of the socket's user, which is woken when there are datagrams.
    reader: NodeId,
    unread: Batch<Address>,
    /// The local address, which for a multicast socket is its group.
    address: Address,
    /// The source whose packets a multicast socket filters out.
    filtered_source: Option<Address>,
}

impl Module for UdpModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        host.offer::<Udp>()?;
        host.offer::<Roaming>()?;
        host.offer::<Counters>()?;
        Ok(Self {
            interface: host.setting("udp.interface")?.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            port: host.setting("udp.port")?.unwrap_or(0),
            preferred_port: host.setting("udp.preferred_port")?,
            delay_queue: host.setting("udp.impair")?.map(DelayQueue::new),
            release_callback: host.add_callback("impair", Place::Root, Self::release_due)?,
            host,
            open: BTreeMap::new(),
            last_id: 0,
            buffers: ReceiveBuffers::default(),
            filtered_loopbacks: BTreeMap::new(),
            losses: LossCounters::default(),
        })
    }
}

impl UdpModule {
    fn next_id(&mut self) -> SocketId {
        self.last_id += 1;
        SocketId(self.last_id)
    }

    /// Opens the socket `id` on the `preferred` port if that is free, and otherwise on `port`.
    fn bind_to(
        &mut self,
        id: SocketId,
        preferred: Option<u16>,
        port: u16,
        reader: NodeId,
    ) -> Result<SocketId> {
        let address = SocketAddr::new(self.interface, port);
        let preferred =
            preferred.and_then(|port| sockets::unicast(SocketAddr::new(self.interface, port)).ok());
        let socket = preferred.map_or_else(|| sockets::unicast(address), Ok).map_err(|why| {
            format!("cannot use UDP on {address}: {why}; try another --interface or --port")
        })?;
        let address = socket.local_addr()?;
        if address.ip().is_loopback() {
            debug!(%address, "bound a socket on loopback, which other machines cannot reach");
        } else {
            debug!(%address, "bound a socket");
        }
        self.register(id, socket, address, None, reader)
    }

    /// Makes `socket` the one with this id, and gives it a callback that reads it. A multicast socket's
    /// `address` is its group.
    fn register(
        &mut self,
        id: SocketId,
        socket: UdpSocket,
        address: SocketAddr,
        filtered_source: Option<Address>,
        reader: NodeId,
    ) -> Result<SocketId> {
        self.unregister(id);
        let group = Some(address.ip()).filter(IpAddr::is_multicast);
        let name = group.map_or("unicast".into(), |group| format!("group {group}"));
        let address = address.into();
        let socket = OffloadSocket::new(socket)?;
        let read_callback =
            self.host.add_callback(&name, Place::Root, move |this| this.read(id))?;
        self.host.wake_when_readable(read_callback, &socket.socket)?;
        if let Some(source) = filtered_source {
            self.filtered_loopbacks.insert((source, address), 0);
        }
        let unread = Batch::default();
        let open = OpenSocket { socket, read_callback, reader, unread, address, filtered_source };
        self.open.insert(id, open);
        Ok(id)
    }

    fn unregister(&mut self, id: SocketId) {
        let Some(open) = self.open.remove(&id) else { return };
        self.losses.dropped_at_closed_sockets += self.dropped_by_system(&open);
        if let Some(source) = open.filtered_source {
            self.filtered_loopbacks.remove(&(source, open.address));
        }
        self.host.prune(open.read_callback);
    }

    fn read(&mut self, id: SocketId) -> Result<()> {
        let Some(open) = self.open.get_mut(&id) else { return Ok(()) };
        self.host.wake(open.reader);
        let mut keep = |source: Address, datagram: &[u8]| {
            if !is_for_interface(self.interface, source.ip()) {
                return;
            }
            if open.unread.size() < MAX_UNREAD {
                open.unread.push(source, datagram);
                return;
            }
            self.losses.dropped_unread += 1;
            let count = self.losses.dropped_unread;
            if count.is_power_of_two() {
                debug!(count, "dropped a datagram, because its socket's reader is too slow");
            }
        };
        for _ in 0..READS_PER_CALLBACK {
            if !open.socket.receive(&mut self.buffers, &mut keep) {
                return Ok(());
            }
        }
        self.host.wake(open.read_callback);
        Ok(())
    }

    fn transmit(&mut self, socket: SocketId, datagrams: &Batch<Address>) -> Result<()> {
        let sender = self.open.get(&socket).ok_or("the socket is closed")?;
        sender.socket.send(datagrams, |to, outcome| match outcome {
            Ok(()) => {
                if let Some(count) = self.filtered_loopbacks.get_mut(&(sender.address, to)) {
                    *count += 1;
                }
            }
            // A full buffer or a dead interface is packet loss, for the layers above to repair.
            Err(failure) => self.losses.count_failed_send(to, failure),
        });
        Ok(())
    }

    /// How many packets the system has dropped at a socket, not counting our own filtered ones.
    fn dropped_by_system(&self, open: &OpenSocket) -> u64 {
        let key = open.filtered_source.map(|source| (source, open.address));
        let filtered = key.and_then(|key| self.filtered_loopbacks.get(&key).copied());
        let dropped = dropped_packets(&open.socket.socket).unwrap_or(0);
        dropped.saturating_sub(filtered.unwrap_or(0))
    }

    fn join_group(
        &mut self,
        id: SocketId,
        group: Address,
        own: Option<Address>,
        reader: NodeId,
    ) -> Result<SocketId> {
        let (IpAddr::V4(interface), SocketAddr::V4(group)) = (self.interface, group.into()) else {
            return Err(
                "multicast needs IPv4; give an IPv4 --interface, or host with another --transport"
                    .into(),
            );
        };
        let joined = sockets::join_group(interface, group, own.map(Into::into)).map_err(|why| {
            format!("cannot join the group {group} on {interface}: {why}; try another --interface")
        })?;
        debug!(%group, %interface, "joined a multicast group");
        let filtered_source = joined.filtered_source.map(Into::into);
        self.register(id, joined.socket, group.into(), filtered_source, reader)
    }

    /// Sends the datagrams that `take` removes from the delay queue, and reschedules the release.
    fn transmit_held(
        &mut self,
        take: impl FnOnce(&mut DelayQueue<Flow>) -> Vec<(Flow, Vec<u8>)>,
    ) -> Result<()> {
        let Some(queue) = &mut self.delay_queue else { return Ok(()) };
        let held = take(queue);
        self.host.wake_at(self.release_callback, queue.deadline());
        for (flow, datagram) in held {
            self.transmit(flow.socket, &Batch::of(flow.to, &datagram))?;
        }
        Ok(())
    }

    fn release_due(&mut self) -> Result<()> {
        let now = self.host.now();
        self.transmit_held(|queue| queue.take_due(now))
    }

    fn socket(&mut self, id: SocketId) -> Result<&mut OpenSocket> {
        self.open.get_mut(&id).ok_or_else(|| "the socket is closed".into())
    }
}

impl UdpProvider for UdpModule {
    fn bind(&mut self, reader: NodeId) -> Result<SocketId> {
        let id = self.next_id();
        self.bind_to(id, self.preferred_port.filter(|_| self.port == 0), self.port, reader)
    }

    fn bind_any(&mut self, reader: NodeId) -> Result<SocketId> {
        let id = self.next_id();
        self.bind_to(id, None, 0, reader)
    }

    fn join(&mut self, group: Address, own: ROption<Address>, reader: NodeId) -> Result<SocketId> {
        let id = self.next_id();
        let joined = self.join_group(id, group, own.into(), reader);
        if let Err(error) = &joined {
            self.losses.failed_joins += 1;
            let count = self.losses.failed_joins;
            if count.is_power_of_two() {
                debug!(count, "{error}");
            }
        }
        joined
    }

    fn address(&mut self, socket: SocketId) -> Result<Address> {
        Ok(self.socket(socket)?.address)
    }

    fn send(&mut self, socket: SocketId, datagrams: &Batch<Address>) -> Result<()> {
        self.socket(socket)?;
        let Some(queue) = &mut self.delay_queue else {
            return self.transmit(socket, datagrams);
        };
        for (to, datagram) in datagrams.iter() {
            queue.hold(self.host.now(), Flow { socket, to }, datagram);
        }
        self.release_due()
    }

    fn receive(&mut self, socket: SocketId, into: &mut Batch<Address>) -> Result<()> {
        into.append(&mut self.socket(socket)?.unread);
        Ok(())
    }

    fn close(&mut self, socket: SocketId) -> Result<()> {
        // A real network would still deliver the datagrams in flight, so the held ones are sent now.
        self.transmit_held(|queue| queue.take_matching(|flow| flow.socket == socket))?;
        self.unregister(socket);
        Ok(())
    }
}

impl RoamingProvider for UdpModule {
    fn move_to(&mut self, interface: Address) -> Result<()> {
        self.interface = interface.ip();
        let mut sockets = Vec::from_iter(
            self.open
                .iter()
                .map(|(id, open)| (*id, open.address, open.filtered_source, open.reader)),
        );
        // A group's filter needs the new address of the socket whose echo it drops.
        sockets.sort_by_key(|(_, address, ..)| address.ip().is_multicast());
        let mut new_addresses = BTreeMap::new();
        for (id, address, filtered_source, reader) in sockets {
            if address.ip().is_multicast() {
                let own =
                    filtered_source.map(|old| new_addresses.get(&old).copied().unwrap_or(old));
                // Without multicast on the new network, unicast still works.
                self.losses.failed_joins +=
                    u64::from(self.join_group(id, address, own, reader).is_err());
            } else if address.ip() != self.interface {
                self.bind_to(id, Some(SocketAddr::from(address).port()), 0, reader)?;
                new_addresses.insert(address, self.socket(id)?.address);
            }
            self.host.wake(reader);
        }
        Ok(())
    }
}

impl CountersProvider for UdpModule {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let at_open_sockets: u64 =
            self.open.values().map(|open| self.dropped_by_system(open)).sum();
        let by_system = at_open_sockets + self.losses.dropped_at_closed_sockets;
        let counts = [
            ("receive_buffer", sockets::granted_receive_buffer()? as u64),
            ("receive_buffer_wanted", WANTED_RECEIVE_BUFFER as u64),
            ("dropped", self.losses.dropped_unread + by_system),
            ("failed_sends", self.losses.failed_sends),
            ("failed_joins", self.losses.failed_joins),
        ];
        Ok(counts.into_iter().map(|(name, value)| Count { name: name.into(), value }).collect())
    }
}

madake_module::export_module!(UdpModule);
