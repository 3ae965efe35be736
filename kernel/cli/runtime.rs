//! A kernel, with the services that this program gives it, and the loop that drives it.

use crate::approval::{Approver, Untrusted};
use crate::home::{Home, LIST_INTERVAL};
use crate::ledger::Ledger;
use crate::loader::{Loader, Prepared, Rejection, is_absence, warn_if_yanked};
use crate::revocation::{Revocable, Verdict};
use crate::services::{bundles, console::TerminalService};
use crate::{MainThread, arguments::LocalOptions, fallback::Fallback, network, terminal::Terminal};
use crate::{sharing::Sharing, source::Source};
use anyhow::{Context, Result};
use madake_kernel::{Kernel, Plan};
use madake_module::{Host, Interface, ModuleId, Reply, Time, Waker};
use madake_registry::{Graph, Leash, Link, SessionKey};
use madake_signing::Digest;
use madake_world::{bundles::Bundles, console::Console, environment::Environment};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

/// How many mebibytes others may have a process download, unless `bundles.allowance` says.
const ALLOWANCE: u32 = 8192;
/// How often to look whether the trust store, the policy or a copy of a list has changed.
const TRUST_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The user asked to leave before a wait was over.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(crate) struct Interrupted;

pub(crate) struct Options {
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) untrusted: Untrusted,
    /// The session's.
    pub(crate) key: Option<SessionKey>,
    /// What the user opened, unless this is the host.
    pub(crate) link: Option<Link>,
    /// Where to serve bundles.
    pub(crate) address: SocketAddr,
    /// What to call this machine in links.
    pub(crate) advertised: Option<url::Host>,
    /// Whether standard output is the control stream, which tells of modules.
    pub(crate) reports_modules: bool,
}

impl Default for Options {
    fn default() -> Self {
        let (settings, untrusted, key, link, advertised, reports_modules) = Default::default();
        Self {
            settings,
            untrusted,
            key,
            link,
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            advertised,
            reports_modules,
        }
    }
}

impl Options {
    /// With the interface that the user chose, or else the one that reaches `contacts`. `--set` goes
    /// before `given`, and that before the settings file.
    pub(crate) fn local(
        options: &LocalOptions,
        contacts: &[String],
        given: BTreeMap<String, String>,
    ) -> Result<Self> {
        let interface = network::choose_interface(options, contacts)?;
        let mut settings = Home::find()?.settings()?;
        settings.extend(given);
        settings.insert("udp.interface".into(), interface.to_string());
        settings.extend(options.settings.iter().cloned());
        Ok(Self { settings, address: (interface, 0).into(), ..Self::default() })
    }
}

type Errand = Box<dyn FnOnce(&mut Kernel) + Send>;

/// What the loading threads share with the kernel's.
pub(crate) struct Shared {
    pub(crate) loader: Loader,
    pub(crate) sharing: Sharing,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) revocable: Revocable,
    pub(crate) terminal: Arc<Terminal>,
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
        let home = self.loader.home_for(&sources);
        let prepared = self.loader.prepare(sources).map_err(|rejection| {
            let (state, Rejection { name, error }) = (rejection.state(), rejection);
            self.report(&name, state, error)
        })?;
        let roots: Vec<_> = prepared.roots.iter().map(|(root, _)| *root).collect();
        let nodes = prepared.graph.closure(&roots);
        nodes.iter().for_each(|node| self.ledger.note_approval(node));
        let fetched: Vec<_> = nodes.iter().filter_map(|node| node.fetched.clone()).collect();
        let terminal = self.terminal.clone();
        // Nothing waits for this, so a registry that is down costs no time.
        std::thread::Builder::new()
            .spawn(move || fetched.iter().for_each(|it| warn_if_yanked(it, &home, &terminal)))?;
        Ok(prepared)
    }

    /// Starts one of the roots of `graph`, until it is released or revoked.
    pub(crate) fn start(
        &self,
        kernel: &mut Kernel,
        graph: &Graph,
        (root, plan): &(Digest, Plan),
    ) -> Result<ModuleId> {
        let module = self.load(kernel, plan)?;
        self.revocable.add(module, graph, *root, Verdict::default());
        Ok(module)
    }

    /// Like [`start`](Self::start), but the caller sees to revocations.
    pub(crate) fn load(&self, kernel: &mut Kernel, plan: &Plan) -> Result<ModuleId> {
        kernel
            .load(plan)
            .map_err(|error| self.report(error.name.clone().as_str(), "failed", error.into()))
    }

    fn report(&self, name: &str, state: &str, error: anyhow::Error) -> anyhow::Error {
        self.ledger.note_state(name, state, &format!("{error:#}"));
        error
    }
}

