//! Connects an experiment's threads to the kernel's thread: progress, results and cancellation. It
//! also spreads an experiment's runs over the processor's cores.

use madake_kit::Stopwatch;
use madake_module::{Host, Interface, Reply, Result, Waker};
use madake_world::{bundles::Bundles, scene::Scene};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub(crate) const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// A message from an experiment's threads to the kernel's thread.
pub(crate) enum RunnerMessage {
    /// A line for the log.
    Progress(String),
    /// A line for standard output.
    Result(String),
    /// A criterion that the results failed, to be shown as a warning.
    Failure(String),
    /// Work that must run on the kernel's thread.
    KernelTask(KernelTask),
    /// The experiment has ended with this exit code or error.
    End(Result<u8>),
}

type KernelTask = Box<dyn FnOnce(&dyn TaskServices) -> Result<()> + Send>;

/// The services that a task may use while it runs on the kernel's thread.
pub(crate) trait TaskServices {
    fn bundles(&self) -> Result<Bundles>;
    /// The scene of a viewer that the experiment has loaded.
    fn scene(&self) -> Result<Scene>;
    /// The frame timer of a viewer that the experiment has loaded.
    fn stopwatch(&self) -> Result<Stopwatch>;
}

impl<M: 'static> TaskServices for Host<M> {
    fn bundles(&self) -> Result<Bundles> {
        self.service()
    }

    fn scene(&self) -> Result<Scene> {
        viewer_service(self)
    }

    fn stopwatch(&self) -> Result<Stopwatch> {
        viewer_service(self)
    }
}

/// Looks up a service by its last provider, since the viewer is loaded after the lab and is not one
/// of its dependencies.
fn viewer_service<I: Interface, M: 'static>(host: &Host<M>) -> Result<I> {
    host.service_of(host.providers::<I>().pop().ok_or("the viewer has stopped")?)
}

/// What an experiment uses to report, to notice cancellation, and to run in parallel.
pub(crate) struct ExperimentRunner {
    messages: mpsc::Sender<RunnerMessage>,
    waker: Waker,
    is_cancelled: AtomicBool,
}

impl ExperimentRunner {
    /// Makes a runner and the receiver of its messages. `waker` is woken after each message is
    /// sent.
    pub(crate) fn open(waker: Waker) -> (Self, mpsc::Receiver<RunnerMessage>) {
        let (messages, reader) = mpsc::channel();
        (Self { messages, waker, is_cancelled: false.into() }, reader)
    }

    pub(crate) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub(crate) fn send(&self, message: RunnerMessage) {
        // Sending cannot fail, because the module keeps the receiver until it has joined the
        // thread.
        let _ = self.messages.send(message);
        self.waker.wake();
    }

    pub(crate) fn report_progress(&self, line: String) {
        self.send(RunnerMessage::Progress(line));
    }

    /// Fails once the experiment has been cancelled. Experiments call this often, and end with its
    /// error.
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err("interrupted".into()) } else { Ok(()) }
    }

    /// Sleeps until `end`, or fails sooner if the experiment is cancelled.
    pub(crate) fn sleep_until(&self, end: Instant) -> Result<()> {
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check_cancelled()?;
            std::thread::sleep(left.min(CANCEL_CHECK_INTERVAL));
        }
        Ok(())
    }

    /// Runs `task` on the kernel's thread, and blocks until it replies or the experiment is
    /// cancelled.
    pub(crate) fn call_on_kernel_thread<T: Send + 'static>(
        &self,
        task: impl FnOnce(&dyn TaskServices, Reply<T>) -> Result<()> + Send + 'static,
    ) -> Result<T> {
        let (wake, woken) = mpsc::channel();
        let (reply, ticket) = madake_module::ticket(Waker::new(move || _ = wake.send(())));
        self.send(RunnerMessage::KernelTask(Box::new(|services| task(services, reply))));
        loop {
            let _ = woken.recv_timeout(CANCEL_CHECK_INTERVAL);
            if let Some(outcome) = ticket.redeem() {
                return outcome;
            }
            self.check_cancelled()?;
        }
    }

    /// Calls `run` with each number below `runs`, on every core, and returns the results in order.
    pub(crate) fn run_parallel<T: Send>(
        &self,
        runs: u64,
        run: impl Fn(u64) -> T + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicU64::new(0);
        let work = || {
            let mut results = Vec::new();
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number >= runs || self.check_cancelled().is_err() {
                    return results;
                }
                if number > 0 && number.is_multiple_of(100) {
                    self.report_progress(format!("{number} of {runs} runs"));
                }
                results.push((number, run(number)));
            }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let batches: Result<Vec<_>, _> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            threads.into_iter().map(|thread| thread.join()).collect()
        });
        self.check_cancelled()?;
        let all: BTreeMap<_, _> =
            batches.or(Err("the simulator has panicked"))?.into_iter().flatten().collect();
        Ok(all.into_values().collect())
    }
}
