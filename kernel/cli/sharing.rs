//! What this participant serves to the others. The server starts when it is first needed.

use crate::terminal::lock;
use anyhow::{Context, Result};
use madake_registry::{Bundle, Cache, Graph, Server};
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
                self.cache.keep(&fetched.bundle)?;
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

    pub(crate) fn serve_session(&self, session: &Bundle) -> Result<Url> {
        self.cache.keep_if_absent(session)?;
        self.serve(session.signed().digest())
    }

    /// Serves a bundle of the cache, at a path that cannot be guessed without the link.
    pub(crate) fn serve(&self, digest: Digest) -> Result<Url> {
        let path = &format!("/{digest:.32}.bar");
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
