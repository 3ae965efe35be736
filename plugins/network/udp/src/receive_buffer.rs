//! The size of a socket's receive buffer (`SO_RCVBUF`), and the count of packets dropped at a socket.

use socket2::SockRef;
use std::io;
use std::net::UdpSocket;

/// The receive buffer that each socket asks for, in bytes. The default holds only 256 small datagrams.
pub const WANTED_RECEIVE_BUFFER: usize = 4 << 20;

/// The receive buffer that the system has granted, in bytes, comparable with [`WANTED_RECEIVE_BUFFER`].
pub fn receive_buffer_size(socket: &UdpSocket) -> io::Result<usize> {
    let reported = SockRef::from(socket).recv_buffer_size()?;
    // Linux doubles the granted size for its own bookkeeping, and reports the doubled size.
    Ok(if cfg!(target_os = "linux") { reported / 2 } else { reported })
}

/// How many packets the system has dropped at `socket`, if `/proc` says. The count includes the
/// packets that the socket's own BPF filter has refused.
#[cfg(target_os = "linux")]
pub fn dropped_packets(socket: &UdpSocket) -> Option<u64> {
    use std::os::{fd::AsRawFd, unix::fs::MetadataExt};
    const INODE_COLUMN: usize = 9;
    const DROPS_COLUMN: usize = 12;

    let descriptor = format!("/proc/self/fd/{}", socket.as_raw_fd());
    let inode = std::fs::metadata(descriptor).ok()?.ino().to_string();
    let table = if socket.local_addr().ok()?.is_ipv4() { "udp" } else { "udp6" };
    let table = std::fs::read_to_string(format!("/proc/self/net/{table}")).ok()?;
    let is_ours = |row: &&str| row.split_whitespace().nth(INODE_COLUMN) == Some(&inode);
    table.lines().find(is_ours)?.split_whitespace().nth(DROPS_COLUMN)?.parse().ok()
}

/// Always `None`: only Linux reports how many packets it has dropped at a socket.
#[cfg(not(target_os = "linux"))]
pub fn dropped_packets(_: &UdpSocket) -> Option<u64> {
    None
}
