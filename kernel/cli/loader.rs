//! From a link or a name to a plan that the kernel will load: fetch, resolve, approve, unpack.
//! It blocks, and so runs on other threads than the kernel's.

use crate::approval::Approver;
use crate::form::{Forms, program_of};
use crate::source::{Source, only_you};
use crate::terminal::{Terminal, lock};
use crate::{fallback::Fallback, home::Home, standard};
use anyhow::{Context, Result, anyhow};
use madake_files::write_file;
use madake_kernel::{Candidate, Plan, library_for_this_machine};
use madake_registry::{
    Access, Credentials, FetchError, Fetched, Graph, Leash, Node, ResolveError, Resolver,
    SessionKey, local_path,
};
use madake_signing::{Approved, Decision, Digest, ModuleName, Pin, Pins, TrustStore};
use madake_world::sandbox::Program;
use std::{collections::HashSet, sync::Mutex};

/// Why a module was not even started.
pub(crate) struct Rejection {
    pub(crate) name: String,
    pub(crate) error: anyhow::Error,
}

impl Rejection {
    pub(crate) fn of<E: Into<anyhow::Error>>(name: impl ToString) -> impl Fn(E) -> Self {
        move |error| Self { name: name.to_string(), error: error.into() }
    }

    /// As the control stream calls it.
    pub(crate) fn state(&self) -> &'static str {
        if is_absence(&self.error) { "failed" } else { "refused" }
    }
}

/// Whether something was not found, which may change, as against something bad.
pub(crate) fn is_absence(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(FetchError::is_absence)
        || error.downcast_ref::<Box<ResolveError>>().is_some_and(|it| it.is_absence())
}

/// Modules that are ready to start.
pub(crate) struct Prepared {
    pub(crate) graph: Graph,
    /// One for each source, in order.
    pub(crate) roots: Vec<(Digest, Plan)>,
    /// If the one source is an object for the sandbox. Its plan is then the sandbox's.
    pub(crate) programs: Vec<Program>,
}

pub(crate) struct Loader {
    pub(crate) home: Home,
    /// The session's, which opens its sealed bundles.
    pub(crate) key: Option<SessionKey>,
    pub(crate) approver: Approver,
    pub(crate) leash: Leash,
    pub(crate) fallback: Fallback,
    /// The modules that the session started with. Later ones use the same providers.
    pub(crate) base: Mutex<Graph>,
    /// The URLs of the modules that the session's own bundle lists.
    pub(crate) listed: Mutex<HashSet<String>>,
}

impl Loader {
    /// What came from the network names further URLs, and is kept on the leash. A login serves the
    /// one load that it was given for, so that no member can have it used for a URL of their choice;
    /// the session's own also serves the modules that the session lists.
    pub(crate) fn home_for(&self, sources: &[Source]) -> Home {
        let is_foreign = match sources.first() {
            Some(Source::Link(link)) => link.url.scheme() != "file",
            first => matches!(first, Some(Source::Pinned(..))),
        };
        let credentials = match sources {
            [Source::Pinned(_, pins)] if self.are_listed(pins) => self.home.credentials().clone(),
            _ => Credentials::default(),
        };
        let mut leash = self.leash.clone();
        for source in sources {
            if let Source::Link(link) = source {
                leash = leash.allowing(&link.url);
                credentials.remember(link);
            }
        }
        self.home.clone().with_access(Access { leash: is_foreign.then_some(leash), credentials })
    }

    /// Notes the URL of a module that the session lists, and returns it as others may see it.
    pub(crate) fn note_listed(&self, url: &url::Url) -> url::Url {
        let bare = self.home.credentials().take(url);
        lock(&self.listed).insert(bare.to_string());
        bare
    }

    fn are_listed(&self, pins: &Pins) -> bool {
        let listed = lock(&self.listed);
        pins.values().all(|pin| listed.contains(&pin.url))
    }

