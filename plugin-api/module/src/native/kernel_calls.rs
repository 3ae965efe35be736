//! The ABI-stable calls that the kernel answers, and their types. Modules make the calls through
//! [`Host`](crate::Host).

use crate::abi::{RArc, ROption, RStr, RString, RVec};
use crate::{Time, Waker, erased::Erased, interface, platform::Descriptor};
use abi_stable::{StableAbi, type_layout::TypeLayout};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Identifies one load of a module. Ids are never reused: the same module loaded again gets a new
/// id.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
pub struct ModuleId(pub u64);

/// Identifies a callback in the callback tree. Once the callback is pruned, calls that name its id
/// do nothing.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
pub struct NodeId(pub u64);

/// Where a callback is attached in the callback tree. Siblings run in the order in which they were
/// added.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Place {
    /// The callback has no parent, and runs only when it is woken.
    Root,
    /// The callback also runs whenever the given parent does, just before the parent.
    Before(NodeId),
    /// The callback also runs whenever the given parent does, just after the parent.
    After(NodeId),
}

/// The severity of a log message.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Level {
    /// Something happened that the user may like to know.
    Info,
    /// Something went wrong, and the session goes on.
    Warning,
}

/// Describes a loaded module.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct ModuleInfo {
    /// The id of this load of the module.
    pub id: ModuleId,
    /// The module's name, as `owner/name`.
    pub name: RString,
    /// The module's semantic version.
    pub version: RString,
    /// The SHA-256 of the module's manifest, in hexadecimal. Empty for a part of the program
    /// itself.
    pub digest: RString,
    /// The modules that this module depends on, and so keeps loaded.
    pub dependencies: RVec<ModuleId>,
}

/// Describes a callback in the callback tree.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct CallbackInfo {
    /// The callback's id.
    pub id: NodeId,
    /// The callback's parent, if any, and whether the callback runs before or after it.
    pub place: Place,
    /// The module that added the callback.
    pub module: ModuleId,
    /// The name that the module gave the callback.
    pub name: RString,
    /// Whether the callback itself was paused. It also does not run while an ancestor is paused.
    pub is_paused: bool,
    /// How many times the callback has run.
    pub runs: u64,
}

/// The current time, in memory that the kernel writes and every module reads without a call.
#[repr(transparent)]
#[derive(Clone, Default, StableAbi)]
pub struct Present(RArc<AtomicI64>);

impl Present {
    /// Reads the time that the kernel last set.
    #[inline]
    pub fn get(&self) -> Time {
        Time::from_nanos(self.0.load(Relaxed))
    }

    /// Sets the time that this value and all its clones read.
    pub fn set(&self, time: Time) {
        self.0.store(time.as_nanos(), Relaxed);
    }
}

/// An offered service as the kernel stores it: a name, a type layout and a type-erased handle.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Offer {
    pub(crate) name: RStr<'static>,
    /// The layout of the handle, and so of every argument and result, as the provider was built.
    pub(crate) layout: &'static TypeLayout,
    pub(crate) handle: Erased,
}

impl Offer {
    /// The service's name and revision, such as `scene/2`.
    pub fn name(&self) -> &'static str {
        self.name.as_str()
    }
}

interface! {
    /// The function that a node of the callback tree runs.
    pub struct Callback = "callback/1";
    pub trait CallbackProvider {
        /// Runs the callback. An error stops the module that added it.
        fn run(&mut self) -> Result<()>;
    }
}

interface! {
    /// One module's raw interface to the kernel. [`Host`](crate::Host) documents each call's
    /// contract.
    pub struct Kernel = "kernel/1";
    pub trait KernelProvider {
        /// Returns the shared value that holds the time at which the running subtree was started.
        fn present(&mut self) -> Result<Present>;
        /// Reads the clock itself, which keeps advancing while callbacks run.
        fn read_clock(&mut self) -> Result<Time>;
        /// Logs a message for the user.
        fn log(&mut self, level: Level, text: RStr<'_>) -> Result<()>;
        /// Returns the text of one of the calling module's local settings, if it is set.
        fn setting(&mut self, key: RStr<'_>) -> Result<ROption<RString>>;
        /// Asks the kernel to stop the calling module and its dependants, for the given reason.
        fn fail(&mut self, reason: RStr<'_>) -> Result<()>;
        /// Describes the calling module.
        fn me(&mut self) -> Result<ModuleInfo>;
        /// Lists the loaded modules, in the order in which they started.
        fn modules(&mut self) -> Result<RVec<ModuleInfo>>;

        /// Offers a service until the caller stops.
        fn offer(&mut self, offer: Offer) -> Result<()>;
        /// Lists the modules that offer the service `name`, oldest first.
        fn providers(&mut self, name: RStr<'_>) -> Result<RVec<ModuleId>>;
        /// Returns the service `name` of `provider`. With no provider, looks among the caller's
        /// dependencies and the program's own services.
        fn look_up(&mut self, name: RStr<'_>, provider: ROption<ModuleId>) -> Result<Offer>;
        /// Wakes `node` whenever a module starts or stops offering the service `name`.
        fn watch(&mut self, name: RStr<'_>, node: NodeId) -> Result<()>;

        /// Adds a callback to the callback tree.
        fn add_callback(&mut self, name: RStr<'_>, place: Place, callback: Callback) -> Result<NodeId>;
        /// Pauses or resumes `node` and its subtree.
        fn set_paused(&mut self, node: NodeId, paused: bool) -> Result<()>;
        /// Removes `node` and its subtree from the callback tree.
        fn prune(&mut self, node: NodeId) -> Result<()>;
        /// Lists every callback in the tree.
        fn callbacks(&mut self) -> Result<RVec<CallbackInfo>>;

        /// Schedules `node` and its subtree for this turn of the event loop, or the next.
        fn wake(&mut self, node: NodeId) -> Result<()>;
        /// Schedules `node` and its subtree for the end of this turn of the event loop.
        fn wake_last(&mut self, node: NodeId) -> Result<()>;
        /// Sets or cancels `node`'s one-shot timer.
        fn wake_at(&mut self, node: NodeId, time: ROption<Time>) -> Result<()>;
        /// Wakes `node` whenever input arrives on `source`.
        fn wake_when_readable(&mut self, node: NodeId, source: Descriptor) -> Result<()>;
        /// Returns a handle with which any thread can wake `node`.
        fn waker(&mut self, node: NodeId) -> Result<Waker>;
    }
}
