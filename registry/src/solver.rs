//! Version solving: chooses one version of each module that a bundle needs, with PubGrub.
//!
//! A dependency names one source, and only that source can satisfy it. No other registry is
//! searched, which rules out dependency confusion.

use crate::fetcher::BundleFetcher;
use crate::loggable_url::LoggableUrl;
use crate::resolve_error::{ResolveError, ResolveProblem};
use crate::{FetchError, Fetched, Index, Release, without_login};
use madake_bundle::resolve_source;
use madake_signing::{Dependency, Digest, ModuleHeader, ModuleName, Pins};
use pubgrub::{Dependencies, DependencyProvider, DerivationTree, External, PubGrubError, Ranges};
use semver::Version;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::Included;
use url::Url;

/// The most requirements in one resolution. It is far above real use, and stops a malicious server
/// that invents dependencies without end.
const MAX_REQUIREMENTS: usize = 1000;

/// Where one version of a module can be downloaded, and the digest that it must have.
#[derive(Clone)]
struct AvailableVersion {
    url: Url,
    /// The bundle's URL relative to where its registry's index redirects, if the index does
    /// redirect.
    redirected_url: Option<Url>,
    digest: Digest,
}

/// One module's dependency on another, with the versions at its source that satisfy it.
struct Requirement {
    dependant: ModuleName,
    dependant_version: Version,
    name: ModuleName,
    wanted: Dependency,
    versions: BTreeMap<Version, AvailableVersion>,
}

impl Requirement {
    fn describe(&self) -> String {
        let Self { dependant, dependant_version: version, name, wanted, versions } = self;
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

/// The registry indexes fetched so far in one resolution, so that each is fetched once.
pub(crate) type IndexesByUrl = RefCell<HashMap<Url, Index>>;

/// The module whose dependencies are solved. It is given in parts, because a session that is being
/// packed has no bundle yet.
pub(crate) struct RootModule<'a> {
    pub(crate) about: &'a ModuleHeader,
    pub(crate) dependencies: &'a BTreeMap<ModuleName, Dependency>,
    pub(crate) pins: &'a Pins,
    /// The base of relative URLs in `dependencies` and `pins`.
    pub(crate) base: &'a Url,
    pub(crate) indexes: &'a IndexesByUrl,
    /// Whether an unreachable registry is an error even if a stored copy of its index exists.
    pub(crate) wants_newest: bool,
}

/// PubGrub's view of the available modules. It fetches indexes and bundles as PubGrub asks for
/// them.
pub(crate) struct VersionSolver<'a> {
    fetcher: BundleFetcher<'a>,
    root: RootModule<'a>,
    bundles: RefCell<HashMap<Digest, Fetched>>,
    requirements: RefCell<Vec<Requirement>>,
}

impl<'a> VersionSolver<'a> {
    /// Chooses and fetches the transitive dependencies of `root`, apart from standard modules.
    pub(crate) fn solve(
        fetcher: BundleFetcher<'a>,
        root: RootModule<'a>,
    ) -> Result<BTreeMap<ModuleName, Fetched>, Box<ResolveError>> {
        let ModuleHeader { name, version, .. } = root.about;
        let solver =
            Self { fetcher, root, bundles: RefCell::default(), requirements: RefCell::default() };
        match pubgrub::resolve(&solver, name.clone(), version.clone()) {
            Ok(chosen) => {
                let mut bundles = BTreeMap::new();
                for (module, version) in chosen.iter().filter(|(module, _)| *module != name) {
                    let fetched = solver.bundle(module, version)?;
                    let url = LoggableUrl(&fetched.url);
                    tracing::debug!(root = %name, %module, %version, %url, "a version was chosen");
                    bundles.insert(module.clone(), fetched);
                }
                Ok(bundles)
            }
            Err(PubGrubError::NoSolution(tree)) => Err(solver.conflict(&tree)),
            Err(
                PubGrubError::ErrorRetrievingDependencies { source, .. }
                | PubGrubError::ErrorChoosingVersion { source, .. }
                | PubGrubError::ErrorInShouldCancel(source),
            ) => Err(source),
        }
    }

    /// The available versions that satisfy `wanted`, a dependency of the bundle at `base`. A pin or
    /// a URL gives one version, and a registry may give several.
    fn versions(
        &self,
        name: &ModuleName,
        wanted: &Dependency,
        base: &Url,
    ) -> Result<BTreeMap<Version, AvailableVersion>, ResolveProblem> {
        let at = |base, source: &String| {
            let url = resolve_source(base, source)
                .ok_or_else(|| ResolveProblem::BadSource(without_login(source)));
            url.map(|url| self.fetcher.cache.access.credentials.take(&url))
        };
        let fetched = match (self.root.pins.get(name), &wanted.url, &wanted.registry) {
            (Some(pin), ..) => {
                self.fetcher.fetch(&at(self.root.base, &pin.url)?, Some(pin.digest))?
            }
            (None, Some(url), _) => self.fetcher.fetch(&at(base, url)?, wanted.digest)?,
            (None, None, Some(registry)) => {
                return self.releases(
                    name,
                    wanted,
                    &at(base, &format!("{}/{}", registry.trim_end_matches('/'), Index::FILE))?,
                );
            }
            (None, None, None) => return Err(ResolveProblem::NoSource),
        };
        let signed = fetched.bundle.signed().clone();
        let url = fetched.url.clone();
        let version = signed.manifest().module.version.clone();
        let digest = signed.digest();
        if signed.name() != name || !fits(wanted, &version, digest) {
            return Err(ResolveProblem::Mismatch(format!("{} {version}", signed.name())));
        }
        self.bundles.borrow_mut().entry(digest).or_insert(fetched);
        Ok([(version, AvailableVersion { url, redirected_url: None, digest })].into())
    }

