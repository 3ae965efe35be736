//! The three blocking steps from a link or a name to a plan that the kernel will load: resolve,
//! approve and unpack. Nothing is asked until all has been found and fits this machine, and nothing is
//! unpacked until all is approved.

use crate::execution_mode::{ExecutionModes, program_of};
use crate::source::{Source, local_only_error};
use crate::{approval::Approver, fallback::FallbackSources, home::Home};
use crate::{locking::lock, rejection::Rejection, standard};
use anyhow::{Context, Result, anyhow};
use madake_files::write_file;
use madake_kernel_native::{Candidate, Plan, library_for_this_machine};
use madake_registry::{
    Bundle, Credentials, FetchPolicy, Fetched, Graph, HttpAccess, Link, Node, Resolver, SessionKey,
    local_path,
};
use madake_signing::{Approved, Decision, Digest, ModuleName, Pin, Pins, TrustStore};
use madake_world::{bundles, sandbox::Program};
use std::{collections::HashSet, sync::Mutex};

/// Bundles that have been fetched with their dependencies, and fit this machine.
pub(crate) struct Resolved {
    graph: Graph,
    /// The bundle of each source, in order.
    roots: Vec<Digest>,
    modes: ExecutionModes,
    /// The trust store as it was when the load began.
    trust: TrustStore,
}

impl Resolved {
    /// Whether approving these bundles takes no question.
    pub(crate) fn is_trusted(&self) -> bool {
        let nodes = self.graph.closure(&self.roots);
        nodes.iter().all(|node| matches!(self.trust.decide(&node.signed), Ok(Decision::Trusted(_))))
    }
}

/// Bundles that may all be loaded.
pub(crate) struct ApprovedBundles {
    resolved: Resolved,
    /// An approval for each node of the roots' closure, in its order.
    approvals: Vec<Approved>,
}

/// Modules that are ready to start.
pub(crate) struct Prepared {
    pub(crate) graph: Graph,
    /// The module of each source, in order.
    pub(crate) roots: Vec<PreparedModule>,
    /// The WebAssembly of an object that is to run in the sandbox, and of its libraries. If there is
    /// any, the one root's plan is that of the sandbox.
    pub(crate) programs: Vec<Program>,
}

impl Prepared {
    /// The roots, and all that they depend on.
    pub(crate) fn nodes(&self) -> Vec<&Node> {
        self.graph.closure(&Vec::from_iter(self.roots.iter().map(|root| root.digest)))
    }
}

pub(crate) struct PreparedModule {
    pub(crate) digest: Digest,
    pub(crate) plan: Plan,
}

pub(crate) struct Loader {
    pub(crate) home: Home,
    /// The session's key, which opens its sealed bundles.
    pub(crate) key: Option<SessionKey>,
    pub(crate) approver: Approver,
    /// Limits where, and how much, others can have this process download.
    pub(crate) fetch_policy: FetchPolicy,
    pub(crate) fallback: FallbackSources,
    /// The modules that the session started with. Later modules use the same providers of services.
    pub(crate) session_graph: Mutex<Graph>,
    /// The URLs of the modules that the session's own bundle lists.
    pub(crate) listed_urls: Mutex<HashSet<String>>,
}

impl Loader {
    /// The home, with the fetch policy and the logins that a load of `sources` may use.
    ///
    /// A bundle from the network names further URLs, so the fetch policy applies to its load. A login
    /// serves only the load that it was given for, so that no participant can have it sent to a URL of
    /// their choice. The session's own login also serves the modules that the session lists.
    pub(crate) fn home_for(&self, sources: &[Source]) -> Home {
        let is_remote = match sources.first() {
            Some(Source::Link(link)) => link.url.scheme() != "file",
            first => matches!(first, Some(Source::Pinned(..))),
        };
        let credentials = match sources {
            [Source::Pinned(_, pins)] if self.are_listed(pins) => self.home.credentials().clone(),
            _ => Credentials::default(),
        };
        let mut policy = self.fetch_policy.clone();
        for source in sources {
            if let Source::Link(link) = source {
                policy = policy.allowing(&link.url);
                credentials.remember(link);
            }
        }
        self.home
            .clone()
            .with_http_access(HttpAccess { fetch_policy: is_remote.then_some(policy), credentials })
    }

