//! How large the system lets a socket's receive buffer be, and what did not fit in it.

use socket2::SockRef;
use std::io;
use std::net::UdpSocket;

/// The bytes that a socket asks for. By default it can hold only 256 small datagrams.
pub const WANTED_RECEIVE_BUFFER: usize = 4 << 20;

/// The bytes that the system has granted, in the measure of [`WANTED_RECEIVE_BUFFER`].
pub fn receive_buffer_size(socket: &UdpSocket) -> io::Result<usize> {
    let reported = SockRef::from(socket).recv_buffer_size()?;
    // Linux doubles what it grants, for its own bookkeeping, and reports that.
    Ok(if cfg!(target_os = "linux") { reported / 2 } else { reported })
}

/// The packets that the system has dropped at this socket, if it tells. That includes those that
/// the socket's own filter has refused.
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

/// The packets that the system has dropped at this socket, if it tells. Only Linux does.
#[cfg(not(target_os = "linux"))]
pub fn dropped_packets(_: &UdpSocket) -> Option<u64> {
    None
}
