//! Chooses one version of each module that a bundle needs, with pubgrub.
//!
//! A dependency has one source, and only what that source offers can satisfy it: nothing is ever
//! looked for elsewhere.

use crate::link::resolve_source;
use crate::resolver::{ResolveError, ResolveProblem, Resolver};
use crate::{FetchError, Fetched, Index, Release, without_login};
use madake_signing::{About, Dependency, Digest, ModuleName, Pins};
use pubgrub::{Dependencies, DependencyProvider, DerivationTree, External, PubGrubError, Ranges};
use semver::Version;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::Included;
use url::Url;

/// Far above real use, and a stop to a server that invents dependencies without end.
const MAX_REQUIREMENTS: usize = 1000;

#[derive(Clone)]
struct AvailableVersion {
    url: Url,
    /// Beside the place that its index redirects to, if it does.
    redirected_url: Option<Url>,
    digest: Digest,
}

/// One module's need of another, as found in a manifest.
struct Requirement {
    dependant: (ModuleName, Version),
    name: ModuleName,
    wanted: Dependency,
    versions: BTreeMap<Version, AvailableVersion>,
}

impl Requirement {
    fn describe(&self) -> String {
        let Self { dependant: (dependant, version), name, wanted, versions } = self;
        let lack = if versions.is_empty() {
            ", and its source has no such version that is not yanked"
        } else {
            ""
        };
        let exactly = versions.iter().next().filter(|_| wanted.registry.is_none());
        let exactly = exactly
            .map(|(version, available)| format!(" ({version} at {})", available.url))
            .unwrap_or_default();
        format!("{dependant} {version} needs {name} {}{exactly}{lack}", wanted.version)
    }
}

/// The indexes that have been fetched so far.
pub(crate) type IndexesByUrl = RefCell<HashMap<Url, Index>>;

/// The module to solve for. A session that is being packed has no bundle yet.
pub(crate) struct RootModule<'a> {
    pub(crate) about: &'a About,
    pub(crate) dependencies: &'a BTreeMap<ModuleName, Dependency>,
    pub(crate) pins: &'a Pins,
    /// Where its relative URLs, and those of its pins, are meant from.
    pub(crate) base: &'a Url,
    pub(crate) indexes: &'a IndexesByUrl,
    /// Whether it is an error if a registry cannot be reached, though we have a copy of its index.
    pub(crate) wants_newest: bool,
}

pub(crate) struct VersionSolver<'a> {
    resolver: &'a Resolver<'a>,
    root: RootModule<'a>,
    bundles: RefCell<HashMap<Digest, Fetched>>,
    requirements: RefCell<Vec<Requirement>>,
}

impl<'a> VersionSolver<'a> {
    /// The bundles that `root` needs, directly or not. Standard modules are left to the caller.
    pub(crate) fn solve(
        resolver: &'a Resolver<'a>,
        root: RootModule<'a>,
    ) -> Result<BTreeMap<ModuleName, Fetched>, Box<ResolveError>> {
        let About { name, version, .. } = root.about;
        let (bundles, requirements) = Default::default();
        let solver = Self { resolver, root, bundles, requirements };
        match pubgrub::resolve(&solver, name.clone(), version.clone()) {
            Ok(chosen) => {
                let needed = chosen.iter().filter(|(chosen, _)| *chosen != name);
                needed
                    .map(|(name, version)| Ok((name.clone(), solver.bundle(name, version)?)))
                    .collect()
            }
            Err(PubGrubError::NoSolution(tree)) => Err(solver.conflict(&tree)),
            Err(
                PubGrubError::ErrorRetrievingDependencies { source, .. }
                | PubGrubError::ErrorChoosingVersion { source, .. }
                | PubGrubError::ErrorInShouldCancel(source),
            ) => Err(source),
        }
    }

