//! A kept session's bundles. They are always sealed, and where the cache has the same file, the two
//! are hard links to one.

use super::folder::SessionFolder;
use anyhow::Result;
use madake_files::{FileError, ReadPermission, replace_file};
use madake_registry::{Bundle, Cache, SessionKey};
use madake_signing::Digest;
use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

/// Gives `folder` the file `from`, under the same name, unless it has that.
fn link_or_copy(from: &Path, folder: &Path) -> Result<(), FileError> {
    let to = folder.join(from.file_name().unwrap_or_default());
    fs::create_dir_all(folder).map_err(FileError::of("create", folder))?;
    if to.exists() || fs::hard_link(from, &to).is_ok() {
        return Ok(());
    }
    replace_file(&to, ReadPermission::Owner, |copy| {
        let copied = File::open(from).and_then(|mut original| std::io::copy(&mut original, copy));
        copied.map(drop).map_err(FileError::of("write", &to))
    })
}

/// Puts a bundle in the session's folder, sealed with `key`.
pub(super) fn keep_bundle(
    folder: &SessionFolder,
    key: SessionKey,
    cache: &Cache,
    bundle: &Bundle,
) -> Result<()> {
    folder.create()?;
    if let Some(sealed) = cache.sealed_path(bundle.signed().digest()) {
        return Ok(link_or_copy(&sealed, &folder.bundles())?);
    }
    let mut kept = Cache::new(folder.bundles());
    kept.key = Some(key);
    Ok(kept.keep_if_absent(bundle)?)
}

/// Puts the kept bundles of the session with this digest back in `cache`, which may have been emptied.
/// A bundle that cannot be restored is left to be downloaded.
pub(crate) fn restore_bundles(root: &Path, digest: Digest, cache: &Cache) {
    for path in SessionFolder::of(root, digest, cache.key).bundle_files() {
        let restored = || -> Result<()> {
            if cache.key.is_none() {
                return Ok(cache.keep_if_absent(&Bundle::open(
                    &path,
                    Some(SessionFolder::key(digest, None)),
                )?)?);
            }
            link_or_copy(&path, cache.folder())?;
            // The cache drops sealed files by their age.
            let cached = cache.folder().join(path.file_name().unwrap_or_default());
            Ok(File::open(cached)?.set_modified(SystemTime::now())?)
        };
        if let Err(error) = restored() {
            tracing::debug!(%error, "a kept bundle was not restored");
        }
    }
}