    /// Nothing is asked until all has been found and fits this machine, and nothing is unpacked
    /// until all is approved.
    pub(crate) fn prepare(&self, sources: Vec<Source>) -> Result<Prepared, Rejection> {
        let label = sources.first().map(Source::label).unwrap_or_default();
        let trust = self.approver.trust().map_err(Rejection::of(&label))?;
        let is_typed: Vec<_> =
            sources.iter().map(|it| matches!(it, Source::Link(_) | Source::Standard(_))).collect();
        let is_announced = sources.iter().any(|it| matches!(it, Source::Pinned(..)));
        let (graph, roots) = self.home_for(&sources).resolve(self.key, &trust, |resolver| {
            let fallback = &|digest| self.fallback.fetch(resolver.cache, digest);
            let mut resolver = Resolver { graph: lock(&self.base).clone(), fallback, ..resolver };
            let roots = sources.into_iter().map(|source| resolve(&mut resolver, source));
            let roots = roots.collect::<Result<Vec<_>, _>>()?;
            let graph =
                resolver.finish().map_err(|error| Rejection::of(error.dependant.clone())(error))?;
            Ok((graph, roots))
        })?;
        let roots: Vec<_> = roots.into_iter().map(|root| graph.stand_in(root)).collect();

        let nodes = graph.closure(&roots);
        for Node { signed, .. } in &nodes {
            let is_chosen = roots.iter().zip(&is_typed).any(|it| it == (&signed.digest(), &true));
            if signed.manifest().module.local
                && !is_chosen
                && lock(&self.base).get(signed.digest()).is_none()
            {
                return Err(Rejection::of(signed.name())(only_you(signed.name())));
            }
        }
        // What is missing at its URL may have come from a participant.
        let is_file = |url: &url::Url| local_path(url).is_some_and(|it| it.exists());
        let is_local =
            |node: &Node| node.fetched.as_ref().is_none_or(|it| !is_announced && is_file(&it.url));
        let mut forms =
            Forms::of(&nodes, roots.len(), |node| trust.stored().native || is_local(node))?;
        let mut approvals = Vec::new();
        for node in &nodes {
            let approved = self.approve(node, &trust).map_err(Rejection::of(node.signed.name()))?;
            forms = forms.narrowed_by(approvals.push_mut(approved))?;
        }
        if !forms.is_native() {
            let programs =
                nodes.iter().filter_map(|node| program_of(node)).collect::<Result<_, _>>()?;
            let sandbox = self.prepare(vec![Source::Standard("madake/sandbox".into())])?.roots;
            let roots = roots.into_iter().zip(sandbox).map(|(root, (_, plan))| (root, plan));
            return Ok(Prepared { roots: roots.collect(), graph, programs });
        }
        let candidates = nodes.iter().zip(approvals).map(|(node, approved)| {
            self.unpack(node, approved).map_err(Rejection::of(node.signed.name()))
        });
        let candidates = candidates.collect::<Result<Vec<_>, _>>()?;

        let plan = |root: &Digest| {
            let index = nodes.iter().position(|node| node.signed.digest() == *root)?;
            let plan = Plan::new(&candidates[index], &candidates);
            Some(plan.map(|plan| (*root, plan)).map_err(Rejection::of(nodes[index].signed.name())))
        };
        let roots = roots.iter().filter_map(plan).collect::<Result<_, _>>()?;
        Ok(Prepared { graph, roots, programs: Vec::new() })
    }

    /// What is trusted does not wait behind a question about something else.
    fn approve(&self, node: &Node, trust: &TrustStore) -> Result<Approved> {
        match trust.decide(&node.signed) {
            Ok(Decision::Trusted(approved)) => Ok(approved),
            _ => self
                .approver
                .approve(&node.signed, node.fetched.as_ref().map_or("", |it| it.base.as_str())),
        }
    }

    /// Puts a module's library where the kernel looks, unless an intact copy is there.
    fn unpack(&self, node: &Node, approved: Approved) -> Result<Candidate> {
        let (folder, manifest) = (self.home.libraries(), node.signed.manifest());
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

fn resolve(resolver: &mut Resolver, source: Source) -> Result<Digest, Rejection> {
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

/// Asks the registry that a bundle came from, if it came from one. It may take a few seconds.
pub(crate) fn warn_if_yanked(fetched: &Fetched, home: &Home, terminal: &Terminal) {
    let Fetched { bundle, url, base, .. } = fetched;
    let (name, version) = (bundle.signed().name(), &bundle.signed().manifest().module.version);
    if [url, base].into_iter().any(|it| home.copies().is_yanked(it)) {
        terminal.warn(format!("{name} {version} has been yanked by its publisher; a session moves on with `madake update`"));
    }
}
