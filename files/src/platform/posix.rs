//! Files on Unix. A browser has no files, so there all of this fails.

use std::fs::{self, File, TryLockError};
use std::{io, path::Path};

/// Opens a file for reading and writing. If it is new, it has the mode 0600.
pub(crate) fn create_private(path: &Path, must_be_new: bool) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(true).create_new(must_be_new);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.open(path)
}

pub(crate) fn keep_private(path: &Path) -> io::Result<()> {
    set_mode(path, if path.is_dir() { 0o700 } else { 0o600 })
}

pub(crate) fn let_everyone_read(path: &Path) -> io::Result<()> {
    set_mode(path, if path.is_dir() { 0o755 } else { 0o644 })
}

/// A file's mode is all that is kept here, and the standard library copies that.
pub(crate) fn copy_access_list(_from: &Path, _to: &Path) {}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn lock(file: &File) -> io::Result<()> {
    file.lock()
}

pub(crate) fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

pub(crate) fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    file.try_lock_shared()
}

/// Opens what is locked to show that `folder` is in use.
pub(crate) fn open_folder_lock(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

pub(crate) fn rename_over(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}
