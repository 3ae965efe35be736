//! Running an object module that is WebAssembly.

use abi_stable::StableAbi;
use madake_module::abi::{RArc, RString, RVec};
use madake_module::interface;
use madake_object::service::Objects;

/// The function that every program exports.
pub const ENTRY: &str = "madake_handle";
/// The most bytes of one program.
pub const MAX_CODE: u64 = 8 << 20;

/// The sandboxed form of an approved bundle.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Program {
    /// `owner/name`.
    pub name: RString,
    /// A WebAssembly module, as yet unchecked.
    pub code: RArc<RVec<u8>>,
}

interface! {
    /// Runs guests, which get the object interface and nothing else.
    pub struct Sandbox = "sandbox/1";
    pub trait SandboxProvider {
        /// Makes a guest of an object module and the libraries that it may call. It returns at once: the
        /// first events are pending while the code is checked. Dropping the last handle frees the guest.
        fn admit(&mut self, object: Program, libraries: RVec<Program>) -> Result<Objects>;
    }
}
