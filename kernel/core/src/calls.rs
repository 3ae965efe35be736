//! The kernel's answers to one module's calls.

use crate::report::Report;
use crate::state::{Failures, KernelState};
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::kernel::{Callback, Descriptor, Kernel, KernelProvider, Offer, Present};
use madake_module::{
    CallbackInfo, Level, ModuleId, ModuleInfo, NodeId, Place, Result, Time, Waker, catch_panic,
    provide,
};
use std::cell::RefCell;
use std::rc::{Rc, Weak};

/// The handle through which `module` calls the kernel.
pub(crate) fn kernel_for(module: ModuleId, state: &Rc<RefCell<KernelState>>) -> Kernel {
    let liveness = state.borrow().graph.get(module).map(|loaded| Rc::downgrade(&loaded.liveness));
    let failures = state.borrow().failures.clone();
    provide(ModuleHandle {
        module,
        liveness: liveness.unwrap_or_default(),
        state: Rc::downgrade(state),
        failures,
    })
}

struct ModuleHandle {
    module: ModuleId,
    liveness: Weak<()>,
    state: Weak<RefCell<KernelState>>,
    failures: Failures,
}

impl ModuleHandle {
    /// Runs `call` on the kernel's state. It fails if the handle has outlived its module.
    ///
    /// A panic in `call` fails the module, since most callers cannot tell that a call had no effect.
    fn with<R>(&self, call: impl FnOnce(&mut KernelState) -> R) -> Result<R> {
        let state = self.state.upgrade().filter(|_| self.liveness.strong_count() > 0);
        let state = state.ok_or("this module has been unloaded")?;
        catch_panic(|| call(&mut state.borrow_mut())).map_err(|panic| {
            let reason = format!("in answering its call, Madake's kernel {panic}");
            self.failures.borrow_mut().push((self.module, reason.clone()));
            reason.into()
        })
    }

    /// Runs `call` on the kernel's state, unless the callback `node` has been pruned.
    fn with_node(&self, node: NodeId, call: impl FnOnce(&mut KernelState)) -> Result<()> {
        self.with(|state| {
            if state.tree.contains(node) {
                call(state);
            }
        })
    }
}

impl KernelProvider for ModuleHandle {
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
        let offer = self.with(|KernelState { services, graph, .. }| {
            let outlives_caller = |module| {
                graph.get(self.module).is_some_and(|me| me.info.dependencies.contains(&module))
                    || graph.get(module).is_some_and(|module| module.is_built_in())
            };
            services.look_up(&name, |module| match provider {
                Some(provider) => module == provider,
                None => outlives_caller(module),
            })
        })?;
        if let Some(offer) = offer {
            return Ok(offer);
        }
        let successor = self.with(|state| state.services.later_revision(&name))?;
        Err(match (provider, successor) {
            (_, Some(successor)) => {
                format!("this Madake has {successor} in place of {name}; rebuild the module")
            }
            (Some(_), None) => format!("it does not offer {name}"),
            (None, None) => format!("no dependency offers {name}; list it under `needs`"),
        }
        .into())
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
        self.with(|KernelState { tree, schedule, .. }| {
            if paused {
                tree.pause(node);
            } else {
                for missed in tree.resume(node) {
                    schedule.wake(missed);
                }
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
        self.with(|state| match &mut state.platform {
            Some(platform) if state.tree.contains(node) => platform.watch(node, source),
            Some(_) => Ok(()),
            None => Err("a simulation has no descriptors".into()),
        })?
    }

    fn waker(&mut self, node: NodeId) -> Result<Waker> {
        self.with(|state| state.schedule.waker(Some(node)))
    }
}
