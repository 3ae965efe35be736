//! File permissions, as Unix has them.

use std::fs::{self, OpenOptions, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::{io, path::Path};

/// Who may read a file that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    /// Those who could read the file that it replaces, or any new file. A web server may have to.
    Usual,
    /// Its owner alone.
    Owner,
}

/// Has `options` create a file that these can read.
pub(crate) fn set_creation_mode(readers: Readers, options: &mut OpenOptions) {
    if readers == Readers::Owner {
        options.mode(0o600);
    }
}

/// Lets every user read a file or a folder, whatever the umask.
pub fn let_everyone_read(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(if path.is_dir() { 0o755 } else { 0o644 }))
}

/// Closes a file or a folder to other users.
pub fn keep_private(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(if path.is_dir() { 0o700 } else { 0o600 }))
}
