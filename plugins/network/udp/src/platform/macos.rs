//! UDP sockets on macOS.

use socket2::Socket;
use std::io;
use std::net::{SocketAddrV4, UdpSocket};

pub(crate) const REPORTED_BUFFER_FACTOR: usize = 1;

/// Binds `socket` to a port that other programs may bind too. The address may be a group's.
pub fn bind_shared(socket: &Socket, address: SocketAddrV4) -> io::Result<()> {
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(true)?;
    socket.bind(&address.into())
}

/// The system has no packet filter for a socket.
pub(crate) fn filter_out(_: &Socket, _: SocketAddrV4) -> bool {
    false
}

/// The system does not count the packets that it drops at a socket.
pub fn dropped_packets(_: &UdpSocket) -> Option<u64> {
    None
}
