//! Opens UDP sockets, with the options for unicast or for membership of a multicast group.

use crate::platform;
use socket2::{Domain, SockRef, Socket, Type};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};

/// The receive buffer that each socket asks for, in bytes. The default holds only 256 small datagrams.
pub const WANTED_RECEIVE_BUFFER: usize = 4 << 20;
/// The send buffer that each socket asks for, in bytes; the system may grant less. With the default
/// size, the packets queued for one vanished neighbour can block sending to all the others.
const SEND_BUFFER: usize = 4 << 20;

/// Opens a non-blocking UDP socket with large buffers.
pub fn open_socket(domain: Domain) -> io::Result<Socket> {
    let socket = Socket::new(domain, Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    request_buffer(WANTED_RECEIVE_BUFFER, |size| socket.set_recv_buffer_size(size))?;
    request_buffer(SEND_BUFFER, |size| socket.set_send_buffer_size(size))?;
    Ok(socket)
}

/// Halves `size` until `set` takes it. macOS refuses a size over its limit, where Linux grants less.
fn request_buffer(size: usize, set: impl Fn(usize) -> io::Result<()>) -> io::Result<()> {
    set(size).or_else(|error| if size > 1 { request_buffer(size / 2, set) } else { Err(error) })
}

/// The receive buffer that the system has granted, in bytes, comparable with [`WANTED_RECEIVE_BUFFER`].
pub fn receive_buffer_size(socket: &UdpSocket) -> io::Result<usize> {
    Ok(SockRef::from(socket).recv_buffer_size()? / platform::REPORTED_BUFFER_FACTOR)
}

/// The receive buffer that the system grants to each socket of this module, in bytes.
pub(crate) fn granted_receive_buffer() -> io::Result<usize> {
    receive_buffer_size(&open_socket(Domain::IPV4)?.into())
}

/// Opens a socket that sends to hosts and to multicast groups, and receives only unicast.
pub(crate) fn unicast(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = open_socket(Domain::for_address(address))?;
    socket.bind(&address.into())?;
    if let IpAddr::V4(interface) = address.ip() {
        // The choice of multicast interface, and not a TTL, keeps a loopback session on this machine.
        socket.set_multicast_if_v4(&interface)?;
    }
    Ok(socket.into())
}

/// A socket that is a member of one multicast group.
pub(crate) struct GroupSocket {
    pub(crate) socket: UdpSocket,
    /// The source whose packets a BPF filter drops, if the filter could be attached.
    pub(crate) filtered_source: Option<SocketAddr>,
}

/// Opens a socket that receives one group on one interface. Every process on the machine may have
/// such a socket. Where the system allows, packets from the address `own` are filtered out.
pub(crate) fn join_group(
    interface: Ipv4Addr,
    group: SocketAddrV4,
    own: Option<SocketAddr>,
) -> io::Result<GroupSocket> {
    let socket = open_socket(Domain::IPV4)?;
    // The filter only saves work, so a failure to attach it is harmless.
    let is_filtered =
        matches!(own, Some(SocketAddr::V4(own)) if platform::filter_out(&socket, own));
    platform::bind_shared(&socket, group)?;
    socket.join_multicast_v4(group.ip(), &interface)?;
    Ok(GroupSocket { socket: socket.into(), filtered_source: own.filter(|_| is_filtered) })
}

/// Whether a socket that was meant for `interface` should take a datagram from `source`. On Windows a
/// shared port listens on every interface, and other machines must not reach a session on loopback.
pub fn is_for_interface(interface: IpAddr, source: IpAddr) -> bool {
    !cfg!(windows) || !interface.is_loopback() || source.is_loopback()
}
