//! Temporary files and folders. Each is locked while its process lives, so one that can be locked has
//! been left by a process that was killed.

use crate::{FileError, Readers, permissions};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};
use tempfile::{Builder, NamedTempFile, TempDir};

const PREFIX: &str = ".tmp-madake-";
/// Something that is still empty may be between its creation and its locking for this long.
const LOCKING_GRACE_PERIOD: Duration = Duration::from_secs(60);
/// A burst of writes lists their folder no more often.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) fn temporary_file_in(folder: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    sweep_if_due(folder);
    let mut options = fs::File::options();
    permissions::set_creation_mode(readers, options.read(true).write(true).create_new(true));
    let file = Builder::new().prefix(PREFIX).make_in(folder, |path| options.open(path))?;
    // Where a file system has no locks, nothing is swept either.
    let _ = file.as_file().lock();
    Ok(file)
}

/// A hidden folder that goes when it is dropped.
pub struct ScratchFolder {
    folder: TempDir,
    _lock: fs::File,
}

impl ScratchFolder {
    /// One in `parent`, which is made if need be.
    pub fn new_in(parent: &Path) -> Result<Self, FileError> {
        let failed = FileError::of("write to", parent);
        fs::create_dir_all(parent).map_err(&failed)?;
        sweep_if_due(parent);
        let folder = Builder::new().prefix(PREFIX).tempdir_in(parent).map_err(&failed)?;
        let lock = fs::File::open(folder.path()).map_err(&failed)?;
        // Where a file system has no locks, nothing is swept either.
        let _ = lock.lock();
        Ok(Self { folder, _lock: lock })
    }

    /// Where it is.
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

/// Removes what killed processes have left in `folder`, and in its folders down to `depth` levels.
/// Writing to a folder does this for that folder.
pub fn sweep(folder: &Path, depth: usize) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
            if kind.is_file() || kind.is_dir() {
                // It fails if it is in use, is another user's, or has just been swept.
                let _ = remove_if_abandoned(&entry.path());
            }
        } else if kind.is_dir() && depth > 0 {
            sweep(&entry.path(), depth - 1);
        }
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let found = path.metadata()?;
    let is_empty =
        if found.is_dir() { path.read_dir()?.next().is_none() } else { found.len() == 0 };
    if is_empty && found.modified()?.elapsed().unwrap_or_default() < LOCKING_GRACE_PERIOD {
        return Ok(());
    }
    let file = fs::File::open(path)?;
    file.try_lock()?;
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
        let mut in_use = temporary_file_in(&folder, Readers::Usual).unwrap();
        in_use.write_all(b"in use").unwrap();
        let abandoned = folder.join(format!("{PREFIX}left"));
        let foreign = folder.join(".tmpABCDEF");
        fs::write(&abandoned, "half").unwrap();
        fs::write(&foreign, "another program's").unwrap();

        sweep(root.path(), 1);
        let remain = [scratch.path(), in_use.path(), &foreign, &abandoned].map(Path::exists);
        assert_eq!(remain, [true, true, true, false]);
    }
}
