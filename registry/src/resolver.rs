//! Dependency resolution: finds every module and service provider that a bundle needs, and pins a
//! session's versions. Nothing is approved or run here.

use crate::fetcher::BundleFetcher;
use crate::resolve_error::{ResolveError, ResolveProblem};
use crate::solver::{IndexesByUrl, RootModule, VersionSolver};
use crate::{Bundle, Cache, DocumentCache, Draft, FetchError, Fetched, Graph};
use madake_bundle::local_path;
use madake_signing::{
    Dependency, Digest, Manifest, ModuleName, Pin, Pins, SignedManifest, TrustStore,
};
use std::collections::{BTreeMap, HashMap, hash_map::Entry};
use url::Url;

/// The dependencies and existing pins of a session, or of one of its objects.
#[derive(PartialEq, Eq, Hash)]
struct PinRequest {
    dependencies: BTreeMap<ModuleName, Dependency>,
    pins: Pins,
}

/// Builds the dependency graph of some modules. Add each root, then call [`finish`](Self::finish).
pub struct Resolver<'a> {
    /// The modules resolved so far. As providers of a service they are preferred to standard
    /// modules.
    pub graph: Graph,
    /// The standard modules, which come with the program. If several offer a service, the first is
    /// the default provider.
    pub standard: &'a [SignedManifest],
    /// The cache that bundles are read from and downloaded into.
    pub cache: &'a Cache,
    /// The stored registry indexes.
    pub documents: &'a DocumentCache,
    /// Decides whether a cached bundle is trusted as it is, so that no download is needed.
    pub trust: &'a TrustStore,
    /// Fetches a bundle into the cache by digest, from other participants, when its URL fails.
    pub fallback: &'a dyn Fn(Digest) -> Option<Bundle>,
}

impl Resolver<'_> {
    /// Gets the bundle at `url`, which must have `digest` or the digest in its registry's index. A
    /// trusted copy in the cache saves the download; an untrusted copy is used only if that fails.
    pub fn fetch(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        self.fetcher().fetch(url, digest)
    }

    fn fetcher(&self) -> BundleFetcher<'_> {
        BundleFetcher {
            cache: self.cache,
            documents: self.documents,
            trust: self.trust,
            fallback: self.fallback,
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
            self.fetcher(),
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
            let dependant = node.signed.clone();
            let mut dependencies = node.dependencies.clone();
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
                let replacement = self.graph.stand_in(*dependency);
                if replacement != dependant.digest() {
                    *dependency = replacement;
                }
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
        let about = &module.clone();
        let own = PinRequest { dependencies: dependencies.clone(), pins: pins.clone() };
        let mut objects = objects.clone();
        // Solutions and indexes are memoised: many objects share a module, and many modules a
        // registry.
        let mut solved = HashMap::<PinRequest, Pins>::new();
        let indexes = &IndexesByUrl::default();
        let mut pin = |mut wanted: PinRequest| -> Result<Pins, Box<ResolveError>> {
            wanted.pins.retain(|_, pin| pin.is_enclosed());
            let unsolved = match solved.entry(wanted) {
                Entry::Occupied(known) => return Ok(known.get().clone()),
                Entry::Vacant(unsolved) => unsolved,
            };
            let PinRequest { dependencies, pins: enclosed } = unsolved.key();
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
                VersionSolver::solve(self.fetcher(), root)?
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
            object.pins = pin(PinRequest { dependencies, pins: std::mem::take(&mut object.pins) })?;
        }
        let Manifest { dependencies, .. } = &mut session.manifest;
        let sources = objects.iter_mut().flat_map(|object| &mut object.from);
        for url in sources.chain(dependencies.values_mut()).flat_map(|source| &mut source.url) {
            // A query may hold a token, and is no longer needed because its bundle is enclosed.
            url.truncate(url.find('?').unwrap_or(url.len()));
        }
        session.manifest.pins = own;
        session.manifest.objects = objects;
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
        let fits = |signed: &&SignedManifest| {
            signed.name() == name && wanted.version.matches(&signed.manifest().module.version)
        };
        match self.standard.iter().find(fits) {
            Some(signed) if signed.manifest().module.local => Err(ResolveProblem::Local),
            Some(_) => self.add_standard(name.as_str()).ok_or(ResolveProblem::NotStandard),
            None => Err(ResolveProblem::NotStandard),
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
            .find(|offer| {
                parts(offer).is_some_and(|(other, later)| other == name && later > revision)
            })
            .cloned()
    }

    /// Chooses the module that provides `service` to `dependant`: a third-party module in the
    /// graph, else a standard module in the graph, else the first standard module that offers the
    /// service, which is then added.
    fn provider(&mut self, service: &str, dependant: &SignedManifest) -> Option<Digest> {
        let is_other = |signed: &&SignedManifest| signed.digest() != dependant.digest();
        let in_use = self.graph.offering(service).map(|node| &node.signed).filter(is_other);
        if let Some(provider) = in_use.min_by_key(|signed| signed.name().is_standard()) {
            return Some(provider.digest());
        }
        let fits = |signed: &&SignedManifest| {
            signed.manifest().offers(service) && !signed.manifest().module.local
        };
        let provider = self.standard.iter().filter(is_other).find(fits)?;
        self.add_standard(provider.name().as_str())
    }
}

#[cfg(test)]
mod tests;
