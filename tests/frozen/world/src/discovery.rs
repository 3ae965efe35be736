//! The global tier: which sessions exist.

use abi_stable::StableAbi;
use madake_module::abi::{RString, RVec};
use madake_module::{Reply, interface};

/// A public session, as somebody in it announces it. Anyone may announce any name.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct PublicSession {
    /// Its bundle's `owner/name`, in printable ASCII.
    pub name: RString,
    /// A link to the announcer's own address, likewise.
    pub link: RString,
}

interface! {
    /// Announces the session that this process is in, if any, and lists the others.
    pub struct Discovery = "discovery/1";
    pub trait DiscoveryProvider {
        /// Asks who is there, and replies in a second or two.
        fn list(&mut self, reply: Reply<RVec<PublicSession>>) -> Result<()>;
    }
}