/// Has what is revoked stopped, for as long as there is a runtime.
fn watch_revocations(shared: &Weak<Shared>, list_interval: Duration) {
    let mut checked = None;
    let mut last_renewal = Instant::now();
    let mut last_warning = String::new();
    loop {
        std::thread::sleep(TRUST_POLL_INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        if shared.revocable.is_empty() {
            continue;
        }
        let home = &shared.loader.home;
        if last_renewal.elapsed() >= list_interval {
            // Every load says why this fails, and the copies that are here count all the same.
            let _ = home.renew_lists(Duration::ZERO, &shared.terminal);
            last_renewal = Instant::now();
        }
        let stamps = Some(home.trust_stamps());
        if !shared.revocable.take_growth() && stamps == checked {
            continue;
        }
        checked = stamps;
        match home.trust().map(|trust| shared.revocable.find_revoked(&trust)) {
            Ok(revoked) if revoked.is_empty() => {}
            Ok(revoked) => {
                let own = shared.clone();
                shared
                    .between_turns(move |kernel| own.revocable.stop(&revoked, kernel, &own.ledger));
            }
            Err(error) => {
                let warning = format!("revocations cannot be checked: {error:#}");
                if warning != last_warning {
                    shared.terminal.warn(&warning);
                    last_warning = warning;
                }
            }
        }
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
        let Options { settings, untrusted, key, link, address, advertised, reports_modules } =
            options;
        let via = link.as_ref().map_or(&[][..], |link| &link.via);
        // Such a session is not on loopback, though this process listens nowhere else.
        let is_afar = network::is_relayed_afar(via, settings.get("zenoh.relays"));
        let scope = if is_afar { network::FAR_AWAY[0] } else { address.ip() };
        let ledger = Arc::new(Ledger::new(terminal.clone(), reports_modules));
        let observer = ledger.clone();
        let mut kernel =
            Kernel::new(settings, move |name, report| observer.handle_report(name, report))?;
        terminal.quit.listen(kernel.waker())?;
        terminal.capture_other_prints().context("cannot redirect what modules print")?;
        let mut own = None;
        kernel.adopt("madake", |host| {
            own = Some(host);
            Ok(())
        })?;
        let host = own.context("the kernel did not start")?;
        let allowance = host.setting("bundles.allowance")?.unwrap_or(ALLOWANCE);
        let asks_of_all = host.setting("sandbox.ask")?.unwrap_or(true);
        let list_interval = host.setting::<humantime::Duration>("bundles.list_interval")?;
        let list_interval = list_interval.map_or(LIST_INTERVAL, Into::into);
        let leash = Leash::new(scope, u64::from(allowance) << 20);
        let leash = link.iter().fold(leash, |leash, link| leash.opened_from(&link.url));

        let (home, (sender, errands)) = (Home::find()?.reporting_to(terminal), mpsc::channel());
        home.cache_for(None).sweep();
        if let Some(link) = &link {
            home.credentials().remember(link);
        }
        let shared = Arc::new(Shared {
            sharing: Sharing::new(address, advertised, home.cache_for(key)),
            loader: Loader {
                approver: Approver::new(home.clone(), terminal.clone(), untrusted, asks_of_all),
                home,
                key,
                leash,
                fallback: Fallback::new(link),
                base: Default::default(),
                listed: Default::default(),
            },
            terminal: terminal.clone(),
            ledger,
            revocable: Revocable::default(),
            errands: sender,
            waker: kernel.waker(),
        });
        let watched = Arc::downgrade(&shared);
        std::thread::Builder::new()
            .name("revocations".into())
            .spawn(move || watch_revocations(&watched, list_interval))?;
        kernel.adopt("console", |host| {
            host.offer::<Console>()?;
            Ok(TerminalService { host, terminal: terminal.clone(), main_thread })
        })?;
        kernel.adopt("bundles", |host| {
            host.offer::<Bundles>().map(|()| bundles::Service::new(shared.clone()))
        })?;
        Ok(Self { kernel, host, shared, errands })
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
        self.shared.start(&mut self.kernel, &prepared.graph, &prepared.roots[0])
    }
}

pub(crate) fn to_module_error(error: anyhow::Error) -> madake_module::Error {
    let message = format!("{error:#}");
    if is_absence(&error) {
        madake_module::Error::temporary(message)
    } else {
        madake_module::Error::new(message)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // If it fails, the heirs have the state before.
        let _ = self.service::<Environment>().map(|environment| environment.take_leave());
    }
}
