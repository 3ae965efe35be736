//! Starts to keep a session on this machine, as it is opened.

use crate::kept_sessions::new_host_record;
use crate::store::{HostRecord, SessionStore};
use crate::{network::Network, runtime::Runtime, services::link::LinkParameters};
use anyhow::Result;
use madake_registry::{Graph, TransportName};
use madake_signing::Digest;
use madake_world::store::Store;
use std::path::PathBuf;

/// How this home stands to a session. Only a host's home keeps the key.
pub(crate) enum Role {
    Guest,
    /// The host of a new session, which is made of these files.
    Founder(Vec<PathBuf>),
    /// The host of a session that is being resumed.
    Resumer(Box<HostRecord>),
}

/// Opens the store of the session whose bundle is `session`, keeps the bundles of `graph`, and offers
/// the `store` service. It does nothing if the setting `store.keep` is false.
pub(crate) fn start(
    runtime: &mut Runtime,
    graph: &Graph,
    session: Digest,
    parameters: &LinkParameters,
    role: Role,
    network: &Network,
) -> Result<()> {
    if !runtime.host().setting("store.keep")?.unwrap_or(true) {
        return Ok(());
    }
    let transport = parameters.transport.clone();
    let key = parameters.key;
    let network = network.clone();
    let title =
        graph.get(session).map(|node| node.signed.name().short().to_owned()).unwrap_or_default();
    let mut roots = vec![session];
    if let Some(TransportName::Other(_, digest)) = transport {
        roots.push(digest);
    }
    let nodes = graph.closure(&roots);
    let bundles =
        Vec::from_iter(nodes.iter().filter_map(|node| Some(node.fetched.as_ref()?.bundle.clone())));
    let digests = nodes.iter().map(|node| node.signed.digest()).collect();
    let opened = runtime.in_background(move |shared| {
        let home = &shared.loader.home;
        let mut record = match role {
            Role::Guest => None,
            Role::Founder(paths) => {
                let sources = paths
                    .iter()
                    .filter_map(|path| path.canonicalize().ok())
                    .map(|path| Digest::of(path.as_os_str().as_encoded_bytes()));
                Some(new_host_record(home, &title, session, key, sources.collect()))
            }
            Role::Resumer(record) => Some(*record),
        };
        if let Some(record) = &mut record {
            record.transport = transport.map(|name| name.to_string());
            record.lan = network.lan;
            record.port = network.port.or(record.port);
            record.advertise = network.advertise.map(|host| host.to_string());
        }
        let mut opened = SessionStore::open(home, session, key, record)?;
        opened.session_bundles = digests;
        for bundle in &bundles {
            opened.store.keep_bundle(bundle);
        }
        home.expire_guest_copies();
        Ok(opened)
    })?;
    let _ = runtime.shared.store.set(opened.store.clone());
    runtime.adopt("store", |host| host.offer::<Store>().map(|()| opened))?;
    Ok(())
}
