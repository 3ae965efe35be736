//! The service `link/2`: the link and the bundle of the session that this process has opened. The
//! program itself offers this service.

use crate::bundles::{Archive, Digest};
use crate::roles::{Keyring, Role};
use crate::{cells::Grid, directory::Description};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Reply, interface};

/// The parameters of a session, from its link and its bundle.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Invitation {
    /// The session bundle's digest.
    pub digest: Digest,
    /// The secret key with which a private session began. Keep the key out of logs.
    pub key: ROption<[u8; 32]>,
    /// This participant's keys, if the session has an owner.
    pub keyring: ROption<Keyring>,
    /// The addresses in the link's `via`, of participants or relays to contact first.
    pub contacts: RVec<RString>,
    /// Whether this process has generated the key, or has resumed the session as its host. It then
    /// waits for nobody before it joins.
    pub is_new: bool,
    /// The bundle's `owner/name`, if the name and the link may be announced to anyone on the
    /// network.
    pub public_name: ROption<RString>,
    /// The grid of cells, if the bundle declares a large world.
    pub grid: ROption<Grid>,
}

/// An initial object of a session, as the session's bundle lists it.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Listing {
    /// The description from which the object is created.
    pub description: Description,
    /// The saved state that the object's copies are restored from. Empty if there is none.
    pub state: RVec<u8>,
    /// Whether the object starts locked.
    pub is_locked: bool,
}

interface! {
    /// Gives access to the session's link and to the bundle that the link names.
    pub struct Link = "link/2";
    pub trait LinkProvider {
        /// Returns the session's parameters.
        fn invitation(&mut self) -> Result<Invitation>;
        /// Returns the files of the session's bundle.
        fn archive(&mut self) -> Result<Archive>;
        /// Returns the descriptions of the objects that the session's bundle lists, in order.
        fn descriptions(&mut self) -> Result<RVec<Description>>;
        /// Returns the listed objects with their saved states, for the directory. The states may be
        /// large, so they are handed over: a second call gets empty ones.
        fn take_objects(&mut self) -> Result<RVec<Listing>>;
        /// Starts serving the session's bundle from this process, and replies with a link that
        /// leads to this process. With no `role`, it is an editor's if this participant can make one.
        fn share(&mut self, role: ROption<Role>, reply: Reply<RString>) -> Result<()>;
        /// Replaces the keyring, for later links and later runs. The reply comes once nothing is
        /// served under an earlier session key.
        fn renew(&mut self, keyring: Keyring, done: Reply<()>) -> Result<()>;
        /// Ends the session for this participant, and tells the user why.
        fn end(&mut self, reason: RString) -> Result<()>;
        /// Writes a bundle like the session's to a local file, with `objects` and every bundle that
        /// they need. The file is not encrypted.
        fn save(&mut self, path: RString, objects: RVec<Listing>, done: Reply<()>) -> Result<()>;
        /// Returns fresh random bytes, fit for keys. Modules get their randomness here so that a
        /// simulator can seed it.
        fn random(&mut self) -> Result<[u8; 16]>;
    }
}
