//! `open`, and the life of a session, which `host` and `demo` share.

use super::{lookup, window};
use crate::arguments::SessionOptions;
use crate::runtime::{Options, Runtime};
use crate::services::{link, link::Admission};
use crate::terminal::{Terminal, lock};
use crate::{MainThread, drafts::login, loader::Prepared, network, source::Source, standard};
use anyhow::{Result, anyhow, ensure};
use madake_files::FileKind;
use madake_module::{Interface, ModuleId, Time};
use madake_registry::{Link, Node, SessionKey, TransportName};
use madake_world::relays::{Courier, Relays};
use madake_world::{
    blobs::Blobs, environment::Environment, link::Link as LinkService, tracker::Tracker,
    tracking::Tracking, transport::Transport, viewer::Viewer,
};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

const LONGEST_JOIN: Duration = Duration::from_secs(5);

pub(super) fn open(
    text: &str,
    options: SessionOptions,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<()> {
    let session = join(text, options, terminal, main_thread)?;
    terminal.say(format!("Opened {}. Press Ctrl-C to leave.", session.name));
    session.run()
}

pub(super) fn join(
    text: &str,
    options: SessionOptions,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<Session> {
    let find = || {
        let mut link = lookup::link(text, &options.local, terminal, main_thread.clone())?;
        link.via = network::contacts_of(&link, terminal);
        // A file that says nothing of other participants starts a private session.
        let is_new = link.url.scheme() == "file" && link.key.is_none() && link.via.is_empty();
        if is_new {
            link.key = Some(SessionKey::generate()?);
        }
        let admission = Admission {
            key: link.key,
            via: link.via.clone(),
            transport: None,
            is_new,
            is_public: link.is_public && link.url.scheme() != "file",
        };
        let runtime =
            runtime(&options, link.key, Some(link.clone()), terminal, main_thread.clone())?;
        anyhow::Ok((Source::transport_of(&link)?, link, admission, runtime))
    };
    let (transport, link, admission, runtime) = find().inspect_err(|error| {
        if window::is_only_voice(&options, terminal) {
            window::report_early(error, terminal, main_thread.clone());
        }
    })?;
    Session::enter(runtime, Source::Link(link), transport, admission, options)
}

/// A runtime with the settings that the options stand for.
pub(super) fn runtime(
    options: &SessionOptions,
    key: Option<SessionKey>,
    link: Option<Link>,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<Runtime> {
    let port = options.port.unwrap_or(0);
    let given = [
        ("channels.name", options.name.clone()),
        ("udp.port", options.port.map(|port| port.to_string())),
        ("viewer.window", Some((!options.headless).to_string())),
        ("viewer.size", options.size.map(|size| size.to_string())),
        ("environment.avatar", options.avatar.clone()),
        ("viewer.stereo", options.stereo.map(|stereo| stereo.to_string())),
        ("viewer.ipd", options.ipd.map(|ipd| ipd.to_string())),
        ("udp.impair", options.impair.map(|faults| faults.to_string())),
        ("asa.method", options.sync.map(|method| method.to_string())),
        ("environment.lag", options.lag.map(|lag| lag.to_string())),
        ("record.file", options.record.clone()),
    ];
    let given = given.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    let contacts = link.as_ref().map_or(&[][..], |link| &link.via);
    let mut local = Options::local(&options.reach(), contacts, given.collect())?;
    local.settings.entry("channels.name".into()).or_insert_with(login);
    if options.is_watched() {
        local.settings.entry("environment.avatar".into()).or_insert("madake/avatar".into());
    }
    local
        .settings
        .retain(|key, value| (key.as_str(), value.as_str()) != ("environment.avatar", "none"));
    network::check_advertised(options.advertise.as_ref(), local.address.ip())?;
    let (untrusted, address) =
        (options.untrusted.unwrap_or_default(), (local.address.ip(), port).into());
    Runtime::new(
        Options {
            untrusted,
            key,
            link,
            address,
            advertised: options.advertise.clone(),
            reports_modules: options.is_scripted(terminal.json),
            ..local
        },
        terminal,
        main_thread,
    )
}

fn offers<I: Interface>(node: &Node) -> bool {
    node.signed.manifest().offers(I::NAME)
}

/// The usual transport needs none.
fn name_in_links(transport: &Node) -> Option<TransportName> {
    let name = transport.signed.name().clone();
    match transport.fetched {
        Some(_) => Some(TransportName::Other(name, transport.signed.digest())),
        None => (name.as_str() != "madake/auto").then_some(TransportName::Standard(name)),
    }
}

/// Starts a standard transport early, if it can bring the session's bundle.
fn summon_courier(runtime: &mut Runtime, transport: &str, via: &[String]) -> Result<()> {
    if standard::offering(Courier::NAME).any(|module| module.name().as_str() == transport) {
        let provider = runtime.load_standard(transport)?;
        let contacts = via.iter().map(|contact| contact.as_str().into()).collect();
        let finder = runtime.host.service_of::<Courier>(provider)?.finder(contacts)?;
        let _ = runtime.shared.loader.fallback.courier.set(finder);
    }
    Ok(())
}

fn report(runtime: &mut Runtime, options: &SessionOptions, error: &anyhow::Error) {
    if window::is_only_voice(options, &runtime.shared.terminal) {
        window::report(runtime, error);
    }
}

/// The standard modules read theirs as they start. Other people's may come later.
fn warn_of_unread_settings(runtime: &Runtime, options: &SessionOptions) {
    let keys = options.local.settings.iter().map(|(key, _)| key);
    for key in keys.filter(|key| !key.contains('/') && runtime.kernel.is_unread(key)) {
        runtime.shared.terminal.warn(format!(
            "--set {key} has no effect; check its spelling, and that its module is in this session"
        ));
    }
}

pub(super) struct Session {
    pub(super) runtime: Runtime,
    pub(super) options: SessionOptions,
    name: String,
    root: ModuleId,
    began: Time,
}

impl Session {
    /// Opens any window, and then loads the session's bundle and the modules that the options ask
    /// for. Those have not run yet when this returns, so they all see the session from its first event.
    pub(super) fn enter(
        mut runtime: Runtime,
        source: Source,
        transport: Option<Source>,
        admission: Admission,
        options: SessionOptions,
    ) -> Result<Self> {
        if let Some(path) = &options.screenshot {
            // The picture is taken at the end, when it would be too late to choose another name.
            FileKind::PNG.check(path.as_ref())?;
        }
        if options.is_watched() || options.screenshot.is_some() {
            window::open(&mut runtime)?;
        }
        let loaded = Self::load(&mut runtime, source, transport, admission, &options);
        let (name, root) = loaded.inspect_err(|error| report(&mut runtime, &options, error))?;
        warn_of_unread_settings(&runtime, &options);
        Ok(Self { began: runtime.kernel.now(), runtime, options, name, root })
    }

    /// Returns the session's name and module.
    fn load(
        runtime: &mut Runtime,
        source: Source,
        transport: Option<Source>,
        mut admission: Admission,
        options: &SessionOptions,
    ) -> Result<(String, ModuleId)> {
        let terminal = runtime.shared.terminal.clone();
        let optional = [
            ("madake/control", options.is_scripted(terminal.json)),
            ("madake/record", options.record.is_some()),
        ];
        let has_transport = transport.is_some();
        if let Some(Source::Standard(name)) = &transport {
            summon_courier(runtime, name, &admission.via)?;
        }
        let mut sources: Vec<_> = [source].into_iter().chain(transport).collect();
        sources.extend(
            optional
                .iter()
                .filter(|(_, wanted)| *wanted)
                .map(|(name, _)| Source::Standard((*name).into())),
        );
        sources.extend(
            options.modules.iter().map(|text| Source::typed(text)).collect::<Result<Vec<_>>>()?,
        );
        let prepared = runtime.in_background(|shared| shared.prepare(sources));
        let excuse = runtime.shared.loader.fallback.excuse.get();
        let Prepared { graph, roots, .. } = prepared.map_err(|error| {
            excuse
                .map_or(error, |why| anyhow!("cannot get the session: {why}; ask for a fresh link"))
        })?;

        let (session, shared) = (roots[0].0, runtime.shared.clone());
        let needed = graph.closure(&[session]);
        let name = needed[0].signed.name().to_string();
        ensure!(
            needed.iter().any(|node| offers::<Environment>(node)),
            r#"{name} is a module and not a session; bring it into one with {{"do":"add"}}, or try it with `madake host DIR`"#
        );
        if let Some(node) = roots.get(1).filter(|_| has_transport).and_then(|it| graph.get(it.0)) {
            let name = node.signed.name();
            ensure!(
                offers::<Transport>(node),
                "{name} is no transport; it does not offer {}",
                Transport::NAME
            );
        }
        let carrier = needed.iter().find(|node| offers::<Transport>(node));
        admission.transport = carrier.and_then(|node| name_in_links(node));
        lock(&shared.loader.base).clone_from(&graph);
        // Whoever has the bundle of a session with no key would know it by its announcement.
        let may_be_heard = admission.key.is_some() || admission.is_public;
        runtime.kernel.adopt("link", |host| {
            host.offer::<LinkService>()?;
            let graph = graph.clone();
            Ok(link::Service { host, shared: shared.clone(), graph, session, admission })
        })?;
        let started = roots.iter().map(|root| shared.start(&mut runtime.kernel, &graph, root));
        let root = started.collect::<Result<Vec<_>>>()?[0];
        if let Ok(blobs) = runtime.service::<Blobs>() {
            let _ = shared.loader.fallback.finder.set(blobs.finder()?);
        }
        if runtime.service::<Tracker>().is_ok() && runtime.service::<Tracking>().is_err() {
            runtime.load_standard("madake/tracking")?;
        }
        let is_relayed = runtime.service::<Relays>().is_ok();
        if is_relayed {
            runtime.load_standard("madake/partition")?;
        }
        let interface = runtime.host.setting::<IpAddr>("udp.interface")?;
        let can_announce = interface.is_none_or(|ip| ip.is_ipv4()) && !is_relayed && may_be_heard;
        if runtime.host.setting("discovery.announce")?.unwrap_or(can_announce)
            && let Err(error) = runtime.load_standard("madake/discovery")
        {
            terminal.warn(format!("the session works, but is not announced: {error:#}"));
        }
        Ok((name, root))
    }

    pub(super) fn age(&self) -> Duration {
        self.runtime.kernel.now().since(self.began)
    }

    /// Runs until this participant has the present state, or should have had it.
    pub(super) fn await_state(&mut self) -> Result<()> {
        let (environment, limit) =
            (self.runtime.service::<Environment>()?, self.runtime.kernel.now() + LONGEST_JOIN);
        Ok(self.runtime.run_until(Some(limit), |runtime| {
            (environment.has_joined() != Ok(false) || runtime.kernel.now() >= limit).then_some(())
        })?)
    }

    /// Runs until the user leaves or the time is up, and then takes the screenshot.
    pub(super) fn run(mut self) -> Result<()> {
        let (root, deadline) =
            (self.root, self.options.duration.map(|duration| self.began + duration));
        // Being interrupted is the ordinary way out.
        let _ = self.runtime.run_until(deadline, |Runtime { kernel, .. }| {
            (!kernel.is_running(root) || deadline.is_some_and(|time| kernel.now() >= time))
                .then_some(())
        });
        if !self.runtime.kernel.is_running(root) {
            let error =
                anyhow!("the session has ended, because a module that it needs has stopped");
            report(&mut self.runtime, &self.options, &error);
            return Err(error);
        }
        if let Some(path) = self.options.screenshot.take() {
            // A session that was left at once has had no time to put its objects in place.
            self.await_state()?;
            let viewer: Viewer = self.runtime.service()?;
            self.runtime.wait_for(|reply| viewer.screenshot(path.as_str().into(), reply))?;
        }
        Ok(())
    }
}
