//! The interface between the kernel and a module that is a native shared library.

mod entry;
pub(crate) mod erased;
pub(crate) mod guard;
mod host;
mod interface;
mod kernel_calls;
pub(crate) mod platform;
mod remote;

pub use entry::Module;
pub use guard::catch_panic;
pub use host::Host;
pub use interface::{Interface, ProvidedBy, provide};
pub use kernel_calls::{CallbackInfo, Level, ModuleId, ModuleInfo, NodeId, Place};
pub use remote::{Remote, Reply, Ticket, Waker, ticket};

/// The types that the kernel needs to load a module and answer its calls. Authors use [`Host`].
#[doc(hidden)]
pub mod kernel {
    pub use super::entry::{ABI_VERSION, Entry, Instance};
    pub use super::kernel_calls::{
        Callback, CallbackInfo, CallbackProvider, Kernel, KernelProvider, Level, ModuleId,
        ModuleInfo, NodeId, Offer, Place, Present,
    };
    pub use super::platform::Descriptor;
}

/// Counterparts of standard types whose layout is the same in every build. Use them for the
/// arguments and results of a service.
pub mod abi {
    pub use abi_stable::std_types::{RArc, RNone, ROption, RSlice, RSome, RStr, RString, RVec};
}

/// Items that this crate's macros and the other interface crates need. They are not public API.
#[doc(hidden)]
pub mod expansion {
    pub use crate::{erased::Erased, guard::Guarded, platform::prefetch};
    pub use abi_stable::{StableAbi, std_types::RResult};
}
