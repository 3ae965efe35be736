//! The rules for imports and for the size of the kernel.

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

#[test]
fn the_kernel_has_under_2500_lines() {
    let files = files_below(&repository().join("kernel"));
    let count_lines = |file: &PathBuf| std::fs::read_to_string(file).unwrap().lines().count();
    let lines: usize = files.iter().map(count_lines).sum();
    assert!((1..2500).contains(&lines), "kernel/ has {lines} lines");
}

#[test]
fn no_protocol_depends_on_clap_and_channels_on_no_transport() {
    let manifest = |path: &str| {
        std::fs::read_to_string(repository().join("plugins").join(path).join("Cargo.toml")).unwrap()
    };
    let network = std::fs::read_dir(repository().join("plugins/network")).unwrap();
    let folders = Vec::from_iter(
        network.map(|entry| format!("network/{}", entry.unwrap().file_name().display())),
    );
    let others = ["common/kit", "world/asa", "world/directory"];
    for folder in folders.iter().map(String::as_str).chain(others) {
        let text = manifest(folder);
        assert!(!text.contains("clap") && !text.contains("madake-command"), "{folder}");
    }
    assert!(!manifest("network/channels").contains("madake-transport"));
}
