//! Who may read the files that Madake writes.

use std::fs::OpenOptions;
use std::{io, path::Path};

/// Who may read a newly written file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadPermission {
    /// The file keeps the permissions of the file that it replaces, or else follows the umask. Use
    /// this where a web server may have to read the file.
    Usual,
    /// Only the file's owner may read it (mode 0600).
    Owner,
}

/// Sets the mode with which `options` create a file, so that `readers` can read it.
pub(crate) fn set_creation_mode(readers: ReadPermission, options: &mut OpenOptions) {
    if readers == ReadPermission::Owner {
        system::create_with_mode(options, 0o600);
    }
}

/// Makes a file (0644) or a folder (0755) readable by every user, whatever the umask.
pub fn let_everyone_read(path: &Path) -> io::Result<()> {
    system::set_mode(path, if path.is_dir() { 0o755 } else { 0o644 })
}

/// Restricts a file (0600) or a folder (0700) to its owner.
pub fn keep_private(path: &Path) -> io::Result<()> {
    system::set_mode(path, if path.is_dir() { 0o700 } else { 0o600 })
}

#[cfg(unix)]
mod system {
    use std::fs::{self, OpenOptions, Permissions};
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
    use std::{io, path::Path};

    pub(super) fn create_with_mode(options: &mut OpenOptions, mode: u32) {
        options.mode(mode);
    }

    pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(mode))
    }
}

/// A browser has no files, and opening any fails.
#[cfg(target_family = "wasm")]
mod system {
    use std::{fs::OpenOptions, io, path::Path};

    pub(super) fn create_with_mode(_: &mut OpenOptions, _: u32) {}

    pub(super) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
