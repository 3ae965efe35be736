use crate::Fetched;
use madake_signing::{Digest, Signed};

/// One module, and which others it needs.
#[derive(Clone)]
pub struct Node {
    /// Its manifest and signers.
    pub signed: Signed,
    /// Its bundle, unless it comes with the program.
    pub fetched: Option<Fetched>,
    /// The modules that it names, and then those that offer the services that it needs.
    pub dependencies: Vec<Digest>,
    pub(crate) has_providers: bool,
}

/// Modules, in the order in which they were found. There may be cycles among them.
#[derive(Clone, Default)]
pub struct Graph(pub(crate) Vec<Node>);

impl Graph {
    /// The module with this digest.
    pub fn get(&self, digest: Digest) -> Option<&Node> {
        self.0.iter().find(|node| node.signed.digest() == digest)
    }

    /// The roots first, and then all that they need, directly or not.
    pub fn closure(&self, roots: &[Digest]) -> Vec<&Node> {
        let mut found: Vec<&Node> = Vec::new();
        let (mut wanted, mut next) = (roots.to_vec(), 0);
        while let Some(&digest) = wanted.get(next) {
            if let Some(node) =
                self.get(digest).filter(|_| found.iter().all(|it| it.signed.digest() != digest))
            {
                wanted.extend(&node.dependencies);
                found.push(node);
            }
            next += 1;
        }
        found
    }

    /// The module that takes the place of a standard one, by offering the service that it offers
    /// first; or else that module itself.
    pub fn stand_in(&self, digest: Digest) -> Digest {
        let standard = self.get(digest).filter(|node| node.fetched.is_none());
        let service = standard.and_then(|node| node.signed.manifest().module.offers.first());
        let offers_it = |node: &&Node| {
            service.is_some_and(|it| node.signed.manifest().module.offers.contains(it))
        };
        // Every object module offers one service, and each is a different thing.
        let is_object = standard.is_some_and(|node| node.signed.manifest().is_object());
        let other =
            self.0.iter().filter(|node| node.fetched.is_some() && !is_object).find(offers_it);
        other.map_or(digest, |node| node.signed.digest())
    }

    /// A module that is there already keeps the dependencies that it has.
    pub(crate) fn insert(
        &mut self,
        signed: &Signed,
        fetched: Option<Fetched>,
        dependencies: Vec<Digest>,
    ) {
        match self.0.iter_mut().find(|node| node.signed.digest() == signed.digest()) {
            Some(known) => (known.signed, known.fetched) = (signed.clone(), fetched),
            None => self.0.push(Node {
                signed: signed.clone(),
                fetched,
                dependencies,
                has_providers: false,
            }),
        }
    }
}
