//! The service `sandbox/1`: running WebAssembly object modules in isolation.

use abi_stable::StableAbi;
use madake_module::abi::{RArc, RString, RVec};
use madake_module::interface;
use madake_object::service::Objects;

/// The name of the function that every WebAssembly program must export.
pub const ENTRY: &str = "madake_handle";
/// The size limit of one WebAssembly program, in bytes.
pub const MAX_CODE: u64 = 8 << 20;

/// The WebAssembly code of an approved bundle.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Program {
    /// The bundle's name, as `owner/name`.
    pub name: RString,
    /// The bytes of a WebAssembly module, not yet validated.
    pub code: RArc<RVec<u8>>,
}

interface! {
    /// Runs WebAssembly guests, which can reach the object interface and nothing else.
    pub struct Sandbox = "sandbox/1";
    pub trait SandboxProvider {
        /// Creates a guest from an object module and the libraries that it may call. Returns at
        /// once: the first events stay pending while the code is validated. Dropping the last
        /// handle frees the guest.
        fn admit(&mut self, object: Program, libraries: RVec<Program>) -> Result<Objects>;
    }
}
