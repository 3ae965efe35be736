//! How a module starts and stops.

use crate::guard::{Guarded, quiet_caught_panics};
use crate::kernel::Kernel;
use crate::{Error, Host, Result, catch_panic, erased::Erased};
use abi_stable::{StableAbi, std_types::RResult, type_layout::TypeLayout};
use std::rc::Rc;

/// The revision of this crate's binary interface, as manifests record it.
pub const ABI_VERSION: u32 = 1;

/// A module's state. Dropping it stops the module: by then its callbacks and services are gone,
/// and its dependencies still answer. `Drop` must join any thread that the module started.
pub trait Module: Sized + 'static {
    /// Called once the module's dependencies have started. It must not block. An error undoes
    /// everything that was started for it.
    fn start(host: Host<Self>) -> Result<Self>;
}

/// A running module. Dropping it drops the module's state.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct Instance(Erased);

impl Instance {
    /// Starts a module under a panic guard.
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

/// The one symbol that a module's library exports.
#[repr(C)]
#[derive(StableAbi)]
pub struct Entry {
    /// First in every revision, so that it can be read before anything else is believed.
    pub abi: u32,
    /// The layout of this struct, and so of the whole interface, as the library was built.
    pub layout: &'static TypeLayout,
    /// Starts one instance of the module.
    pub start: extern "C" fn(Kernel) -> RResult<Instance, Error>,
}

impl Entry {
    /// The entry that starts an `M`.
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
        /// What starts this module.
        #[unsafe(export_name = concat!("madake_entry_", env!("CARGO_CRATE_NAME")))]
        pub static ENTRY: $crate::kernel::Entry = $crate::kernel::Entry::of::<$module>();
    };
}
