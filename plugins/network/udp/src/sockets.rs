//! Socket options, and all that depends on the operating system.

use socket2::{Domain, Socket, Type};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};

/// The system grants as much of this as it allows. By default a socket can receive only 256 small
/// datagrams, and what waits for one neighbour that has gone can keep it from sending to any other.
const BUFFER: usize = 4 << 20;

fn open(domain: Domain) -> io::Result<Socket> {
    let socket = Socket::new(domain, Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(BUFFER)?;
    socket.set_send_buffer_size(BUFFER)?;
    Ok(socket)
}

/// A socket that sends to hosts and groups, and hears what is sent to it alone.
pub(crate) fn unicast(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = open(Domain::for_address(address))?;
    socket.bind(&address.into())?;
    if let IpAddr::V4(interface) = address.ip() {
        // This, and no time to live, is what keeps a loopback session on the machine.
        socket.set_multicast_if_v4(&interface)?;
    }
    Ok(socket.into())
}

/// A socket that hears one group on one interface. Every process on the machine may have one.
pub(crate) fn member(interface: Ipv4Addr, group: SocketAddrV4) -> io::Result<UdpSocket> {
    let socket = open(Domain::IPV4)?;
    socket.set_reuse_address(true)?;
    // Linux would also deliver what other sockets have joined on other interfaces.
    #[cfg(target_os = "linux")]
    socket.set_multicast_all_v4(false)?;
    socket.bind(&group.into())?;
    socket.join_multicast_v4(group.ip(), &interface)?;
    Ok(socket.into())
}
