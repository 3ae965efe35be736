//! Loading modules from libraries, and the event loop that waits for their input and timers.

use crate::error::{LoadError, LoadFailure};
use crate::{candidate::Candidate, libraries::OpenLibraries, plan::Plan, platform::SystemPlatform};
use madake_kernel::{BundleIdentity, Kernel, Report};
use madake_module::{ModuleId, Time};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::task::{Context, Poll, ready};
use std::{future::poll_fn, pin::Pin, time::Duration};
use tokio::time::Sleep;

/// Far deadlines are approached in steps of this length, which a tokio timer can always express.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A [`Kernel`] that runs in real time, and can load shared libraries.
pub struct NativeKernel {
    /// Declared first, so that the modules stop while `runtime` still serves their descriptors.
    kernel: Kernel,
    libraries: OpenLibraries,
    timer: ReusableTimer,
    runtime: tokio::runtime::Runtime,
}

impl NativeKernel {
    /// A kernel with no modules. The arguments are those of [`Kernel::new`].
    pub fn new(
        settings: BTreeMap<String, String>,
        observer: impl Fn(&str, Report<'_>) + 'static,
    ) -> std::io::Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        Ok(Self {
            kernel: Kernel::new(SystemPlatform::new(runtime.handle().clone()), settings, observer),
            libraries: OpenLibraries::default(),
            timer: ReusableTimer::default(),
            runtime,
        })
    }

    /// Starts whatever part of `plan` is not running yet, and keeps its root loaded until
    /// [`release`](Kernel::release).
    pub fn load(&mut self, plan: &Plan) -> Result<ModuleId, LoadError> {
        let mut retained = Vec::new();
        let dependencies = plan.dependencies.iter().try_for_each(|dependency| {
            retained.push(self.retain_or_start(dependency)?);
            Ok(())
        });
        let root = dependencies.and_then(|()| self.retain_or_start(&plan.root));
        // The dependencies stay loaded through their dependants, or unload if one of those failed.
        for dependency in retained.into_iter().rev() {
            self.kernel.release(dependency);
        }
        root
    }

    fn retain_or_start(&mut self, candidate: &Candidate) -> Result<ModuleId, LoadError> {
        let Candidate { approved, dependencies, entry_point } = candidate;
        let digest = approved.digest().to_string();
        if let Some(running) = self.kernel.find(&digest) {
            self.kernel.retain(running);
            return Ok(running);
        }
        let fault = |cause| LoadError { name: approved.name().clone(), cause };
        let entry = entry_point.as_ref().map(|point| self.libraries.entry(point));
        let entry = entry.transpose().map_err(fault)?;
        let dependencies =
            dependencies.iter().filter_map(|digest| self.kernel.find(&digest.to_string()));
        let bundle = BundleIdentity {
            name: approved.name().to_string(),
            version: approved.manifest().module.version.to_string(),
            digest,
            dependencies: dependencies.collect(),
        };
        self.kernel.start_bundle(bundle, entry).map_err(|error| fault(LoadFailure::Start(error)))
    }

    /// Waits until a callback is due, a [`waker`](Kernel::waker) is woken or `deadline` passes, and
    /// then runs all that is due.
    pub fn turn(&mut self, deadline: Option<Time>) {
        self.kernel.stop_failed();
        self.wait(deadline);
        self.kernel.run_due();
    }

    fn wait(&mut self, deadline: Option<Time>) {
        let now = self.kernel.now();
        let deadlines = deadline.into_iter().chain(self.kernel.next_timer());
        let until = deadlines.fold(now + LONGEST_WAIT, Time::min);
        let is_busy = self.kernel.has_work() || until <= now;
        let work = poll_fn(|context| {
            if self.kernel.poll_work(context) || is_busy {
                return Poll::Ready(());
            }
            self.timer.poll(context, now, until)
        });
        self.runtime.block_on(async {
            if is_busy {
                // Yielding lets tokio ask the system for input, as it would have during a sleep.
                tokio::task::yield_now().await;
            }
            work.await;
        });
    }
}

impl Deref for NativeKernel {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

impl DerefMut for NativeKernel {
    fn deref_mut(&mut self) -> &mut Kernel {
        &mut self.kernel
    }
}

/// A timer that outlives a wait: most waits are ended early by input, and the next has the same
/// deadline.
#[derive(Default)]
struct ReusableTimer(Option<(Time, Pin<Box<Sleep>>)>);

impl ReusableTimer {
    fn poll(&mut self, context: &mut Context<'_>, now: Time, until: Time) -> Poll<()> {
        self.0.take_if(|(deadline, _)| *deadline != until);
        let start = || (until, Box::pin(tokio::time::sleep(until.since(now))));
        let (_, sleep) = self.0.get_or_insert_with(start);
        ready!(sleep.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(())
    }
}
