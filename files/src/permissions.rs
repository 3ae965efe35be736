//! Who may read the files that Madake writes.

use crate::platform;
use std::{io, path::Path};

/// Who may read a newly written file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadPermission {
    /// The file gets the usual permissions, or those of the file that it replaces. Use
    /// this where a web server may have to read the file.
    Usual,
    /// Only the file's owner may read it.
    Owner,
}

/// Makes a file or a folder readable by every user, whatever the umask.
pub fn let_everyone_read(path: &Path) -> io::Result<()> {
    platform::let_everyone_read(path)
}

/// Restricts a file or a folder to its owner.
pub fn keep_private(path: &Path) -> io::Result<()> {
    platform::keep_private(path)
}
