//! Starting and stopping modules.

use crate::{Candidate, Cause, Kernel, LoadError, Plan, Report, calls};
use madake_module::kernel::{self, Entry, Instance};
use madake_module::{Host, ModuleId};
use std::collections::BTreeSet;

impl Kernel {
    /// Starts whatever part of `plan` is not running yet, and holds its root until
    /// [`release`](Self::release).
    pub fn load(&mut self, plan: &Plan) -> Result<ModuleId, LoadError> {
        let mut held = Vec::new();
        let dependencies = plan.dependencies.iter().try_for_each(|dependency| {
            held.push(self.hold_or_start(dependency)?);
            Ok(())
        });
        let root = dependencies.and_then(|()| self.hold_or_start(&plan.root));
        // Now their dependants hold them; or, after a failure, nothing does.
        held.into_iter().rev().for_each(|dependency| self.release(dependency));
        root
    }

    /// Starts a module that is part of the program itself. Every other module may use its services.
    pub fn adopt<M: 'static>(
        &mut self,
        name: &str,
        start: impl FnOnce(Host<M>) -> madake_module::Result<M>,
    ) -> madake_module::Result<ModuleId> {
        self.start_own(name, |kernel| Instance::start(kernel, start))
    }

    /// Likewise, for a module whose crate is linked into the program.
    pub fn adopt_linked(&mut self, name: &str, entry: &Entry) -> madake_module::Result<ModuleId> {
        self.start_own(name, |kernel| (entry.start)(kernel).into_result())
    }

    fn start_own(
        &mut self,
        name: &str,
        start: impl FnOnce(kernel::Kernel) -> madake_module::Result<Instance>,
    ) -> madake_module::Result<ModuleId> {
        let version = env!("CARGO_PKG_VERSION");
        let id = self.state.borrow_mut().graph.insert(name, version, None, Vec::new());
        self.start(id, start).map(|()| id)
    }

    /// Undoes one [`load`](Self::load). What nothing else holds is unloaded, newest first.
    pub fn release(&mut self, module: ModuleId) {
        if self.state.borrow_mut().graph.let_go(module) {
            self.stop_all(BTreeSet::from([module]), |_| Some(Report::Unloaded));
        }
    }

    /// Whether `module` has neither been unloaded nor failed.
    pub fn is_running(&self, module: ModuleId) -> bool {
        self.state.borrow().graph.get(module).is_some()
    }

    fn hold_or_start(&mut self, candidate: &Candidate) -> Result<ModuleId, LoadError> {
        let Candidate { approved, dependencies, code } = candidate;
        let fault = |cause| LoadError { name: approved.name().clone(), cause };
        let running = self.state.borrow().graph.find(approved.digest());
        if let Some(id) = running {
            self.state.borrow_mut().graph.hold(id);
            return Ok(id);
        }
        let entry = code.as_ref().map(|code| self.libraries.entry(code));
        let entry = entry.transpose().map_err(fault)?;
        let id = {
            let graph = &mut self.state.borrow_mut().graph;
            let dependencies = dependencies.iter().filter_map(|one| graph.find(*one)).collect();
            let version = approved.manifest().module.version.to_string();
            graph.insert(approved.name().as_str(), &version, Some(approved.digest()), dependencies)
        };
        if let Some(entry) = entry {
            let started = self.start(id, |kernel| (entry.start)(kernel).into_result());
            started.map_err(|error| fault(Cause::Start(error)))?;
        }
        self.state.borrow().report(id, Report::Loaded);
        Ok(id)
    }

    fn start(
        &mut self,
        id: ModuleId,
        start: impl FnOnce(kernel::Kernel) -> madake_module::Result<Instance>,
    ) -> madake_module::Result<()> {
        self.state.borrow().now.set(self.now());
        let instance = start(calls::kernel_for(id, &self.state));
        let instance = instance.inspect_err(|_| drop(self.stop(id, None)))?;
        if let Some(module) = self.state.borrow_mut().graph.get_mut(id) {
            module.instance = Some(instance);
        }
        Ok(())
    }

    /// Stops the modules that have failed, with their dependants.
    pub(crate) fn stop_failed(&mut self) {
        while !self.state.borrow().failures.borrow().is_empty() {
            let (culprit, reason) = self.state.borrow().failures.borrow_mut().remove(0);
            let state = self.state.borrow();
            let Some(module) = state.graph.get(culprit) else { continue };
            let consequence = format!("it needs {}, which has stopped", module.info.name);
            let stopping = state.graph.with_dependants(culprit);
            drop(state);
            self.stop_all(stopping.clone(), |id| {
                Some(match id {
                    _ if id == culprit => Report::Failed(&reason),
                    _ if stopping.contains(&id) => Report::Stranded(&consequence),
                    _ => Report::Unloaded,
                })
            });
        }
    }

    /// Stops `modules` and whatever only they held, newest first.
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
    /// Returns the dependencies that nothing holds any more.
    fn stop(&mut self, id: ModuleId, report: Option<Report<'_>>) -> Vec<ModuleId> {
        self.state.borrow().now.set(self.now());
        self.detach(id);
        let instance = self.state.borrow_mut().graph.get_mut(id).and_then(|m| m.instance.take());
        drop(instance);
        // Its `Drop` may have added more.
        self.detach(id);

        let mut state = self.state.borrow_mut();
        let panic_in_drop = state.failures.borrow().iter().find(|(it, _)| *it == id).cloned();
        match (report, panic_in_drop) {
            (Some(Report::Unloaded), Some((_, panic))) => state.report(id, Report::Failed(&panic)),
            (Some(report), _) => state.report(id, report),
            (None, _) => {}
        }
        state.failures.borrow_mut().retain(|(module, _)| *module != id);
        state.graph.remove(id)
    }

    fn detach(&mut self, id: ModuleId) {
        let mut state = self.state.borrow_mut();
        state.tree.nodes_of(id).into_iter().for_each(|node| state.prune(node));
        let offers = state.services.withdraw(id);
        offers.iter().for_each(|offer| state.wake_watchers(offer.name()));
        let callbacks = std::mem::take(&mut state.pruned);
        drop(state);
        drop((callbacks, offers));
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let state = self.state.borrow();
        let (loaded, own): (BTreeSet<_>, BTreeSet<_>) = state
            .graph
            .iter()
            .map(|module| module.info.id)
            .partition(|id| state.graph.get(*id).is_some_and(|module| module.digest.is_some()));
        drop(state);
        self.stop_all(loaded, |_| Some(Report::Unloaded));
        self.stop_all(own, |_| None);
    }
}
