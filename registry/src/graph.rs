use crate::Fetched;
use madake_signing::{Digest, Signed};
use std::collections::{HashMap, HashSet, VecDeque};

/// One module, and which others it needs.
#[derive(Clone)]
pub struct Node {
    /// Its manifest and signers.
    pub signed: Signed,
    /// Its bundle, unless it comes with the program.
    pub fetched: Option<Fetched>,
    /// The modules that it names, and then those that offer the services that it needs.
    pub dependencies: Vec<Digest>,
}

/// Modules, in the order in which they were found. There may be cycles among them.
#[derive(Clone, Default)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    /// So many of the first nodes have providers for the services that they need.
    pub(crate) finished: usize,
    /// Places in `nodes`.
    by_digest: HashMap<Digest, usize>,
    by_service: HashMap<String, Vec<usize>>,
}

impl Graph {
    /// The module with this digest.
    pub fn get(&self, digest: Digest) -> Option<&Node> {
        self.by_digest.get(&digest).map(|place| &self.nodes[*place])
    }

    /// The roots first, and then all that they need, directly or not.
    pub fn closure(&self, roots: &[Digest]) -> Vec<&Node> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        let mut wanted: VecDeque<Digest> = roots.iter().copied().collect();
        while let Some(digest) = wanted.pop_front() {
            if let Some(node) = self.get(digest).filter(|_| seen.insert(digest)) {
                wanted.extend(&node.dependencies);
                found.push(node);
            }
        }
        found
    }

    /// The module that takes the place of a standard one, by offering the service that it offers
    /// first; or else that module itself.
    pub fn stand_in(&self, digest: Digest) -> Digest {
        let standard = self.get(digest).filter(|node| node.fetched.is_none());
        // Every object module offers one service, and each is a different thing.
        let manifest = standard.map(|node| node.signed.manifest()).filter(|it| !it.is_object());
        let service = manifest.and_then(|it| it.module.offers.first());
        let other = service.and_then(|it| self.offering(it).find(|node| node.fetched.is_some()));
        other.map_or(digest, |node| node.signed.digest())
    }

    pub(crate) fn offering(&self, service: &str) -> impl Iterator<Item = &Node> {
        self.by_service.get(service).into_iter().flatten().map(|place| &self.nodes[*place])
    }

    /// A module that is there already keeps the dependencies that it has.
    pub(crate) fn insert(
        &mut self,
        signed: &Signed,
        fetched: Option<Fetched>,
        dependencies: Vec<Digest>,
    ) {
        let place = *self.by_digest.entry(signed.digest()).or_insert(self.nodes.len());
        if let Some(known) = self.nodes.get_mut(place) {
            (known.signed, known.fetched) = (signed.clone(), fetched);
            return;
        }
        for service in &signed.manifest().module.offers {
            self.by_service.entry(service.clone()).or_default().push(place);
        }
        self.nodes.push(Node { signed: signed.clone(), fetched, dependencies });
    }
}
