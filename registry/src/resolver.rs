//! Dependency resolution: finds every module and service provider that a bundle needs, and pins a
//! session's versions. Nothing is approved or run here.

use crate::link::local_path;
use crate::solver::{IndexesByUrl, RootModule, VersionSolver};
use crate::{Bundle, Cache, Copies, DocumentError, Draft, FetchError, Fetched, Graph, PackError};
use madake_signing::{
    Decision, Dependency, Digest, Manifest, ModuleName, Pin, Pins, Signed, TrustStore,
};
use std::collections::{BTreeMap, HashMap, hash_map::Entry};
use url::Url;

/// Why a module's dependencies cannot be found.
#[derive(Debug, thiserror::Error)]
#[error("cannot load {dependant}: it needs {needed}{problem}")]
pub struct ResolveError {
    /// The module that needs something.
    pub dependant: ModuleName,
    pub(crate) needed: String,
    pub(crate) problem: ResolveProblem,
}

impl ResolveError {
    /// Whether something was not found, as against something bad.
    pub fn is_absence(&self) -> bool {
        matches!(&self.problem, ResolveProblem::Fetch(error) if error.is_absence())
    }

    pub(crate) fn of(
        dependant: &ModuleName,
        name: &ModuleName,
        wanted: &Dependency,
        problem: ResolveProblem,
    ) -> Box<Self> {
        let needed = format!("{name} {}", wanted.version).replace(" *", "");
        Box::new(Self { dependant: dependant.clone(), needed, problem })
    }

