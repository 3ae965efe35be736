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
    /// For `map_err`: says that `verb` failed on `path`.
    pub fn of(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self { verb, path: path.to_owned(), cause }
    }

    /// Whether the file does not exist.
    pub fn is_missing(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }
}
