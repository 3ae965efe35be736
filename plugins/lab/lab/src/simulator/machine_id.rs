//! The identity and the address of a simulated machine.

use std::net::Ipv4Addr;

/// A machine's number. Machines are numbered from 0 in the order in which they start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MachineId(pub(crate) usize);

impl MachineId {
    /// The first machine, which hosts the session.
    pub(crate) const HOST: Self = Self(0);

    pub(super) fn ip(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 1).to_bits() + self.0 as u32)
    }

    /// The address that this machine's link gives in `via`. Its transport has its first socket, on
    /// port 1.
    pub(crate) fn contact(self) -> String {
        format!("{}:1", self.ip())
    }
}

impl std::fmt::Display for MachineId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "peer {}", self.0)
    }
}
