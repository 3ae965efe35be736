//! The order in which a module and its dependencies start.

use crate::{Candidate, Cause, LoadError};
use madake_signing::Digest;
use std::collections::{HashMap, HashSet};

/// A module with all its dependencies, each after those that it needs. Making one runs no code.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) dependencies: Vec<Candidate>,
    pub(crate) root: Candidate,
}

impl Plan {
    /// Picks from `available` all that `root` needs, directly or not.
    pub fn new(root: &Candidate, available: &[Candidate]) -> Result<Self, LoadError> {
        let mut walk = Walk {
            unvisited: available.iter().map(|one| (one.approved.digest(), one)).collect(),
            placed: HashSet::new(),
            path: Vec::new(),
            order: Vec::new(),
        };
        walk.visit_dependencies_of(root)?;
        Ok(Self { dependencies: walk.order.into_iter().cloned().collect(), root: root.clone() })
    }
}

struct Walk<'a> {
    unvisited: HashMap<Digest, &'a Candidate>,
    placed: HashSet<Digest>,
    path: Vec<&'a Candidate>,
    order: Vec<&'a Candidate>,
}

impl<'a> Walk<'a> {
    fn visit_dependencies_of(&mut self, module: &'a Candidate) -> Result<(), LoadError> {
        let fault = |cause| LoadError { name: module.approved.name().clone(), cause };
        self.path.push(module);
        for digest in &module.dependencies {
            let is_it = |other: &&Candidate| other.approved.digest() == *digest;
            if let Some(start) = self.path.iter().position(is_it) {
                let cycle = self.path[start..].iter().chain([&self.path[start]]);
                let names: Vec<_> = cycle.map(|step| step.approved.name().as_str()).collect();
                return Err(fault(Cause::Cycle(names.join(" → "))));
            } else if let Some(dependency) = self.unvisited.remove(digest) {
                self.visit_dependencies_of(dependency)?;
                self.order.push(dependency);
                self.placed.insert(*digest);
            } else if !self.placed.contains(digest) {
                return Err(fault(Cause::Missing(format!("{digest:.12}"))));
            }
        }
        self.path.pop();
        Ok(())
    }
}
