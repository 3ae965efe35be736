//! From a bundle to everything that it needs. Nothing is approved or run here.

use crate::{Cache, FetchError, Fetched};
use madake_signing::{Decision, Dependency, Digest, ModuleName, Signed, TrustStore};
use std::collections::{BTreeMap, HashMap, VecDeque};
use url::Url;

/// Far above real use, and a stop to a server that invents dependencies without end.
const MAX_DEPENDENCIES: usize = 1000;

/// Why a module's dependencies cannot be found.
#[derive(Debug, thiserror::Error)]
#[error("cannot load {dependant}: it needs {needed}, {problem}")]
pub struct ResolveError {
    /// The module that needs something.
    pub dependant: ModuleName,
    needed: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("which this Madake does not have; upgrade Madake")]
    NotStandard,
    #[error("which only you may start; its author must do without it")]
    Local,
    #[error("and does not say where that is; its author must give the dependency a `url`")]
    NoSource,
    #[error("at {0:?}, which is no http(s) URL; its author must correct that")]
    BadSource(String),
    #[error("which cannot be had: {0}")]
    Fetch(#[from] FetchError),
    #[error("and found {0} in its place; its author must correct the dependency")]
    Mismatch(String),
    #[error("and {0} needs another build of it; their authors must agree on one")]
    Conflict(ModuleName),
    #[error("which no module offers; load one that does with --with")]
    NoProvider,
    #[error("which is past the limit of {MAX_DEPENDENCIES} dependencies")]
    TooMany,
}

/// One module, and which others it needs.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its manifest and signers.
    pub signed: Signed,
    /// Its bundle, unless it comes with the program.
    pub fetched: Option<Fetched>,
    /// The modules that it names, and then those that offer the services that it needs.
    pub dependencies: Vec<Digest>,
    has_providers: bool,
}

/// Modules, in the order in which they were found. There may be cycles among them.
#[derive(Clone, Debug, Default)]
pub struct Graph(Vec<Node>);

impl Graph {
    /// The module with this digest.
    pub fn get(&self, digest: Digest) -> Option<&Node> {
        self.0.iter().find(|node| node.signed.digest() == digest)
    }

    /// The roots first, and then all that they need, directly or not.
    pub fn closure(&self, roots: &[Digest]) -> Vec<&Node> {
        let mut found: Vec<_> = roots.iter().filter_map(|root| self.get(*root)).collect();
        let mut next = 0;
        while let Some(&node) = found.get(next) {
            for dependency in &node.dependencies {
                if found.iter().all(|known| known.signed.digest() != *dependency) {
                    found.extend(self.get(*dependency));
                }
            }
            next += 1;
        }
        found
    }

    fn insert(&mut self, signed: &Signed, fetched: Option<Fetched>) -> usize {
        let known = self.0.iter().position(|node| node.signed.digest() == signed.digest());
        let index = known.unwrap_or_else(|| {
            let (signed, dependencies) = (signed.clone(), Vec::new());
            self.0.push(Node { signed, fetched: None, dependencies, has_providers: false });
            self.0.len() - 1
        });
        self.0[index].fetched = fetched;
        index
    }
}

/// Where an announcement says that each module is. It overrides the manifests.
pub type Pins = BTreeMap<ModuleName, (Url, Digest)>;

/// Grows a [`Graph`]: add the roots, and then [`finish`](Self::finish).
pub struct Resolver<'a> {
    /// What has been resolved before. Its modules' services are preferred to the standard ones.
    pub graph: Graph,
    /// The modules that come with the program.
    pub standard: &'a [Signed],
    /// Where bundles are kept.
    pub cache: &'a Cache,
    /// Only to tell whether a cached copy's signatures will do.
    pub trust: &'a TrustStore,
}

