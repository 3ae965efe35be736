//! The UDP sockets of a DIS exercise, for unicast, broadcast and multicast alike.

use crate::settings::DisSettings;
use madake_kit::remedies;
use madake_module::Result;
use madake_udp::{bind_shared, open_socket};
use socket2::Domain;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, UdpSocket};

pub(crate) struct DisSockets {
    pub(crate) listener: UdpSocket,
    /// The interface on which the user has asked to listen.
    pub(crate) interface: IpAddr,
    senders: Vec<(UdpSocket, SocketAddrV4)>,
}

impl DisSockets {
    pub(crate) fn open(settings: &DisSettings) -> Result<Self> {
        let DisSettings { listen, interface, .. } = *settings;
        let listener = bind_listener(listen, interface).map_err(|why| {
            format!("cannot listen at {listen}: {why}; choose another with dis.listen")
        })?;
        let senders = settings.send.iter().map(|to| Ok((bind_sender(*to, interface)?, *to)));
        let on = if listen.ip().is_multicast() { interface } else { *listen.ip() };
        Ok(Self { listener, interface: on.into(), senders: senders.collect::<Result<_>>()? })
    }

    /// Sends `datagram` to every destination, and returns a warning for each send that has failed.
    pub(crate) fn send(&self, datagram: &[u8]) -> Vec<String> {
        let mut failures = Vec::new();
        for (socket, to) in &self.senders {
            match socket.send_to(datagram, to) {
                Ok(_) => {}
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => failures.push(format!(
                    "DIS PDUs to {to} are lost, because the send buffer is full; {}",
                    remedies::SEND_BUFFER
                )),
                Err(why) => {
                    failures.push(format!("cannot send DIS to {to}: {why}; check dis.send"))
                }
            }
        }
        failures
    }
}

/// Binds the receiving socket with `SO_REUSEADDR`, because the simulators on one machine share the
/// exercise's port.
fn bind_listener(address: SocketAddrV4, interface: Ipv4Addr) -> io::Result<UdpSocket> {
    let socket = open_socket(Domain::IPV4)?;
    bind_shared(&socket, address)?;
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
    let socket = open_socket(Domain::IPV4)?;
    socket.set_broadcast(true)?;
    socket.set_multicast_if_v4(&interface)?;
    socket.bind(&SocketAddrV4::new(from, 0).into())?;
    Ok(socket.into())
}
