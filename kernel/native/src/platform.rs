//! The system's monotonic clock, and the descriptors whose input wakes a callback.

use crate::system::{self, WatchedSource};
use futures_util::task::AtomicWaker;
use madake_kernel::Platform;
use madake_module::{Clock, NodeId, Result, Time, kernel::Descriptor};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use tokio::runtime::Handle;

pub(crate) struct SystemPlatform {
    clock: Clock,
    runtime: Handle,
    watched: Vec<WatchedDescriptor>,
    /// The task that is waiting for input.
    waiting: Arc<AtomicWaker>,
}

/// A descriptor, and the callback that its input wakes.
struct WatchedDescriptor {
    node: NodeId,
    source: WatchedSource,
    signal: Arc<InputSignal>,
}

/// One descriptor's own waker, so that a wait polls only the descriptors that have had input.
struct InputSignal {
    is_set: AtomicBool,
    waiting: Arc<AtomicWaker>,
}

impl Wake for InputSignal {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, Ordering::Release);
        self.waiting.wake();
    }
}

impl SystemPlatform {
    pub(crate) fn new(runtime: Handle) -> Self {
        system::request_precise_timers();
        let clock = Clock::starting_at(Time::default());
        Self { clock, runtime, watched: Vec::new(), waiting: Arc::default() }
    }
}

impl Platform for SystemPlatform {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn watch(&mut self, node: NodeId, source: Descriptor) -> Result<()> {
        let _inside = self.runtime.enter();
        let source = WatchedSource::register(source)?;
        // The first poll gives tokio the waker.
        let signal = InputSignal { is_set: AtomicBool::new(true), waiting: self.waiting.clone() };
        self.watched.push(WatchedDescriptor { node, source, signal: Arc::new(signal) });
        Ok(())
    }

    fn unwatch(&mut self, node: NodeId) {
        self.watched.retain(|watch| watch.node != node);
    }

    fn poll_input(&mut self, context: &mut Context<'_>, wake: &mut dyn FnMut(NodeId)) {
        self.waiting.register(context.waker());
        for WatchedDescriptor { node, source, signal } in &self.watched {
            if !signal.is_set.load(Ordering::Acquire) {
                continue;
            }
            signal.is_set.store(false, Ordering::Relaxed);
            let waker = Waker::from(signal.clone());
            let context = &mut Context::from_waker(&waker);
            // Readiness is cleared before the callback reads, so that input which arrives meanwhile
            // wakes the callback again.
            if source.take_readiness(context) {
                wake(*node);
                // Tokio keeps the waker only from a poll that finds nothing. A closed pipe stays ready.
                signal.is_set.fetch_or(source.take_readiness(context), Ordering::Relaxed);
            }
        }
    }
}
