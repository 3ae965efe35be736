//! The kernel: a graph of modules, a tree of callbacks, a table of services, and the loop that
//! runs them. It knows nothing of 3D, peers or protocols.
//!
//! The program that owns a [`Kernel`] alternates between [`Kernel::turn`], in which modules run,
//! and [`Kernel::load`] or [`Kernel::release`]. So no module is ever unloaded under a running call.

mod calls;
mod graph;
mod lifecycle;
mod loader;
mod plan;
mod platform;
mod schedule;
mod services;
mod tree;
mod turn;

pub use loader::{Candidate, TARGET, library_for_this_machine};
pub use plan::Plan;
pub use platform::glibc_version;

use madake_module::kernel::{Callback, Present};
use madake_module::{Clock, Level, ModuleId, Time};
use madake_signing::ModuleName;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// Why a module did not load. Nothing that was started for it is left running.
#[derive(Debug, thiserror::Error)]
#[error("cannot load {name}: {cause}")]
pub struct LoadError {
    /// The module at fault, which may be a dependency.
    pub name: ModuleName,
    /// What is wrong with it.
    pub cause: Cause,
}

/// What can be wrong with a module.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The modules listed need each other.
    #[error("its dependencies form a cycle ({0}); their authors must break it")]
    Cycle(String),
    /// The plan lacks a dependency.
    #[error("its dependency {0} is missing; ask its author for a complete set of modules")]
    Missing(String),
    /// It has libraries only for the targets listed.
    #[error(
        "it is built for {0}, and this machine is {TARGET}; ask its author for a build for this platform"
    )]
    Platform(String),
    /// It was built against another revision of the module interface.
    #[error("it is built for module interface {0}, and this Madake has {ours}; {remedy}",
        ours = madake_module::kernel::ABI_VERSION,
        remedy = if *.0 > madake_module::kernel::ABI_VERSION { "upgrade Madake" } else { "its author must rebuild it" })]
    Abi(u32),
    /// It needs the first version of glibc, and the second is here.
    #[error("it needs glibc {}.{}, and this system has {}.{}; ask its author for a build made on an older system", .0[0], .0[1], .1[0], .1[1])]
    Glibc([u32; 2], [u32; 2]),
    /// It was built against a changed copy of the module interface.
    #[error(
        "it is built against a changed copy of the module interface; its author must rebuild it"
    )]
    Layout,
    /// It is approved only in a form that is not the kernel's to load.
    #[error("its native code runs only for a trusted signer; see `madake trust add`")]
    Unapproved,
    /// The library on disk is not the one that was approved.
    #[error("its library differs from the one that was signed; download it again")]
    Altered,
    /// The system cannot read or open its library.
    #[error("its library does not open ({0}); ask its author for a build that runs on this system")]
    Open(String),
    /// It returned an error or panicked while starting.
    #[error("it failed to start: {0}")]
    Start(madake_module::Error),
}

/// What the kernel tells the program that owns it.
#[derive(Clone, Copy, Debug)]
pub enum Report<'a> {
    /// The module has started.
    Loaded,
    /// The module has stopped, because nothing needs it any more.
    Unloaded,
    /// The module has panicked or returned an error, as the text says, and has stopped.
    Failed(&'a str),
    /// The module has stopped because a dependency, which the text names, has failed.
    Stranded(&'a str),
    /// The module has something to say.
    Log(Level, &'a str),
}

/// Hears each [`Report`] with the name of the module that it is about.
type Observer = Box<dyn Fn(&str, Report<'_>)>;

/// Modules to stop as soon as the running root returns, each with the reason. It has a cell of its
/// own, so that a call which found the [`State`] borrowed can be recorded too.
type Failures = Rc<RefCell<Vec<(ModuleId, String)>>>;

/// Loads modules and runs their callbacks. Dropping it unloads them all, newest first.
pub struct Kernel {
    state: Rc<RefCell<State>>,
    libraries: loader::Libraries,
    alarm: turn::Alarm,
    runtime: tokio::runtime::Runtime,
}

/// All that modules can reach through their calls. It is never borrowed while module code runs.
struct State {
    graph: graph::Graph,
    tree: tree::Tree<Rc<Callback>>,
    services: services::Services,
    schedule: schedule::Schedule,
    descriptors: platform::Descriptors,
    settings: BTreeMap<String, String>,
    unread_settings: BTreeSet<String>,
    observer: Observer,
    /// None in a simulation, where `now` is all the time there is.
    clock: Option<Clock>,
    now: Present,
    failures: Failures,
    /// Pruned callbacks. Dropping one runs module code, so that waits until nothing is borrowed.
    pruned: Vec<Rc<Callback>>,
}

impl Kernel {
    /// A kernel with no modules. `settings` are the local user's, by `MODULE.KEY`.
    pub fn new(
        settings: BTreeMap<String, String>,
        observer: impl Fn(&str, Report<'_>) + 'static,
    ) -> std::io::Result<Self> {
        platform::return_large_blocks();
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        Ok(Self::on(
            runtime,
            Some(Clock::starting_at(Time::default())),
            settings,
            Box::new(observer),
        ))
    }

    /// A kernel for a simulator, which watches no descriptors and whose clock stands at `now`.
    /// Drive it with [`advance`](Self::advance) in place of [`turn`](Self::turn).
    pub fn simulated(
        now: Time,
        settings: BTreeMap<String, String>,
        observer: impl Fn(&str, Report<'_>) + 'static,
    ) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let kernel = Self::on(runtime, None, settings, Box::new(observer));
        kernel.state.borrow().now.set(now);
        Ok(kernel)
    }

    fn on(
        runtime: tokio::runtime::Runtime,
        clock: Option<Clock>,
        settings: BTreeMap<String, String>,
        observer: Observer,
    ) -> Self {
        let state = State {
            graph: Default::default(),
            tree: Default::default(),
            services: Default::default(),
            schedule: Default::default(),
            descriptors: platform::Descriptors::new(runtime.handle().clone()),
            unread_settings: settings.keys().cloned().collect(),
            settings,
            observer,
            clock,
            now: Present::default(),
            failures: Failures::default(),
            pruned: Vec::new(),
        };
        let (libraries, alarm) = Default::default();
        Self { state: Rc::new(RefCell::new(state)), libraries, alarm, runtime }
    }

    /// The present time on the clock that modules see.
    pub fn now(&self) -> Time {
        self.state.borrow().read_clock()
    }

    /// Whether the user has made this setting, and no module has asked for it so far.
    pub fn is_unread(&self, setting: &str) -> bool {
        self.state.borrow().unread_settings.contains(setting)
    }
}

impl State {
    fn read_clock(&self) -> Time {
        self.clock.map_or_else(|| self.now.get(), |clock| clock.now())
    }

    fn report(&self, module: ModuleId, report: Report<'_>) {
        if let Some(module) = self.graph.get(module) {
            (self.observer)(&module.info.name, report);
        }
    }

    fn prune(&mut self, node: madake_module::NodeId) {
        for (node, callback) in self.tree.prune(node) {
            self.schedule.set_timer(node, None);
            self.descriptors.forget(node);
            self.services.unwatch(node);
            self.pruned.push(callback);
        }
    }

    fn wake_watchers(&mut self, service: &str) {
        self.services.watchers(service).for_each(|node| self.schedule.wake(node));
    }
}
