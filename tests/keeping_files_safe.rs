//! File safety: no command overwrites a file of another kind, or leaves a session's contents
//! readable by other users.

use crate::support::platform;
use crate::support::{User, WAIT_TIMEOUT, eventually};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

fn mode(user: &User, name: &str) -> u32 {
    platform::mode(&user.path(name))
}

/// Writes another program's document which, like a bundle, is a zip archive.
fn write_document(user: &User, name: &str) {
    let mut zip = zip::ZipWriter::new(std::fs::File::create(user.path(name)).unwrap());
    zip.start_file("word/document.xml", zip::write::SimpleFileOptions::default()).unwrap();
    zip.finish().unwrap();
}

#[test]
fn a_command_replaces_only_a_file_of_its_own_kind() {
    let user = User::new();
    user.write_model("scan.stl", [0.0; 3], 80.0);
    write_document(&user, "notes.docx");
    user.write("notes.toml", "format = 1\n[viewer]\nipd = '61mm'\n");
    user.write("results/table.txt", "mine");
    user.make_data("acme/tool", "1.0.0", "");
    user.write("own.pub", user.succeed(&["key", "show"]));
    let (mut host, _) = user.host(&["scan.stl"]);
    for _ in 0..2 {
        host.tell(json!({ "do": "save", "path": "plan.bar" }));
    }
    let precious =
        ["scan.stl", "notes.docx", "notes.toml", "tool.bar", "plan.bar", "results/table.txt"];
    let before = precious.map(|name| user.read(name));

    for path in ["scan.stl", "notes.docx", "tool.bar"] {
        let refusal = host.error_of(json!({ "do": "save", "path": path }));
        assert!(refusal.contains("it is no saved session; choose another name"), "{refusal}");
    }
    let refusal = host.error_of(json!({ "do": "screenshot", "path": "notes.docx" }));
    assert!(refusal.contains("it is no PNG picture"), "{refusal}");
    user.run(&["host", "scan.stl", "--headless", "--for", "0s", "--screenshot", "scan.stl"])
        .failed_saying(&["it is no PNG picture"]);
    for (command, own) in [
        (&["pack", "tool", "-o"][..], "packed.bar"),
        (&["trust", "grant", "own.pub", "--for", "acme", "-o"], "own.grant"),
        (&["trust", "export"], "exported.toml"),
    ] {
        for path in ["scan.stl", "notes.docx", "notes.toml", "plan.bar"] {
            user.run(&[command, &[path]].concat()).failed_saying(&["cannot replace", path]);
        }
        for _ in 0..2 {
            user.succeed(&[command, &[own]].concat());
        }
    }
    user.run(&["lab", "tree", "--out", "results"]).failed_saying(&["table.txt", "--out"]);
    assert!(precious.map(|name| user.read(name)) == before);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs file modes")]
fn what_is_saved_or_recorded_is_for_the_user_alone() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, _) = user.host(&["jaw.stl", "--record", "poses.csv"]);
    host.tell(json!({ "do": "save", "path": "plan.bar" }));
    assert_eq!([mode(&user, "plan.bar"), mode(&user, "poses.csv")], [0o600; 2]);

    platform::set_mode(&user.path("plan.bar"), 0o644);
    host.tell(json!({ "do": "save", "path": "plan.bar" }));
    assert_eq!(mode(&user, "plan.bar"), 0o600);
}

fn temporary_files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(".tmp") {
            found.push(entry.path());
        } else {
            found.extend(temporary_files(&entry.path()));
        }
    }
    found
}

/// Whether there is a temporary file below `folder` that already has some content.
fn is_being_written(folder: &Path) -> bool {
    temporary_files(folder).iter().any(|path| path.metadata().is_ok_and(|file| file.len() > 0))
}

/// Waits without sleeping, since a file is being written for only a few milliseconds.
#[track_caller]
fn spin_until(what: &str, mut is_met: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_met() {
        assert!(began.elapsed() < WAIT_TIMEOUT, "gave up waiting until {what}");
    }
}

#[test]
fn what_a_killed_save_leaves_is_swept_by_the_next() {
    let user = User::new();
    user.write_large_model("scan.stl", 300);
    let folder = user.path("cases");
    eventually("a save is killed half way", || {
        let (mut host, _) = user.host(&["scan.stl"]);
        host.type_line(json!({ "do": "save", "path": "cases/first.bar" }));
        spin_until("it saves", || {
            is_being_written(&folder) || user.path("cases/first.bar").exists()
        });
        drop(host);
        std::fs::remove_file(user.path("cases/first.bar")).is_err().then_some(())
    });
    assert_eq!(temporary_files(&folder).len(), 1);
    user.host(&["scan.stl"]).0.tell(json!({ "do": "save", "path": "cases/second.bar" }));
    assert_eq!(temporary_files(&folder), [] as [PathBuf; 0]);
}

#[test]
fn what_a_killed_publish_leaves_is_swept_by_the_next() {
    let user = User::new();
    user.write_large_model("scan/scan.stl", 300);
    user.write(
        "scan/madake.toml",
        "[module]\nname = 'acme/scan'\nversion = '1.0.0'\n[pack]\ninclude = ['.']",
    );
    user.succeed(&["pack", "scan", "-o", "scan.bar"]);
    user.succeed(&["sign", "scan.bar"]);
    user.make_data("acme/tool", "1.0.0", "");
    let registry = user.path("registry");
    eventually("a publish is killed half way", || {
        // An attempt that was killed too late has published the bundle, and the next would write nothing.
        if registry.exists() {
            std::fs::remove_dir_all(&registry).unwrap();
        }
        let mut command = user.command(&["publish", "scan.bar", "--to", "registry"]);
        let mut publish = command.stdout(Stdio::null()).spawn().unwrap();
        spin_until("it publishes", || {
            is_being_written(&registry.join("acme")) || publish.try_wait().unwrap().is_some()
        });
        publish.kill().and_then(|()| publish.wait()).unwrap();
        is_being_written(&registry.join("acme")).then_some(())
    });
    user.succeed(&["publish", "tool.bar", "--to", "registry"]);
    assert_eq!(temporary_files(&registry), [] as [PathBuf; 0]);
}
