//! Opening files: to read text, to hold an advisory lock, or to write incrementally.

use crate::FileError;
use crate::permissions::{self, ReadPermission};
use std::{fs, path::Path};

/// Reads a UTF-8 text file, and strips the byte-order mark that Windows editors add.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let text = fs::read_to_string(path).map_err(FileError::of("read", path))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Takes an exclusive advisory lock on `path`, creating the file and waiting if need be. The lock
/// is held until the result is dropped or the process ends.
pub fn lock(path: &Path) -> Result<fs::File, FileError> {
    create_parent_folder(path)?;
    fs::File::create(path)
        .and_then(|file| file.lock().map(|()| file))
        .map_err(FileError::of("lock", path))
}

/// Creates or truncates a file for incremental writing. If the file is new, only its owner can read
/// it.
pub fn open_private_file(path: &Path) -> Result<fs::File, FileError> {
    let mut options = fs::File::options();
    permissions::set_creation_mode(
        ReadPermission::Owner,
        options.write(true).create(true).truncate(true),
    );
    options.open(path).map_err(FileError::of("write", path))
}

/// Returns the folder that holds `path`, after creating that folder if it is missing.
pub(crate) fn create_parent_folder(path: &Path) -> Result<&Path, FileError> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(FileError::of("create", folder))?;
    Ok(folder)
}
