//! Reading the files that people edit, and replacing stored ones safely.

use std::path::{Path, PathBuf};
use std::{fs, io};
use tempfile::NamedTempFile;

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

/// Has `write` fill a file that then takes the place of `path`, whole or not at all, and with
/// its permissions.
pub fn replace_file<T, E: From<FileError>>(
    path: &Path,
    write: impl FnOnce(&mut NamedTempFile) -> Result<T, E>,
) -> Result<T, E> {
    let failed = FileError::of("write", path);
    // Created like any file, and not for its owner alone: a web server may have to read it.
    let create = |path: &Path| fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(folder_of(path)?, create).map_err(&failed)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions()).map_err(&failed)?;
    }
    let written = write(&mut file)?;
    file.as_file().sync_all().map_err(&failed)?;
    file.persist(path).map_err(|error| failed(error.error))?;
    Ok(written)
}

/// Replaces a file with `bytes`, whole or not at all.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    replace_file(path, |file| {
        io::Write::write_all(file, bytes).map_err(FileError::of("write", path))
    })
}

/// Waits until no other run holds `path`, and holds it until the result is dropped or we die.
pub fn lock(path: &Path) -> Result<fs::File, FileError> {
    folder_of(path)?;
    fs::File::create(path)
        .and_then(|file| file.lock().map(|()| file))
        .map_err(FileError::of("lock", path))
}

/// Writes a new file that only its owner can read, whole or not at all.
pub(crate) fn create_private_file(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    let failed = FileError::of("create", path);
    let mut file = NamedTempFile::new_in(folder_of(path)?).map_err(&failed)?;
    io::Write::write_all(&mut file, bytes).map_err(&failed)?;
    file.as_file().sync_all().map_err(&failed)?;
    file.persist_noclobber(path).map_err(|error| failed(error.error))?;
    Ok(())
}

/// The folder that holds `path`, made if need be.
fn folder_of(path: &Path) -> Result<&Path, FileError> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(FileError::of("create", folder))?;
    Ok(folder)
}