    /// What fits a dependency of the bundle at `base`.
    fn versions(
        &self,
        name: &ModuleName,
        wanted: &Dependency,
        base: &Url,
    ) -> Result<BTreeMap<Version, AvailableVersion>, ResolveProblem> {
        let at = |base, source: &String| {
            let url = resolve_source(base, source)
                .ok_or_else(|| ResolveProblem::BadSource(without_login(source)));
            url.map(|url| self.resolver.cache.access.credentials.take(&url))
        };
        let fetched = match (self.root.pins.get(name), &wanted.url, &wanted.registry) {
            (Some(pin), ..) => {
                self.resolver.fetch(&at(self.root.base, &pin.url)?, Some(pin.digest))?
            }
            (None, Some(url), _) => self.resolver.fetch(&at(base, url)?, wanted.digest)?,
            (None, None, Some(registry)) => {
                return self.releases(
                    name,
                    wanted,
                    &at(base, &format!("{}/{}", registry.trim_end_matches('/'), Index::FILE))?,
                );
            }
            (None, None, None) => return Err(ResolveProblem::NoSource),
        };
        let (signed, url) = (fetched.bundle.signed().clone(), fetched.url.clone());
        let (version, digest) = (signed.manifest().module.version.clone(), signed.digest());
        if signed.name() != name || !fits(wanted, &version, digest) {
            return Err(ResolveProblem::Mismatch(format!("{} {version}", signed.name())));
        }
        self.bundles.borrow_mut().entry(digest).or_insert(fetched);
        Ok([(version, AvailableVersion { url, redirected_url: None, digest })].into())
    }

    fn releases(
        &self,
        name: &ModuleName,
        wanted: &Dependency,
        url: &Url,
    ) -> Result<BTreeMap<Version, AvailableVersion>, ResolveProblem> {
        let mut indexes = self.root.indexes.borrow_mut();
        if !indexes.contains_key(url) {
            indexes.insert(url.clone(), self.resolver.copies.index(url, self.root.wants_newest)?);
        }
        let releases = indexes[url]
            .releases
            .iter()
            .filter(|it| it.name == *name && fits(wanted, &it.version, it.digest));
        let choosable = releases.filter(|release| !release.yanked || wanted.digest.is_some());
        let redirect = self.resolver.copies.last_redirect(url);
        let available = |release: &Release| {
            let url = url.join(&release.path()).ok()?;
            let redirected_url = redirect.as_ref().and_then(|it| it.join(&release.path()).ok());
            let redirected_url = redirected_url.filter(|redirected_url| *redirected_url != url);
            Some((
                release.version.clone(),
                AvailableVersion { url, redirected_url, digest: release.digest },
            ))
        };
        Ok(choosable.filter_map(available).collect())
    }

    /// An index may redirect because its registry has moved, or only to a store for that one file.
    fn fetch(&self, available: &AvailableVersion) -> Result<Fetched, FetchError> {
        match (
            self.resolver.fetch(&available.url, Some(available.digest)),
            &available.redirected_url,
        ) {
            (Err(_), Some(redirected_url)) => {
                self.resolver.fetch(redirected_url, Some(available.digest))
            }
            (outcome, _) => outcome,
        }
    }

    fn bundle(&self, name: &ModuleName, version: &Version) -> Result<Fetched, Box<ResolveError>> {
        let requirements = self.requirements.borrow();
        let offered = requirements
            .iter()
            .filter(|it| it.name == *name)
            .find_map(|it| Some((it, it.versions.get(version)?)));
        let (requirement, available) = offered.expect("only what was offered is chosen");
        let fault = |problem| {
            ResolveError::of(&requirement.dependant.0, name, &requirement.wanted, problem)
        };
        let known = self.bundles.borrow().get(&available.digest).cloned();
        let fetched =
            known.map_or_else(|| self.fetch(available), Ok).map_err(|why| fault(why.into()))?;
        let about = &fetched.bundle.signed().manifest().module;
        if (&about.name, &about.version) != (name, version) {
            return Err(fault(ResolveProblem::Mismatch(format!(
                "{} {}",
                about.name, about.version
            ))));
        }
        self.bundles.borrow_mut().insert(available.digest, fetched.clone());
        Ok(fetched)
    }

    /// Notes a requirement, and returns the versions that satisfy it.
    fn require(&self, requirement: Requirement) -> Result<Ranges<Version>, ResolveProblem> {
        let mut requirements = self.requirements.borrow_mut();
        if requirements.len() >= MAX_REQUIREMENTS {
            return Err(ResolveProblem::TooMany(MAX_REQUIREMENTS));
        }
        let conflicts = |other: &&Requirement| {
            let differs = |(version, available): (_, &AvailableVersion)| {
                other.versions.get(version).is_some_and(|it| it.digest != available.digest)
            };
            other.name == requirement.name && requirement.versions.iter().any(differs)
        };
        if let Some(conflicting) = requirements.iter().find(conflicts) {
            return Err(ResolveProblem::Conflict(conflicting.dependant.0.clone()));
        }
        let alone = |version: &Version| (Included(version.clone()), Included(version.clone()));
        let versions = requirement.versions.keys().map(alone).collect();
        requirements.push(requirement);
        Ok(versions)
    }

