//! The dependency graph of resolved modules, indexed by digest and by the services that they offer.

use crate::Fetched;
use madake_signing::{Digest, SignedManifest};
use std::collections::{HashMap, HashSet, VecDeque};

/// A resolved module and its direct dependencies.
#[derive(Clone)]
pub struct Node {
    /// The module's manifest and signers.
    pub signed: SignedManifest,
    /// The module's bundle, or `None` for a standard module.
    pub fetched: Option<Fetched>,
    /// The digests of the modules that the manifest names, followed by those of the providers of
    /// the services that it needs.
    pub dependencies: Vec<Digest>,
}

/// Resolved modules, in the order in which they were found. Their dependencies may form cycles.
#[derive(Clone, Default)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    /// The number of leading `nodes` whose needed services have been given providers.
    pub(crate) finished: usize,
    /// Each module's index in `nodes`.
    by_digest: HashMap<Digest, usize>,
    /// For each service, the indexes in `nodes` of the modules that offer it.
    by_service: HashMap<String, Vec<usize>>,
}

impl Graph {
    /// Looks up a module by its digest.
    pub fn get(&self, digest: Digest) -> Option<&Node> {
        self.by_digest.get(&digest).map(|place| &self.nodes[*place])
    }

    /// The roots followed by their transitive dependencies, in breadth-first order.
    pub fn closure(&self, roots: &[Digest]) -> Vec<&Node> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut wanted: VecDeque<Digest> = roots.iter().copied().collect();
        while let Some(digest) = wanted.pop_front() {
            if let Some(node) = self.get(digest).filter(|_| seen.insert(digest)) {
                wanted.extend(&node.dependencies);
                found.push(node);
            }
        }
        found
    }

    /// The third-party module that replaces the standard module `digest`, or `digest` itself if
    /// none does. A module replaces a standard one by offering the first service that the standard
    /// one lists.
    pub fn stand_in(&self, digest: Digest) -> Digest {
        let standard = self.get(digest).filter(|node| node.fetched.is_none());
        // Object modules are never replaced: all offer the same service, yet each is a different
        // object.
        let manifest =
            standard.map(|node| node.signed.manifest()).filter(|manifest| !manifest.is_object());
        let service = manifest.and_then(|manifest| manifest.module.offers.first());
        let other =
            service.and_then(|service| self.offering(service).find(|node| node.fetched.is_some()));
        other.map_or(digest, |node| node.signed.digest())
    }

    pub(crate) fn offering(&self, service: &str) -> impl Iterator<Item = &Node> {
        self.by_service.get(service).into_iter().flatten().map(|place| &self.nodes[*place])
    }

    /// Adds a module. If its digest is already in the graph, its signers and bundle are updated and
    /// its dependencies stay unchanged.
    pub(crate) fn insert(
        &mut self,
        signed: &SignedManifest,
        fetched: Option<Fetched>,
        dependencies: Vec<Digest>,
    ) {
        let place = *self.by_digest.entry(signed.digest()).or_insert(self.nodes.len());
        if let Some(known) = self.nodes.get_mut(place) {
            known.signed = signed.clone();
            known.fetched = fetched;
            return;
        }
        for service in &signed.manifest().module.offers {
            self.by_service.entry(service.clone()).or_default().push(place);
        }
        self.nodes.push(Node { signed: signed.clone(), fetched, dependencies });
    }
}
