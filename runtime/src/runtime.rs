//! A kernel, with the services that a participant gives it, and the loop that drives it.

use crate::browser_site::{self, GatewaySlot};
use crate::fallback::FallbackSources;
use crate::home::LIST_RENEWAL_INTERVAL;
use crate::interrupt::{InterruptListener, Interrupted};
use crate::loader::{Loader, Prepared};
use crate::pool::{JobKind, WorkerPool};
use crate::revocation::RevocableModules;
use crate::services::{
    bundles::BundleService, console::ConsoleService, registries::RegistryService, revocable_sandbox,
};
use crate::shared::{KernelTask, SharedState};
use crate::{approval::Approver, module_statuses::ModuleStatuses, options::Options};
use crate::{leaving, loading, network, revocation_watch, services::log::LogService};
use crate::{
    messenger::Messenger, session_keys::SessionKeys, sharing::BundleSharing, source::Source,
};
use anyhow::{Context, Result};
use madake_kernel_native::NativeKernel;
use madake_kit::{Log, Registries};
use madake_module::{Host, Interface, ModuleId, Reply, Time, Waker};
use madake_registry::{FetchPolicy, HttpAccess, Link};
use madake_signing::Digest;
use madake_world::roles::{Role, Roles};
use madake_world::{
    bundles::Bundles, console::Console, directory::Directory, environment::Environment,
};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tracing::debug;

/// How many mebibytes others may have a process download, unless `bundles.allowance` says.
const DEFAULT_ALLOWANCE: u32 = 8192;

/// If leaving takes longer than this, the user is told why.
const LEAVING_NOTICE_DELAY: Duration = Duration::from_secs(1);

/// What a runtime must know from its start about the session that it is for.
#[derive(Default)]
pub(crate) struct SessionContext<'a> {
    pub(crate) keys: SessionKeys,
    /// The link that the user opened. A host has none.
    pub(crate) link: Option<&'a Link>,
    /// The TCP port and the UDP port that the session had before.
    pub(crate) preferred_ports: Option<[u16; 2]>,
}

/// A kernel and its modules, with no session of its own. [`Session`](crate::Session) is built on this,
/// and gives access to it for calling any module's services.
///
/// It stays on the thread that made it. Dropping it stops every module.
pub struct Runtime {
    pub(crate) kernel: NativeKernel,
    host: Host<()>,
    pub(crate) shared: Arc<SharedState>,
    kernel_tasks: mpsc::Receiver<KernelTask>,
    interrupt: InterruptListener,
    /// The modules' settings, which the gateway's transports get too.
    pub(crate) settings: BTreeMap<String, String>,
    /// Is filled when a session starts.
    pub(crate) gateway: GatewaySlot,
}

impl Runtime {
    /// Starts a kernel, and loads [`Options::modules`].
    pub fn start(options: &Options) -> Result<Self> {
        let settings = gather_settings(options, &[])?;
        let mut runtime = Self::new(options, settings, &SessionContext::default())?;
        if !options.modules.is_empty() {
            let sources = options.modules.iter().map(|text| Source::typed(text));
            let prepared = runtime.prepare(sources.collect::<Result<_>>()?)?;
            for root in &prepared.roots {
                runtime.shared.start(&mut runtime.kernel, &prepared.graph, root)?;
            }
        }
        Ok(runtime)
    }

