//! The service `udp/1`, which is UDP sockets for transports to share, and `roaming/1`, which moves
//! those sockets to another address.

use crate::Batch;
use abi_stable::StableAbi;
use madake_module::abi::ROption;
use madake_module::{NodeId, interface};
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// A socket address with a stable layout: an IPv4 or IPv6 address, and a port.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
#[serde(from = "SocketAddr", into = "SocketAddr")]
pub struct Address {
    ip: [u8; 16],
    port: u16,
}

impl Address {
    /// The IP address, without the port.
    pub fn ip(self) -> IpAddr {
        Ipv6Addr::from(self.ip).to_canonical()
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let ip = match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { ip: ip.octets(), port: address.port() }
    }
}

impl From<Address> for SocketAddr {
    fn from(address: Address) -> Self {
        Self::new(address.ip(), address.port)
    }
}

/// Identifies an open socket.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
pub struct SocketId(pub u64);

interface! {
    /// UDP sockets on the one interface that the user chose with the setting `udp.interface`, or
    /// else on loopback. The setting `udp.impair`, written like `--impair`, simulates a bad network
    /// for every datagram sent.
    pub struct Udp = "udp/1";
    pub trait UdpProvider {
        /// Opens a socket on the port in the setting `udp.port`, or else on any free port. `reader`
        /// is woken when the socket has input.
        fn bind(&mut self, reader: NodeId) -> Result<SocketId>;
        /// Opens a socket on a port of the system's choosing. `reader` is woken when the socket has
        /// input.
        fn bind_any(&mut self, reader: NodeId) -> Result<SocketId>;
        /// Opens a socket that receives only from one IPv4 multicast group. Where the system
        /// allows, the socket does not receive the echo of datagrams sent from the address `own`.
        fn join(&mut self, group: Address, own: ROption<Address>, reader: NodeId) -> Result<SocketId>;
        /// Returns the address at which peers reach a socket that `bind` opened.
        fn address(&mut self, socket: SocketId) -> Result<Address>;
        /// Sends datagrams to hosts or multicast groups. A datagram that cannot be sent is dropped
        /// silently, as if the network had lost it.
        fn send(&mut self, socket: SocketId, datagrams: &Batch<Address>) -> Result<()>;
        /// Appends the received datagrams to `into`, each with its source address.
        fn receive(&mut self, socket: SocketId, into: &mut Batch<Address>) -> Result<()>;
        /// Closes a socket. A module must close its own sockets when it stops.
        fn close(&mut self, socket: SocketId) -> Result<()>;
    }
}

interface! {
    /// Moves the sockets of [`Udp`] when this machine's address has changed.
    pub struct Roaming = "roaming/1";
    pub trait RoamingProvider {
        /// Opens every socket again on the IP address of `interface`, with its id and, if that is
        /// free, its port. Each socket's reader is woken.
        fn move_to(&mut self, interface: Address) -> Result<()>;
    }
}
