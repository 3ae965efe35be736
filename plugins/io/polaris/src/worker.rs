//! The thread on which the driver or the emulator does its blocking I/O, and its channel back to
//! the kernel's thread.

use madake_module::{Result, Waker, catch_panic};
use madake_world::tracker::Reading;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// What the worker thread sends to the kernel's thread.
pub(crate) enum WorkerEvent {
    Readings(Vec<Reading>),
    /// A line for standard output.
    Output(String),
    Info(String),
    Warning(String),
    Finished(Result<()>),
}

/// The worker thread's means of sending events, and of learning that it should stop.
pub(crate) struct WorkerContext {
    pub(crate) is_stopped: AtomicBool,
    events: mpsc::Sender<WorkerEvent>,
    waker: Waker,
}

impl WorkerContext {
    pub(crate) fn new(waker: Waker) -> (Self, mpsc::Receiver<WorkerEvent>) {
        let (events, receiver) = mpsc::channel();
        (Self { is_stopped: false.into(), events, waker }, receiver)
    }

    pub(crate) fn send(&self, event: WorkerEvent) {
        // Sending cannot fail, because the receiver outlives the thread.
        let _ = self.events.send(event);
        self.waker.wake();
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    /// Sleeps for up to `time`. Returns false if the worker has been asked to stop.
    pub(crate) fn sleep_unless_stopped(&self, time: Duration) -> bool {
        thread::park_timeout(time);
        !self.is_stopped.load(Ordering::Relaxed)
    }
}

pub(crate) struct DeviceWorker {
    pub(crate) events: mpsc::Receiver<WorkerEvent>,
    context: Arc<WorkerContext>,
    thread: Option<JoinHandle<()>>,
}

impl DeviceWorker {
    pub(crate) fn start(
        waker: Waker,
        work: impl FnOnce(&WorkerContext) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (context, events) = WorkerContext::new(waker);
        let context = Arc::new(context);
        let thread_context = context.clone();
        let run = move || {
            thread_context
                .send(WorkerEvent::Finished(catch_panic(|| work(&thread_context)).flatten()))
        };
        Ok(Self {
            events,
            context,
            thread: Some(thread::Builder::new().name("polaris".into()).spawn(run)?),
        })
    }

    /// Stops the thread and waits for it to end. Its final events are then in `events`.
    pub(crate) fn stop(&mut self) {
        self.context.stop();
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Drop for DeviceWorker {
    fn drop(&mut self) {
        self.stop();
    }
}
