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

/// The kernel, as the module `M` sees it. It stays on the kernel's thread.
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

    /// The time. It stands still while one woken callback and its subtree run, so that all which
    /// follows from one cause happens at one instant.
    pub fn now(&self) -> Time {
        self.present.get()
    }

    /// A running copy of the kernel's clock, for other threads.
    pub fn clock(&self) -> Clock {
        Clock::starting_at(self.kernel.read_clock().unwrap_or_default())
    }

    /// Tells the user that something happened.
    pub fn info(&self, text: impl Display) {
        let _ = self.kernel.log(Level::Info, text.to_string().as_str().into());
    }

    /// Tells the user that something went wrong, and what to do about it.
    pub fn warn(&self, text: impl Display) {
        let _ = self.kernel.log(Level::Warning, text.to_string().as_str().into());
    }

    /// The local user's setting `MODULE.KEY`, if there is one. No bundle or peer can set it.
    pub fn setting<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse().map_err(|why| Error::new(format!("{key} cannot be {text:?}: {why}")))
        };
        self.kernel.setting(key.into())?.into_option().map(|text| parse(&text)).transpose()
    }

    /// This module.
    pub fn me(&self) -> Result<ModuleInfo> {
        self.kernel.me()
    }

    /// The loaded modules, in the order in which they started.
    pub fn modules(&self) -> Vec<ModuleInfo> {
        self.kernel.modules().unwrap_or_default().into()
    }

    /// Offers the service `I`, answered by this module's state, until the module stops.
    pub fn offer<I: ProvidedBy<M>>(&self) -> Result<()> {
        let handle = Erased::new(I::bind(self.state.clone()));
        self.kernel.offer(Offer { name: I::NAME.into(), layout: I::LAYOUT, handle })
    }

    /// The service `I` of a dependency, or of the program itself. It outlives this module.
    pub fn service<I: Interface>(&self) -> Result<I> {
        self.look_up(None)
    }

    /// The service `I` of any module. The handle is weak: it keeps nothing loaded.
    pub fn service_of<I: Interface>(&self, provider: ModuleId) -> Result<I> {
        self.look_up(Some(provider))
    }

    /// The service `I` of the newest module that offers it, if any does. The handle is weak too.
    pub fn find<I: Interface>(&self) -> Option<I> {
        self.service_of(self.providers::<I>().pop()?).ok()
    }

    fn look_up<I: Interface>(&self, provider: Option<ModuleId>) -> Result<I> {
        let offer = self.kernel.look_up(I::NAME.into(), provider.into())?;
        // The checker's own account runs to hundreds of lines.
        if check_layout_compatibility(I::LAYOUT, offer.layout).is_err() {
            let advice = "rebuild both against one release";
            return Err(format!("two modules declare {} differently; {advice}", I::NAME).into());
        }
        // SAFETY: the handle has the layout that was offered with it, and that is the layout of `I`.
        Ok(unsafe { offer.handle.get::<I>() }.clone())
    }

    /// The modules that offer `I`, oldest first.
    pub fn providers<I: Interface>(&self) -> Vec<ModuleId> {
        self.kernel.providers(I::NAME.into()).unwrap_or_default().into()
    }

    /// Wakes `node` whenever an offer of `I` comes or goes.
    pub fn watch<I: Interface>(&self, node: NodeId) {
        let _ = self.kernel.watch(I::NAME.into(), node);
    }

    /// Adds a callback to the tree, where it stays until it is pruned or the module stops.
    /// If it returns an error, the module and its dependants stop.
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

    /// Keeps `node` and its subtree from running, from this moment on.
    pub fn pause(&self, node: NodeId) {
        let _ = self.kernel.set_paused(node, true);
    }

    /// Undoes [`pause`](Self::pause). Whatever missed a run meanwhile is woken once.
    pub fn resume(&self, node: NodeId) {
        let _ = self.kernel.set_paused(node, false);
    }

    /// Removes `node` and its subtree, with their timers and descriptors.
    pub fn prune(&self, node: NodeId) {
        let _ = self.kernel.prune(node);
    }

    /// Every callback of every module. Siblings come in the order in which they run.
    pub fn callbacks(&self) -> Vec<CallbackInfo> {
        self.kernel.callbacks().unwrap_or_default().into()
    }

    /// Runs `node` and its subtree in this turn of the loop, or in the next if it has been woken
    /// in this one already.
    pub fn wake(&self, node: NodeId) {
        let _ = self.kernel.wake(node);
    }

    /// Runs `node` and its subtree at the end of this turn, when the others have had their say.
    pub fn wake_last(&self, node: NodeId) {
        let _ = self.kernel.wake_last(node);
    }

    /// Wakes `node` once at `time`, in place of any time set before.
    pub fn wake_at(&self, node: NodeId, time: Option<Time>) {
        let _ = self.kernel.wake_at(node, time.into());
    }

    /// Wakes `node` whenever new input reaches `source`, until the node is pruned. The callback
    /// must read until the call would block, or else wake itself.
    pub fn wake_when_readable(&self, node: NodeId, source: &impl Watchable) -> Result<()> {
        self.kernel.wake_when_readable(node, Descriptor::duplicate(source)?)
    }

    /// Lets other threads wake `node`.
    pub fn waker(&self, node: NodeId) -> Waker {
        self.kernel.waker(node).unwrap_or_else(|_| Waker::new(|| ()))
    }

    /// The two ends of a slow request whose answer wakes `node`.
    pub fn ticket<T: Send + 'static>(&self, node: NodeId) -> (Reply<T>, Ticket<T>) {
        crate::ticket(self.waker(node))
    }
}
