//! The service `store/1`: keeping a session's directory on this machine, between runs. The program
//! itself offers this service, unless the session is not to be kept.

use crate::bundles::Reference;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Time, interface};

/// A value that replaces any earlier one with its key. The store does not look into it.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Record {
    /// What the record is about.
    pub key: u64,
    /// The value.
    pub bytes: RVec<u8>,
}

/// What one earlier run has kept.
#[repr(C)]
#[derive(Clone, Debug, Default, StableAbi)]
pub struct Journal {
    /// When that run last wrote, on its own clock.
    pub ended: Time,
    /// The latest record of each key.
    pub records: RVec<Record>,
}

/// Whether a copy of a session holds users' work, and who else has that work.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, StableAbi)]
pub enum WorkStatus {
    /// No user has changed anything.
    #[default]
    Untouched,
    /// Another participant has confirmed every change that was made here.
    Shared,
    /// Some changes are only here.
    Unshared,
}

/// What has changed in a copy of a session.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Update {
    /// The present time.
    pub now: Time,
    /// The records that have changed.
    pub records: RVec<Record>,
    /// The state of the whole copy after this update.
    pub work: WorkStatus,
    /// Whether another participant has been present since the last update.
    pub has_met_peers: bool,
}

interface! {
    /// Keeps records across runs. No method waits for a disk.
    pub struct Store = "store/1";
    pub trait StoreProvider {
        /// Hands over what earlier runs have kept. A second call gets nothing.
        fn take_journals(&mut self) -> Result<RVec<Journal>>;
        /// Queues an update. The first update replaces the earlier runs' journals, so it must hold
        /// all of them that is still wanted.
        fn write(&mut self, update: Update) -> Result<()>;
        /// Names all the bundles that the last update's objects need. Once the participant has left,
        /// the store may delete the others, but for those of the session itself.
        fn retain_bundles(&mut self, references: RVec<Reference>) -> Result<()>;
        /// Returns how many seconds ago the copy that this run began with was last in touch with
        /// another participant. None if this run began with no copy.
        fn age(&mut self) -> Result<ROption<u64>>;
        /// Returns why updates cannot be kept at present, if they cannot.
        fn problem(&mut self) -> Result<ROption<RString>>;
    }
}
