//! The typed API through which a module calls the kernel: time, log, settings, services and
//! callbacks.

use crate::kernel::{Callback, CallbackProvider, Descriptor, Kernel, Offer, Present};
use crate::{
    CallbackInfo, Clock, Error, Interface, Level, ModuleId, ModuleInfo, NodeId, Place, ProvidedBy,
    Reply, Result, Ticket, Time, Waker, erased::Erased, guard::Guarded, platform::Watchable,
    provide,
};
use abi_stable::abi_stability::abi_checking::check_layout_compatibility;
use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;

/// The module `M`'s handle to the kernel. It can be used only on the kernel's thread.
///
/// Calls that return no `Result` can fail only when the module has been unloaded, and then do
/// nothing.
pub struct Host<M> {
    kernel: Kernel,
    present: Present,
    state: Rc<Guarded<M>>,
}

impl<M: 'static> Host<M> {
    pub(crate) fn new(kernel: Kernel, state: Rc<Guarded<M>>) -> Self {
        Self { present: kernel.present().unwrap_or_default(), kernel, state }
    }

    /// The current time. The value stands still while one woken callback and its subtree run, so
    /// that all the effects of one cause happen at one instant.
    pub fn now(&self) -> Time {
        self.present.get()
    }

    /// Returns a running copy of the kernel's clock, which other threads can read.
    pub fn clock(&self) -> Clock {
        Clock::starting_at(self.kernel.read_clock().unwrap_or_default())
    }

    /// Logs an informational message for the user.
    pub fn info(&self, text: impl Display) {
        let _ = self.kernel.log(Level::Info, text.to_string().as_str().into());
    }

    /// Logs a warning for the user. The text should say what went wrong, and what to do about it.
    pub fn warn(&self, text: impl Display) {
        let _ = self.kernel.log(Level::Warning, text.to_string().as_str().into());
    }

    /// Parses the local user's setting `MODULE.KEY`. Returns `None` if the setting is absent, and
    /// an error if it does not parse. No bundle or peer can change a setting.
    pub fn setting<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse().map_err(|why| Error::new(format!("{key} cannot be {text:?}: {why}")))
        };
        self.kernel.setting(key.into())?.into_option().map(|text| parse(&text)).transpose()
    }

    /// Returns this module's own name, version and dependencies.
    pub fn me(&self) -> Result<ModuleInfo> {
        self.kernel.me()
    }

    /// Lists the loaded modules, in the order in which they started.
    pub fn modules(&self) -> Vec<ModuleInfo> {
        self.kernel.modules().unwrap_or_default().into()
    }

    /// Offers the service `I` to other modules until this module stops. Calls go to this module's
    /// state.
    pub fn offer<I: ProvidedBy<M>>(&self) -> Result<()> {
        let handle = Erased::new(I::bind(self.state.clone()));
        self.kernel.offer(Offer { name: I::NAME.into(), layout: I::LAYOUT, handle })
    }

    /// Looks up the service `I` of a dependency, or of the program itself. The provider outlives
    /// this module. Fails if no such module offers `I`, or if its layout of `I` differs.
    pub fn service<I: Interface>(&self) -> Result<I> {
        self.look_up(None)
    }

    /// Looks up the service `I` of any module, dependency or not. The handle is weak: it keeps
    /// nothing loaded, and its calls fail once `provider` has stopped. Fails if `provider` does not
    /// offer `I`, or if its layout of `I` differs.
    pub fn service_of<I: Interface>(&self, provider: ModuleId) -> Result<I> {
        self.look_up(Some(provider))
    }

    /// Looks up the service `I` of the newest module that offers it, if any does. The handle is
    /// weak: it keeps nothing loaded.
    pub fn find<I: Interface>(&self) -> Option<I> {
        self.service_of(self.providers::<I>().pop()?).ok()
    }

    fn look_up<I: Interface>(&self, provider: Option<ModuleId>) -> Result<I> {
        let offer = self.kernel.look_up(I::NAME.into(), provider.into())?;
        // The layout checker's own error runs to hundreds of lines, so it is not shown.
        if check_layout_compatibility(I::LAYOUT, offer.layout).is_err() {
            let advice = "rebuild both against one release";
            return Err(format!("two modules declare {} differently; {advice}", I::NAME).into());
        }
        // SAFETY: the handle has the layout that was offered with it, and that is the layout of `I`.
        Ok(unsafe { offer.handle.get::<I>() }.clone())
    }

    /// Lists the modules that offer the service `I`, oldest first.
    pub fn providers<I: Interface>(&self) -> Vec<ModuleId> {
        self.kernel.providers(I::NAME.into()).unwrap_or_default().into()
    }

    /// Wakes `node` whenever a module starts or stops offering the service `I`.
    pub fn watch<I: Interface>(&self, node: NodeId) {
        let _ = self.kernel.watch(I::NAME.into(), node);
    }

    /// Adds a callback to the tree, where it stays until it is pruned or the module stops. If `run`
    /// returns an error, the module and its dependants stop. Fails if the parent that `place` names
    /// has been pruned.
    pub fn add_callback(
        &self,
        name: &str,
        place: Place,
        run: impl FnMut(&mut M) -> Result<()> + 'static,
    ) -> Result<NodeId> {
        struct Bound<M, F>(Rc<Guarded<M>>, F);

        impl<M: 'static, F: FnMut(&mut M) -> Result<()> + 'static> CallbackProvider for Bound<M, F> {
            fn run(&mut self) -> Result<()> {
                self.0.enter(&mut self.1)
            }
        }

        let callback: Callback = provide(Bound(self.state.clone(), run));
        self.kernel.add_callback(name.into(), place, callback)
    }

    /// Keeps `node` and its subtree from running, with immediate effect, until
    /// [`resume`](Self::resume).
    pub fn pause(&self, node: NodeId) {
        let _ = self.kernel.set_paused(node, true);
    }

    /// Undoes [`pause`](Self::pause). Each callback that missed a run while paused is woken once.
    pub fn resume(&self, node: NodeId) {
        let _ = self.kernel.set_paused(node, false);
    }

    /// Removes `node` and its subtree from the tree, with their timers and watched file
    /// descriptors.
    pub fn prune(&self, node: NodeId) {
        let _ = self.kernel.prune(node);
    }

    /// Lists every callback of every module. Siblings come in the order in which they run.
    pub fn callbacks(&self) -> Vec<CallbackInfo> {
        self.kernel.callbacks().unwrap_or_default().into()
    }

    /// Schedules `node` and its subtree to run in this turn of the event loop, or in the next turn
    /// if `node` has already been woken in this one.
    pub fn wake(&self, node: NodeId) {
        let _ = self.kernel.wake(node);
    }

    /// Schedules `node` and its subtree to run at the end of this turn of the event loop, after the
    /// other woken callbacks. Use this to flush work that the turn has batched.
    pub fn wake_last(&self, node: NodeId) {
        let _ = self.kernel.wake_last(node);
    }

    /// Sets `node`'s one-shot timer to `time`, replacing any time set before. `None` cancels the
    /// timer.
    pub fn wake_at(&self, node: NodeId, time: Option<Time>) {
        let _ = self.kernel.wake_at(node, time.into());
    }

    /// Wakes `node` whenever new input reaches the file descriptor `source`, until the node is
    /// pruned. Waking is edge-triggered: the callback must read until a read would block, or else
    /// wake itself. On Windows, `source` must be a socket, and input that stays unread wakes the node
    /// again.
    pub fn wake_when_readable(&self, node: NodeId, source: &impl Watchable) -> Result<()> {
        self.kernel.wake_when_readable(node, Descriptor::duplicate(source)?)
    }

    /// Returns a handle with which any thread can wake `node`.
    pub fn waker(&self, node: NodeId) -> Waker {
        self.kernel.waker(node).unwrap_or_else(|_| Waker::new(|| ()))
    }

    /// Creates a one-shot channel for an asynchronous request, whose answer wakes `node`. Pass the
    /// [`Reply`] to the service, and redeem the [`Ticket`] in the callback.
    pub fn ticket<T: Send + 'static>(&self, node: NodeId) -> (Reply<T>, Ticket<T>) {
        crate::ticket(self.waker(node))
    }
}
