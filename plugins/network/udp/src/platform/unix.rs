//! Sending and receiving on Linux and macOS, with whatever offload the system has.

use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use std::io::{self, IoSliceMut};
use std::net::UdpSocket;

pub(crate) struct SocketIo(UdpSocketState);

impl SocketIo {
    pub(crate) fn new(socket: &UdpSocket) -> io::Result<Self> {
        UdpSocketState::new(socket.into()).map(Self)
    }

    /// The most datagrams that one call sends.
    pub(crate) fn max_segments(&self) -> usize {
        self.0.max_gso_segments()
    }

    pub(crate) fn send(&self, socket: &UdpSocket, train: &Transmit) -> io::Result<()> {
        self.0.try_send(socket.into(), train)
    }

    /// Returns how many of `buffers` and `trains` it has filled.
    pub(crate) fn receive(
        &self,
        socket: &UdpSocket,
        buffers: &mut [IoSliceMut],
        trains: &mut [RecvMeta],
    ) -> io::Result<usize> {
        self.0.recv(socket.into(), buffers, trains)
    }
}
