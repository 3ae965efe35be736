//! The `link` service, which tells modules about the session that this participant has opened.

use super::bundles::archive_of;
use crate::{fallback::relay_label, locking::lock, pool::JobKind, rejection::to_module_error};
use crate::{key_renewal::KeyRenewal, session_keys::SessionKeys};
use crate::{
    saving,
    shared::{RelayedLink, SharedState},
};
use madake_contents::{key_chain_of, with_role};
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Error, Host, NodeId, Place, Reply, Result, Ticket};
use madake_registry::{Cache, Fetched, Graph, Link, Node, TransportName};
use madake_signing::Digest;
use madake_world::bundles::Archive;
use madake_world::directory::Description;
use madake_world::link::{Invitation, LinkProvider, Listing};
use madake_world::relays::{Courier, Label};
use madake_world::roles::{Keyring, Role};
use madake_world::{cells::Grid, transport::Transport};
use std::{net::SocketAddr, path::PathBuf, sync::Arc};
use url::Url;

/// A link names this many of the contacts by which its maker came, so that it outlives its maker.
const MAX_INHERITED_CONTACTS: usize = 3;

/// What a link says besides where the bundle is.
#[derive(Clone)]
pub(crate) struct LinkParameters {
    pub(crate) keys: SessionKeys,
    pub(crate) via: Vec<String>,
    pub(crate) transport: Option<TransportName>,
    /// Whether this participant is the host, and so waits for nobody.
    pub(crate) is_new: bool,
    /// Whether strangers may be told of the session. Only its host's choice makes it so.
    pub(crate) is_public: bool,
}

pub(crate) struct LinkService {
    host: Host<Self>,
    shared: Arc<SharedState>,
    graph: Graph,
    session: Digest,
    parameters: LinkParameters,
    renewal: Arc<KeyRenewal>,
    listings: Result<RVec<Listing>>,
    /// Lets `share` reply at once until the session first runs.
    served_at_start: Option<Result<ServedSession>>,
    /// The callback that runs [`Self::finish_shares`].
    share_callback: NodeId,
    has_given_link: bool,
    /// The files that a renewal is sealing again. A relay transport keeps the old ones open until it has them.
    resealed: Option<Ticket<Vec<(Label, PathBuf)>>>,
    /// The calls of `share` that wait for a worker to put the bundles in the cache.
    pending_shares: Vec<(Ticket<ServedSession>, Option<Role>, Reply<RString>)>,
}

/// The outcome of the disk work that the service needs before it starts.
pub(crate) struct PreparedLink {
    listings: Result<RVec<Listing>>,
    served: Option<Result<ServedSession>>,
}

impl PreparedLink {
    /// Reads the session's objects. With `serves_at_once` it also begins to serve, so that a host has
    /// its link before any module runs. It uses the disk.
    pub(crate) fn read(
        shared: &SharedState,
        graph: &Graph,
        session: &Node,
        parameters: &LinkParameters,
        serves_at_once: bool,
    ) -> Self {
        // The gateway may begin to serve this on the kernel's thread. If it fails here, it does so there too.
        let _ = shared.sharing.reseal_all(&[session.signed.digest()]);
        let serve = || serve_session(shared, graph, session.signed.digest(), parameters);
        Self {
            listings: read_listings(shared, session),
            served: serves_at_once.then(|| serve().map_err(to_module_error)),
        }
    }
}

/// A session whose bundles the HTTP server is serving.
#[derive(Clone)]
struct ServedSession {
    url: Url,
    /// The cached file of each bundle, by the label under which a relay's clients ask for it.
    files: Vec<(Label, PathBuf)>,
}

impl LinkService {
    pub(crate) fn start(
        host: Host<Self>,
        shared: Arc<SharedState>,
        graph: Graph,
        session: Digest,
        parameters: LinkParameters,
        prepared: PreparedLink,
    ) -> Result<Self> {
        host.offer::<madake_world::link::Link>()?;
        let share_callback = host.add_callback("share", Place::Root, Self::finish_shares)?;
        host.wake(share_callback);
        let keyring = parameters.keys.newest.clone();
        let renewal = Arc::new(KeyRenewal {
            file: shared
                .store
                .get()
                .and_then(|_| parameters.keys.file(&shared.loader.home, session)),
            session_bundles: graph
                .closure(&[session])
                .iter()
                .map(|node| node.signed.digest())
                .collect(),
            sealed_generation: keyring.as_ref().map_or(0, |keyring| keyring.generation).into(),
            keyring: keyring.into(),
        });
        Ok(Self {
            host,
            shared,
            graph,
            session,
            parameters,
            renewal,
            listings: prepared.listings,
            served_at_start: prepared.served,
            share_callback,
            has_given_link: false,
            resealed: None,
            pending_shares: Vec::new(),
        })
    }

