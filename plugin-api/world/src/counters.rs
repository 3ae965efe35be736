//! The service `counters/1`: a module's metrics, for display to the user.

use abi_stable::StableAbi;
use madake_module::abi::{RString, RVec};
use madake_module::interface;

/// One named counter or gauge.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Count {
    /// The metric's name, in lower case with underscores.
    pub name: RString,
    /// The metric's current value.
    pub value: u64,
}

interface! {
    /// Reports a module's metrics. Any module may offer this service, and the control stream's
    /// `stats` shows them all.
    pub struct Counters = "counters/1";
    pub trait CountersProvider {
        /// Returns the current metrics, always with the same names in the same order.
        fn counts(&mut self) -> Result<RVec<Count>>;
    }
}
