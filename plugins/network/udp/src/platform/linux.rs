//! UDP sockets on Linux.

use socket2::Socket;
use std::io;
use std::net::{SocketAddrV4, UdpSocket};
use std::os::{fd::AsRawFd, unix::fs::MetadataExt};

/// Linux doubles a buffer's size for its own bookkeeping, and reports the doubled size.
pub(crate) const REPORTED_BUFFER_FACTOR: usize = 2;

/// Binds `socket` to a port that other programs may bind too. The address may be a group's.
pub fn bind_shared(socket: &Socket, address: SocketAddrV4) -> io::Result<()> {
    socket.set_reuse_address(true)?;
    // By default, Linux also delivers the groups that other sockets have joined on other interfaces.
    socket.set_multicast_all_v4(false)?;
    socket.bind(&address.into())
}

/// Has the system drop the packets from `source`, and returns whether it will.
pub(crate) fn filter_out(socket: &Socket, source: SocketAddrV4) -> bool {
    socket.attach_filter(&drop_source_filter(source)).is_ok()
}

/// A classic BPF program that drops the packets from `source`. Multicast must loop back for the
/// other processes on a machine, and without this filter would wake its own sender too.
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

/// How many packets the system has dropped at `socket`, if `/proc` says. The count includes the
/// packets that the socket's own BPF filter has refused.
pub fn dropped_packets(socket: &UdpSocket) -> Option<u64> {
    const INODE_COLUMN: usize = 9;
    const DROPS_COLUMN: usize = 12;

    let descriptor = format!("/proc/self/fd/{}", socket.as_raw_fd());
    let inode = std::fs::metadata(descriptor).ok()?.ino().to_string();
    let table = if socket.local_addr().ok()?.is_ipv4() { "udp" } else { "udp6" };
    let table = std::fs::read_to_string(format!("/proc/self/net/{table}")).ok()?;
    let is_ours = |row: &&str| row.split_whitespace().nth(INODE_COLUMN) == Some(&inode);
    table.lines().find(is_ours)?.split_whitespace().nth(DROPS_COLUMN)?.parse().ok()
}