    fn node(&self) -> Result<&Node> {
        self.graph.get(self.session).ok_or("the session was not resolved".into())
    }

    fn finish_shares(&mut self) -> Result<()> {
        // A later `share` serves afresh, in case the bundle has gone from the cache.
        self.served_at_start = None;
        if let Some(files) = self.resealed.as_ref().and_then(Ticket::redeem) {
            self.resealed = None;
            if self.has_given_link {
                self.serve_through_relays(files.unwrap_or_default())?;
            }
        }
        for (ticket, role, reply) in std::mem::take(&mut self.pending_shares) {
            match ticket.redeem() {
                Some(served) => reply.send(served.and_then(|served| self.link_to(served, role))),
                None => self.pending_shares.push((ticket, role, reply)),
            }
        }
        Ok(())
    }

    fn serve_through_relays(&self, files: Vec<(Label, PathBuf)>) -> Result<()> {
        let Some(courier) = self.host.find::<Courier>() else { return Ok(()) };
        for (label, path) in files {
            courier.serve(&label, path.to_string_lossy().as_ref().into())?;
        }
        Ok(())
    }

    /// Has any relay transport serve the bundles too, and writes the link.
    fn link_to(
        &mut self,
        ServedSession { url, files }: ServedSession,
        role: Option<Role>,
    ) -> Result<RString> {
        let LinkParameters { keys, transport, is_public, .. } = self.parameters.clone();
        let key = keys.first;
        if !self.has_given_link {
            self.serve_through_relays(files)?;
            self.has_given_link = true;
        }
        if key.is_none() && !is_public {
            self.host.warn("the link that you opened has no key, so neither has this one, and whoever has the session's bundle can join; for a private session, save it and open the file");
        }
        let mut via = Vec::from_iter(self.shared.sharing.advertised());
        for provider in self.host.providers::<Transport>() {
            let contacts = self.host.service_of::<Transport>(provider)?.contacts()?;
            via.extend(contacts.into_iter().map(String::from));
        }
        let is_local = self.shared.sharing.interface().is_loopback();
        let is_alike = |contact: &&String| {
            contact
                .parse::<SocketAddr>()
                .is_ok_and(|address| address.ip().is_loopback() == is_local)
        };
        let inherited = self
            .parameters
            .via
            .iter()
            .filter(|contact| is_alike(contact) && !via.contains(contact));
        via.extend(Vec::from_iter(inherited.take(MAX_INHERITED_CONTACTS).cloned()));
        let mut link =
            Link { digest: Some(self.session), key, is_public, via, transport, ..Link::to(url) };
        if let Some(RelayedLink { url, via }) = &*lock(&self.shared.relayed_link) {
            link.is_relayed = true;
            link.url.clone_from(url);
            link.via = via.clone().unwrap_or(link.via);
        }
        let link = with_role(link, lock(&self.renewal.keyring).as_ref(), role)?;
        if let Some(store) = self.shared.store.get() {
            store.note_link(&link);
        }
        Ok(link.to_string().into())
    }
}

/// Serves the session's bundle, and that of its transport if it is no standard one. It uses the disk.
fn serve_session(
    shared: &SharedState,
    graph: &Graph,
    session: Digest,
    parameters: &LinkParameters,
) -> anyhow::Result<ServedSession> {
    let url = shared.sharing.serve_whole(graph, session)?;
    if let Some(TransportName::Other(_, digest)) = parameters.transport {
        shared.sharing.serve_whole(graph, digest)?;
    }
    let cache = shared.loader.home.cache_for(parameters.keys.first);
    Ok(ServedSession { url, files: labelled_files(&cache, graph, session) })
}

/// The cached files of a session and of its dependencies, each with its label. It uses the disk.
fn labelled_files(cache: &Cache, graph: &Graph, session: Digest) -> Vec<(Label, PathBuf)> {
    let nodes = graph.closure(&[session]);
    let digests =
        nodes.iter().filter(|node| node.fetched.is_some()).map(|node| node.signed.digest());
    digests.map(|digest| (relay_label(digest, cache.key), cache.path(digest))).collect()
}

