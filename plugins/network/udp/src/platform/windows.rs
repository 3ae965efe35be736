//! UDP sockets on Windows.

use quinn_udp::{RecvMeta, Transmit};
use socket2::Socket;
use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};

pub(crate) const REPORTED_BUFFER_FACTOR: usize = 1;

/// Binds `socket` to a port that other programs may bind too. Windows cannot bind to a group's address or
/// a broadcast address, so such a socket gets all that reaches its port.
pub fn bind_shared(socket: &Socket, mut address: SocketAddrV4) -> io::Result<()> {
    socket.set_reuse_address(true)?;
    if address.ip().is_multicast() || address.ip().octets()[3] == u8::MAX {
        address.set_ip(Ipv4Addr::UNSPECIFIED);
    }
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

/// Sends and receives one datagram at a time. `quinn_udp` sets options that Wine refuses, so its offload
/// could not be tested.
pub(crate) struct SocketIo;

impl SocketIo {
    pub(crate) fn new(_: &UdpSocket) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn max_segments(&self) -> usize {
        1
    }

    pub(crate) fn send(&self, socket: &UdpSocket, train: &Transmit) -> io::Result<()> {
        socket.send_to(train.contents, train.destination).map(drop)
    }

    pub(crate) fn receive(
        &self,
        socket: &UdpSocket,
        buffers: &mut [IoSliceMut],
        trains: &mut [RecvMeta],
    ) -> io::Result<usize> {
        (trains[0].len, trains[0].addr) = socket.recv_from(&mut buffers[0])?;
        trains[0].stride = trains[0].len;
        Ok(1)
    }
}
