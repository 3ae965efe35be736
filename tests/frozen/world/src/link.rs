//! The session that this process has opened. The program itself offers this.

use crate::bundles::{Archive, Digest};
use crate::{cells::Grid, directory::Description};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Reply, interface};

/// What the link says.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Invitation {
    /// The session bundle's digest.
    pub digest: Digest,
    /// The secret of a private session. Keep it out of logs.
    pub key: ROption<[u8; 32]>,
    /// The link's `via`: participants or relays.
    pub contacts: RVec<RString>,
    /// Whether this process has just made the key, so that nobody else can be there yet.
    pub is_new: bool,
    /// The bundle's `owner/name`, if anyone on the network may be told that and the link.
    pub public_name: ROption<RString>,
    /// If the bundle says that the world is large.
    pub grid: ROption<Grid>,
}

/// An object as a session's bundle lists it.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Listing {
    /// What it is.
    pub description: Description,
    /// What its copies are restored from, unless this is empty.
    pub state: RVec<u8>,
}

interface! {
    /// The link and the bundle behind it.
    pub struct Link = "link/1";
    pub trait LinkProvider {
        /// What the link says.
        fn invitation(&mut self) -> Result<Invitation>;
        /// The session's bundle.
        fn archive(&mut self) -> Result<Archive>;
        /// The objects that the bundle lists, in order.
        fn objects(&mut self) -> Result<RVec<Listing>>;
        /// Serves the bundle from this process, and returns a link that leads here.
        fn share(&mut self) -> Result<RString>;
        /// Writes a bundle like the session's to a local file, with these objects and all that
        /// they need. It is not sealed.
        fn save(&mut self, path: RString, objects: RVec<Listing>, done: Reply<()>) -> Result<()>;
        /// Fresh bytes, fit for keys. They come from here so that a simulator can seed them.
        fn random(&mut self) -> Result<[u8; 16]>;
    }
}