impl Resolver<'_> {
    /// The bundle at `url`. A trusted copy in the cache saves the download; any other is used only
    /// if the download fails, because the bundle may have gained a signature since.
    pub fn fetch(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        let cached = digest.and_then(|digest| self.cache.find(digest));
        let Some(cached) = cached.map(|bundle| Fetched { bundle, url: url.clone() }) else {
            return self.cache.fetch(url, digest);
        };
        match self.trust.decide(cached.bundle.signed()) {
            Ok(Decision::Trusted(_)) => Ok(cached),
            _ => match self.cache.fetch(url, digest) {
                Err(FetchError::Unreachable { .. }) => Ok(cached),
                fresh => fresh,
            },
        }
    }

    /// Adds the standard module of this name, if there is one.
    pub fn add_standard(&mut self, name: &str) -> Option<Digest> {
        let signed = self.standard.iter().find(|signed| signed.name().as_str() == name)?;
        self.graph.insert(signed, None);
        Some(signed.digest())
    }

    /// Adds a bundle and the modules that it names, directly or not. Among those, a name stands
    /// for one module.
    pub fn add(&mut self, root: Fetched, pins: &Pins) -> Result<Digest, Box<ResolveError>> {
        let signed = root.bundle.signed().clone();
        // Each module by name, with the one that first needed it.
        let mut chosen =
            HashMap::from([(signed.name().clone(), (signed.clone(), signed.name().clone()))]);
        let mut to_visit = VecDeque::from([root]);
        while let Some(fetched) = to_visit.pop_front() {
            let dependant = fetched.bundle.signed().clone();
            let mut dependencies = Vec::new();
            for (name, wanted) in &dependant.manifest().dependencies {
                let mut choose = || {
                    if let Some((signed, first)) = chosen.get(name) {
                        let fits = check(signed, name, wanted);
                        return fits.map_err(|_| Problem::Conflict(first.clone()));
                    } else if chosen.len() > MAX_DEPENDENCIES {
                        return Err(Problem::TooMany);
                    }
                    let (signed, found) = self.find(name, wanted, &fetched.url, pins)?;
                    to_visit.extend(found);
                    chosen.insert(name.clone(), (signed.clone(), dependant.name().clone()));
                    check(&signed, name, wanted)
                };
                let needed = format!("{name} {}", wanted.version).replace(" *", "");
                let fault =
                    |problem| ResolveError { dependant: dependant.name().clone(), needed, problem };
                dependencies.push(choose().map_err(fault)?);
            }
            let index = self.graph.insert(&dependant, Some(fetched));
            if !self.graph.0[index].has_providers {
                self.graph.0[index].dependencies = dependencies;
            }
        }
        Ok(signed.digest())
    }

    /// Finds a provider for every service that is needed.
    pub fn finish(mut self) -> Result<Graph, Box<ResolveError>> {
        while let Some(index) = self.graph.0.iter().position(|node| !node.has_providers) {
            let dependant = self.graph.0[index].signed.clone();
            for service in &dependant.manifest().module.needs {
                let provider = self.provider(service, &dependant).ok_or_else(|| ResolveError {
                    dependant: dependant.name().clone(),
                    needed: format!("the service {service}"),
                    problem: Problem::NoProvider,
                })?;
                self.graph.0[index].dependencies.push(provider);
            }
            self.graph.0[index].has_providers = true;
        }
        Ok(self.graph)
    }

    fn provider(&mut self, service: &String, dependant: &Signed) -> Option<Digest> {
        let offers = |signed: &&Signed| {
            signed.manifest().module.offers.contains(service)
                && signed.digest() != dependant.digest()
        };
        let in_use = self.graph.0.iter().map(|node| &node.signed);
        match in_use.filter(offers).min_by_key(|signed| signed.name().is_standard()) {
            Some(provider) => Some(provider.digest()),
            None => {
                let provider =
                    self.standard.iter().filter(offers).find(|it| !it.manifest().module.local)?;
                self.add_standard(provider.name().as_str())
            }
        }
    }

    fn find(
        &mut self,
        name: &ModuleName,
        wanted: &Dependency,
        base: &Url,
        pins: &Pins,
    ) -> Result<(Signed, Option<Fetched>), Problem> {
        let fetched = match (pins.get(name), &wanted.url) {
            _ if name.is_standard() => {
                let node =
                    self.add_standard(name.as_str()).and_then(|digest| self.graph.get(digest));
                let signed = node.ok_or(Problem::NotStandard)?.signed.clone();
                check(&signed, name, wanted).map_err(|_| Problem::NotStandard)?;
                return if signed.manifest().module.local {
                    Err(Problem::Local)
                } else {
                    Ok((signed, None))
                };
            }
            (Some((url, digest)), _) => self.fetch(url, Some(*digest))?,
            (None, Some(source)) => {
                // Only a local bundle may name a local file.
                let is_allowed =
                    |url: &Url| ["http", "https", base.scheme()].contains(&url.scheme());
                let url = base.join(source).ok().filter(is_allowed);
                self.fetch(&url.ok_or_else(|| Problem::BadSource(source.clone()))?, wanted.digest)?
            }
            (None, None) => return Err(Problem::NoSource),
        };
        Ok((fetched.bundle.signed().clone(), Some(fetched)))
    }
}

fn check(found: &Signed, name: &ModuleName, wanted: &Dependency) -> Result<Digest, Problem> {
    let (version, digest) = (&found.manifest().module.version, found.digest());
    let fits = found.name() == name
        && wanted.version.matches(version)
        && wanted.digest.is_none_or(|wanted| wanted == digest);
    fits.then_some(digest).ok_or_else(|| Problem::Mismatch(format!("{} {version}", found.name())))
}
