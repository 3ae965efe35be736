//! The modules that the user has installed, whose commands the command line offers.

use crate::home::find_home;
use madake_registry::Bundle;
use madake_signing::{Manifest, ModuleName};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub(crate) struct InstalledModule {
    pub(crate) path: PathBuf,
    pub(crate) manifest: Manifest,
}

/// Where a module's bundle is installed in `folder`.
pub(crate) fn path_of(folder: &Path, name: &ModuleName) -> PathBuf {
    folder.join(name.owner()).join(format!("{}.bar", name.short()))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The installed modules that can be read, by name.
pub(crate) fn modules() -> &'static [InstalledModule] {
    static MODULES: LazyLock<Vec<InstalledModule>> = LazyLock::new(|| {
        let Ok(home) = find_home() else { return Vec::new() };
        let mut paths =
            Vec::from_iter(entries(&home.installed_folder()).flat_map(|owner| entries(&owner)));
        paths.sort();
        let open = |path: PathBuf| {
            let manifest = Bundle::open(&path, None).ok()?.signed().manifest().clone();
            Some(InstalledModule { path, manifest })
        };
        paths.into_iter().filter_map(open).collect()
    });
    &MODULES
}

pub(crate) fn offering_command(command: &str) -> Option<&'static InstalledModule> {
    modules().iter().find(|module| module.manifest.commands.contains_key(command))
}