    /// Notes the URL of a module that the session lists, and returns the URL without its login.
    pub(crate) fn note_listed(&self, url: &url::Url) -> url::Url {
        let bare = self.home.credentials().take(url);
        lock(&self.listed_urls).insert(bare.to_string());
        bare
    }

    fn are_listed(&self, pins: &Pins) -> bool {
        let listed = lock(&self.listed_urls);
        pins.values().all(|pin| listed.contains(&pin.url))
    }

    /// Fetches `sources` and their dependencies, and checks that they can run here.
    pub(crate) fn resolve(&self, sources: Vec<Source>) -> Result<Resolved, Rejection> {
        let label = sources.first().map(Source::label).unwrap_or_default();
        let trust = self.approver.trust().map_err(Rejection::of(&label))?;
        let is_users_choice = Vec::from_iter(
            sources.iter().map(|source| matches!(source, Source::Link(_) | Source::Standard(_))),
        );
        let is_announced = sources.iter().any(|source| matches!(source, Source::Pinned(..)));
        let (graph, roots) = self.home_for(&sources).resolve(self.key, &trust, |resolver| {
            let fallback = &|digest| self.fallback.fetch(resolver.cache, digest);
            let graph = lock(&self.session_graph).clone();
            let mut resolver = Resolver { graph, fallback, ..resolver };
            let roots = sources.into_iter().map(|source| add_source(&mut resolver, source));
            let roots = roots.collect::<Result<Vec<_>, _>>()?;
            let graph =
                resolver.finish().map_err(|error| Rejection::of(error.dependant.clone())(error))?;
            Ok((graph, roots))
        })?;
        let roots: Vec<_> = roots.into_iter().map(|root| graph.stand_in(root)).collect();

        let nodes = graph.closure(&roots);
        for Node { signed, .. } in &nodes {
            let mut choices = roots.iter().zip(&is_users_choice);
            let is_chosen = choices.any(|(root, is_chosen)| *is_chosen && *root == signed.digest());
            if signed.manifest().module.local
                && !is_chosen
                && lock(&self.session_graph).get(signed.digest()).is_none()
            {
                return Err(Rejection::of(signed.name())(local_only_error(signed.name())));
            }
        }
        // A bundle that is missing at its `file:` URL may have come from a participant.
        let is_file = |url: &url::Url| local_path(url).is_some_and(|path| path.exists());
        let is_local = |node: &Node| {
            node.fetched.as_ref().is_none_or(|fetched| !is_announced && is_file(&fetched.url))
        };
        let may_be_native = |node: &Node| trust.stored().native || is_local(node);
        let modes = ExecutionModes::of(&nodes, roots.len(), may_be_native)?;
        Ok(Resolved { graph, roots, modes, trust })
    }

    /// Fetches one bundle that a participant has named, and neither approves nor unpacks it.
    pub(crate) fn fetch_unapproved(&self, pin: &bundles::Pin) -> Result<Bundle> {
        let url = pin.url.parse::<Link>()?.url;
        let digest = Digest(pin.digest);
        if let Some(cached) = self.home.cache_for(self.key).find(digest) {
            return Ok(cached);
        }
        let access = HttpAccess {
            fetch_policy: Some(self.fetch_policy.clone()),
            credentials: Credentials::default(),
        };
        self.home.clone().with_http_access(access).resolve(
            self.key,
            &self.approver.trust()?,
            |resolver| {
                let fallback = &|digest| self.fallback.fetch(resolver.cache, digest);
                Ok(Resolver { fallback, ..resolver }.fetch(&url, Some(digest))?.bundle)
            },
        )
    }

    /// Approves each bundle, or fails. Unless [`Resolved::is_trusted`], it may wait for the user.
    pub(crate) fn approve(&self, mut resolved: Resolved) -> Result<ApprovedBundles, Rejection> {
        let mut approvals = Vec::new();
        for Node { signed, fetched, .. } in resolved.graph.closure(&resolved.roots) {
            let approved = match resolved.trust.decide(signed) {
                Ok(Decision::Trusted(approved)) => approved,
                _ => {
                    let origin = fetched.as_ref().map_or("", |fetched| fetched.base.as_str());
                    self.approver.approve(signed, origin).map_err(Rejection::of(signed.name()))?
                }
            };
            resolved.modes = resolved.modes.narrowed_by(&approved)?;
            approvals.push(approved);
        }
        Ok(ApprovedBundles { resolved, approvals })
    }

