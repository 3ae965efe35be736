//! UDP sockets on the one interface that the user chose.

mod delay_queue;
mod impaired_line;
mod offload;
mod receive_buffer;
mod sockets;

pub use delay_queue::DelayQueue;
pub use impaired_line::Line;
pub use receive_buffer::{WANTED_RECEIVE_BUFFER, dropped_packets, receive_buffer_size};

use madake_module::abi::{ROption, RVec};
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_world::Batch;
use madake_world::counters::{Count, Counters, CountersProvider};
use madake_world::udp::{Address, SocketId, Udp, UdpProvider};
use offload::{OffloadSocket, ReceiveBuffers};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

/// More than this in one run would keep a flooded socket's neighbours waiting.
const READS_PER_RUN: usize = 64;
/// What a reader may leave unread before further datagrams are dropped.
const MAX_UNREAD: usize = 4 << 20;

/// From which socket, and where to.
type Way = (SocketId, Address);

struct UdpModule {
    host: Host<Self>,
    interface: IpAddr,
    port: u16,
    open: BTreeMap<SocketId, OpenSocket>,
    last_id: u64,
    buffers: ReceiveBuffers,
    /// With `udp.impair`.
    delay: Option<DelayQueue<Way>>,
    release: NodeId,
    /// By source and group, the packets that were sent where one of these sockets filters them out.
    /// The system counts each of those as dropped.
    echoes: BTreeMap<(Address, Address), u64>,
    losses: LossCounters,
}

#[derive(Default)]
struct LossCounters {
    /// By this module, and by the system at the sockets that are closed.
    dropped: u64,
    failed_sends: u64,
    failed_joins: u64,
}

struct OpenSocket {
    socket: OffloadSocket,
    node: NodeId,
    reader: NodeId,
    unread: Batch<Address>,
    address: Address,
    /// The source that a group's socket filters out.
    filtered: Option<Address>,
}

impl Module for UdpModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Udp>()?;
        host.offer::<Counters>()?;
        Ok(Self {
            interface: host.setting("udp.interface")?.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            port: host.setting("udp.port")?.unwrap_or(0),
            delay: host.setting("udp.impair")?.map(DelayQueue::new),
            release: host.add_callback("impair", Place::Root, Self::release)?,
            host,
            open: BTreeMap::new(),
            last_id: 0,
            buffers: ReceiveBuffers::default(),
            echoes: BTreeMap::new(),
            losses: LossCounters::default(),
        })
    }
}

impl UdpModule {
    fn bind_to(&mut self, port: u16, reader: NodeId) -> Result<SocketId> {
        let address = SocketAddr::new(self.interface, port);
        let socket = sockets::unicast(address).map_err(|why| {
            format!("cannot use UDP on {address}: {why}; try another --interface or --port")
        })?;
        self.watch("unicast", socket, None, reader)
    }

    fn watch(
        &mut self,
        name: &str,
        socket: UdpSocket,
        filtered: Option<Address>,
        reader: NodeId,
    ) -> Result<SocketId> {
        self.last_id += 1;
        let address = socket.local_addr()?.into();
        let (id, socket) = (SocketId(self.last_id), OffloadSocket::new(socket)?);
        let node = self.host.add_callback(name, Place::Root, move |this| this.read(id))?;
        self.host.wake_when_readable(node, &socket.socket)?;
        if let Some(source) = filtered {
            self.echoes.insert((source, address), 0);
        }
        let unread = Batch::default();
        self.open.insert(id, OpenSocket { socket, node, reader, unread, address, filtered });
        Ok(id)
    }

    fn read(&mut self, id: SocketId) -> Result<()> {
        let Some(OpenSocket { socket, node, reader, unread, .. }) = self.open.get_mut(&id) else {
            return Ok(());
        };
        self.host.wake(*reader);
        let mut keep = |source, datagram: &[u8]| {
            if unread.size() < MAX_UNREAD {
                unread.push(source, datagram);
            } else {
                self.losses.dropped += 1;
            }
        };
        if (0..READS_PER_RUN).all(|_| socket.receive(&mut self.buffers, &mut keep)) {
            self.host.wake(*node);
        }
        Ok(())
    }

