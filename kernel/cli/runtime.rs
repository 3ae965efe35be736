//! A kernel, with the services that this program gives it, and the loop that drives it.

use crate::approval::{Approver, Untrusted};
use crate::loader::{Loader, Prepared, Rejection, Source, warn_if_yanked};
use crate::services::{bundles, console::TerminalService};
use crate::{MainThread, home::Home, sharing::Sharing, terminal::Terminal};
use anyhow::{Context, Result};
use madake_kernel::{Kernel, Plan, Report};
use madake_module::{Host, Interface, Level, ModuleId, Reply, Time, Waker};
use madake_registry::SessionKey;
use madake_world::{bundles::Bundles, console::Console};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, mpsc};

/// The user asked to leave before a wait was over.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(crate) struct Interrupted;

pub(crate) struct Options {
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) untrusted: Untrusted,
    /// The session's.
    pub(crate) key: Option<SessionKey>,
    /// Where to serve bundles.
    pub(crate) address: SocketAddr,
    /// Whether standard output is the control stream, which tells of modules.
    pub(crate) reports_modules: bool,
}

impl Default for Options {
    fn default() -> Self {
        let (settings, untrusted, key, reports_modules) = Default::default();
        Self { settings, untrusted, key, address: (Ipv4Addr::LOCALHOST, 0).into(), reports_modules }
    }
}

type Errand = Box<dyn FnOnce(&mut Kernel) + Send>;

/// What the loading threads share with the kernel's.
pub(crate) struct Shared {
    pub(crate) loader: Loader,
    pub(crate) sharing: Sharing,
    terminal: Arc<Terminal>,
    reports_modules: bool,
    errands: mpsc::Sender<Errand>,
    waker: Waker,
}

impl Shared {
    /// Has the kernel's thread do something between two turns.
    pub(crate) fn between_turns(&self, errand: impl FnOnce(&mut Kernel) + Send + 'static) {
        // After the last turn there is nothing left to load or release.
        let _ = self.errands.send(Box::new(errand));
        self.waker.wake();
    }

    pub(crate) fn prepare(&self, sources: Vec<Source>) -> Result<Prepared> {
        let prepared = self.loader.prepare(sources).map_err(|rejection| {
            let (state, Rejection { name, error }) = (rejection.state(), rejection);
            self.report(&name, state, error)
        })?;
        let roots: Vec<_> = prepared.roots.iter().map(|(root, _)| *root).collect();
        let fetched: Vec<_> =
            prepared.graph.closure(&roots).iter().filter_map(|node| node.fetched.clone()).collect();
        let (home, terminal) = (self.loader.home.clone(), self.terminal.clone());
        // Nothing waits for this, so a registry that is down costs no time.
        std::thread::Builder::new()
            .spawn(move || fetched.iter().for_each(|it| warn_if_yanked(it, &home, &terminal)))?;
        Ok(prepared)
    }

    pub(crate) fn start(&self, kernel: &mut Kernel, plan: &Plan) -> Result<ModuleId> {
        kernel
            .load(plan)
            .map_err(|error| self.report(error.name.clone().as_str(), "failed", error.into()))
    }

    fn report(&self, name: &str, state: &str, error: anyhow::Error) -> anyhow::Error {
        if self.reports_modules {
            self.terminal.module_event(name, state, &format!("{error:#}"));
        }
        error
    }
}

pub(crate) struct Runtime {
    pub(crate) kernel: Kernel,
    /// For looking up the modules' services.
    pub(crate) host: Host<()>,
    pub(crate) shared: Arc<Shared>,
    errands: mpsc::Receiver<Errand>,
}

