//! The rules themselves.

use crate::cycles::describe_cycles;
use std::path::{Path, PathBuf};

fn repository() -> PathBuf {
    Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).ancestors().nth(2).unwrap().into()
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if !path.is_dir() {
            files.push(path);
        } else if !path.ends_with("target") && !path.ends_with(".git") {
            files.extend(files_below(&path));
        }
    }
    files.sort();
    files
}

#[test]
fn no_files_import_each_other() {
    let mut roots = files_below(&repository());
    roots.retain(|file| file.ends_with("lib.rs") || file.ends_with("main.rs"));
    assert!(roots.len() > 40);
    let mut report = String::new();
    for root in roots {
        for cycle in describe_cycles(&root) {
            let folder = root.parent().unwrap().strip_prefix(repository()).unwrap();
            report += &format!("{}: {cycle}\n", folder.display());
        }
    }
    assert!(report.is_empty(), "move what both need to a file of its own:\n{report}");
}
