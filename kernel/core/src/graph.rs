//! Which modules are loaded, and who keeps each one so.

use madake_module::{ModuleId, ModuleInfo, kernel::Instance};
use madake_signing::Digest;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

pub(crate) struct Loaded {
    pub(crate) info: ModuleInfo,
    /// None for a part of the program itself, whose services every module may use.
    pub(crate) digest: Option<Digest>,
    /// None for a bundle with no code, and while the module starts or stops.
    pub(crate) instance: Option<Instance>,
    /// Its handles to the kernel work while this lives.
    pub(crate) pulse: Rc<()>,
    /// How many loads and dependants hold it.
    references: usize,
}

/// Ids rise in the order of starting, so a dependency's is always below its dependant's.
#[derive(Default)]
pub(crate) struct Graph {
    modules: BTreeMap<ModuleId, Loaded>,
    by_digest: HashMap<Digest, ModuleId>,
    last_id: u64,
}

impl Graph {
    /// Adds a module with one reference, the caller's. It holds its dependencies.
    pub(crate) fn insert(
        &mut self,
        name: &str,
        version: &str,
        digest: Option<Digest>,
        dependencies: Vec<ModuleId>,
    ) -> ModuleId {
        self.last_id += 1;
        let id = ModuleId(self.last_id);
        dependencies.iter().for_each(|dependency| self.hold(*dependency));
        self.by_digest.extend(digest.map(|digest| (digest, id)));
        let info = ModuleInfo {
            id,
            name: name.into(),
            version: version.into(),
            digest: digest.map(|digest| digest.to_string()).unwrap_or_default().into(),
            dependencies: dependencies.into(),
        };
        self.modules
            .insert(id, Loaded { info, digest, instance: None, pulse: Rc::new(()), references: 1 });
        id
    }

    /// Removes a module, and returns the dependencies that it held last.
    pub(crate) fn remove(&mut self, id: ModuleId) -> Vec<ModuleId> {
        let Some(module) = self.modules.remove(&id) else { return Vec::new() };
        if let Some(digest) = module.digest {
            self.by_digest.remove(&digest);
        }
        module.info.dependencies.into_iter().filter(|held| self.let_go(*held)).collect()
    }

    pub(crate) fn hold(&mut self, id: ModuleId) {
        if let Some(module) = self.modules.get_mut(&id) {
            module.references += 1;
        }
    }

    /// Drops one reference, and says whether it was the last.
    pub(crate) fn let_go(&mut self, id: ModuleId) -> bool {
        self.modules.get_mut(&id).is_some_and(|module| {
            module.references = module.references.saturating_sub(1);
            module.references == 0
        })
    }

    /// `id` and all that depend on it, directly or not.
    pub(crate) fn with_dependants(&self, id: ModuleId) -> BTreeSet<ModuleId> {
        let mut found = BTreeSet::from([id]);
        for (later, module) in self.modules.range(id..) {
            if module.info.dependencies.iter().any(|dependency| found.contains(dependency)) {
                found.insert(*later);
            }
        }
        found
    }

    pub(crate) fn find(&self, digest: Digest) -> Option<ModuleId> {
        self.by_digest.get(&digest).copied()
    }

    pub(crate) fn get(&self, id: ModuleId) -> Option<&Loaded> {
        self.modules.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: ModuleId) -> Option<&mut Loaded> {
        self.modules.get_mut(&id)
    }

    /// Oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Loaded> {
        self.modules.values()
    }
}
