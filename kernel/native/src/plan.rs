//! The order in which a module and its dependencies start.

use crate::candidate::Candidate;
use crate::error::{LoadError, LoadFailure};
use madake_signing::Digest;
use std::collections::{HashMap, HashSet};

/// A module with all its dependencies, each after those that it needs. Making a plan runs no code.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) dependencies: Vec<Candidate>,
    pub(crate) root: Candidate,
}

impl Plan {
    /// Picks from `available` all that `root` needs, directly or not.
    pub fn new(root: &Candidate, available: &[Candidate]) -> Result<Self, LoadError> {
        let mut sort = TopologicalSort {
            unvisited: available.iter().map(|module| (module.approved.digest(), module)).collect(),
            placed: HashSet::new(),
            path: Vec::new(),
            order: Vec::new(),
        };
        sort.visit_dependencies_of(root)?;
        Ok(Self { dependencies: sort.order.into_iter().cloned().collect(), root: root.clone() })
    }

    /// The plan of one of this plan's modules, by its digest.
    pub fn of_member(&self, digest: Digest) -> Option<Self> {
        let mut members = self.dependencies.iter().chain([&self.root]);
        Self::new(members.find(|member| member.approved.digest() == digest)?, &self.dependencies)
            .ok()
    }
}

/// A depth-first walk that lists each module after its dependencies, and finds cycles.
struct TopologicalSort<'a> {
    unvisited: HashMap<Digest, &'a Candidate>,
    placed: HashSet<Digest>,
    /// The modules from the root to the one being visited.
    path: Vec<&'a Candidate>,
    order: Vec<&'a Candidate>,
}

impl<'a> TopologicalSort<'a> {
    fn visit_dependencies_of(&mut self, module: &'a Candidate) -> Result<(), LoadError> {
        let fault = |cause| LoadError { name: module.approved.name().clone(), cause };
        self.path.push(module);
        for digest in &module.dependencies {
            let is_dependency = |other: &&Candidate| other.approved.digest() == *digest;
            if let Some(start) = self.path.iter().position(is_dependency) {
                let cycle = self.path[start..].iter().chain([&self.path[start]]);
                let names: Vec<_> = cycle.map(|step| step.approved.name().as_str()).collect();
                return Err(fault(LoadFailure::Cycle(names.join(" → "))));
            } else if let Some(dependency) = self.unvisited.remove(digest) {
                self.visit_dependencies_of(dependency)?;
                self.order.push(dependency);
                self.placed.insert(*digest);
            } else if !self.placed.contains(digest) {
                return Err(fault(LoadFailure::Missing(format!("{digest:.12}"))));
            }
        }
        self.path.pop();
        Ok(())
    }
}