    /// A kernel with only the participant's own services.
    pub(crate) fn new(
        options: &Options,
        Settings { values, address, preferred_port }: Settings,
        SessionContext { keys, link, .. }: &SessionContext<'_>,
    ) -> Result<Self> {
        // Logins that another participant has left in a shared home are not this session's.
        let home = options.home.clone().with_http_access(HttpAccess::default());
        let home = home.reporting_to(options.frontend.clone());
        let home = home.with_newest_key(keys.newest.as_ref().map(madake_contents::key_chain_of));
        let key = keys.first;
        let messenger = home.messenger().clone();
        let contacts = link.map_or(&[][..], |link| &link.via);
        // A relayed session is not confined to this machine, though it listens only on loopback.
        let has_remote_relay = network::has_remote_relay(contacts, values.get("zenoh.relays"));
        let scope = if has_remote_relay { network::INTERNET_ADDRESSES[0] } else { address.ip() };

        let statuses = Arc::new(ModuleStatuses::new(messenger.clone()));
        let observer = statuses.clone();
        let mut kernel = NativeKernel::new(values.clone(), move |name, report| {
            if name != revocable_sandbox::NAME {
                observer.handle_report(name, report);
            }
        })?;
        let interrupt = options.interrupt.listen(kernel.waker());
        let host = adopt_host(&mut kernel)?;
        let allowance = host.setting("bundles.allowance")?.unwrap_or(DEFAULT_ALLOWANCE);
        let asks_about_sandboxed = host.setting("sandbox.ask")?.unwrap_or(true);
        let renewal_interval = host.setting::<humantime::Duration>("bundles.list_interval")?;
        let mut fetch_policy = FetchPolicy::new(scope, u64::from(allowance) << 20);
        home.cache_for(None).sweep();
        if let Some(link) = link {
            fetch_policy = fetch_policy.opened_from(&link.url);
            home.credentials().remember(link);
        }

        let (task_sender, kernel_tasks) = mpsc::channel();
        let advertised = options.network.advertise.clone();
        let gateway = GatewaySlot::default();
        let site = browser_site::with_gateway(gateway.clone());
        let shared = Arc::new(SharedState {
            sharing: BundleSharing::new(
                address,
                preferred_port,
                advertised,
                home.cache_for(key),
                site,
            ),
            store: Default::default(),
            relayed_link: Default::default(),
            hosted_on_relay: Default::default(),
            exclusion: Default::default(),
            loader: Loader {
                approver: Approver::new(home.clone(), options.untrusted, asks_about_sandboxed),
                home,
                key,
                fetch_policy,
                fallback: FallbackSources::new(*link),
                session_graph: Default::default(),
                listed_urls: Default::default(),
            },
            statuses,
            revocable: RevocableModules::default(),
            messenger: messenger.clone(),
            author: values.get("channels.name").filter(|_| key.is_some()).cloned(),
            pool: WorkerPool::default(),
            kernel_tasks: task_sender,
            kernel_waker: kernel.waker(),
        });
        revocation_watch::start(
            &shared,
            renewal_interval.map_or(LIST_RENEWAL_INTERVAL, Into::into),
        )?;
        kernel.adopt("console", |host| {
            host.offer::<Console>()?;
            Ok(ConsoleService { host, messenger, interrupt: options.interrupt.clone() })
        })?;
        kernel.adopt("bundles", |host| {
            host.offer::<Bundles>()?;
            Ok(BundleService::new(host, shared.clone()))
        })?;
        kernel.adopt("registries", |host| {
            host.offer::<Registries>()?;
            Ok(RegistryService(shared.clone()))
        })?;
        kernel.adopt("log", |host| host.offer::<Log>().map(|()| LogService))?;
        Ok(Self { kernel, host, shared, kernel_tasks, interrupt, settings: values, gateway })
    }

    /// The caller's own handle to the kernel, for settings, services and callbacks.
    pub fn host(&self) -> &Host<()> {
        &self.host
    }

    /// Sends messages to the frontend and the window.
    pub fn messenger(&self) -> &Messenger {
        &self.shared.messenger
    }

    /// The present time on the clock that modules see.
    pub fn now(&self) -> Time {
        self.kernel.now()
    }

    /// A waker with which any thread can have [`run_until`](Self::run_until) check again.
    pub fn waker(&self) -> Waker {
        self.kernel.waker()
    }

    /// Whether this setting was made, and no module has asked for it so far.
    pub fn is_unread(&self, setting: &str) -> bool {
        self.kernel.is_unread(setting)
    }

    /// Lets the bundle with this digest load without a question, for this run.
    pub fn approve_once(&self, digest: Digest) {
        self.shared.loader.approver.approve_once(digest);
    }

    /// The service `I` of whichever module offers it.
    pub fn service<I: Interface>(&self) -> Result<I> {
        let provider = self.host.providers::<I>().pop();
        let provider =
            provider.with_context(|| format!("the module that offers {} has stopped", I::NAME))?;
        Ok(self.host.service_of(provider)?)
    }

