//! What a module has counted, for the user.

use abi_stable::StableAbi;
use madake_module::abi::{RString, RVec};
use madake_module::interface;

/// How many there are, or have been, of something.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Count {
    /// Of what, in lower case with underscores.
    pub name: RString,
    /// How many.
    pub value: u64,
}

interface! {
    /// Any module may offer this. The control stream's `stats` shows them all.
    pub struct Counters = "counters/1";
    pub trait CountersProvider {
        /// Always the same names, in the same order.
        fn counts(&mut self) -> Result<RVec<Count>>;
    }
}
