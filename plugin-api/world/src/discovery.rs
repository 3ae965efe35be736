//! The service `discovery/2`: announcing and listing the sessions on a network (the global tier).

use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Reply, Time, interface};

/// A public session, as one of its participants announces it. Announcements are not authenticated,
/// so anyone may announce any name.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct PublicSession {
    /// The `owner/name` of the session's bundle, in printable ASCII.
    pub name: RString,
    /// A link to the session at the announcer's own address, in printable ASCII.
    pub link: RString,
}

interface! {
    /// Announces the session that this process is in, if any, and lists other sessions.
    pub struct Discovery = "discovery/2";
    pub trait DiscoveryProvider {
        /// Queries the network for public sessions, and replies at `end`, or by default after 1.5 s.
        fn list(&mut self, end: ROption<Time>, reply: Reply<RVec<PublicSession>>) -> Result<()>;
    }
}
