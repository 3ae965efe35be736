//! Advisory locks. A lock keeps out other locks, and never a reader or a writer. It is held until every copy
//! of its file's handle is closed.

use crate::{FileError, open::create_parent_folder, platform};
use std::fs::{File, TryLockError};
use std::path::Path;

/// Takes an exclusive lock on `path`, creating the file and waiting if need be.
pub fn lock(path: &Path) -> Result<File, FileError> {
    create_parent_folder(path)?;
    File::create(path)
        .and_then(|file| platform::lock(&file).map(|()| file))
        .map_err(FileError::of("lock", path))
}

/// Takes an exclusive lock on `file`, unless it is locked.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    platform::try_lock(file)
}

/// Whether a running process holds an exclusive lock on `path`.
pub fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(platform::try_lock_shared(&file), Err(TryLockError::WouldBlock)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_locked_file_can_be_read_written_and_replaced_but_not_locked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let held = lock(&path).unwrap();
        std::fs::write(&path, "old").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert!(is_locked(&path) && try_lock(&File::open(&path).unwrap()).is_err());
        crate::write_file(&path, b"new").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"new");
        drop(held);
        assert!(!is_locked(&path));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