    /// Starts a module that is part of the calling program.
    pub fn adopt<M: 'static>(
        &mut self,
        name: &str,
        start: impl FnOnce(Host<M>) -> madake_module::Result<M>,
    ) -> Result<ModuleId> {
        Ok(self.kernel.adopt(name, start)?)
    }

    /// Loads a standard module, such as `madake/models`, for the rest of the run.
    ///
    /// This is for setting up: no module runs while the library is unpacked and verified.
    pub fn load_standard(&mut self, name: &str) -> Result<ModuleId> {
        let prepared = loading::record(&self.shared, self.shared.loader.prepare_standard(name))?;
        self.shared.start(&mut self.kernel, &prepared.graph, &prepared.roots[0])
    }

    /// Runs the modules until `check` has an answer. It is asked after every turn, and at `deadline`.
    pub fn run_until<T>(
        &mut self,
        deadline: Option<Time>,
        mut check: impl FnMut(&Self) -> Option<T>,
    ) -> Result<T, Interrupted> {
        loop {
            while let Ok(task) = self.kernel_tasks.try_recv() {
                task(&mut self.kernel);
            }
            match check(self) {
                Some(answer) => return Ok(answer),
                None if self.interrupt.take_request() => return Err(Interrupted),
                None => self.kernel.turn(deadline),
            }
        }
    }

    /// Runs whatever is due, and does not wait.
    pub fn poll(&mut self) -> Result<(), Interrupted> {
        let mut has_turned = false;
        self.run_until(Some(self.now()), |_| std::mem::replace(&mut has_turned, true).then_some(()))
    }

    /// Makes a slow request of a service, and runs the modules until it is answered.
    pub fn wait_for<T: Send + 'static>(
        &mut self,
        request: impl FnOnce(Reply<T>) -> madake_module::Result<()>,
    ) -> Result<T> {
        let (reply, ticket) = madake_module::ticket(self.kernel.waker());
        request(reply)?;
        Ok(self.run_until(None, |_| ticket.redeem())??)
    }

    /// Does blocking work in the pool, and runs the modules meanwhile.
    pub(crate) fn in_background<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&SharedState) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        self.wait_for(|reply| {
            let job_state = shared.clone();
            Ok(shared.pool.submit(JobKind::Local, move || reply.send(Ok(work(&job_state))))?)
        })?
    }

    /// Makes `sources` ready to start, and runs the modules meanwhile.
    pub(crate) fn prepare(&mut self, sources: Vec<Source>) -> Result<Prepared> {
        let shared = self.shared.clone();
        self.wait_for(|reply| {
            let job_state = shared.clone();
            let job =
                move || loading::prepare(job_state, sources, |outcome| reply.send(Ok(outcome)));
            Ok(shared.pool.submit(JobKind::Local, job)?)
        })?
    }

    /// Saves this participant's objects, and runs the modules until a peer has its work or none can
    /// take it. Returns whether every change made here has reached another participant.
    fn hand_off(&mut self) -> Result<bool> {
        self.service::<Environment>()?.take_leave()?;
        self.shared.pool.suspend_downloads();
        let (reply, ticket) = madake_module::ticket(self.kernel.waker());
        self.service::<Directory>()?.leave(reply)?;
        let mut notice_due = Some(self.now() + LEAVING_NOTICE_DELAY);
        loop {
            let check = |runtime: &Self| match ticket.redeem() {
                None => notice_due.is_some_and(|due| due <= runtime.now()).then_some(None),
                answer => Some(answer),
            };
            match self.run_until(notice_due, check) {
                Ok(Some(is_shared)) => return Ok(is_shared?),
                Ok(None) => {
                    self.messenger().info("Waiting until somebody else has your work…");
                    notice_due = None;
                }
                // We are leaving already, and the directory bounds the wait.
                Err(Interrupted) => {}
            }
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // The handoff fails at once if there is no session.
        if !std::thread::panicking()
            && let Ok(is_shared) = self.hand_off()
            && let Some(store) = self.shared.store.get()
            && self.shared.exclusion.get().is_none()
        {
            let rights = self.service::<Roles>().ok().and_then(|roles| roles.rights().ok());
            let is_viewer = rights.is_some_and(|rights| rights.role == Role::Viewer);
            leaving::report(self.messenger(), store, is_shared, is_viewer);
        }
        self.shared.pool.close();
        self.shared.sharing.stop_serving();
    }
}

/// Starts an empty module, for its handle to the kernel.
fn adopt_host(kernel: &mut NativeKernel) -> Result<Host<()>> {
    let mut adopted = None;
    kernel.adopt("madake", |host| {
        adopted = Some(host);
        Ok(())
    })?;
    adopted.context("the kernel did not start")
}

/// The settings of all modules, and where the participant listens.
pub(crate) struct Settings {
    pub(crate) values: BTreeMap<String, String>,
    pub(crate) address: SocketAddr,
    /// The TCP port to try first, if `address` has none.
    pub(crate) preferred_port: Option<u16>,
}

/// The home's settings, overridden by the network options and then by [`Options::settings`]. The
/// interface is the one that the options choose, or else one that reaches `contacts`.
pub(crate) fn gather_settings(options: &Options, contacts: &[String]) -> Result<Settings> {
    let interface = options.network.choose_interface(contacts)?;
    debug!(%interface, ?contacts, "chose the network interface");
    let mut values =
        if options.reads_settings_file { options.home.settings()? } else { BTreeMap::new() };
    values.insert("madake.home".into(), options.home.config_folder().to_string_lossy().into());
    values.insert("udp.interface".into(), interface.to_string());
    if let Some(port) = options.network.port {
        values.insert("udp.port".into(), port.to_string());
    }
    values.extend(options.settings.clone());
    options.network.check_advertised(interface)?;
    let address = SocketAddr::new(interface, options.network.port.unwrap_or(0));
    Ok(Settings { values, address, preferred_port: None })
}
