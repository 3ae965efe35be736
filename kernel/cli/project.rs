//! From an author's folder to a bundle that is ready to write.

use crate::standard::describe_library;
use anyhow::{Context, Result, anyhow, ensure};
use madake_registry::{Content, Draft, read_project};
use madake_signing::{FileError, Manifest, read_text};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(crate) const ENVIRONMENT: &str = "madake/environment";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Profile {
    Debug,
    Release,
}

pub(crate) fn draft(folder: &Path, profile: Profile) -> Result<Draft> {
    let path = folder.join("madake.toml");
    ensure!(path.exists(), "there is no {}; give a module's or a session's folder", path.display());
    let (mut manifest, included) =
        read_project(&read_text(&path)?).with_context(|| path.display().to_string())?;
    if !manifest.objects.is_empty() {
        make_session(&mut manifest)?;
    }
    let mut draft = Draft::new(manifest);
    for name in included {
        include(&mut draft, folder, name.trim_start_matches("./").trim_end_matches('/'))?;
    }
    let cargo_manifest = folder.join("Cargo.toml");
    if cargo_manifest.exists() {
        let (crate_name, library) = build(&cargo_manifest, profile)?;
        draft.add_library(describe_library(&crate_name), Content::File(library))?;
    }
    Ok(draft)
}

/// A session is a bundle that depends on the environment.
pub(crate) fn make_session(manifest: &mut Manifest) -> Result<()> {
    let revision = madake_signing::Dependency { version: "1".parse()?, ..Default::default() };
    manifest.dependencies.entry(ENVIRONMENT.parse()?).or_insert(revision);
    Ok(())
}

/// Adds a file, or all of a folder but its hidden files.
fn include(draft: &mut Draft, root: &Path, name: &str) -> Result<()> {
    let path = root.join(name);
    if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        return Ok(draft.add_file(name, Content::File(path))?);
    }
    for entry in path.read_dir().map_err(FileError::of("read", &path))? {
        let entry = entry?
            .file_name()
            .into_string()
            .map_err(|name| anyhow!("rename {name:?}: it is not Unicode"))?;
        if !entry.starts_with('.') {
            include(draft, root, &format!("{name}/{entry}"))?;
        }
    }
    Ok(())
}

/// The part of cargo's `compiler-artifact` message that matters here.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    target: Target,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

/// Returns the crate's name and its shared library.
fn build(manifest: &Path, profile: Profile) -> Result<(String, PathBuf)> {
    let manifest = manifest.canonicalize()?;
    let output = Command::new("cargo")
        .args(["build", "--lib", "--message-format=json-render-diagnostics"])
        .args((profile == Profile::Release).then_some("--release"))
        .current_dir(manifest.parent().unwrap_or(&manifest))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo; install Rust to pack a module that has code")?;
    ensure!(
        output.status.success(),
        "{} does not build; see cargo's message above",
        manifest.display()
    );
    let messages = output.stdout.split(|byte| *byte == b'\n');
    let artifacts = messages.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let is_library =
        |file: &PathBuf| file.extension() == Some(std::env::consts::DLL_EXTENSION.as_ref());
    artifacts
        .filter(|artifact| artifact.manifest_path == manifest)
        .find_map(|it| {
            Some((it.target.name.replace('-', "_"), it.filenames.into_iter().find(is_library)?))
        })
        .with_context(|| {
            format!(
                r#"no shared library was built; put crate-type = ["cdylib"] under [lib] in {}"#,
                manifest.display()
            )
        })
}
