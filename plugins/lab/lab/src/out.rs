//! The folder that `--out` names.

use madake_module::{Error, Result};
use std::{fmt::Display, path::Path};

/// It comes before an experiment, which may take hours.
pub(crate) fn create(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(|why| unwritable(folder, why))
}

pub(crate) fn unwritable(folder: &Path, why: impl Display) -> Error {
    format!("cannot write to {}: {why}; give another folder with --out", folder.display()).into()
}
