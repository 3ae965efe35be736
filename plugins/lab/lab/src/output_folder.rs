//! The folder that `--out` names.

use madake_module::{Error, Result};
use std::{fmt::Display, path::Path};

/// An empty file that says that the tables and pictures beside it are the lab's, and may be replaced.
const MARKER: &str = ".madake-lab";

/// It comes before an experiment, which may take hours.
pub(crate) fn create(folder: &Path) -> Result<()> {
    let failed = |why| unwritable(folder, why);
    std::fs::create_dir_all(folder).map_err(failed)?;
    if folder.join(MARKER).exists() {
        return Ok(());
    }
    for entry in folder.read_dir().map_err(failed)? {
        let name = entry.map_err(failed)?.file_name().to_string_lossy().into_owned();
        if name == "table.txt" || name.ends_with(".csv") || name.ends_with(".svg") {
            return Err(unwritable(folder, format!("it has {name}, which results might replace")));
        }
    }
    std::fs::write(folder.join(MARKER), "").map_err(failed)
}

pub(crate) fn unwritable(folder: &Path, why: impl Display) -> Error {
    format!("cannot write to {}: {why}; give another folder with --out", folder.display()).into()
}
