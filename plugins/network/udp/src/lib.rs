//! UDP sockets on the one interface that the user chose.

mod delay;
mod line;
mod sockets;

pub use delay::Delay;
pub use line::Line;

use madake_module::abi::RSlice;
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_world::Batch;
use madake_world::udp::{Address, SocketId, Udp, UdpProvider};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

/// More than this in one run would keep a flooded socket's neighbours waiting.
const DATAGRAMS_PER_RUN: usize = 256;
/// What a reader may leave unread before further datagrams are dropped.
const MAX_UNREAD: usize = 4 << 20;

/// From which socket, and where to.
type Way = (SocketId, SocketAddr);

struct Sockets {
    host: Host<Self>,
    interface: IpAddr,
    port: u16,
    open: BTreeMap<SocketId, Socket>,
    last_id: u64,
    buffer: Vec<u8>,
    /// With `udp.impair`.
    delay: Option<Delay<Way>>,
    release: NodeId,
}

struct Socket {
    socket: UdpSocket,
    node: NodeId,
    reader: NodeId,
    unread: Batch<Address>,
}

impl Module for Sockets {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Udp>()?;
        Ok(Self {
            interface: host.setting("udp.interface")?.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            port: host.setting("udp.port")?.unwrap_or(0),
            delay: host.setting("udp.impair")?.map(Delay::new),
            release: host.add_callback("impair", Place::Root, Self::release)?,
            host,
            open: BTreeMap::new(),
            last_id: 0,
            buffer: vec![0; usize::from(u16::MAX)],
        })
    }
}

impl Sockets {
    fn bind_to(&mut self, port: u16, reader: NodeId) -> Result<SocketId> {
        let address = SocketAddr::new(self.interface, port);
        let socket = sockets::unicast(address).map_err(|why| {
            format!("cannot use UDP on {address}: {why}; try another --interface or --port")
        })?;
        self.watch("unicast", socket, reader)
    }

    fn watch(&mut self, name: &str, socket: UdpSocket, reader: NodeId) -> Result<SocketId> {
        self.last_id += 1;
        let id = SocketId(self.last_id);
        let node = self.host.add_callback(name, Place::Root, move |this| this.read(id))?;
        self.host.wake_when_readable(node, &socket)?;
        self.open.insert(id, Socket { socket, node, reader, unread: Batch::default() });
        Ok(id)
    }

    fn read(&mut self, id: SocketId) -> Result<()> {
        let Some(Socket { socket, node, reader, unread }) = self.open.get_mut(&id) else {
            return Ok(());
        };
        self.host.wake(*reader);
        for _ in 0..DATAGRAMS_PER_RUN {
            match socket.recv_from(&mut self.buffer) {
                Ok((length, source)) if unread.size() < MAX_UNREAD => {
                    unread.push(source.into(), &self.buffer[..length]);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                // Any other error is news of an earlier datagram that did not arrive.
                Ok(_) | Err(_) => {}
            }
        }
        self.host.wake(*node);
        Ok(())
    }

    fn transmit(&mut self, socket: SocketId, to: SocketAddr, datagram: &[u8]) -> Result<()> {
        // A full buffer or a link that is down is loss like any other, for the layers above to mend.
        let _ = self.socket(socket)?.socket.send_to(datagram, to);
        Ok(())
    }

    fn transmit_held(
        &mut self,
        take: impl FnOnce(&mut Delay<Way>) -> Vec<(Way, Vec<u8>)>,
    ) -> Result<()> {
        let Some(delay) = &mut self.delay else { return Ok(()) };
        let held = take(delay);
        self.host.wake_at(self.release, delay.deadline());
        held.into_iter()
            .try_for_each(|((socket, to), datagram)| self.transmit(socket, to, &datagram))
    }

    fn release(&mut self) -> Result<()> {
        let now = self.host.now();
        self.transmit_held(|delay| delay.take_due(now))
    }

    fn socket(&mut self, id: SocketId) -> Result<&mut Socket> {
        self.open.get_mut(&id).ok_or_else(|| "the socket is closed".into())
    }
}

impl UdpProvider for Sockets {
    fn bind(&mut self, reader: NodeId) -> Result<SocketId> {
        self.bind_to(self.port, reader)
    }

    fn bind_any(&mut self, reader: NodeId) -> Result<SocketId> {
        self.bind_to(0, reader)
    }

    fn join(&mut self, group: Address, reader: NodeId) -> Result<SocketId> {
        let (IpAddr::V4(interface), SocketAddr::V4(group)) = (self.interface, group.into()) else {
            return Err(
                "multicast needs IPv4; give an IPv4 --interface, or host with another --transport"
                    .into(),
            );
        };
        let socket = sockets::member(interface, group).map_err(|why| {
            format!("cannot join the group {group} on {interface}: {why}; try another --interface")
        })?;
        self.watch(&format!("group {}", group.ip()), socket, reader)
    }

    fn address(&mut self, socket: SocketId) -> Result<Address> {
        Ok(self.socket(socket)?.socket.local_addr()?.into())
    }

    fn send(&mut self, socket: SocketId, to: Address, datagram: RSlice<'_, u8>) -> Result<()> {
        self.socket(socket)?;
        let Some(delay) = &mut self.delay else {
            return self.transmit(socket, to.into(), &datagram);
        };
        delay.hold(self.host.now(), (socket, to.into()), &datagram);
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
            self.host.prune(socket.node);
        }
        Ok(())
    }
}

madake_module::export_module!(Sockets);
