//! A module's lifecycle: the entry point that its library exports, starting, and stopping.

use crate::guard::{Guarded, quiet_caught_panics};
use crate::kernel::Kernel;
use crate::{Error, Host, Result, catch_panic, erased::Erased};
use abi_stable::{StableAbi, std_types::RResult, type_layout::TypeLayout};
use std::rc::Rc;

/// The revision of this crate's binary interface, as manifests record it.
pub const ABI_VERSION: u32 = 1;

/// A module's state. Dropping the state stops the module: by then its callbacks and services are
/// gone, and its dependencies still answer. `Drop` must join any thread that the module started.
pub trait Module: Sized + 'static {
    /// Starts the module, on the kernel's thread, once its dependencies have started. This call
    /// must not block. An error fails the load, and stops every module that was started for it.
    fn start(host: Host<Self>) -> Result<Self>;
}

/// The kernel's type-erased handle to a running module. Dropping the handle drops the module's
/// state.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct Instance(Erased);

impl Instance {
    /// Calls `start` under a panic guard. A panic in `start` is returned as an error, and a later
    /// panic in the module is reported to `kernel`.
    pub fn start<M: 'static>(
        kernel: Kernel,
        start: impl FnOnce(Host<M>) -> Result<M>,
    ) -> Result<Self> {
        struct StopOnDrop<M>(Rc<Guarded<M>>);

        impl<M> Drop for StopOnDrop<M> {
            fn drop(&mut self) {
                self.0.stop();
            }
        }

        let reporter = kernel.clone();
        let state = Guarded::empty(move |panic| {
            let _ = reporter.fail(panic.to_string().as_str().into());
        });
        let host = Host::new(kernel, state.clone());
        state.fill(catch_panic(|| start(host)).flatten()?);
        Ok(Self(Erased::new(Rc::new(StopOnDrop(state)))))
    }
}

/// A module's entry point: the one symbol that its library exports.
#[repr(C)]
#[derive(StableAbi)]
pub struct Entry {
    /// The [`ABI_VERSION`] that the library was built with. This field comes first in every
    /// revision, so that the kernel can read it before relying on the rest.
    pub abi: u32,
    /// The layout of this struct, and so of the whole interface, as the library was built. The
    /// kernel compares it with its own before calling `start`.
    pub layout: &'static TypeLayout,
    /// Starts one instance of the module.
    pub start: extern "C" fn(Kernel) -> RResult<Instance, Error>,
}

impl Entry {
    /// Returns the entry point that starts the module `M`.
    pub const fn of<M: Module>() -> Self {
        extern "C" fn start<M: Module>(kernel: Kernel) -> RResult<Instance, Error> {
            quiet_caught_panics();
            Instance::start(kernel, M::start).into()
        }
        Self { abi: ABI_VERSION, layout: Self::LAYOUT, start: start::<M> }
    }
}

/// Makes this crate, a `cdylib`, the library of the given [`Module`].
///
/// The symbol carries the crate's name, so that several modules can be linked into one program.
#[macro_export]
macro_rules! export_module {
    ($module:ty) => {
        /// The entry point through which Madake's kernel starts this module.
        #[unsafe(export_name = concat!("madake_entry_", env!("CARGO_CRATE_NAME")))]
        pub static ENTRY: $crate::kernel::Entry = $crate::kernel::Entry::of::<$module>();
    };
}