impl Runtime {
    pub(crate) fn new(
        options: Options,
        terminal: &Arc<Terminal>,
        main_thread: MainThread,
    ) -> Result<Self> {
        let Options { settings, untrusted, key, address, reports_modules } = options;
        let observer = terminal.clone();
        let mut kernel = Kernel::new(settings, move |name, report| {
            tell(&observer, reports_modules, name, report)
        })?;
        terminal.quit.waker.get_or_init(|| kernel.waker());
        let (quit, mut has_asked) = (terminal.quit.clone(), false);
        ctrlc::set_handler(move || {
            // A second signal does not wait for a module that is slow to stop.
            if std::mem::replace(&mut has_asked, true) {
                std::process::exit(1);
            }
            quit.request();
        })?;

        let (home, (sender, errands)) = (Home::find()?.reporting_to(terminal), mpsc::channel());
        home.cache_for(None).sweep();
        let shared = Arc::new(Shared {
            sharing: Sharing::new(address, home.cache_for(key)),
            loader: Loader {
                approver: Approver::new(home.clone(), terminal.clone(), untrusted),
                home,
                key,
                base: Default::default(),
            },
            terminal: terminal.clone(),
            reports_modules,
            errands: sender,
            waker: kernel.waker(),
        });
        kernel.adopt("console", |host| {
            host.offer::<Console>()?;
            Ok(TerminalService { host, terminal: terminal.clone(), main_thread })
        })?;
        kernel.adopt("bundles", |host| {
            host.offer::<Bundles>().map(|()| bundles::Service::new(shared.clone()))
        })?;
        let mut own = None;
        kernel.adopt("madake", |host| {
            own = Some(host);
            Ok(())
        })?;
        Ok(Self { kernel, host: own.context("the kernel did not start")?, shared, errands })
    }

    /// Runs the modules until `check` has an answer. It is asked after every turn, and at `deadline`.
    pub(crate) fn run_until<T>(
        &mut self,
        deadline: Option<Time>,
        mut check: impl FnMut(&Self) -> Option<T>,
    ) -> Result<T, Interrupted> {
        loop {
            while let Ok(errand) = self.errands.try_recv() {
                errand(&mut self.kernel);
            }
            match check(self) {
                Some(answer) => return Ok(answer),
                None if self.shared.terminal.quit.take() => return Err(Interrupted),
                None => self.kernel.turn(deadline),
            }
        }
    }

    /// Makes a slow request, and runs the modules until it is answered.
    pub(crate) fn wait_for<T: Send + 'static>(
        &mut self,
        request: impl FnOnce(Reply<T>) -> madake_module::Result<()>,
    ) -> Result<T> {
        let (reply, ticket) = madake_module::ticket(self.kernel.waker());
        request(reply)?;
        Ok(self.run_until(None, |_| ticket.redeem())??)
    }

    /// Does blocking work on another thread, so that the user can interrupt it.
    pub(crate) fn in_background<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        self.wait_for(|reply| {
            Ok(std::thread::Builder::new()
                .spawn(move || reply.send(work(&shared).map_err(to_module_error)))
                .map(drop)?)
        })
    }

    /// The service `I` of whichever module offers it.
    pub(crate) fn service<I: Interface>(&self) -> Result<I> {
        let provider = self.host.providers::<I>().pop();
        let provider =
            provider.with_context(|| format!("the module that offers {} has stopped", I::NAME))?;
        Ok(self.host.service_of(provider)?)
    }

    /// Loads a standard module for the rest of the run.
    pub(crate) fn load_standard(&mut self, name: &str) -> Result<ModuleId> {
        let prepared = self.shared.prepare(vec![Source::Standard(name.into())])?;
        self.shared.start(&mut self.kernel, &prepared.roots[0].1)
    }
}

pub(crate) fn to_module_error(error: anyhow::Error) -> madake_module::Error {
    madake_module::Error::new(format!("{error:#}"))
}

fn tell(terminal: &Terminal, reports_modules: bool, name: &str, report: Report<'_>) {
    let (state, reason) = match report {
        Report::Log(Level::Info, text) => return terminal.say(text),
        Report::Log(Level::Warning, text) => return terminal.warn(text),
        Report::Loaded => ("loaded", ""),
        Report::Unloaded => ("unloaded", ""),
        Report::Stranded(reason) => ("failed", reason),
        Report::Failed(reason) => {
            terminal.warn(format!("{name} has been stopped: {reason}; report that to its author"));
            ("failed", reason)
        }
    };
    if reports_modules {
        terminal.module_event(name, state, reason);
    }
}
