//! The calls that the kernel answers. Modules make them through [`Host`](crate::Host).

use crate::abi::{RArc, ROption, RStr, RString, RVec};
use crate::{Time, Waker, erased::Erased, interface, platform::Descriptor};
use abi_stable::{StableAbi, type_layout::TypeLayout};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// One load of a module. Never reused: the same module loaded again gets another.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
pub struct ModuleId(pub u64);

/// A callback in the tree. Once it is pruned, calls that name it do nothing.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, StableAbi)]
pub struct NodeId(pub u64);

/// Where a callback joins the tree. Siblings run in the order in which they joined.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Place {
    /// It runs only when woken.
    Root,
    /// It also runs whenever this callback does, just before it.
    Before(NodeId),
    /// It also runs whenever this callback does, just after it.
    After(NodeId),
}

/// How much a line of the log matters.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Level {
    /// Something happened that the user may like to know.
    Info,
    /// Something went wrong, and the session goes on.
    Warning,
}

/// A loaded module.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct ModuleInfo {
    /// This load of it.
    pub id: ModuleId,
    /// `owner/name`.
    pub name: RString,
    /// Its semantic version.
    pub version: RString,
    /// Its manifest's SHA-256 in hexadecimal; empty for a part of the program itself.
    pub digest: RString,
    /// The modules that it keeps loaded.
    pub dependencies: RVec<ModuleId>,
}

/// A callback in the tree.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct CallbackInfo {
    /// Its node.
    pub id: NodeId,
    /// Its parent, if any.
    pub place: Place,
    /// The module that it goes with.
    pub module: ModuleId,
    /// The name that the module gave it.
    pub name: RString,
    /// Whether it was paused itself; it also rests while an ancestor is paused.
    pub is_paused: bool,
    /// How often it has run.
    pub runs: u64,
}

/// A time that the kernel sets and every module reads, without a call.
#[repr(transparent)]
#[derive(Clone, Default, StableAbi)]
pub struct Present(RArc<AtomicI64>);

impl Present {
    /// As last set.
    #[inline]
    pub fn get(&self) -> Time {
        Time::from_nanos(self.0.load(Relaxed))
    }

    /// For every copy.
    pub fn set(&self, time: Time) {
        self.0.store(time.as_nanos(), Relaxed);
    }
}

/// A service's handle, as the kernel holds it.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Offer {
    pub(crate) name: RStr<'static>,
    /// Of the handle, and so of every argument and result, as its provider was built.
    pub(crate) layout: &'static TypeLayout,
    pub(crate) handle: Erased,
}

impl Offer {
    /// The service's name and revision.
    pub fn name(&self) -> &'static str {
        self.name.as_str()
    }
}

interface! {
    /// What a node of the tree runs.
    pub struct Callback = "callback/1";
    pub trait CallbackProvider {
        /// An error stops the module.
        fn run(&mut self) -> Result<()>;
    }
}

interface! {
    /// The kernel, as one module sees it. [`Host`](crate::Host) has each call's contract.
    pub struct Kernel = "kernel/1";
    pub trait KernelProvider {
        /// Where the kernel keeps the time at which the running root was started.
        fn present(&mut self) -> Result<Present>;
        /// The time at this very moment.
        fn read_clock(&mut self) -> Result<Time>;
        /// Tells the user something.
        fn log(&mut self, level: Level, text: RStr<'_>) -> Result<()>;
        /// A local setting.
        fn setting(&mut self, key: RStr<'_>) -> Result<ROption<RString>>;
        /// Has the calling module and its dependants stopped.
        fn fail(&mut self, reason: RStr<'_>) -> Result<()>;
        /// The calling module.
        fn me(&mut self) -> Result<ModuleInfo>;
        /// The loaded modules, in the order in which they started.
        fn modules(&mut self) -> Result<RVec<ModuleInfo>>;

        /// Offers a service until the caller stops.
        fn offer(&mut self, offer: Offer) -> Result<()>;
        /// The modules that offer a service, oldest first.
        fn providers(&mut self, name: RStr<'_>) -> Result<RVec<ModuleId>>;
        /// The offer of `provider`, or else of one of the caller's dependencies.
        fn look_up(&mut self, name: RStr<'_>, provider: ROption<ModuleId>) -> Result<Offer>;
        /// Wakes `node` whenever a service of this name comes or goes.
        fn watch(&mut self, name: RStr<'_>, node: NodeId) -> Result<()>;

        /// Adds a node to the tree.
        fn add_callback(&mut self, name: RStr<'_>, place: Place, callback: Callback) -> Result<NodeId>;
        /// Pauses or resumes a subtree.
        fn set_paused(&mut self, node: NodeId, paused: bool) -> Result<()>;
        /// Removes a subtree.
        fn prune(&mut self, node: NodeId) -> Result<()>;
        /// Every node of the tree.
        fn callbacks(&mut self) -> Result<RVec<CallbackInfo>>;

        /// Runs a subtree soon.
        fn wake(&mut self, node: NodeId) -> Result<()>;
        /// Runs a subtree at the end of this turn.
        fn wake_last(&mut self, node: NodeId) -> Result<()>;
        /// Sets or clears a node's timer.
        fn wake_at(&mut self, node: NodeId, time: ROption<Time>) -> Result<()>;
        /// Runs a subtree whenever input arrives.
        fn wake_when_readable(&mut self, node: NodeId, source: Descriptor) -> Result<()>;
        /// Lets other threads wake a node.
        fn waker(&mut self, node: NodeId) -> Result<Waker>;
    }
}
