//! From an author's folder to a bundle that is ready to write.

use crate::{compile, home::Home};
use anyhow::{Context, Result, anyhow, ensure};
use madake_files::{FileError, read_text};
use madake_registry::{Content, Draft, Pack, read_project};
use madake_signing::{Dependency, Manifest};
use std::path::Path;
use url::Url;

pub(crate) use compile::BuildOptions;

const ENVIRONMENT: &str = "madake/environment";
/// How the description of a saved session begins.
pub(crate) const SAVED_SESSION: &str = "A saved session of ";

/// What the `madake.toml` in `folder` says: a manifest with no files yet, and what to pack.
pub(crate) fn read(folder: &Path) -> Result<(Manifest, Pack)> {
    let path = folder.join("madake.toml");
    ensure!(
        path.exists(),
        "there is no {}; give a module's folder, or start one with `madake new`",
        path.display()
    );
    read_project(&read_text(&path)?).with_context(|| path.display().to_string())
}

pub(crate) fn draft(folder: &Path, build: &BuildOptions, home: &Home) -> Result<Draft> {
    let (manifest, Pack { include: included, wasm }) = read(folder)?;
    let fits_sandbox = manifest.offers("object/1") || manifest.offers("library/1");
    ensure!(
        !build.wasm && wasm.is_none() || fits_sandbox,
        "only an object or a library can run in the sandbox; pack {} without WebAssembly",
        manifest.module.name
    );
    let mut draft = Draft::new(manifest);
    home.credentials().take_all(&mut draft.manifest);
    if is_session(&draft.manifest) {
        make_session(&mut draft.manifest)?;
        pin(&mut draft, &url_of(folder)?, home)?;
    }
    for name in included {
        include(&mut draft, folder, &path_in_bundle(&name)?)?;
    }
    if let Some(file) = &wasm {
        draft.add_library(compile::describe_sandboxed(), Content::File(folder.join(file)))?;
    }
    let cargo_manifest = folder.join("Cargo.toml");
    if cargo_manifest.exists() && wasm.is_none() {
        for (library, bytes) in compile::libraries(&cargo_manifest, build)? {
            draft.add_library(library, Content::Bytes(bytes))?;
        }
    }
    Ok(draft)
}

/// The base of a folder's relative URLs.
pub(crate) fn url_of(folder: &Path) -> Result<Url> {
    Url::from_directory_path(folder.canonicalize()?).ok().context("the folder has no URL")
}

pub(crate) fn is_session(manifest: &Manifest) -> bool {
    let needs_environment = manifest.dependencies.keys().any(|name| name.as_str() == ENVIRONMENT);
    manifest.world.is_some()
        || !manifest.objects.is_empty()
        || needs_environment && manifest.module.offers.is_empty()
}

pub(crate) fn is_saved_session(manifest: &Manifest) -> bool {
    manifest.module.description.starts_with(SAVED_SESSION)
}

/// A session is a bundle that depends on the environment.
pub(crate) fn make_session(manifest: &mut Manifest) -> Result<()> {
    let revision = Dependency { version: "1".parse()?, ..Dependency::default() };
    manifest.dependencies.entry(ENVIRONMENT.parse()?).or_insert(revision);
    Ok(())
}

/// Pins a session's modules to the newest versions that fit.
pub(crate) fn pin(session: &mut Draft, base: &Url, home: &Home) -> Result<()> {
    Ok(home.resolve(None, &home.trust()?, |resolver| resolver.pin(session, base))?)
}

/// What `pack.include` means by `name`. The project's own folder is the empty path.
fn path_in_bundle(name: &str) -> Result<String> {
    let steps: Vec<_> = name.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
    ensure!(
        !name.starts_with('/') && !steps.contains(&".."),
        "cannot include {name:?}: it leads out of the project's folder; copy it there"
    );
    Ok(steps.join("/"))
}

/// Whether `.` leaves it out: what building or packing makes in a project's own folder, and the
/// project's file, whose URLs may hold passwords.
fn is_left_out(name: &str) -> bool {
    ["target", "madake-sdk", "madake.toml"].contains(&name) || name.ends_with(".bar")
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
        if !(entry.starts_with('.') || name.is_empty() && is_left_out(&entry)) {
            include(draft, root, format!("{name}/{entry}").trim_start_matches('/'))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_of_a_project_may_be_included_and_nothing_outside_it() {
        let folder = tempfile::tempdir().unwrap();
        for file in ["models/jaw.stl", "target/a.so", "last.bar", "madake.toml"] {
            madake_files::write_file(&folder.path().join(file), b"").unwrap();
        }
        for name in [".", "./", "./models/"] {
            let mut draft = crate::drafts::titled("test");
            include(&mut draft, folder.path(), &path_in_bundle(name).unwrap()).unwrap();
            assert_eq!(Vec::from_iter(draft.manifest.files.into_keys()), ["models/jaw.stl"]);
        }
        assert!(["/", "/a", "a/../.."].into_iter().all(|name| path_in_bundle(name).is_err()));
    }
}
