//! Sockets, for transports to share.

use crate::Batch;
use abi_stable::StableAbi;
use madake_module::abi::ROption;
use madake_module::{NodeId, interface};
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// An IP address and a port.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
#[serde(from = "SocketAddr", into = "SocketAddr")]
pub struct Address {
    ip: [u8; 16],
    port: u16,
}

impl Address {
    /// Without the port.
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

/// An open socket.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
pub struct SocketId(pub u64);

interface! {
    /// UDP on the one address that the user chose: the setting `udp.interface`, or loopback.
    /// The setting `udp.impair`, written like `--impair`, degrades all that is sent.
    pub struct Udp = "udp/1";
    pub trait UdpProvider {
        /// Opens a socket on the port `udp.port`, or any. `reader` is woken when it has input.
        fn bind(&mut self, reader: NodeId) -> Result<SocketId>;
        /// Likewise, on a port of the system's choosing.
        fn bind_any(&mut self, reader: NodeId) -> Result<SocketId>;
        /// Opens a socket that hears one IPv4 multicast group, and nothing else. Where the system
        /// can, it is spared the echo of what is sent from `own`.
        fn join(&mut self, group: Address, own: ROption<Address>, reader: NodeId) -> Result<SocketId>;
        /// The address at which others reach a socket from `bind`.
        fn address(&mut self, socket: SocketId) -> Result<Address>;
        /// Sends datagrams to hosts or groups, or drops them, as the network might have.
        fn send(&mut self, socket: SocketId, datagrams: &Batch<Address>) -> Result<()>;
        /// Appends the datagrams that have come, each with its source.
        fn receive(&mut self, socket: SocketId, into: &mut Batch<Address>) -> Result<()>;
        /// Closes a socket. A module closes its own when it stops.
        fn close(&mut self, socket: SocketId) -> Result<()>;
    }
}
