//! The kernel's answers to one module's calls.

use crate::{Failures, Report, State};
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::kernel::{Callback, Descriptor, Kernel, KernelProvider, Offer, Present};
use madake_module::{
    CallbackInfo, Level, ModuleId, ModuleInfo, NodeId, Place, Result, Time, Waker, catch_panic,
    provide,
};
use std::cell::RefCell;
use std::rc::{Rc, Weak};

pub(crate) fn kernel_for(module: ModuleId, state: &Rc<RefCell<State>>) -> Kernel {
    let pulse = state.borrow().graph.get(module).map(|it| Rc::downgrade(&it.pulse));
    let failures = state.borrow().failures.clone();
    provide(Caller {
        module,
        pulse: pulse.unwrap_or_default(),
        state: Rc::downgrade(state),
        failures,
    })
}

struct Caller {
    module: ModuleId,
    pulse: Weak<()>,
    state: Weak<RefCell<State>>,
    failures: Failures,
}

impl Caller {
    /// A handle can outlive its module, and must then change nothing.
    ///
    /// A panic in `call` fails the module, since most callers cannot tell that a call had no effect.
    fn with<R>(&self, call: impl FnOnce(&mut State) -> R) -> Result<R> {
        let state = self.state.upgrade().filter(|_| self.pulse.strong_count() > 0);
        let state = state.ok_or("this module has been unloaded")?;
        catch_panic(|| call(&mut state.borrow_mut())).map_err(|panic| {
            let reason = format!("in answering its call, Madake's kernel {panic}");
            self.failures.borrow_mut().push((self.module, reason.clone()));
            reason.into()
        })
    }

    fn with_node(&self, node: NodeId, call: impl FnOnce(&mut State)) -> Result<()> {
        self.with(|state| {
            if state.tree.contains(node) {
                call(state);
            }
        })
    }
}

impl KernelProvider for Caller {
    fn present(&mut self) -> Result<Present> {
        self.with(|state| state.now.clone())
    }

    fn read_clock(&mut self) -> Result<Time> {
        self.with(|state| state.read_clock())
    }

    fn log(&mut self, level: Level, text: RStr<'_>) -> Result<()> {
        self.with(|state| state.report(self.module, Report::Log(level, &text)))
    }

    fn setting(&mut self, key: RStr<'_>) -> Result<ROption<RString>> {
        self.with(|state| {
            state.unread_settings.remove(key.as_str());
            state.settings.get(key.as_str()).map(|text| text.as_str().into()).into()
        })
    }

    fn fail(&mut self, reason: RStr<'_>) -> Result<()> {
        self.with(|state| state.failures.borrow_mut().push((self.module, reason.into())))
    }

    fn me(&mut self) -> Result<ModuleInfo> {
        let info =
            self.with(|state| state.graph.get(self.module).map(|module| module.info.clone()))?;
        info.ok_or("this module has been unloaded".into())
    }

    fn modules(&mut self) -> Result<RVec<ModuleInfo>> {
        self.with(|state| state.graph.iter().map(|module| module.info.clone()).collect())
    }

    fn offer(&mut self, offer: Offer) -> Result<()> {
        self.with(|state| {
            state.wake_watchers(offer.name());
            state.services.offer(self.module, offer);
        })
    }

    fn providers(&mut self, name: RStr<'_>) -> Result<RVec<ModuleId>> {
        self.with(|state| state.services.providers(&name).collect())
    }

    fn look_up(&mut self, name: RStr<'_>, provider: ROption<ModuleId>) -> Result<Offer> {
        let provider = provider.into_option();
        let offer = self.with(|State { services, graph, .. }| {
            let outlives_caller = |module| {
                graph.get(self.module).is_some_and(|me| me.info.dependencies.contains(&module))
                    || graph.get(module).is_some_and(|module| module.digest.is_none())
            };
            services.look_up(&name, |module| match provider {
                Some(provider) => module == provider,
                None => outlives_caller(module),
            })
        })?;
        offer.ok_or_else(|| match provider {
            Some(_) => format!("it does not offer {name}").into(),
            None => format!("no dependency offers {name}; list it under `needs`").into(),
        })
    }

    fn watch(&mut self, name: RStr<'_>, node: NodeId) -> Result<()> {
        self.with_node(node, |state| state.services.watch(&name, node))
    }

    fn add_callback(&mut self, name: RStr<'_>, place: Place, callback: Callback) -> Result<NodeId> {
        self.with(|state| {
            state.tree.add(self.module, &name, place, Rc::new(callback)).map_err(|callback| {
                state.pruned.push(callback);
                format!("the parent of the callback {name} has been pruned").into()
            })
        })?
    }

    fn set_paused(&mut self, node: NodeId, paused: bool) -> Result<()> {
        self.with(|State { tree, schedule, .. }| {
            if paused {
                tree.pause(node);
            } else {
                tree.resume(node).into_iter().for_each(|missed| schedule.wake(missed));
            }
        })
    }

    fn prune(&mut self, node: NodeId) -> Result<()> {
        self.with(|state| state.prune(node))
    }

    fn callbacks(&mut self) -> Result<RVec<CallbackInfo>> {
        self.with(|state| state.tree.iter().cloned().collect())
    }

    fn wake(&mut self, node: NodeId) -> Result<()> {
        self.with_node(node, |state| state.schedule.wake(node))
    }

    fn wake_last(&mut self, node: NodeId) -> Result<()> {
        self.with_node(node, |state| state.schedule.wake_last(node))
    }

    fn wake_at(&mut self, node: NodeId, time: ROption<Time>) -> Result<()> {
        self.with_node(node, |state| state.schedule.set_timer(node, time.into()))
    }

    fn wake_when_readable(&mut self, node: NodeId, source: Descriptor) -> Result<()> {
        self.with(|state| {
            if state.tree.contains(node) {
                state.descriptors.watch(node, source)?;
            }
            Ok(())
        })?
    }

    fn waker(&mut self, node: NodeId) -> Result<Waker> {
        self.with(|state| state.schedule.waker(Some(node)))
    }
}
