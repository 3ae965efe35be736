//! From an author's folder to a bundle that is ready to write.

use crate::compile::{self, BuildOptions};
use anyhow::{Context, Result, anyhow, ensure};
use madake_files::{FileError, read_text};
use madake_kit::has_extension;
use madake_registry::{Content, Draft, PICTURE_FILE, PackTable, read_project};
use madake_runtime::Home;
use madake_runtime::is_session;
use madake_runtime::session_manifest::{make_session, pin_modules};
use madake_signing::Manifest;
use std::path::Path;
use url::Url;

/// The folder of a project into which `madake new` writes the module interface.
pub(crate) const SDK_FOLDER: &str = "madake-sdk";

/// What the `madake.toml` in `folder` says: a manifest with no files yet, and what to pack.
pub(crate) fn read(folder: &Path) -> Result<(Manifest, PackTable)> {
    let path = folder.join("madake.toml");
    ensure!(
        path.exists(),
        "there is no {}; give a module's folder, or start one with `madake new`",
        path.display()
    );
    read_project(&read_text(&path)?).with_context(|| path.display().to_string())
}

/// Builds the project in `folder`, if it has code, and gathers its files.
pub(crate) fn draft(folder: &Path, build: &BuildOptions, home: &Home) -> Result<Draft> {
    let (manifest, PackTable { include: included, wasm }) = read(folder)?;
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
        pin_modules(&mut draft, &url_of(folder)?, home)?;
    }
    for name in included {
        include(&mut draft, folder, &path_in_bundle(&name)?)?;
    }
    if folder.join(PICTURE_FILE).exists() && !draft.manifest.files.contains_key(PICTURE_FILE) {
        include(&mut draft, folder, PICTURE_FILE)?;
    }
    if let Some(file) = &wasm {
        draft.add_library(compile::describe_sandboxed(), Content::File(folder.join(file)))?;
    }
    let cargo_manifest = folder.join("Cargo.toml");
    if cargo_manifest.exists() && wasm.is_none() {
        let libraries = compile::libraries(&cargo_manifest, build, fits_sandbox)?;
        if let Some(why) = libraries.sandbox_problem {
            let targets =
                Vec::from_iter(libraries.built.iter().map(|(library, _)| library.target.as_str()));
            home.warn(format!(
                "{} has only native code, for {}, so guests in a browser or on another system will not see it: {why:#}",
                draft.manifest.module.name,
                targets.join(" and ")
            ));
        }
        for (library, bytes) in libraries.built {
            draft.add_library(library, Content::Bytes(bytes))?;
        }
    }
    Ok(draft)
}

/// The base of a folder's relative URLs.
pub(crate) fn url_of(folder: &Path) -> Result<Url> {
    Url::from_directory_path(folder.canonicalize()?).ok().context("the folder has no URL")
}

/// What `pack.include` means by `name`. The project's own folder is the empty path.
fn path_in_bundle(name: &str) -> Result<String> {
    let steps: Vec<_> = name.split(['/', '\\']).filter(|step| !matches!(*step, "" | ".")).collect();
    let has_drive = name.as_bytes().get(1) == Some(&b':');
    ensure!(
        !name.starts_with(['/', '\\']) && !has_drive && !steps.contains(&".."),
        "cannot include {name:?}: it leads out of the project's folder; copy it there"
    );
    Ok(steps.join("/"))
}

/// Whether building or packing makes a file or folder of this name in a project.
pub(crate) fn is_build_product(name: &str) -> bool {
    name == "target" || has_extension(name, &[".bar"])
}

/// Whether including a project's whole folder leaves out its entry `name`. `madake.toml` is left out
/// because its URLs may hold passwords.
fn is_left_out(name: &str) -> bool {
    is_build_product(name) || [SDK_FOLDER, "madake.toml"].contains(&name)
}

/// Adds a file, or all of a folder but its hidden files.
fn include(draft: &mut Draft, root: &Path, name: &str) -> Result<()> {
    let path = root.join(name);
    if !path.symlink_metadata().is_ok_and(|about| about.is_dir()) {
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
        for name in [".", "./", "./models/", r"models\jaw.stl"] {
            let mut draft = madake_runtime::draft_titled("test");
            include(&mut draft, folder.path(), &path_in_bundle(name).unwrap()).unwrap();
            assert_eq!(Vec::from_iter(draft.manifest.files.into_keys()), ["models/jaw.stl"]);
        }
        assert!(
            ["/", "/a", "a/../..", r"C:\a", r"..\a"]
                .into_iter()
                .all(|name| path_in_bundle(name).is_err())
        );
    }
}
