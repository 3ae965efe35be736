//! A kept session's bundles. They are always sealed, and where the cache has the same file, the two
//! are hard links to one.

use super::folder::SessionFolder;
use anyhow::Result;
use madake_files::{FileError, ReadPermission, replace_file};
use madake_registry::{Bundle, Cache, SessionKey};
use madake_signing::Digest;
use madake_world::store::WorkStatus;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Makes `to` a hard link to the file `from`, or else a copy of it.
fn link_or_copy(from: &Path, to: &Path) -> Result<(), FileError> {
    let folder = to.parent().unwrap_or(to);
    fs::create_dir_all(folder).map_err(FileError::of("create", folder))?;
    if fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    replace_file(to, ReadPermission::Owner, |copy| {
        let mut write = || {
            let mut original = File::open(from)?;
            std::io::copy(&mut original, copy)?;
            copy.as_file().set_modified(original.metadata()?.modified()?)
        };
        write().map_err(FileError::of("write", to))
    })
}

fn size_and_date(path: &Path) -> Option<(u64, SystemTime)> {
    let about = path.metadata().ok()?;
    Some((about.len(), about.modified().ok()?))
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
        let kept = folder.bundles().join(sealed.file_name().unwrap_or_default());
        // If the two differ, the kept file may have been damaged, and the cache's downloaded again.
        if size_and_date(&kept) != size_and_date(&sealed) {
            link_or_copy(&sealed, &kept)?;
        }
        return Ok(());
    }
    Ok(kept_bundles(folder, key).keep(bundle)?)
}

/// The session's folder of bundles, which is laid out as the cache is.
fn kept_bundles(folder: &SessionFolder, key: SessionKey) -> Cache {
    let mut kept = Cache::new(folder.bundles());
    kept.key = Some(key);
    kept
}

/// Deletes all of a session's bundles but the `needed` ones, which come from a run that has just ended.
/// It deletes nothing if the folder has any other journal than that run's, since that may need more.
pub(super) fn prune_bundles<'a>(
    folder: &SessionFolder,
    key: SessionKey,
    needed: impl Iterator<Item = &'a Digest>,
) {
    if folder.journals().count() != 1 || !folder.is_disposable(WorkStatus::Unshared) {
        return;
    }
    let kept = kept_bundles(folder, key);
    let needed: BTreeSet<PathBuf> = needed.filter_map(|digest| kept.sealed_path(*digest)).collect();
    for path in folder.bundle_files().filter(|path| !needed.contains(path)) {
        // A file that stays only wastes space.
        let _ = fs::remove_file(path);
    }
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
            let cached = cache.folder().join(path.file_name().unwrap_or_default());
            if !cached.exists() {
                link_or_copy(&path, &cached)?;
            }
            let is_same = size_and_date(&path) == size_and_date(&cached);
            // The cache drops sealed files by their age. Two copies of one file keep one date.
            let now = SystemTime::now();
            for file in [&cached].into_iter().chain(is_same.then_some(&path)) {
                File::options().write(true).open(file)?.set_modified(now)?;
            }
            Ok(())
        };
        if let Err(error) = restored() {
            tracing::debug!(%error, "a kept bundle was not restored");
        }
    }
}
