//! Loads a session's bundle, its transport and the modules that go with them.

use crate::options::{Options, View};
use crate::relay_choice::{RELAY_SETTING, RelayChoice};
use crate::relay_content::RelayedContent;
use crate::runtime::{Runtime, SessionContext, gather_settings};
use crate::services::link::{LinkParameters, LinkService, PreparedLink};
use crate::{drafts::login_name, loader::Prepared, locking::lock, source::Source, standard};
use crate::{
    gateway_offers, keeping, keeping::SessionOrigin, network, roaming, store::restore_bundles,
};
use crate::{relay_announcements, services::relay_path};
use anyhow::{Result, anyhow, ensure};
use madake_module::{Interface, ModuleId};
use madake_registry::{Node, TransportName};
use madake_signing::Digest;
use madake_world::relays::{Courier, Relays};
use madake_world::{blobs::Blobs, environment::Environment};
use madake_world::{tracker::Tracker, tracking::Tracking, transport::Transport};
use std::net::IpAddr;
use tracing::debug;

/// What a session is made of.
pub(crate) struct SessionSources {
    pub(crate) bundle: Source,
    /// The transport, unless it is the default one or the bundle's own.
    pub(crate) transport: Option<Source>,
    pub(crate) parameters: LinkParameters,
    pub(crate) origin: SessionOrigin,
    pub(crate) relay: RelayChoice,
}

/// A session whose modules have started.
pub(crate) struct LoadedSession {
    /// The `owner/name` of the session's bundle.
    pub(crate) name: String,
    /// The module that stands for the session's bundle. The session has ended when this stops.
    pub(crate) root: ModuleId,
}

/// A runtime with the settings of a participant in a session.
pub(crate) fn session_runtime(options: &Options, context: &SessionContext<'_>) -> Result<Runtime> {
    let contacts = context.link.map_or(&[][..], |link| &link.via);
    let mut settings = gather_settings(options, contacts)?;
    let values = &mut settings.values;
    let any_free = || network::free_port(settings.address.ip()).map(|port| [port; 2]);
    if options.network.port.is_none()
        && let Some([tcp, udp]) = context.preferred_ports.or_else(any_free)
    {
        settings.preferred_port = Some(tcp);
        values.insert("udp.preferred_port".into(), udp.to_string());
    }
    if !options.settings.contains_key("viewer.window") {
        values.insert("viewer.window".into(), (options.view == View::Window).to_string());
    }
    values.entry("channels.name".into()).or_insert_with(login_name);
    if matches!(options.view, View::Window | View::Headset) {
        values.entry("environment.avatar".into()).or_insert("madake/avatar".into());
    }
    if values.get("environment.avatar").is_some_and(|avatar| avatar == "none") {
        values.remove("environment.avatar");
    }
    Runtime::new(options, settings, context)
}

