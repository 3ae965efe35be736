//! The bundles that this participant serves to the others. The HTTP server starts when it is first needed.

use crate::locking::lock;
use anyhow::{Context, Result, anyhow};
use madake_registry::{
    BrowserSite, BundleHttpServer, Cache, FetchPolicy, Fetched, Graph, participant_path,
    without_login,
};
use madake_signing::Digest;
use madake_world::bundles::{Pin, Reference};
use std::collections::{HashMap, HashSet, hash_map::Entry};
use std::io::{self, Read, Seek, SeekFrom};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};
use std::{fs::File, path::PathBuf, sync::Mutex};
use url::{Host, Url};

/// A bundle's file that nobody has asked for in this long is closed at the next request for another.
const OPEN_FILE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct BundleSharing {
    /// Where to listen. The port is 0 unless the user has fixed it.
    address: Mutex<SocketAddr>,
    /// The port to try first, if none is fixed.
    preferred_port: Option<u16>,
    /// The name or address by which others reach this machine, if that is not `address`.
    advertised: Option<Host>,
    cache: Cache,
    site: BrowserSite,
    server: Mutex<Option<BundleHttpServer>>,
    /// The bundles that an object of this session has had approved.
    used: Mutex<HashSet<Digest>>,
    /// The bundles that have been fetched for this session, and [may be passed on](Self::may_pass_on).
    held: Mutex<HashSet<Digest>>,
    /// The bundles that the HTTP server serves.
    served: Mutex<HashSet<Digest>>,
    /// The files that participants are downloading, each with the time of its last request. They are
    /// kept open, so that a copy with a new signature does not replace one in mid-download.
    open: Mutex<HashMap<Digest, (File, Instant)>>,
}

/// Whether others may be told the URL that a bundle came from, and can reach it. A query often holds a
/// token.
fn has_shareable_url(Fetched { url, needs_login, .. }: &Fetched, policy: &FetchPolicy) -> bool {
    policy.is_shared_address(url) && !needs_login && url.query().is_none()
}

impl BundleSharing {
    pub(crate) fn new(
        address: SocketAddr,
        preferred_port: Option<u16>,
        advertised: Option<Host>,
        cache: Cache,
        site: BrowserSite,
    ) -> Self {
        Self {
            address: Mutex::new(address),
            preferred_port,
            advertised,
            cache,
            site,
            server: Mutex::default(),
            used: Mutex::default(),
            held: Mutex::default(),
            served: Mutex::default(),
            open: Mutex::default(),
        }
    }

    /// The `HOST:PORT` at which those beyond the router reach this participant, by TCP and by UDP.
    pub(crate) fn advertised(&self) -> Option<String> {
        self.advertised.as_ref().map(|host| format!("{host}:{}", lock(&self.address).port()))
    }

    /// The address of this machine that the participant uses.
    pub(crate) fn interface(&self) -> IpAddr {
        lock(&self.address).ip()
    }

    /// Moves the server to another address of this machine. Returns whether that is a change.
    pub(crate) fn move_to(&self, interface: IpAddr) -> bool {
        let mut server = lock(&self.server);
        if self.interface() == interface {
            return false;
        }
        lock(&self.address).set_ip(interface);
        // If that fails, the next bundle to be served starts a server afresh.
        *server = server.take().and_then(|old| {
            self.listen(Some(old.port()), |address| old.duplicate_at(address)).ok()
        });
        true
    }

    /// Starts a server on the fixed port, or else on the `preferred` one or any.
    fn listen(
        &self,
        preferred: Option<u16>,
        start: impl Fn(SocketAddr) -> io::Result<BundleHttpServer>,
    ) -> Result<BundleHttpServer> {
        let address = *lock(&self.address);
        let preferred = preferred.filter(|_| address.port() == 0);
        let server = preferred.and_then(|port| start(SocketAddr::new(address.ip(), port)).ok());
        server
            .map_or_else(|| start(address), Ok)
            .map_err(|why| anyhow!("cannot serve on {address}: {why}; try another --port"))
    }

    /// The reference by which others can fetch the module `root`. A bundle that came from this machine,
    /// or took a secret to fetch, is served from here.
    pub(crate) fn announce(
        &self,
        graph: &Graph,
        root: Digest,
        policy: &FetchPolicy,
    ) -> Result<Reference> {
        let nodes = graph.closure(&[root]);
        let mut pins = Vec::new();
        for (node, fetched) in nodes.iter().filter_map(|node| Some((node, node.fetched.as_ref()?)))
        {
            let digest = node.signed.digest();
            let url = if has_shareable_url(fetched, policy) {
                fetched.url.clone()
            } else {
                self.cache.keep(&fetched.bundle)?;
                self.serve(digest)?
            };
            lock(&self.used).insert(digest);
            pins.push(Pin {
                name: node.signed.name().as_str().into(),
                url: url.as_str().into(),
                digest: digest.0,
            });
        }
        let name = nodes.first().map_or("", |root| root.signed.name().as_str());
        Ok(Reference { name: name.into(), pins: pins.into() })
    }

