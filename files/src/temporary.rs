//! Temporary files and folders, and the cleanup of abandoned ones. Each is locked while its process
//! lives, so one that can be locked was left by a process that was killed.

use crate::names::{FOLDER_LOCK, TEMPORARY_PREFIX};
use crate::{FileError, ReadPermission, platform};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};
use tempfile::{Builder, NamedTempFile, TempDir};

/// An empty temporary file or folder younger than this is not swept, because its process may have
/// created it and not yet locked it.
const LOCKING_GRACE_PERIOD: Duration = Duration::from_secs(60);
/// The shortest time between automatic sweeps of one folder, so that a burst of writes does not
/// list the folder again and again.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// Creates a locked temporary file in `folder`.
pub(crate) fn temporary_file_in(
    folder: &Path,
    readers: ReadPermission,
) -> io::Result<NamedTempFile> {
    sweep_if_due(folder);
    let create = |path: &Path| match readers {
        ReadPermission::Owner => platform::create_private(path, true),
        ReadPermission::Usual => fs::File::create_new(path),
    };
    let file = Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder, create)?;
    // A failure to lock is harmless: on a file system without locks, the sweep cannot lock either.
    let _ = platform::lock(file.as_file());
    Ok(file)
}

/// A hidden temporary folder that is deleted, with its contents, on drop.
pub struct ScratchFolder {
    /// Declared first, because Windows may not delete a folder that has an open file.
    _lock: fs::File,
    folder: TempDir,
}

impl ScratchFolder {
    /// Creates a temporary folder in `parent`, and `parent` too if it is missing.
    pub fn new_in(parent: &Path) -> Result<Self, FileError> {
        let failed = FileError::of("write to", parent);
        fs::create_dir_all(parent).map_err(&failed)?;
        sweep_if_due(parent);
        let folder = Builder::new().prefix(TEMPORARY_PREFIX).tempdir_in(parent).map_err(&failed)?;
        let lock = platform::open_folder_lock(folder.path()).map_err(&failed)?;
        // A failure to lock is harmless: on a file system without locks, the sweep cannot lock
        // either.
        let _ = platform::lock(&lock);
        Ok(Self { folder, _lock: lock })
    }

    /// The temporary folder's path.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn sweep_if_due(folder: &Path) {
    static LAST_SWEEPS: LazyLock<Mutex<HashMap<PathBuf, Instant>>> = LazyLock::new(Mutex::default);
    let mut swept = LAST_SWEEPS.lock().unwrap_or_else(PoisonError::into_inner);
    swept.retain(|_, time| time.elapsed() < SWEEP_INTERVAL);
    if !swept.contains_key(folder) {
        swept.insert(folder.to_owned(), Instant::now());
        drop(swept);
        sweep(folder, 0);
    }
}

/// Deletes the temporary files and folders that killed processes have left in `folder`, and in its
/// subfolders down to `depth` levels. Every atomic write also sweeps the folder that it writes to.
pub fn sweep(folder: &Path, depth: usize) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        if entry.file_name().as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes()) {
            if kind.is_file() || kind.is_dir() {
                // Removal fails if the entry is in use, is another user's, or has just been swept.
                let _ = remove_if_abandoned(&entry.path());
            }
        } else if kind.is_dir() && depth > 0 {
            sweep(&entry.path(), depth - 1);
        }
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let found = path.metadata()?;
    let is_empty = if found.is_dir() {
        path.read_dir()?.flatten().all(|entry| entry.file_name() == FOLDER_LOCK)
    } else {
        found.len() == 0
    };
    if is_empty && found.modified()?.elapsed().unwrap_or_default() < LOCKING_GRACE_PERIOD {
        return Ok(());
    }
    // The file is closed again, because Windows may not delete a folder that has an open file.
    let file = if found.is_dir() { platform::open_folder_lock(path) } else { fs::File::open(path) };
    file.and_then(|file| Ok(platform::try_lock(&file)?))?;
    if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn only_abandoned_files_with_our_prefix_are_swept() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("below");
        let scratch = ScratchFolder::new_in(&folder).unwrap();
        fs::write(scratch.path().join("upload"), "in use").unwrap();
        let mut in_use = temporary_file_in(&folder, ReadPermission::Usual).unwrap();
        in_use.write_all(b"in use").unwrap();
        let abandoned = folder.join(format!("{TEMPORARY_PREFIX}left"));
        let foreign = folder.join(".tmpABCDEF");
        fs::write(&abandoned, "half").unwrap();
        fs::write(&foreign, "another program's").unwrap();

        sweep(root.path(), 1);
        let remain = [scratch.path(), in_use.path(), &foreign, &abandoned].map(Path::exists);
        assert_eq!(remain, [true, true, true, false]);
    }
}
