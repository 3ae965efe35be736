//! The kernel's data, which modules reach through their calls.

use crate::report::{Observer, Report};
use crate::{graph::ModuleGraph, platform::Platform, schedule::Schedule};
use crate::{services::ServiceTable, tree::CallbackTree};
use madake_module::kernel::{Callback, Present};
use madake_module::{ModuleId, NodeId, Time};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// Modules to stop as soon as the running subtree of callbacks returns, each with the reason.
///
/// The list has a cell of its own, so that a failure can be recorded while the [`KernelState`] is
/// borrowed.
pub(crate) type Failures = Rc<RefCell<Vec<(ModuleId, String)>>>;

/// All that modules can reach through their calls. It is never borrowed while module code runs.
pub(crate) struct KernelState {
    pub(crate) graph: ModuleGraph,
    pub(crate) tree: CallbackTree<Rc<Callback>>,
    pub(crate) services: ServiceTable,
    pub(crate) schedule: Schedule,
    /// `None` in a simulation, where time passes only when the simulator sets `now`.
    pub(crate) platform: Option<Box<dyn Platform>>,
    /// The time at which the running callback was woken, as modules read it.
    pub(crate) now: Present,
    pub(crate) settings: BTreeMap<String, String>,
    /// The keys of `settings` that no module has asked for.
    pub(crate) unread_settings: BTreeSet<String>,
    pub(crate) failures: Failures,
    /// Callbacks that were removed from the tree. Dropping a callback runs module code, so they are
    /// dropped later, when nothing is borrowed.
    pub(crate) pruned: Vec<Rc<Callback>>,
    observer: Observer,
}

impl KernelState {
    pub(crate) fn new(
        platform: Option<Box<dyn Platform>>,
        settings: BTreeMap<String, String>,
        observer: Observer,
    ) -> Self {
        Self {
            graph: ModuleGraph::default(),
            tree: CallbackTree::default(),
            services: ServiceTable::default(),
            schedule: Schedule::default(),
            platform,
            now: Present::default(),
            unread_settings: settings.keys().cloned().collect(),
            settings,
            failures: Failures::default(),
            pruned: Vec::new(),
            observer,
        }
    }

    pub(crate) fn read_clock(&self) -> Time {
        match &self.platform {
            Some(platform) => platform.now(),
            None => self.now.get(),
        }
    }

    pub(crate) fn report(&self, module: ModuleId, report: Report<'_>) {
        if let Some(module) = self.graph.get(module) {
            (self.observer)(&module.info.name, report);
        }
    }

    /// Removes the subtree of callbacks at `root`, with all that could wake them.
    pub(crate) fn prune(&mut self, root: NodeId) {
        for (node, callback) in self.tree.prune(root) {
            self.schedule.set_timer(node, None);
            if let Some(platform) = &mut self.platform {
                platform.unwatch(node);
            }
            self.services.unwatch(node);
            self.pruned.push(callback);
        }
    }

    /// Wakes the callbacks that watch `service` for providers that come or go.
    pub(crate) fn wake_watchers(&mut self, service: &str) {
        for node in self.services.watchers(service) {
            self.schedule.wake(node);
        }
    }
}
