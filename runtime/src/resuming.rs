//! Bringing back a session that this home has hosted, with its work and its link.

use crate::relay_choice::RelayChoice;
use crate::runtime::{Runtime, SessionContext};
use crate::services::link::LinkParameters;
use crate::session_loading::{SessionSources, session_runtime};
use crate::store::{HostRecord, restore_bundles};
use crate::{
    keeping::SessionOrigin, network::Network, options::Options, session::Session,
    session_keys::SessionKeys, source::Source, window,
};
use anyhow::{Context, Result, ensure};
use madake_kit::RELAY_PREFIX;
use madake_registry::{Cache, Fetched, Link, TransportName};
use madake_signing::Digest;
use std::net::{Ipv4Addr, SocketAddr};
use url::Url;

impl Session {
    /// Reopens the kept session with this name, or else the last one that this home has hosted.
    ///
    /// Unless [`Options::network`] says otherwise, it listens where it did before, so that its
    /// [`link`](Self::link) is the same. If it cannot, the user is warned.
    pub fn resume(name: Option<&str>, options: &Options) -> Result<Self> {
        let mut options = options.clone();
        let (runtime, sources, old_link) = set_up(name, &mut options)
            .inspect_err(|error| window::show_error_in_new_window(error, &options))?;
        let mut session = Self::start(runtime, sources, &options)?;
        if let Some(old) = old_link {
            warn_if_moved(&mut session, &old)?;
        }
        Ok(session)
    }
}

/// Also returns the session's old link, and sets the network options that lead there.
fn set_up(
    name: Option<&str>,
    options: &mut Options,
) -> Result<(Runtime, SessionSources, Option<Link>)> {
    let record = find_record(name, options)?;
    let keys = match record.owner()? {
        Some(secret) => SessionKeys::of_owner(secret).with_kept(&options.home, record.digest)?,
        None => SessionKeys::without_owner(record.key()?),
    };
    let key = keys.first;
    let old_link = record.link();
    options.network = network_as_before(&record, old_link.as_ref(), options.network.clone());
    let chosen_ports = record.port.map(|port| [port; 2]);
    let preferred_ports = chosen_ports.or(old_link.as_ref().and_then(ports_of));
    let mut runtime = session_runtime(
        options,
        &SessionContext { keys: keys.clone(), link: None, preferred_ports },
    )?;

    let digest = record.digest;
    let transport = record.transport.as_deref().map(str::parse::<TransportName>).transpose()?;
    let (bundle, transport) = runtime.in_background(move |shared| {
        let cache = shared.loader.home.cache_for(key);
        restore_bundles(shared.loader.home.sessions(), digest, &cache);
        let transport = match transport {
            None => None,
            Some(TransportName::Standard(name)) => Some(Source::Standard(name.to_string())),
            Some(TransportName::Other(_, digest)) => Some(kept_bundle(&cache, digest)?),
        };
        Ok((kept_bundle(&cache, digest)?, transport))
    })?;
    let mut relays = old_link.as_ref().map(|link| link.via.clone()).unwrap_or_default();
    relays.retain(|contact| contact.starts_with(RELAY_PREFIX));
    let parameters = LinkParameters {
        keys,
        via: relays,
        transport: None,
        is_new: true,
        is_public: key.is_none(),
    };
    let origin = SessionOrigin::Resumed(record.into());
    let relay = old_link
        .clone()
        .filter(|link| link.is_relayed)
        .map_or(RelayChoice::None, RelayChoice::Resume);
    Ok((runtime, SessionSources { bundle, transport, parameters, origin, relay }, old_link))
}

fn find_record(name: Option<&str>, options: &Options) -> Result<HostRecord> {
    let kept = match name {
        Some(name) => options.home.kept_session(name)?,
        None => {
            let last = options.home.kept_sessions().into_iter().find(|session| session.is_hosted);
            last.context("no session has been hosted here; `madake host FILE` starts one, and a guest opens the link again")?
        }
    };
    let name = &kept.name;
    ensure!(
        !kept.folder.is_being_hosted(),
        "{name} is running already; join it by its link, or leave it first"
    );
    HostRecord::read(&kept.folder)?.with_context(|| {
        format!("{name} is a guest's copy, which only its link can unseal; open that link")
    })
}

fn kept_bundle(cache: &Cache, digest: Digest) -> Result<Source> {
    let bundle = cache.find(digest).context("the session's kept bundle is damaged or missing; open the link of a participant who has the session")?;
    let url = Url::from_file_path(cache.path(digest))
        .ok()
        .context("the cache's folder must be absolute")?;
    Ok(Source::Packed(Fetched::at(url, bundle)))
}

/// The TCP port and the UDP port that a link leads to.
fn ports_of(link: &Link) -> Option<[u16; 2]> {
    let contact = link.via.iter().find_map(|contact| contact.parse::<SocketAddr>().ok());
    let tcp = if link.is_relayed { contact?.port() } else { link.url.port_or_known_default()? };
    Some([tcp, contact.map_or(tcp, |address| address.port())])
}

/// The network options that give a session its old link, unless the user has `chosen` an address.
fn network_as_before(record: &HostRecord, link: Option<&Link>, chosen: Network) -> Network {
    if chosen.lan || chosen.interface.is_some() || chosen.advertise.is_some() {
        return chosen;
    }
    let advertise = record.advertise.as_deref().and_then(|host| url::Host::parse(host).ok());
    let forwarded_port =
        link.and_then(ports_of).filter(|_| advertise.is_some()).map(|[tcp, _]| tcp);
    let port = chosen.port.or(forwarded_port);
    let before = Network {
        lan: record.lan,
        interface: link.and_then(HostRecord::address_of),
        port,
        advertise,
    };
    let elsewhere = Network { interface: None, ..before.clone() };
    let offline = Network { interface: Some(Ipv4Addr::LOCALHOST.into()), ..before.clone() };
    [before, elsewhere]
        .into_iter()
        .find(|network| network.choose_interface(&[]).is_ok())
        .unwrap_or(offline)
}

fn warn_if_moved(session: &mut Session, old: &Link) -> Result<()> {
    let new: Link = session.link()?.parse()?;
    if (&new.url, ports_of(&new)) != (&old.url, ports_of(old)) {
        session.runtime().messenger().warn(format!(
            "the session is no longer at {}, because that address or port is not to be had or was not asked for; send the others its new link",
            old.url.authority()
        ));
    }
    Ok(())
}