    /// Takes the code out of the bundles, and puts the modules in the order of starting.
    pub(crate) fn unpack(&self, bundles: ApprovedBundles) -> Result<Prepared, Rejection> {
        let ApprovedBundles { resolved: Resolved { graph, roots, modes, .. }, approvals } = bundles;
        let nodes = graph.closure(&roots);
        if !modes.is_native() {
            let programs =
                nodes.iter().filter_map(|node| program_of(node)).collect::<Result<_, _>>()?;
            let sandbox = self.prepare_standard("madake/sandbox")?.roots;
            let roots = roots.into_iter().zip(sandbox);
            let roots =
                roots.map(|(digest, sandbox)| PreparedModule { digest, plan: sandbox.plan });
            return Ok(Prepared { roots: roots.collect(), graph, programs });
        }
        let candidates = nodes.iter().zip(approvals).map(|(node, approved)| {
            self.unpack_library(node, approved).map_err(Rejection::of(node.signed.name()))
        });
        let candidates = candidates.collect::<Result<Vec<_>, _>>()?;
        let mut planned = Vec::new();
        for digest in roots {
            if let Some(index) = nodes.iter().position(|node| node.signed.digest() == digest) {
                let plan = Plan::new(&candidates[index], &candidates);
                let plan = plan.map_err(Rejection::of(nodes[index].signed.name()))?;
                planned.push(PreparedModule { digest, plan });
            }
        }
        Ok(Prepared { graph, roots: planned, programs: Vec::new() })
    }

    /// All three steps for a standard module, which takes neither a download nor a question.
    pub(crate) fn prepare_standard(&self, name: &str) -> Result<Prepared, Rejection> {
        let resolved = self.resolve(vec![Source::Standard(name.into())])?;
        self.unpack(self.approve(resolved)?)
    }

    /// Puts a module's library where the kernel looks, unless an intact copy is there.
    fn unpack_library(&self, node: &Node, approved: Approved) -> Result<Candidate> {
        let folder = self.home.libraries();
        let manifest = node.signed.manifest();
        let verify = || Candidate::new(approved.clone(), node.dependencies.clone(), &folder);
        let library = match (verify(), library_for_this_machine(manifest)?) {
            (Err(_), Some(library)) => library,
            (verified, _) => return Ok(verified?),
        };
        let digest = manifest.files[&library.file];
        let bytes = match &node.fetched {
            Some(fetched) => fetched.bundle.read(&library.file)?,
            None => standard::library(digest).unwrap_or_default().to_vec(),
        };
        let path = Candidate::library_path(&folder, digest);
        write_file(&path, &bytes)?;
        Ok(verify()?)
    }
}

fn add_source(resolver: &mut Resolver, source: Source) -> Result<Digest, Rejection> {
    let label = source.label();
    let (fetched, pins) = match source {
        Source::Standard(name) => {
            let missing = || {
                Rejection::of(&name)(anyhow!("this Madake has no module {name}; upgrade Madake"))
            };
            return resolver.add_standard(&name).ok_or_else(missing);
        }
        Source::Packed(fetched) => (Ok(fetched), Pins::new()),
        Source::Link(link) => {
            (resolver.fetch(&link.url, link.digest).map_err(Into::into), Pins::new())
        }
        Source::Pinned(name, pins) => (fetch_pinned(resolver, &name, &pins), pins),
    };
    let fetched = fetched.map_err(Rejection::of(label))?;
    let name = fetched.bundle.signed().name().clone();
    resolver.add(&fetched, &pins).map_err(Rejection::of(name))
}

fn fetch_pinned(resolver: &Resolver, name: &ModuleName, pins: &Pins) -> Result<Fetched> {
    let Pin { url, digest } = pins
        .get(name)
        .with_context(|| format!("nobody said where {name} is; add its object again"))?;
    let fetched = resolver.fetch(&url.parse()?, Some(*digest))?;
    let found = fetched.bundle.signed().name();
    anyhow::ensure!(found == name, "refused {name}: {url} holds {found}; add its object again");
    Ok(fetched)
}
