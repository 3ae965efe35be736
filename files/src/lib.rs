//! Reads and writes local files, for the program and the standard modules alike.
//!
//! - A file is replaced whole or not at all.
//! - Before writing to a path that a user has named, [`FileKind::check`] it: only a file of the same
//!   kind is ever replaced.
//! - What holds a session's contents is written for its owner alone.
//! - What a killed process leaves half written is [swept](sweep).

mod atomic_write;
mod kinds;
mod permissions;
mod temporary;

pub use atomic_write::{
    Readers, create_private_file, replace_file, write_file, write_private_file,
};
pub use kinds::{FileKind, keep_under_numbered_name};
pub use permissions::{keep_private, let_everyone_read};
pub use temporary::{ScratchFolder, sweep};

use std::path::{Path, PathBuf};
use std::{fs, io};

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

/// The UTF-8 text of a file, without the byte-order mark that Windows editors add.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let text = fs::read_to_string(path).map_err(FileError::of("read", path))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Waits until no other run holds `path`, and holds it until the result is dropped or we die.
pub fn lock(path: &Path) -> Result<fs::File, FileError> {
    create_parent_folder(path)?;
    fs::File::create(path)
        .and_then(|file| file.lock().map(|()| file))
        .map_err(FileError::of("lock", path))
}

/// Opens an empty file to write to bit by bit. If it is new, only its owner can read it.
pub fn open_private_file(path: &Path) -> Result<fs::File, FileError> {
    let mut options = fs::File::options();
    permissions::set_creation_mode(Readers::Owner, options.write(true).create(true).truncate(true));
    options.open(path).map_err(FileError::of("write", path))
}

/// The folder that holds `path`, made if need be.
fn create_parent_folder(path: &Path) -> Result<&Path, FileError> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(FileError::of("create", folder))?;
    Ok(folder)
}