    /// The releases in the index at `url` that satisfy `wanted`. A yanked release counts only if
    /// `wanted` names its digest.
    fn releases(
        &self,
        name: &ModuleName,
        wanted: &Dependency,
        url: &Url,
    ) -> Result<BTreeMap<Version, AvailableVersion>, ResolveProblem> {
        let mut indexes = self.root.indexes.borrow_mut();
        if !indexes.contains_key(url) {
            indexes.insert(url.clone(), self.fetcher.documents.index(url, self.root.wants_newest)?);
        }
        let releases = indexes[url].releases.iter().filter(|release| {
            release.name == *name && fits(wanted, &release.version, release.digest)
        });
        let choosable = releases.filter(|release| !release.yanked || wanted.digest.is_some());
        let redirect = self.fetcher.documents.last_redirect(url);
        let available = |release: &Release| {
            let url = url.join(&release.path()).ok()?;
            let redirected_url =
                redirect.as_ref().and_then(|index_url| index_url.join(&release.path()).ok());
            let redirected_url = redirected_url.filter(|redirected_url| *redirected_url != url);
            Some((
                release.version.clone(),
                AvailableVersion { url, redirected_url, digest: release.digest },
            ))
        };
        Ok(choosable.filter_map(available).collect())
    }

    /// Fetches a version from its registry, and failing that from where the index redirects. Both
    /// are tried because a redirect may mean that the registry has moved, or only that the index
    /// file is stored elsewhere.
    fn fetch(&self, available: &AvailableVersion) -> Result<Fetched, FetchError> {
        match (
            self.fetcher.fetch(&available.url, Some(available.digest)),
            &available.redirected_url,
        ) {
            (Err(_), Some(redirected_url)) => {
                self.fetcher.fetch(redirected_url, Some(available.digest))
            }
            (outcome, _) => outcome,
        }
    }

    /// The bundle of a version that PubGrub has chosen. It is fetched at most once.
    fn bundle(&self, name: &ModuleName, version: &Version) -> Result<Fetched, Box<ResolveError>> {
        let requirements = self.requirements.borrow();
        let offered = requirements
            .iter()
            .filter(|requirement| requirement.name == *name)
            .find_map(|requirement| Some((requirement, requirement.versions.get(version)?)));
        let (requirement, available) = offered.expect("only what was offered is chosen");
        let fault =
            |problem| ResolveError::of(&requirement.dependant, name, &requirement.wanted, problem);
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

    /// Records a requirement, and returns the versions that satisfy it. Fails if an earlier
    /// requirement's source has another digest for one of those versions.
    fn require(&self, requirement: Requirement) -> Result<Ranges<Version>, ResolveProblem> {
        let mut requirements = self.requirements.borrow_mut();
        if requirements.len() >= MAX_REQUIREMENTS {
            return Err(ResolveProblem::TooMany(MAX_REQUIREMENTS));
        }
        let conflicts = |other: &&Requirement| {
            let differs = |(version, available): (_, &AvailableVersion)| {
                other.versions.get(version).is_some_and(|theirs| theirs.digest != available.digest)
            };
            other.name == requirement.name && requirement.versions.iter().any(differs)
        };
        if let Some(conflicting) = requirements.iter().find(conflicts) {
            return Err(ResolveProblem::Conflict(conflicting.dependant.clone()));
        }
        let alone = |version: &Version| (Included(version.clone()), Included(version.clone()));
        let versions = requirement.versions.keys().map(alone).collect();
        requirements.push(requirement);
        Ok(versions)
    }

    /// Makes the error for a failed resolution, which lists the requirements that cannot all be
    /// met.
    fn conflict(
        &self,
        tree: &DerivationTree<ModuleName, Ranges<Version>, String>,
    ) -> Box<ResolveError> {
        let requirements = self.requirements.borrow();
        let mut to_visit = vec![tree];
        let mut visited = BTreeSet::new();
        let mut unmet = BTreeSet::new();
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
                    let is_match = |requirement: &Requirement| {
                        requirement.name == *name
                            && requirement.dependant == *dependant
                            && versions.contains(&requirement.dependant_version)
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
        Box::new(ResolveError {
            dependant: self.root.about.name.clone(),
            needed: "versions that do not go together".into(),
            problem: ResolveProblem::Unsolvable(reasons.join("; ")),
        })
    }
}

/// Whether the bundle with this version and digest satisfies the dependency `wanted`.
fn fits(wanted: &Dependency, version: &Version, digest: Digest) -> bool {
    // In semver even `*` excludes pre-releases, but a pre-release that is named by its URL is
    // intended.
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
        let requirements = self.requirements.borrow();
        let root = self.root.about;
        let offered = requirements
            .iter()
            .filter(|requirement| requirement.name == *name)
            .flat_map(|requirement| requirement.versions.keys());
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
                self.require(Requirement {
                    dependant: dependant.clone(),
                    dependant_version: version.clone(),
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
