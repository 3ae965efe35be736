//! Opens files to write incrementally, and creates the folders that hold files.

use crate::{FileError, platform};
use std::{fs, path::Path};

/// Creates or truncates a file for incremental writing. If the file is new, only its owner can read
/// it.
pub fn open_private_file(path: &Path) -> Result<fs::File, FileError> {
    platform::create_private(path, false).map_err(FileError::of("write", path))
}

/// Returns the folder that holds `path`, after creating that folder if it is missing.
pub(crate) fn create_parent_folder(path: &Path) -> Result<&Path, FileError> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(FileError::of("create", folder))?;
    Ok(folder)
}
