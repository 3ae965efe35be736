//! The UDP sockets of a DIS exercise, for unicast, broadcast and multicast alike.

use crate::settings::DisSettings;
use madake_module::Result;
use madake_udp::WANTED_RECEIVE_BUFFER;
use socket2::{Domain, Socket, Type};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};

/// The size of the send buffer, in bytes. It is large because the heartbeats of all entities go out
/// in one burst.
const SEND_BUFFER_SIZE: usize = 4 << 20;

pub(crate) struct DisSockets {
    pub(crate) listener: UdpSocket,
    senders: Vec<(UdpSocket, SocketAddrV4)>,
}

impl DisSockets {
    pub(crate) fn open(settings: &DisSettings) -> Result<Self> {
        let DisSettings { listen, interface, .. } = *settings;
        let listener = bind_listener(listen, interface).map_err(|why| {
            format!("cannot listen at {listen}: {why}; choose another with dis.listen")
        })?;
        let senders = settings.send.iter().map(|to| Ok((bind_sender(*to, interface)?, *to)));
        Ok(Self { listener, senders: senders.collect::<Result<_>>()? })
    }

    /// Sends `datagram` to every destination, and returns a warning for each send that has failed.
    pub(crate) fn send(&self, datagram: &[u8]) -> Vec<String> {
        let mut failures = Vec::new();
        for (socket, to) in &self.senders {
            match socket.send_to(datagram, to) {
                Ok(_) => {}
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => failures.push(format!(
                    "DIS PDUs to {to} are lost, because the send buffer is full; raise net.core.wmem_max"
                )),
                Err(why) => failures.push(format!("cannot send DIS to {to}: {why}; check dis.send")),
            }
        }
        failures
    }
}

fn udp_socket() -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(WANTED_RECEIVE_BUFFER)?;
    socket.set_send_buffer_size(SEND_BUFFER_SIZE)?;
    Ok(socket)
}

/// Binds the receiving socket with `SO_REUSEADDR`, because the simulators on one machine share the
/// exercise's port.
fn bind_listener(address: SocketAddrV4, interface: Ipv4Addr) -> io::Result<UdpSocket> {
    let socket = udp_socket()?;
    socket.set_reuse_address(true)?;
    // By default, Linux also delivers the groups that other sockets have joined, on any interface.
    #[cfg(target_os = "linux")]
    socket.set_multicast_all_v4(false)?;
    socket.bind(&address.into())?;
    if address.ip().is_multicast() {
        socket.join_multicast_v4(address.ip(), &interface)?;
    }
    Ok(socket.into())
}

fn bind_sender(to: SocketAddrV4, interface: Ipv4Addr) -> io::Result<UdpSocket> {
    let from = match *to.ip() {
        ip if ip.is_loopback() => Ipv4Addr::LOCALHOST,
        // A multicast or limited broadcast address names no network, so the source address chooses
        // the interface.
        ip if ip.is_multicast() || ip.is_broadcast() => interface,
        _ => Ipv4Addr::UNSPECIFIED,
    };
    let socket = udp_socket()?;
    socket.set_broadcast(true)?;
    socket.set_multicast_if_v4(&interface)?;
    socket.bind(&SocketAddrV4::new(from, 0).into())?;
    Ok(socket.into())
}