    fn transmit(&mut self, socket: SocketId, datagrams: &Batch<Address>) -> Result<()> {
        let sender = self.open.get(&socket).ok_or("the socket is closed")?;
        self.losses.failed_sends += sender.socket.send(datagrams, |to| {
            if let Some(echoes) = self.echoes.get_mut(&(sender.address, to)) {
                *echoes += 1;
            }
        });
        Ok(())
    }

    /// The packets that were meant for a socket's reader, and that the system has dropped.
    fn dropped_at(&self, socket: &OpenSocket) -> u64 {
        let echoes = socket.filtered.and_then(|source| self.echoes.get(&(source, socket.address)));
        let dropped = dropped_packets(&socket.socket.socket).unwrap_or(0);
        dropped.saturating_sub(echoes.copied().unwrap_or(0))
    }

    fn join_group(
        &mut self,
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
        let (socket, is_filtered) = sockets::member(interface, group, own.map(Into::into))
            .map_err(|why| {
                format!(
                    "cannot join the group {group} on {interface}: {why}; try another --interface"
                )
            })?;
        self.watch(&format!("group {}", group.ip()), socket, own.filter(|_| is_filtered), reader)
    }

    fn transmit_held(
        &mut self,
        take: impl FnOnce(&mut DelayQueue<Way>) -> Vec<(Way, Vec<u8>)>,
    ) -> Result<()> {
        let Some(delay) = &mut self.delay else { return Ok(()) };
        let held = take(delay);
        self.host.wake_at(self.release, delay.deadline());
        held.into_iter().try_for_each(|((socket, to), datagram)| {
            self.transmit(socket, &Batch::of(to, &datagram))
        })
    }

    fn release(&mut self) -> Result<()> {
        let now = self.host.now();
        self.transmit_held(|delay| delay.take_due(now))
    }

    fn socket(&mut self, id: SocketId) -> Result<&mut OpenSocket> {
        self.open.get_mut(&id).ok_or_else(|| "the socket is closed".into())
    }
}

impl UdpProvider for UdpModule {
    fn bind(&mut self, reader: NodeId) -> Result<SocketId> {
        self.bind_to(self.port, reader)
    }

    fn bind_any(&mut self, reader: NodeId) -> Result<SocketId> {
        self.bind_to(0, reader)
    }

    fn join(&mut self, group: Address, own: ROption<Address>, reader: NodeId) -> Result<SocketId> {
        let joined = self.join_group(group, own.into(), reader);
        self.losses.failed_joins += u64::from(joined.is_err());
        joined
    }

    fn address(&mut self, socket: SocketId) -> Result<Address> {
        Ok(self.socket(socket)?.address)
    }

    fn send(&mut self, socket: SocketId, datagrams: &Batch<Address>) -> Result<()> {
        self.socket(socket)?;
        let Some(delay) = &mut self.delay else {
            return self.transmit(socket, datagrams);
        };
        datagrams.iter().for_each(|(to, it)| delay.hold(self.host.now(), (socket, to), it));
        self.release()
    }

    fn receive(&mut self, socket: SocketId, into: &mut Batch<Address>) -> Result<()> {
        into.append(&mut self.socket(socket)?.unread);
        Ok(())
    }

    fn close(&mut self, socket: SocketId) -> Result<()> {
        // A real network would still deliver them.
        self.transmit_held(|delay| delay.take_all(|(from, _)| from == socket))?;
        if let Some(socket) = self.open.remove(&socket) {
            self.losses.dropped += self.dropped_at(&socket);
            if let Some(source) = socket.filtered {
                self.echoes.remove(&(source, socket.address));
            }
            self.host.prune(socket.node);
        }
        Ok(())
    }
}

impl CountersProvider for UdpModule {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let at_open_sockets: u64 = self.open.values().map(|socket| self.dropped_at(socket)).sum();
        let counts = [
            ("receive_buffer", sockets::granted_receive_buffer()? as u64),
            ("receive_buffer_wanted", WANTED_RECEIVE_BUFFER as u64),
            ("dropped", self.losses.dropped + at_open_sockets),
            ("failed_sends", self.losses.failed_sends),
            ("failed_joins", self.losses.failed_joins),
        ];
        Ok(counts.into_iter().map(|(name, value)| Count { name: name.into(), value }).collect())
    }
}

madake_module::export_module!(UdpModule);