    /// Serves a session or a transport with the modules that it depends on, and returns its URL.
    pub(crate) fn serve_whole(&self, graph: &Graph, root: Digest) -> Result<Url> {
        for fetched in graph.closure(&[root]).iter().filter_map(|node| node.fetched.as_ref()) {
            self.cache.keep_if_absent(&fetched.bundle)?;
            self.serve(fetched.bundle.signed().digest())?;
        }
        self.serve(root)
    }

    /// Whether an object of this session has had the bundle approved.
    pub(crate) fn has_used(&self, digest: Digest) -> bool {
        lock(&self.used).contains(&digest)
    }

    /// Whether participants may ask for a bundle by its digest. One that is sealed with the session's
    /// key is theirs, whether or not this user trusts it. It uses the disk.
    fn may_pass_on(&self, digest: Digest) -> bool {
        self.has_used(digest) || self.cache.sealed_path(digest).is_some()
    }

    /// Notes that a bundle has been fetched for this session. It uses the disk.
    pub(crate) fn note_held(&self, digest: Digest) {
        if self.may_pass_on(digest) {
            lock(&self.held).insert(digest);
        }
    }

    pub(crate) fn holds(&self, digest: Digest) -> bool {
        lock(&self.held).contains(&digest)
    }

    pub(crate) fn size_of(&self, digest: Digest) -> Option<u64> {
        self.with_file(digest, |file| Ok(file.metadata()?.len()))
    }

    pub(crate) fn read(&self, digest: Digest, offset: u64, length: u32) -> Option<Vec<u8>> {
        self.with_file(digest, |mut file| {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(offset))?;
            file.take(length.into()).read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    fn with_file<T>(
        &self,
        digest: Digest,
        work: impl FnOnce(&File) -> std::io::Result<T>,
    ) -> Option<T> {
        let mut open = lock(&self.open);
        let now = Instant::now();
        open.retain(|other, (_, asked)| *other == digest || now < *asked + OPEN_FILE_TIMEOUT);
        let (file, asked) = match open.entry(digest) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if !self.may_pass_on(digest) => return None,
            Entry::Vacant(new) => new.insert((File::open(self.cache.path(digest)).ok()?, now)),
        };
        *asked = now;
        work(file).ok()
    }

    /// Makes a pin lead to an unsealed copy, if the cache has the bundle sealed.
    pub(crate) fn expose(&self, pin: &mut Pin) -> Result<()> {
        let digest = Digest(pin.digest);
        let mut plain = self.cache.clone();
        plain.key = None;
        // Another participant wrote this URL, and may have left a login in it.
        pin.url = without_login(&pin.url).into();
        if self.cache.path(digest) != plain.path(digest) {
            plain.keep(&self.cache.find(digest).context("its bundle has gone from the cache")?)?;
            let path = format!("/open{}", participant_path(digest));
            let url = self.serve_at(&path, Some(plain.path(digest)))?;
            pin.url = url.as_str().into();
        }
        Ok(())
    }

    /// Serves a bundle of the cache, and returns its URL. If the cache does not hold the bundle for
    /// this session, the URL answers 404.
    pub(crate) fn serve(&self, digest: Digest) -> Result<Url> {
        lock(&self.served).insert(digest);
        self.cache.reseal(digest)?;
        let file = self.cache.holds(digest).then(|| self.cache.path(digest));
        self.serve_at(&participant_path(digest), file)
    }

    /// Seals all that is served, and these `others`, under the session's newest key. It uses the disk.
    pub(crate) fn reseal_all(&self, others: &[Digest]) -> Result<()> {
        let served = lock(&self.served).clone();
        Ok(served.iter().chain(others).try_for_each(|digest| self.cache.reseal(*digest))?)
    }

    /// Stops the HTTP server, and frees its port.
    pub(crate) fn stop_serving(&self) {
        lock(&self.server).take();
    }

    fn serve_at(&self, path: &str, file: Option<PathBuf>) -> Result<Url> {
        let mut server = lock(&self.server);
        let server = match &mut *server {
            Some(server) => server,
            none => none.insert(self.listen(self.preferred_port, |address| {
                BundleHttpServer::start(address, self.site.clone())
            })?),
        };
        if let Some(file) = file {
            server.serve(path, file);
        }
        let listening = SocketAddr::new(self.interface(), server.port()).to_string();
        format!("http://{}{path}", self.advertised().unwrap_or(listening))
            .parse()
            .context("cannot form a link")
    }
}