    /// Names the requirements that cannot all be met.
    fn conflict(
        &self,
        tree: &DerivationTree<ModuleName, Ranges<Version>, String>,
    ) -> Box<ResolveError> {
        let (requirements, mut to_visit) = (self.requirements.borrow(), vec![tree]);
        let (mut unmet, mut visited) = (BTreeSet::new(), BTreeSet::new());
        while let Some(tree) = to_visit.pop() {
            match tree {
                DerivationTree::Derived(step)
                    if step.shared_id.is_none_or(|id| visited.insert(id)) =>
                {
                    to_visit.extend([&*step.cause1, &*step.cause2]);
                }
                DerivationTree::External(External::FromDependencyOf(
                    dependant,
                    versions,
                    name,
                    _,
                )) => {
                    let is_match = |it: &Requirement| {
                        it.name == *name
                            && it.dependant.0 == *dependant
                            && versions.contains(&it.dependant.1)
                    };
                    unmet.extend(
                        (0..requirements.len()).filter(|index| is_match(&requirements[*index])),
                    );
                }
                _ => {}
            }
        }
        let reasons: Vec<_> =
            unmet.into_iter().map(|index| requirements[index].describe()).collect();
        let (dependant, needed) =
            (self.root.about.name.clone(), "versions that do not go together".into());
        Box::new(ResolveError {
            dependant,
            needed,
            problem: ResolveProblem::Unsolvable(reasons.join("; ")),
        })
    }
}

fn fits(wanted: &Dependency, version: &Version, digest: Digest) -> bool {
    // By semver's rules, even `*` leaves out a pre-release; one that is named by its URL is meant.
    let is_any = wanted.version == semver::VersionReq::STAR && wanted.registry.is_none();
    (is_any || wanted.version.matches(version))
        && wanted.digest.is_none_or(|wanted| wanted == digest)
}

impl DependencyProvider for VersionSolver<'_> {
    type P = ModuleName;
    type V = Version;
    type VS = Ranges<Version>;
    type Priority = u32;
    type M = String;
    type Err = Box<ResolveError>;

    fn prioritize(
        &self,
        _: &ModuleName,
        _: &Self::VS,
        statistics: &pubgrub::PackageResolutionStatistics,
    ) -> u32 {
        statistics.conflict_count()
    }

    fn choose_version(
        &self,
        name: &ModuleName,
        range: &Self::VS,
    ) -> Result<Option<Version>, Self::Err> {
        let (requirements, root) = (self.requirements.borrow(), self.root.about);
        let offered =
            requirements.iter().filter(|it| it.name == *name).flat_map(|it| it.versions.keys());
        let candidates: Vec<_> =
            if *name == root.name { vec![&root.version] } else { offered.collect() };
        Ok(candidates.into_iter().filter(|version| range.contains(version)).max().cloned())
    }

    fn get_dependencies(
        &self,
        dependant: &ModuleName,
        version: &Version,
    ) -> Result<Dependencies<ModuleName, Self::VS, String>, Self::Err> {
        let fetched = (*dependant != self.root.about.name)
            .then(|| self.bundle(dependant, version))
            .transpose()?;
        let (dependencies, base) = match &fetched {
            Some(Fetched { bundle, base, .. }) => (&bundle.signed().manifest().dependencies, base),
            None => (self.root.dependencies, self.root.base),
        };
        let constrain = |(name, wanted): (&ModuleName, &Dependency)| {
            let versions = self.versions(name, wanted, base).and_then(|versions| {
                let dependant = (dependant.clone(), version.clone());
                self.require(Requirement {
                    dependant,
                    name: name.clone(),
                    wanted: wanted.clone(),
                    versions,
                })
            });
            Ok((
                name.clone(),
                versions.map_err(|problem| ResolveError::of(dependant, name, wanted, problem))?,
            ))
        };
        let named = dependencies.iter().filter(|(name, _)| !name.is_standard());
        named.map(constrain).collect::<Result<_, _>>().map(Dependencies::Available)
    }
}
