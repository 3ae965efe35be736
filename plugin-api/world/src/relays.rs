//! The services `relays/1` and `courier/1`. A relay is a server that carries a session for
//! participants who can only make outgoing connections.

use crate::blobs::Finder;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Reply, interface};

/// A participant's current connection to a relay.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Attachment {
    /// The relay's address, as a link's `via` writes it.
    pub relay: RString,
    /// The share of its capacity that the relay reports in use, if it reports one. The share may
    /// exceed 1.
    pub load: ROption<f64>,
}

interface! {
    /// Reports and changes which relay a participant uses. A transport that uses relays offers this
    /// service.
    pub struct Relays = "relays/1";
    pub trait RelaysProvider {
        /// Lists the relays that this participant may use.
        fn all(&mut self) -> Result<RVec<RString>>;
        /// Returns the current connection, or none while the participant has no connection to a
        /// relay.
        fn attachment(&mut self) -> Result<ROption<Attachment>>;
        /// Migrates to another of the listed relays: connects to it, and only then leaves the
        /// current relay. If connecting fails, nothing changes.
        fn move_to(&mut self, relay: RString, done: Reply<()>) -> Result<()>;
    }
}

/// The opaque name by which a file is requested. A label reveals nothing to anyone who lacks the
/// session's link.
pub type Label = [u8; 32];

interface! {
    /// Transfers a session's own bundle, before the session can start. A transport that can do so
    /// offers this service.
    pub struct Courier = "courier/1";
    pub trait CourierProvider {
        /// Returns a function that fetches files by label, through `contacts`, the addresses in a
        /// link's `via`.
        fn finder(&mut self, contacts: RVec<RString>) -> Result<Finder>;
        /// From now on, serves the local file at `path` to anyone who requests `label`.
        fn serve(&mut self, label: &Label, path: RString) -> Result<()>;
    }
}
