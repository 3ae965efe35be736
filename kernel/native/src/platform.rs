//! The system's monotonic clock, and the descriptors whose input wakes a callback.

use crate::system::{self, WatchedSource};
use madake_kernel::Platform;
use madake_module::{Clock, NodeId, Result, Time, kernel::Descriptor};
use std::task::Context;
use tokio::runtime::Handle;

pub(crate) struct SystemPlatform {
    clock: Clock,
    runtime: Handle,
    watched: Vec<(NodeId, WatchedSource)>,
}

impl SystemPlatform {
    pub(crate) fn new(runtime: Handle) -> Self {
        system::request_precise_timers();
        Self { clock: Clock::starting_at(Time::default()), runtime, watched: Vec::new() }
    }
}

impl Platform for SystemPlatform {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn watch(&mut self, node: NodeId, source: Descriptor) -> Result<()> {
        let _inside = self.runtime.enter();
        self.watched.push((node, WatchedSource::register(source)?));
        Ok(())
    }

    fn unwatch(&mut self, node: NodeId) {
        self.watched.retain(|(watcher, _)| *watcher != node);
    }

    fn poll_input(&mut self, context: &mut Context<'_>, wake: &mut dyn FnMut(NodeId)) {
        for (node, source) in &self.watched {
            // Readiness is cleared before the callback reads, so that input which arrives meanwhile
            // wakes the callback again.
            if source.take_readiness(context) {
                wake(*node);
            }
        }
    }
}
