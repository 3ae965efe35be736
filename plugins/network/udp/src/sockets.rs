//! Socket options, and all that depends on the operating system.

use crate::{WANTED_RECEIVE_BUFFER, receive_buffer_size};
use socket2::{Domain, Socket, Type};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};

/// The system grants as much of this as it allows. By default, what waits for one neighbour that has
/// gone can keep a socket from sending to any other.
const SEND_BUFFER: usize = 4 << 20;

fn open(domain: Domain) -> io::Result<Socket> {
    let socket = Socket::new(domain, Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(WANTED_RECEIVE_BUFFER)?;
    socket.set_send_buffer_size(SEND_BUFFER)?;
    Ok(socket)
}

/// The bytes of receive buffer that each of these sockets gets.
pub(crate) fn granted_receive_buffer() -> io::Result<usize> {
    receive_buffer_size(&open(Domain::IPV4)?.into())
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
/// With it comes whether it filters out what is sent from `own`.
pub(crate) fn member(
    interface: Ipv4Addr,
    group: SocketAddrV4,
    own: Option<SocketAddr>,
) -> io::Result<(UdpSocket, bool)> {
    let socket = open(Domain::IPV4)?;
    socket.set_reuse_address(true)?;
    // Linux would also deliver what other sockets have joined on other interfaces.
    #[cfg(target_os = "linux")]
    socket.set_multicast_all_v4(false)?;
    let is_filtered = match own {
        // It only saves work, so it may fail.
        #[cfg(target_os = "linux")]
        Some(SocketAddr::V4(own)) => socket.attach_filter(&drop_source_filter(own)).is_ok(),
        _ => false,
    };
    socket.bind(&group.into())?;
    socket.join_multicast_v4(group.ip(), &interface)?;
    Ok((socket.into(), is_filtered))
}

/// A classic BPF program. Multicast must loop back for the other processes on a machine, and would
/// wake its sender too.
#[cfg(target_os = "linux")]
fn drop_source_filter(source: SocketAddrV4) -> [socket2::SockFilter; 6] {
    const LOAD_16: u16 = 0x28;
    const LOAD_32: u16 = 0x20;
    const SKIP_UNLESS: u16 = 0x15;
    const KEEP_BYTES: u16 = 0x06;
    /// Offsets count from the UDP header, and from this in the IP header.
    const IP_HEADER: u32 = -0x10_0000_i32 as u32;
    [
        (LOAD_16, 0, 0),
        (SKIP_UNLESS, 3, source.port().into()),
        (LOAD_32, 0, IP_HEADER + 12),
        (SKIP_UNLESS, 1, source.ip().to_bits()),
        (KEEP_BYTES, 0, 0),
        (KEEP_BYTES, 0, u32::MAX),
    ]
    .map(|(code, skipped, operand)| socket2::SockFilter::new(code, 0, skipped, operand))
}