/// Fetches, approves and starts a session, and [`Options::modules`] with it. No module of the session has
/// run yet when this returns, so they all see the session from its first event.
pub(crate) fn load(
    runtime: &mut Runtime,
    SessionSources { bundle, transport, mut parameters, origin, relay }: SessionSources,
    options: &Options,
) -> Result<LoadedSession> {
    // A participant with a fixed port is there to be reached, so it may be any link's contact.
    let serves_at_once = matches!(bundle, Source::Packed(_)) || options.network.port.is_some();
    let linked_digest = if let Source::Link(link) = &bundle { link.digest } else { None };
    if let Some(digest) = linked_digest {
        restore_kept_bundles(runtime, digest)?;
    }
    let names_transport = transport.is_some();
    if let Some(Source::Standard(name)) = &transport {
        fetch_through_relays_of(runtime, name, &parameters.via)?;
    }
    let mut sources = vec![bundle];
    sources.extend(transport);
    sources.extend(["madake/chat", "madake/voice"].map(|name| Source::Standard(name.into())));
    for module in &options.modules {
        sources.push(Source::typed(module)?);
    }
    let shared = runtime.shared.clone();
    let Prepared { graph, roots, .. } = runtime.prepare(sources).map_err(|error| {
        match shared.loader.fallback.relay_error.get() {
            Some(why) => anyhow!("cannot get the session: {why}; ask for a fresh link"),
            None => error,
        }
    })?;

    let session = roots[0].digest;
    let needed = graph.closure(&[session]);
    let name = needed[0].signed.name().to_string();
    ensure!(
        needed.iter().any(|node| offers::<Environment>(node)),
        r#"{name} is a module and not a session; bring it into one with {{"do":"add"}}, or try it with `madake host DIR`"#
    );
    if names_transport && let Some(node) = roots.get(1).and_then(|root| graph.get(root.digest)) {
        let name = node.signed.name();
        ensure!(
            offers::<Transport>(node),
            "{name} is no transport; it does not offer {}",
            Transport::NAME
        );
    }
    let transport = needed.iter().find(|node| offers::<Transport>(node));
    parameters.transport = transport.and_then(|node| name_in_links(node));
    debug!(
        session = name,
        transport = transport.map(|node| node.signed.name().as_str()),
        has_key = parameters.keys.first.is_some(),
        is_new = parameters.is_new,
        "starting the session"
    );
    if linked_digest.is_none() {
        restore_kept_bundles(runtime, session)?;
    }
    let mut whole = vec![session];
    if let Some(TransportName::Other(_, digest)) = parameters.transport {
        whole.push(digest);
    }
    let nodes = graph.closure(&whole);
    let bundles: Vec<_> =
        nodes.iter().filter_map(|node| Some(node.fetched.as_ref()?.bundle.clone())).collect();
    // The setting was needed before there was a kernel, and must not be reported as unread.
    runtime.host().setting::<String>(RELAY_SETTING)?;
    relay_path::start(
        runtime,
        RelayedContent { session, key: parameters.keys.first, bundles: bundles.clone() },
        relay,
        options.network.interface.is_some(),
    )?;
    keeping::start(runtime, &graph, session, &bundles, &parameters, origin, &options.network)?;
    lock(&shared.loader.session_graph).clone_from(&graph);
    let prepared = runtime.in_background({
        let graph = graph.clone();
        let node = needed[0].clone();
        let parameters = parameters.clone();
        move |shared| Ok(PreparedLink::read(shared, &graph, &node, &parameters, serves_at_once))
    })?;

    // A session with no key is announced only if it is public: whoever has its bundle could recognise
    // the announcement, and join.
    let may_be_announced = parameters.keys.first.is_some() || parameters.is_public;
    let contacts = parameters.via.clone();
    let transport_plan = transport.and_then(|node| roots[0].plan.of_member(node.signed.digest()));
    runtime.adopt("link", |host| {
        LinkService::start(host, shared.clone(), graph.clone(), session, parameters, prepared)
    })?;
    let started = roots.iter().map(|root| shared.start(&mut runtime.kernel, &graph, root));
    let root = started.collect::<Result<Vec<_>>>()?[0];
    if let Ok(blobs) = runtime.service::<Blobs>() {
        let _ = shared.loader.fallback.peer_finder.set(blobs.finder()?);
        shared.loader.fetch_policy.prefer_peers_when_slow();
    }
    load_implied_modules(runtime, may_be_announced)?;
    if let Some(plan) = transport_plan {
        gateway_offers::start(runtime, plan)?;
    }
    relay_announcements::start(runtime)?;
    roaming::start(runtime, &options.network, contacts)?;
    Ok(LoadedSession { name, root })
}

fn restore_kept_bundles(runtime: &mut Runtime, session: Digest) -> Result<()> {
    runtime.in_background(move |shared| {
        let home = &shared.loader.home;
        restore_bundles(home.sessions(), session, &home.cache_for(shared.loader.key));
        Ok(())
    })
}

/// Loads the standard modules that the running ones call for: tracking, partitioning and discovery.
fn load_implied_modules(runtime: &mut Runtime, may_be_announced: bool) -> Result<()> {
    if runtime.service::<Tracker>().is_ok() && runtime.service::<Tracking>().is_err() {
        runtime.load_standard("madake/tracking")?;
    }
    let is_relayed = runtime.service::<Relays>().is_ok();
    if is_relayed {
        runtime.load_standard("madake/partition")?;
    }
    let interface = runtime.host().setting::<IpAddr>("udp.interface")?;
    let can_announce = interface.is_none_or(|ip| ip.is_ipv4()) && !is_relayed && may_be_announced;
    if runtime.host().setting("discovery.announce")?.unwrap_or(can_announce)
        && let Err(error) = runtime.load_standard("madake/discovery")
    {
        runtime.messenger().warn(format!("the session works, but is not announced: {error:#}"));
    }
    Ok(())
}

fn offers<I: Interface>(node: &Node) -> bool {
    node.signed.manifest().offers(I::NAME)
}

/// How a link names `transport`. The default transport needs no name.
fn name_in_links(transport: &Node) -> Option<TransportName> {
    let name = transport.signed.name().clone();
    match transport.fetched {
        Some(_) => Some(TransportName::Other(name, transport.signed.digest())),
        None => (name.as_str() != "madake/auto").then_some(TransportName::Standard(name)),
    }
}

/// Starts the standard `transport` early, if it can bring the session's bundle through `relays`.
fn fetch_through_relays_of(
    runtime: &mut Runtime,
    transport: &str,
    relays: &[String],
) -> Result<()> {
    if standard::offering(Courier::NAME).any(|module| module.name().as_str() == transport) {
        let provider = runtime.load_standard(transport)?;
        let relays = relays.iter().map(|relay| relay.as_str().into()).collect();
        let finder = runtime.host().service_of::<Courier>(provider)?.finder(relays)?;
        let _ = runtime.shared.loader.fallback.relay_finder.set(finder);
    }
    Ok(())
}
