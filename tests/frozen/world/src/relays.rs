//! Servers that carry a session for participants who only connect outwards.

use crate::blobs::Finder;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Reply, interface};

/// Where a participant is connected.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Attachment {
    /// As a link names it.
    pub relay: RString,
    /// The share of its capacity that it says is in use, if it says. It may be above 1.
    pub load: ROption<f64>,
}

interface! {
    /// Offered by a transport that uses relays.
    pub struct Relays = "relays/1";
    pub trait RelaysProvider {
        /// Those that this participant may use.
        fn all(&mut self) -> Result<RVec<RString>>;
        /// None while it has no connection.
        fn attachment(&mut self) -> Result<ROption<Attachment>>;
        /// Connects to another of them, and only then leaves the present one. If that fails, all
        /// stays as it was.
        fn move_to(&mut self, relay: RString, done: Reply<()>) -> Result<()>;
    }
}

/// What a file is asked for by. It says nothing to one who lacks the link.
pub type Label = [u8; 32];

interface! {
    /// Offered by a transport that can bring a session's own bundle, before it carries the session.
    pub struct Courier = "courier/1";
    pub trait CourierProvider {
        /// Finds files by their labels, through a link's `via`.
        fn finder(&mut self, contacts: RVec<RString>) -> Result<Finder>;
        /// Gives a local file to whoever asks for it, from now on.
        fn serve(&mut self, label: &Label, path: RString) -> Result<()>;
    }
}
