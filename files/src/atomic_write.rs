//! Atomic writes: a temporary file is filled, synced to disk and then renamed over its target.

use crate::{FileError, ReadPermission, open::create_parent_folder, platform, temporary};
use std::io::{self, Write};
use std::{fs, path::Path};
use tempfile::NamedTempFile;

/// Whether `path` exists and is not a regular file: a folder, a device or a pipe.
fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file())
}

/// Atomically replaces `path`, or the target of that symbolic link, with a temporary file that
/// `write` fills. If `write` fails, the old file stays. Fails if `path` is not a regular file.
pub fn replace_file<T, E: From<FileError>>(
    path: &Path,
    readers: ReadPermission,
    write: impl FnOnce(&mut NamedTempFile) -> Result<T, E>,
) -> Result<T, E> {
    let failed = FileError::of("write", path);
    if is_special(path) {
        return Err(failed(io::Error::other("it is no ordinary file; give a file's name")).into());
    }
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut file =
        temporary::temporary_file_in(create_parent_folder(&target)?, readers).map_err(&failed)?;
    if let (Ok(old), ReadPermission::Usual) = (target.metadata(), readers) {
        platform::copy_access_list(&target, file.path());
        file.as_file().set_permissions(old.permissions()).map_err(&failed)?;
    }
    let written = write(&mut file)?;
    file.as_file().sync_all().map_err(&failed)?;
    rename_over(file.path(), &target).map_err(&failed)?;
    file.disable_cleanup(true);
    Ok(written)
}

/// Moves the file `from` over `to`, even while some process has that open.
pub fn rename_over(from: &Path, to: &Path) -> io::Result<()> {
    platform::rename_over(from, to)
}

fn write_bytes(path: &Path, readers: ReadPermission, bytes: &[u8]) -> Result<(), FileError> {
    let failed = FileError::of("write", path);
    if is_special(path) {
        return fs::write(path, bytes).map_err(failed);
    }
    replace_file(path, readers, |file| file.write_all(bytes).map_err(failed))
}

/// Atomically replaces the file at `path` with `bytes`. A device or a pipe is written to directly.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    write_bytes(path, ReadPermission::Usual, bytes)
}

/// Does what [`write_file`] does, but only the new file's owner may read it.
pub fn write_private_file(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    write_bytes(path, ReadPermission::Owner, bytes)
}

/// Atomically creates a file that only its owner may read. Fails if `path` exists.
pub fn create_private_file(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    create_unsynced_private_file(path, |file| file.write_all(bytes).and_then(|()| file.sync_all()))
}

/// Like [`create_private_file`], but `write` fills the file, and nothing waits for the disk. The file
/// is locked for as long as any copy of its handle is open.
pub fn create_unsynced_private_file<T>(
    path: &Path,
    write: impl FnOnce(&mut fs::File) -> io::Result<T>,
) -> Result<T, FileError> {
    let failed = FileError::of("create", path);
    let mut file = temporary::temporary_file_in(create_parent_folder(path)?, ReadPermission::Owner)
        .map_err(&failed)?;
    let written = write(file.as_file_mut()).map_err(&failed)?;
    file.persist_noclobber(path).map_err(|error| failed(error.error))?;
    Ok(written)
}