/// The objects that the session's bundle lists, with their saved states. It reads the disk.
fn read_listings(shared: &SharedState, session: &Node) -> Result<RVec<Listing>> {
    let Fetched { bundle, base, .. } =
        session.fetched.as_ref().ok_or("the session has no bundle")?;
    let locate = |pin: &madake_signing::Pin| match base.join(&pin.url).map_err(Error::new)? {
        // Objects' modules come only by HTTP. This module was enclosed, and is in the cache.
        url if url.scheme() == "file" && base.scheme() == "file" => {
            shared.sharing.serve(pin.digest).map_err(to_module_error)
        }
        url => Ok(shared.loader.note_listed(&url)),
    };
    madake_contents::read_listings(bundle, |pin| locate(pin).map(String::from))
}

impl LinkProvider for LinkService {
    fn invitation(&mut self) -> Result<Invitation> {
        let LinkParameters { keys, mut via, is_new, is_public, .. } = self.parameters.clone();
        // A guest with no contact would take itself to be alone before the relay had answered.
        if let Some(RelayedLink { url, .. }) =
            lock(&self.shared.relayed_link).as_ref().filter(|_| via.is_empty() && !is_new)
        {
            via.push(url.origin().ascii_serialization());
        }
        let session = &self.node()?.signed;
        Ok(Invitation {
            digest: self.session.0,
            key: keys.first.map(|key| key.0).into(),
            keyring: lock(&self.renewal.keyring).clone().into(),
            contacts: via.into_iter().map(Into::into).collect(),
            is_new,
            public_name: is_public.then(|| session.name().as_str().into()).into(),
            grid: session.manifest().world.and_then(|world| Grid::new(world.cell)).into(),
        })
    }

    fn archive(&mut self) -> Result<Archive> {
        self.node().map(archive_of)
    }

    fn descriptions(&mut self) -> Result<RVec<Description>> {
        let listings = self.listings.as_ref().map_err(Error::clone)?;
        Ok(listings.iter().map(|listing| listing.description.clone()).collect())
    }

    fn take_objects(&mut self) -> Result<RVec<Listing>> {
        let listings = self.listings.as_mut().map_err(|error| error.clone())?;
        let take = |listing: &mut Listing| Listing {
            description: listing.description.clone(),
            state: std::mem::take(&mut listing.state),
            is_locked: listing.is_locked,
        };
        Ok(listings.iter_mut().map(take).collect())
    }

    fn share(&mut self, role: ROption<Role>, reply: Reply<RString>) -> Result<()> {
        let role = role.into_option();
        if let Some(served) = self.served_at_start.clone() {
            reply.send(served.and_then(|served| self.link_to(served, role)));
            return Ok(());
        }
        let shared = self.shared.clone();
        let graph = self.graph.clone();
        let session = self.session;
        let parameters = self.parameters.clone();
        let (served, ticket) = self.host.ticket(self.share_callback);
        let work = move || {
            served.send(
                serve_session(&shared, &graph, session, &parameters).map_err(to_module_error),
            );
        };
        self.shared.pool.submit(JobKind::Local, work)?;
        self.pending_shares.push((ticket, role, reply));
        Ok(())
    }

    fn renew(&mut self, keyring: Keyring, done: Reply<()>) -> Result<()> {
        let cache = self.shared.loader.home.cache_for(self.parameters.keys.first);
        *lock(&cache.newest_key) = Some(key_chain_of(&keyring));
        *lock(&self.renewal.keyring) = Some(keyring);
        let shared = self.shared.clone();
        let renewal = self.renewal.clone();
        let graph = self.graph.clone();
        let session = self.session;
        let (resealed, ticket) = self.host.ticket(self.share_callback);
        self.resealed = Some(ticket);
        let work = move || {
            renewal.run(&shared);
            resealed.send(Ok(labelled_files(&cache, &graph, session)));
            done.send(Ok(()));
        };
        Ok(self.shared.pool.submit(JobKind::Local, work)?)
    }

    fn end(&mut self, reason: RString) -> Result<()> {
        self.shared.exclusion.get_or_init(|| reason.into());
        Ok(())
    }

    fn save(&mut self, path: RString, objects: RVec<Listing>, done: Reply<()>) -> Result<()> {
        let shared = self.shared.clone();
        let graph = self.graph.clone();
        let session = self.session;
        let work = move || {
            let saved = saving::save(&shared, &graph, session, &objects, path.as_str().as_ref());
            done.send(saved.map_err(|why| format!("cannot save {path}: {why:#}").into()));
        };
        Ok(self.shared.pool.submit(JobKind::Local, work)?)
    }

    fn random(&mut self) -> Result<[u8; 16]> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map(|()| bytes).map_err(Error::new)
    }
}
