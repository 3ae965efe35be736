//! Finds the files that an object names, such as its models and sounds.

use madake_module::{Result, abi::RString};
use madake_world::bundles::Archive;

/// The bundles in which an object's files are looked up.
pub(crate) struct ObjectArchives {
    /// The bundle that brought the object, or else the session's.
    pub(crate) assets: Archive,
    /// The bundle of the object's module.
    pub(crate) module: Archive,
}

impl ObjectArchives {
    /// Looks for `path` under `folder` in the assets, and then at the root of the module's bundle.
    /// Returns the bundle, and the file's path in it.
    pub(crate) fn find(&self, folder: &str, path: &str) -> Result<(&Archive, RString)> {
        let candidates =
            [(&self.assets, format!("{folder}{path}").into()), (&self.module, path.into())];
        let found = candidates
            .into_iter()
            .find(|(archive, path)| archive.paths.binary_search(path).is_ok());
        Ok(found
            .ok_or_else(|| format!("no bundle of it holds {path:?}; pack that file with it"))?)
    }
}