    fn enclosing(session: &ModuleName) -> impl Fn(PackError) -> Box<Self> {
        |why| {
            Box::new(Self {
                dependant: session.clone(),
                needed: "an enclosed bundle".into(),
                problem: ResolveProblem::Enclosure(why),
            })
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ResolveProblem {
    #[error(", which this Madake does not have; upgrade Madake")]
    NotStandard,
    #[error(", which only you may start; its author must do without it")]
    Local,
    #[error(", and does not say where that is; its author must give it a `url` or a `registry`")]
    NoSource,
    #[error(" at {0:?}, which is no http(s) URL; its author must correct that")]
    BadSource(String),
    #[error(", which cannot be had: {0}")]
    Fetch(#[from] FetchError),
    #[error(": {0}")]
    Enclosure(PackError),
    #[error(", and the index {0}")]
    Index(#[from] DocumentError),
    #[error(", and found {0} in its place; its author must correct the dependency")]
    Mismatch(String),
    #[error(
        ", and {0} needs other bytes under the same version; their authors must agree on one source"
    )]
    Conflict(ModuleName),
    #[error(": {0}. An author must widen a range, or publish a version that fits")]
    Unsolvable(String),
    #[error(", which no module offers; load one that does with --with, or upgrade Madake")]
    NoProvider,
    #[error(", which {0} has replaced; its author must rebuild it, as Madake's changelog says")]
    Retired(String),
    #[error(", which is past the limit of {0} dependencies")]
    TooMany(usize),
}

/// The dependencies and existing pins of a session, or of one of its objects.
type PinRequest = (BTreeMap<ModuleName, Dependency>, Pins);

/// Builds the dependency graph of some modules. Add each root, then call [`finish`](Self::finish).
pub struct Resolver<'a> {
    /// The modules resolved so far. As providers of a service they are preferred to standard
    /// modules.
    pub graph: Graph,
    /// The standard modules, which come with the program. If several offer a service, the first is
    /// the default provider.
    pub standard: &'a [Signed],
    /// The cache that bundles are read from and downloaded into.
    pub cache: &'a Cache,
    /// The stored registry indexes.
    pub copies: &'a Copies,
    /// Decides whether a cached bundle is trusted as it is, so that no download is needed.
    pub trust: &'a TrustStore,
    /// Fetches a bundle into the cache by digest, from other participants, when its URL fails.
    pub fallback: &'a dyn Fn(Digest) -> Option<Bundle>,
}

impl Resolver<'_> {
    /// The bundle at `url`. A trusted copy in the cache saves the download; any other is used only
    /// if the download fails, because the bundle may have gained a signature since. A registry's URL
    /// stands for the bytes that its index lists.
    pub fn fetch(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        let credentials = &self.cache.access.credentials;
        let url = &credentials.take(url);
        let digest = self.copies.digest_at(url, digest).map_err(FetchError::Index)?;
        let wanted = digest.or_else(|| self.cache.last_digest_at(url));
        let cached = wanted.and_then(|digest| self.cache.find_from(url, digest));
        let is_trusted = |it: &Fetched| {
            matches!(self.trust.decide(it.bundle.signed()), Ok(Decision::Trusted(_)))
        };
        let as_fetched = |bundle| Fetched {
            bundle,
            url: url.clone(),
            base: self.cache.last_base_of(url),
            needs_login: credentials.has_login_for(url),
        };
        match cached.map(as_fetched) {
            Some(cached) if digest.is_some() && is_trusted(&cached) => Ok(cached),
            cached => match self.cache.fetch(url, digest) {
                Err(error) if error.is_absence() || digest.is_some() => {
                    let elsewhere = || Some(Fetched::at(url.clone(), (self.fallback)(digest?)?));
                    let sound = cached.clone().filter(|it| !it.bundle.signed().has_bad_signature());
                    sound.or_else(elsewhere).or(cached).ok_or(error)
                }
                fresh => fresh,
            },
        }
    }

    /// Adds the standard module with this name to the graph and returns its digest, if it exists.
    pub fn add_standard(&mut self, name: &str) -> Option<Digest> {
        let signed = self.standard.iter().find(|signed| signed.name().as_str() == name)?;
        self.graph.insert(signed, None, Vec::new());
        Some(signed.digest())
    }

    /// Adds a bundle and its transitive dependencies to the graph, and returns the bundle's digest.
    /// Each module name resolves to one version: the one in `pins`, else the one in the bundle's
    /// own pins, else the newest that satisfies every requirement.
    pub fn add(&mut self, root: &Fetched, pins: &Pins) -> Result<Digest, Box<ResolveError>> {
        let Manifest { module: about, dependencies, pins: own, .. } =
            root.bundle.signed().manifest();
        self.unpack(&root.bundle)?;
        let pins = &own.clone().into_iter().chain(pins.clone()).collect();
        let indexes = &IndexesByUrl::default();
        let mut chosen = VersionSolver::solve(
            self,
            RootModule {
                about,
                dependencies,
                pins,
                base: &root.base,
                indexes,
                wants_newest: false,
            },
        )?;
        chosen.insert(about.name.clone(), root.clone());
        for fetched in chosen.values() {
            let signed = fetched.bundle.signed();
            let find = |(name, wanted): (&ModuleName, &Dependency)| match chosen
                .get(name)
                .filter(|_| !name.is_standard())
            {
                Some(dependency) => Ok(dependency.bundle.signed().digest()),
                None => self
                    .find_standard(name, wanted)
                    .map_err(|why| ResolveError::of(signed.name(), name, wanted, why)),
            };
            let dependencies =
                signed.manifest().dependencies.iter().map(find).collect::<Result<_, _>>()?;
            self.graph.insert(signed, Some(fetched.clone()), dependencies);
        }
        Ok(root.bundle.signed().digest())
    }

    /// Finds a provider for every needed service, redirects dependencies on replaced standard
    /// modules to their replacements, and returns the graph.
    pub fn finish(mut self) -> Result<Graph, Box<ResolveError>> {
        while let Some(node) = self.graph.nodes.get(self.graph.finished) {
            let (dependant, mut dependencies) = (node.signed.clone(), node.dependencies.clone());
            for service in &dependant.manifest().module.needs {
                dependencies.push(self.provider(service, &dependant).ok_or_else(|| {
                    ResolveError {
                        dependant: dependant.name().clone(),
                        needed: format!("the service {service}"),
                        problem: self
                            .later_revision_of(service)
                            .map_or(ResolveProblem::NoProvider, ResolveProblem::Retired),
                    }
                })?);
            }
            for dependency in &mut dependencies {
                // A replacement may itself depend on the standard module that it replaces.
                *dependency = Some(self.graph.stand_in(*dependency))
                    .filter(|it| *it != dependant.digest())
                    .unwrap_or(*dependency);
            }
            self.graph.nodes[self.graph.finished].dependencies = dependencies;
            self.graph.finished += 1;
        }
        Ok(self.graph)
    }

    /// Pins a session's dependencies, and the module of each of its objects, to the newest matching
    /// versions. Relative URLs are resolved against `base`.
    ///
    /// A bundle that comes from a local file, needs a login, or has a URL with a query is enclosed
    /// in the session's bundle. The session then opens anywhere and leaks no secret. Bundles that
    /// are already enclosed stay.
    pub fn pin(&self, session: &mut Draft, base: &Url) -> Result<(), Box<ResolveError>> {
        let Manifest { module, dependencies, pins, objects, .. } = &session.manifest;
        let (about, own, mut objects) =
            (&module.clone(), (dependencies.clone(), pins.clone()), objects.clone());
        // Solutions and indexes are memoised: many objects share a module, and many modules a
        // registry.
        let (mut solved, indexes) = (HashMap::<PinRequest, Pins>::new(), &IndexesByUrl::default());
        let mut pin = |mut wanted: PinRequest| -> Result<Pins, Box<ResolveError>> {
            wanted.1.retain(|_, pin| pin.is_enclosed());
            let unsolved = match solved.entry(wanted) {
                Entry::Occupied(known) => return Ok(known.get().clone()),
                Entry::Vacant(unsolved) => unsolved,
            };
            let (dependencies, enclosed) = unsolved.key();
            let root = RootModule {
                about,
                dependencies,
                pins: enclosed,
                base,
                indexes,
                wants_newest: true,
            };
            let mut pins = enclosed.clone();
            for (name, Fetched { bundle, url, needs_login, .. }) in
                VersionSolver::solve(self, root)?
            {
                if pins.contains_key(&name) {
                    continue;
                }
                let pin = if needs_login || url.query().is_some() || local_path(&url).is_some() {
                    session.enclose(&bundle).map_err(ResolveError::enclosing(&about.name))?
                } else {
                    Pin { url: url.into(), digest: bundle.signed().digest() }
                };
                pins.insert(name, pin);
            }
            Ok(unsolved.insert(pins).clone())
        };
        let own = pin(own)?;
        for object in &mut objects {
            let dependencies =
                object.from.iter().map(|from| (object.module.clone(), from.clone())).collect();
            object.pins = pin((dependencies, std::mem::take(&mut object.pins)))?;
        }
        let Manifest { dependencies, .. } = &mut session.manifest;
        let sources = objects.iter_mut().flat_map(|object| &mut object.from);
        for url in sources.chain(dependencies.values_mut()).flat_map(|source| &mut source.url) {
            // A query may hold a token, and is no longer needed because its bundle is enclosed.
            url.truncate(url.find('?').unwrap_or(url.len()));
        }
        (session.manifest.pins, session.manifest.objects) = (own, objects);
        Ok(())
    }

    /// Extracts the bundles that `session` encloses into the cache, where they can be found by
    /// digest.
    pub fn unpack(&self, session: &Bundle) -> Result<(), Box<ResolveError>> {
        self.cache
            .store_enclosed_bundles(session)
            .map_err(ResolveError::enclosing(session.signed().name()))
    }

    /// Adds the standard module that satisfies a dependency to the graph, and returns its digest.
    fn find_standard(
        &mut self,
        name: &ModuleName,
        wanted: &Dependency,
    ) -> Result<Digest, ResolveProblem> {
        let fits = |it: &&Signed| {
            it.name() == name && wanted.version.matches(&it.manifest().module.version)
        };
        match self.standard.iter().find(fits) {
            Some(signed) if signed.manifest().module.local => Err(ResolveProblem::Local),
            found => found
                .and_then(|_| self.add_standard(name.as_str()))
                .ok_or(ResolveProblem::NotStandard),
        }
    }

    /// The name of a later revision of `service`, if a standard module offers one.
    fn later_revision_of(&self, service: &str) -> Option<String> {
        fn parts(service: &str) -> Option<(&str, u32)> {
            let (name, revision) = service.rsplit_once('/')?;
            Some((name, revision.parse().ok()?))
        }
        let (name, revision) = parts(service)?;
        let mut offered = self.standard.iter().flat_map(|signed| &signed.manifest().module.offers);
        offered
            .find(|it| parts(it).is_some_and(|(other, later)| other == name && later > revision))
            .cloned()
    }

    /// Chooses the module that provides `service` to `dependant`: a third-party module in the
    /// graph, else a standard module in the graph, else the default standard module, which is then
    /// added.
    fn provider(&mut self, service: &str, dependant: &Signed) -> Option<Digest> {
        let is_other = |it: &&Signed| it.digest() != dependant.digest();
        let in_use = self.graph.offering(service).map(|node| &node.signed).filter(is_other);
        if let Some(provider) = in_use.min_by_key(|signed| signed.name().is_standard()) {
            return Some(provider.digest());
        }
        let fits = |it: &&Signed| it.manifest().offers(service) && !it.manifest().module.local;
        let provider = self.standard.iter().filter(is_other).find(fits)?;
        self.add_standard(provider.name().as_str())
    }
}

#[cfg(test)]
mod tests;
