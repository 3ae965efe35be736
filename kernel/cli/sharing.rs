//! What this participant serves to the others. The server starts when it is first needed.

use crate::terminal::lock;
use anyhow::{Context, Result};
use madake_registry::{Cache, Graph, Server};
use madake_signing::Digest;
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

    /// Serves a session, and each dependency that it names by a relative URL at that URL.
    pub(crate) fn serve_session(&self, graph: &Graph, session: Digest) -> Result<Url> {
        let url = self.serve(session)?;
        let (mut to_visit, mut visited) = (vec![(session, url.clone())], Vec::new());
        while let Some((digest, base)) = to_visit.pop() {
            let Some(node) = graph.get(digest).filter(|_| !visited.contains(&digest)) else {
                continue;
            };
            visited.push(digest);
            for (wanted, found) in
                node.signed.manifest().dependencies.values().zip(&node.dependencies)
            {
                let here = wanted.url.as_ref().and_then(|source| base.join(source).ok());
                if let Some(here) = here.filter(|here| here.origin() == base.origin()) {
                    to_visit.push((*found, self.serve_at(here.path(), *found)?));
                }
            }
        }
        Ok(url)
    }

    /// At a path that cannot be guessed without the link.
    fn serve(&self, digest: Digest) -> Result<Url> {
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
