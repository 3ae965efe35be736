//! Opens UDP sockets, with the options for unicast or for membership of a multicast group.

use crate::receive_buffer::{WANTED_RECEIVE_BUFFER, receive_buffer_size};
use socket2::{Domain, Socket, Type};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};

/// The send buffer that each socket asks for, in bytes; the system may grant less. With the default
/// size, the packets queued for one vanished neighbour can block sending to all the others.
const SEND_BUFFER: usize = 4 << 20;

fn open(domain: Domain) -> io::Result<Socket> {
    let socket = Socket::new(domain, Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(WANTED_RECEIVE_BUFFER)?;
    socket.set_send_buffer_size(SEND_BUFFER)?;
    Ok(socket)
}

/// The receive buffer that the system grants to each socket of this module, in bytes.
pub(crate) fn granted_receive_buffer() -> io::Result<usize> {
    receive_buffer_size(&open(Domain::IPV4)?.into())
}

/// Opens a socket that sends to hosts and to multicast groups, and receives only unicast.
pub(crate) fn unicast(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = open(Domain::for_address(address))?;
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
    let socket = open(Domain::IPV4)?;
    socket.set_reuse_address(true)?;
    // By default, Linux also delivers the groups that other sockets have joined on other interfaces.
    #[cfg(target_os = "linux")]
    socket.set_multicast_all_v4(false)?;
    let is_filtered = match own {
        // The filter only saves work, so a failure to attach it is harmless.
        #[cfg(target_os = "linux")]
        Some(SocketAddr::V4(own)) => socket.attach_filter(&drop_source_filter(own)).is_ok(),
        _ => false,
    };
    socket.bind(&group.into())?;
    socket.join_multicast_v4(group.ip(), &interface)?;
    Ok(GroupSocket { socket: socket.into(), filtered_source: own.filter(|_| is_filtered) })
}

/// A classic BPF program that drops the packets from `source`. Multicast must loop back for the
/// other processes on a machine, and without this filter would wake its own sender too.
#[cfg(target_os = "linux")]
fn drop_source_filter(source: SocketAddrV4) -> [socket2::SockFilter; 6] {
    const LOAD_16: u16 = 0x28;
    const LOAD_32: u16 = 0x20;
    const SKIP_UNLESS_EQUAL: u16 = 0x15;
    const KEEP_BYTES: u16 = 0x06;
    /// `SKF_NET_OFF`: add this to an offset in the IP header. Plain offsets are in the UDP header.
    const IP_HEADER: u32 = -0x10_0000_i32 as u32;
    [
        (LOAD_16, 0, 0),
        (SKIP_UNLESS_EQUAL, 3, source.port().into()),
        (LOAD_32, 0, IP_HEADER + 12),
        (SKIP_UNLESS_EQUAL, 1, source.ip().to_bits()),
        (KEEP_BYTES, 0, 0),
        (KEEP_BYTES, 0, u32::MAX),
    ]
    .map(|(code, skipped, operand)| socket2::SockFilter::new(code, 0, skipped, operand))
}
