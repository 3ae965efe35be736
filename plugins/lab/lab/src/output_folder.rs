//! Prepares the folder that `--out` names, without overwriting files that the lab did not write.

use madake_module::{Error, Result};
use std::{fmt::Display, path::Path};

/// The name of an empty file that marks a folder's tables and plots as the lab's own, which it may
/// overwrite.
const MARKER: &str = ".madake-lab";

/// Creates the folder, and fails if it has someone else's tables or plots. Call this before the
/// experiment, which may take hours.
pub(crate) fn create(folder: &Path) -> Result<()> {
    let failed = |why| unwritable(folder, why);
    std::fs::create_dir_all(folder).map_err(failed)?;
    if folder.join(MARKER).exists() {
        return Ok(());
    }
    for entry in folder.read_dir().map_err(failed)? {
        let name = entry.map_err(failed)?.file_name().to_string_lossy().into_owned();
        // On Windows and macOS, writing `drift.csv` replaces `Drift.CSV`.
        let lower = name.to_lowercase();
        if lower == "table.txt" || lower.ends_with(".csv") || lower.ends_with(".svg") {
            return Err(unwritable(folder, format!("it has {name}, which results might replace")));
        }
    }
    std::fs::write(folder.join(MARKER), "").map_err(failed)
}

/// The error for an output folder that cannot be written to.
pub(crate) fn unwritable(folder: &Path, why: impl Display) -> Error {
    format!("cannot write to {}: {why}; give another folder with --out", folder.display()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn someone_elses_tables_and_plots_are_kept_whatever_their_case() {
        for (name, is_refused) in
            [("Table.txt", true), ("drift.CSV", true), ("tree.svg", true), ("notes.txt", false)]
        {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(name), "mine").unwrap();
            assert_eq!(create(folder.path()).is_err(), is_refused, "{name}");
        }
    }
}
