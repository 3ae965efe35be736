//! Socket options, and all that depends on the operating system.

use socket2::{Domain, Socket, Type};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};

/// The default holds only 256 small datagrams. The system grants as much of this as it allows.
const RECEIVE_BUFFER: usize = 4 << 20;

fn open() -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    Ok(socket)
}

/// A socket that sends to hosts and groups, and hears what is sent to it alone.
pub(crate) fn unicast(interface: Ipv4Addr, port: u16) -> io::Result<UdpSocket> {
    let socket = open()?;
    socket.bind(&SocketAddrV4::new(interface, port).into())?;
    // This, and no time to live, is what keeps a loopback session on the machine.
    socket.set_multicast_if_v4(&interface)?;
    Ok(socket.into())
}

/// A socket that hears one group on one interface. Every process on the machine may have one.
pub(crate) fn member(interface: Ipv4Addr, group: SocketAddrV4) -> io::Result<UdpSocket> {
    let socket = open()?;
    socket.set_reuse_address(true)?;
    // Linux would also deliver what other sockets have joined on other interfaces.
    #[cfg(target_os = "linux")]
    socket.set_multicast_all_v4(false)?;
    socket.bind(&group.into())?;
    socket.join_multicast_v4(group.ip(), &interface)?;
    Ok(socket.into())
}
