//! The module graph: which modules are loaded, what they depend on, and their reference counts.

use madake_module::{ModuleId, ModuleInfo, kernel::Instance};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

pub(crate) struct LoadedModule {
    pub(crate) info: ModuleInfo,
    /// The module's state. `None` for a bundle with no code, and while the module starts or stops.
    pub(crate) instance: Option<Instance>,
    /// The module's handles to the kernel refer to this weakly, and so learn when it is unloaded.
    pub(crate) liveness: Rc<()>,
    /// How many callers and dependants keep the module loaded.
    references: usize,
}

impl LoadedModule {
    /// Whether the module is part of the program itself, so that every module may use its services.
    pub(crate) fn is_built_in(&self) -> bool {
        self.info.digest.is_empty()
    }
}

/// The loaded modules. Ids rise in the order of starting, so a dependency's id is always below its
/// dependant's.
#[derive(Default)]
pub(crate) struct ModuleGraph {
    modules: BTreeMap<ModuleId, LoadedModule>,
    by_digest: HashMap<String, ModuleId>,
    last_id: u64,
}

impl ModuleGraph {
    /// Adds a module with one reference, the caller's, and adds a reference to each dependency.
    pub(crate) fn insert(
        &mut self,
        name: &str,
        version: &str,
        digest: Option<String>,
        dependencies: Vec<ModuleId>,
    ) -> ModuleId {
        self.last_id += 1;
        let id = ModuleId(self.last_id);
        for dependency in &dependencies {
            self.retain(*dependency);
        }
        if let Some(digest) = &digest {
            self.by_digest.insert(digest.clone(), id);
        }
        let info = ModuleInfo {
            id,
            name: name.into(),
            version: version.into(),
            digest: digest.unwrap_or_default().into(),
            dependencies: dependencies.into(),
        };
        let module = LoadedModule { info, instance: None, liveness: Rc::new(()), references: 1 };
        self.modules.insert(id, module);
        id
    }

    /// Removes a module. Returns its dependencies that nothing refers to any more.
    pub(crate) fn remove(&mut self, id: ModuleId) -> Vec<ModuleId> {
        let Some(module) = self.modules.remove(&id) else { return Vec::new() };
        self.by_digest.remove(module.info.digest.as_str());
        let mut unreferenced = Vec::new();
        for dependency in module.info.dependencies {
            if self.release(dependency) {
                unreferenced.push(dependency);
            }
        }
        unreferenced
    }

    pub(crate) fn retain(&mut self, id: ModuleId) {
        if let Some(module) = self.modules.get_mut(&id) {
            module.references += 1;
        }
    }

    /// Drops one reference to a module. Returns whether that was its last.
    pub(crate) fn release(&mut self, id: ModuleId) -> bool {
        let Some(module) = self.modules.get_mut(&id) else { return false };
        module.references = module.references.saturating_sub(1);
        module.references == 0
    }

    /// The module `id` and all modules that depend on it, directly or not.
    pub(crate) fn with_dependants(&self, id: ModuleId) -> BTreeSet<ModuleId> {
        let mut found = BTreeSet::from([id]);
        for (later, module) in self.modules.range(id..) {
            if module.info.dependencies.iter().any(|dependency| found.contains(dependency)) {
                found.insert(*later);
            }
        }
        found
    }

    pub(crate) fn find(&self, digest: &str) -> Option<ModuleId> {
        self.by_digest.get(digest).copied()
    }

    pub(crate) fn get(&self, id: ModuleId) -> Option<&LoadedModule> {
        self.modules.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: ModuleId) -> Option<&mut LoadedModule> {
        self.modules.get_mut(&id)
    }

    /// Every module, oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &LoadedModule> {
        self.modules.values()
    }
}
