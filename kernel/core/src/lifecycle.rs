//! Starting and stopping modules.

use crate::{calls, kernel::Kernel, report::Report};
use madake_module::kernel::{self, Entry, Instance};
use madake_module::{Host, ModuleId};
use std::collections::BTreeSet;

/// Which bundle a module comes from, and what the module depends on.
pub struct BundleIdentity {
    /// The module's `owner/name`.
    pub name: String,
    /// The module's version.
    pub version: String,
    /// The bundle's digest, in hexadecimal.
    pub digest: String,
    /// The running modules whose services this one may use.
    pub dependencies: Vec<ModuleId>,
}

impl Kernel {
    /// The running module of the bundle with this digest.
    pub fn find(&self, digest: &str) -> Option<ModuleId> {
        self.state.borrow().graph.find(digest)
    }

    /// Keeps a running module loaded until one more [`release`](Self::release).
    pub fn retain(&mut self, module: ModuleId) {
        self.state.borrow_mut().graph.retain(module);
    }

    /// Starts the module of a bundle, and keeps it loaded until [`release`](Self::release). A bundle
    /// with no code has no `entry`.
    pub fn start_bundle(
        &mut self,
        bundle: BundleIdentity,
        entry: Option<&Entry>,
    ) -> madake_module::Result<ModuleId> {
        let BundleIdentity { name, version, digest, dependencies } = bundle;
        let id = self.state.borrow_mut().graph.insert(&name, &version, Some(digest), dependencies);
        if let Some(entry) = entry {
            self.start(id, |kernel| (entry.start)(kernel).into_result())?;
        }
        self.state.borrow().report(id, Report::Loaded);
        Ok(id)
    }

    /// Starts a module that is part of the program itself. Every other module may use its services.
    pub fn adopt<M: 'static>(
        &mut self,
        name: &str,
        start: impl FnOnce(Host<M>) -> madake_module::Result<M>,
    ) -> madake_module::Result<ModuleId> {
        self.start_built_in(name, |kernel| Instance::start(kernel, start))
    }

    /// Starts a module whose crate is linked into the program. Every other module may use its services.
    pub fn adopt_linked(&mut self, name: &str, entry: &Entry) -> madake_module::Result<ModuleId> {
        self.start_built_in(name, |kernel| (entry.start)(kernel).into_result())
    }

    fn start_built_in(
        &mut self,
        name: &str,
        start: impl FnOnce(kernel::Kernel) -> madake_module::Result<Instance>,
    ) -> madake_module::Result<ModuleId> {
        let version = env!("CARGO_PKG_VERSION");
        let id = self.state.borrow_mut().graph.insert(name, version, None, Vec::new());
        self.start(id, start).map(|()| id)
    }

    /// Drops one reference to `module`. The modules that nothing refers to any more are unloaded,
    /// newest first.
    pub fn release(&mut self, module: ModuleId) {
        if self.state.borrow_mut().graph.release(module) {
            self.stop_all(BTreeSet::from([module]), |_| Some(Report::Unloaded));
        }
    }

    /// Whether `module` has neither been unloaded nor failed.
    pub fn is_running(&self, module: ModuleId) -> bool {
        self.state.borrow().graph.get(module).is_some()
    }

    fn start(
        &mut self,
        id: ModuleId,
        start: impl FnOnce(kernel::Kernel) -> madake_module::Result<Instance>,
    ) -> madake_module::Result<()> {
        self.state.borrow().now.set(self.now());
        let instance = match start(calls::kernel_for(id, &self.state)) {
            Ok(instance) => instance,
            Err(error) => {
                self.stop(id, None);
                return Err(error);
            }
        };
        if let Some(module) = self.state.borrow_mut().graph.get_mut(id) {
            module.instance = Some(instance);
        }
        Ok(())
    }

    /// Stops the modules that have failed, with their dependants.
    pub fn stop_failed(&mut self) {
        while !self.state.borrow().failures.borrow().is_empty() {
            let (failed, reason) = self.state.borrow().failures.borrow_mut().remove(0);
            let state = self.state.borrow();
            let Some(module) = state.graph.get(failed) else { continue };
            let consequence = format!("it needs {}, which has stopped", module.info.name);
            let stopping = state.graph.with_dependants(failed);
            drop(state);
            self.stop_all(stopping.clone(), |id| {
                Some(match id {
                    _ if id == failed => Report::Failed(&reason),
                    _ if stopping.contains(&id) => Report::DependencyFailed(&consequence),
                    _ => Report::Unloaded,
                })
            });
        }
    }

    /// Stops `modules` and the dependencies that only they referred to, newest first.
    fn stop_all<'a>(
        &mut self,
        mut modules: BTreeSet<ModuleId>,
        report: impl Fn(ModuleId) -> Option<Report<'a>>,
    ) {
        while let Some(id) = modules.pop_last() {
            modules.extend(self.stop(id, report(id)));
        }
    }

    /// Removes a module's callbacks, withdraws its services and drops its state, in that order.
    /// Returns the dependencies that nothing refers to any more.
    fn stop(&mut self, id: ModuleId, report: Option<Report<'_>>) -> Vec<ModuleId> {
        self.state.borrow().now.set(self.now());
        self.detach(id);
        let instance =
            self.state.borrow_mut().graph.get_mut(id).and_then(|module| module.instance.take());
        drop(instance);
        // The module's `Drop` may have added callbacks or services.
        self.detach(id);

        let mut state = self.state.borrow_mut();
        let panic_in_drop =
            state.failures.borrow().iter().find(|(module, _)| *module == id).cloned();
        match (report, panic_in_drop) {
            (Some(Report::Unloaded), Some((_, panic))) => state.report(id, Report::Failed(&panic)),
            (Some(report), _) => state.report(id, report),
            (None, _) => {}
        }
        state.failures.borrow_mut().retain(|(module, _)| *module != id);
        state.graph.remove(id)
    }

    /// Removes the callbacks and services of a module.
    fn detach(&mut self, id: ModuleId) {
        let mut state = self.state.borrow_mut();
        for node in state.tree.nodes_of(id) {
            state.prune(node);
        }
        let offers = state.services.withdraw(id);
        for offer in &offers {
            state.wake_watchers(offer.name());
        }
        let callbacks = std::mem::take(&mut state.pruned);
        // Dropping callbacks and offers runs module code, which may call the kernel.
        drop(state);
        drop((callbacks, offers));
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let state = self.state.borrow();
        let (bundled, built_in): (BTreeSet<_>, BTreeSet<_>) = state
            .graph
            .iter()
            .map(|module| module.info.id)
            .partition(|id| state.graph.get(*id).is_some_and(|module| !module.is_built_in()));
        drop(state);
        self.stop_all(bundled, |_| Some(Report::Unloaded));
        self.stop_all(built_in, |_| None);
    }
}
