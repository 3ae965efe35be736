//! The error of every file operation, which names the operation and the path.

use std::io;
use std::path::{Path, PathBuf};

/// A file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} {}: {cause}", path.display())]
pub struct FileError {
    verb: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl FileError {
    /// Returns a function for `map_err` that reports "cannot `verb` `path`", with the cause.
    pub fn of(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self { verb, path: path.to_owned(), cause }
    }

    /// Whether the operation failed because the file does not exist.
    pub fn is_missing(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }
}
