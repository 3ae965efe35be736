//! Starts to keep a session on this machine, as it is opened.

use crate::kept_sessions::new_host_record;
use crate::store::{HostRecord, SessionStore};
use crate::{network::Network, runtime::Runtime, services::link::LinkParameters};
use anyhow::Result;
use madake_kit::ChatStore;
use madake_registry::{Bundle, Graph};
use madake_signing::Digest;
use madake_world::store::Store;
use std::path::PathBuf;

/// How a session came to this home. Only a host's home keeps the key.
pub(crate) enum SessionOrigin {
    Joined,
    /// A new session is hosted here, and is made of these files.
    Created(Vec<PathBuf>),
    Resumed(Box<HostRecord>),
}

/// Opens the store of the session whose bundle is `session`, keeps its own `bundles`, and offers
/// the `store` service. It does nothing if the setting `store.keep` is false.
pub(crate) fn start(
    runtime: &mut Runtime,
    graph: &Graph,
    session: Digest,
    bundles: &[Bundle],
    parameters: &LinkParameters,
    origin: SessionOrigin,
    network: &Network,
) -> Result<()> {
    if !runtime.host().setting("store.keep")?.unwrap_or(true) {
        return Ok(());
    }
    let transport = parameters.transport.clone();
    let key = parameters.keys.first;
    let owner_secret = parameters.keys.owner_secret();
    let network = network.clone();
    let title =
        graph.get(session).map(|node| node.signed.name().short().to_owned()).unwrap_or_default();
    let bundles = bundles.to_vec();
    let opened = runtime.in_background(move |shared| {
        let home = &shared.loader.home;
        let mut record = match origin {
            SessionOrigin::Joined => None,
            SessionOrigin::Created(paths) => {
                let sources = paths
                    .iter()
                    .filter_map(|path| dunce::canonicalize(path).ok())
                    .map(|path| Digest::of(path.as_os_str().as_encoded_bytes()));
                Some(new_host_record(home, &title, session, key, sources.collect()))
            }
            SessionOrigin::Resumed(record) => Some(*record),
        };
        if let Some(record) = &mut record {
            record.set_owner(owner_secret);
            record.transport = transport.map(|name| name.to_string());
            record.lan = network.lan;
            record.port = network.port.or(record.port);
            record.advertise = network.advertise.map(|host| host.to_string());
        }
        let mut opened = SessionStore::open(home, session, key, record)?;
        opened.session_bundles = bundles.iter().map(|bundle| bundle.signed().digest()).collect();
        for bundle in &bundles {
            opened.store.keep_bundle(bundle);
        }
        home.expire_guest_copies();
        Ok(opened)
    })?;
    let _ = runtime.shared.store.set(opened.store.clone());
    runtime.adopt("store", |host| {
        host.offer::<Store>()?;
        host.offer::<ChatStore>()?;
        Ok(opened)
    })?;
    Ok(())
}
