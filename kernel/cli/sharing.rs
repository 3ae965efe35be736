//! What this participant serves to the others. The server starts when it is first needed.

use crate::terminal::lock;
use anyhow::{Context, Result};
use madake_registry::{Cache, Graph, Server};
use madake_signing::{Digest, Signed};
use madake_world::bundles::{Pin, Reference};
use std::{net::SocketAddr, sync::Mutex};
use url::Url;

pub(crate) struct Sharing {
    address: SocketAddr,
    cache: Cache,
    server: Mutex<Option<Server>>,
}

impl Sharing {
    pub(crate) fn new(address: SocketAddr, cache: Cache) -> Self {
        Self { address, cache, server: Mutex::default() }
    }

    /// How to announce a module. What came from this machine is served from here.
    pub(crate) fn announce(&self, graph: &Graph, root: Digest) -> Result<Reference> {
        let nodes = graph.closure(&[root]);
        let mut pins = Vec::new();
        for (node, fetched) in nodes.iter().filter_map(|node| Some((node, node.fetched.as_ref()?)))
        {
            let digest = node.signed.digest();
            let url = if fetched.url.scheme() == "file" {
                self.serve(digest)?
            } else {
                fetched.url.clone()
            };
            pins.push(Pin {
                name: node.signed.name().as_str().into(),
                url: url.as_str().into(),
                digest: digest.0,
            });
        }
        let name = nodes.first().map_or("", |root| root.signed.name().as_str());
        Ok(Reference { name: name.into(), pins: pins.into() })
    }

    /// Serves a session, and each module that it pins by a relative URL at that URL.
    pub(crate) fn serve_session(&self, session: &Signed) -> Result<Url> {
        let (url, manifest) = (self.serve(session.digest())?, session.manifest());
        for pin in manifest
            .objects
            .iter()
            .flat_map(|object| object.pins.values())
            .chain(manifest.pins.values())
        {
            if let Some(here) = url.join(&pin.url).ok().filter(|here| here.origin() == url.origin())
            {
                self.serve_at(here.path(), pin.digest)?;
            }
        }
        Ok(url)
    }

    /// At a path that cannot be guessed without the link.
    pub(crate) fn serve(&self, digest: Digest) -> Result<Url> {
        self.serve_at(&format!("/{digest:.32}.bar"), digest)
    }

    fn serve_at(&self, path: &str, digest: Digest) -> Result<Url> {
        let (mut server, address) = (lock(&self.server), self.address);
        let server = match &mut *server {
            Some(server) => server,
            none => none.insert(Server::start(address).map_err(|why| {
                anyhow::anyhow!("cannot serve on {address}: {why}; try another --port")
            })?),
        };
        server.serve(path, self.cache.path(digest));
        format!("http://{}:{}{path}", address.ip(), server.port())
            .parse()
            .context("cannot form a link")
    }
}
