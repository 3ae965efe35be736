//! `new`: a module that builds and works as it is.

use crate::{project::SDK_FOLDER, terminal::Terminal};
use anyhow::{Context, Result, ensure};
use madake_files::write_file;
use madake_signing::ModuleName;
use std::path::Path;

/// The sources of `plugin-api`, by path, so that an author needs no checkout.
static INTERFACE: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/interface.rs"));
const WORKSPACE: &str = include_str!("../../../Cargo.toml");
/// The lock file starts an author off with the versions that were tested. Cargo drops the unused ones.
const LOCK: &str = include_str!("../../../Cargo.lock");

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Kind {
    /// An object with a protocol of its own
    Object,
    /// A library that objects call
    Library,
    /// A service, such as a tracker
    Service,
    /// A list of objects to host
    Session,
}

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../templates/", $path))
    };
}

pub(super) fn run(folder: &Path, name: &ModuleName, kind: Kind, terminal: &Terminal) -> Result<()> {
    ensure!(
        !name.is_standard(),
        "names under madake/ belong to Madake itself; choose another owner"
    );
    let is_free =
        folder.read_dir().map_or(!folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} is not empty; choose a new folder", folder.display());
    let (rest, code) = match kind {
        Kind::Object => {
            (template!("object/rest.toml"), Some((template!("object/lib.rs"), &["object"][..])))
        }
        Kind::Library => {
            (template!("library/rest.toml"), Some((template!("library/lib.rs"), &["object"][..])))
        }
        Kind::Service => (
            template!("service/rest.toml"),
            Some((template!("service/lib.rs"), &["module", "world"][..])),
        ),
        Kind::Session => (template!("session/rest.toml"), None),
    };
    let write = |path: &str, text: &str| write_file(&folder.join(path), text.as_bytes());
    write("madake.toml", &format!("[module]\nname = \"{name}\"\nversion = \"0.1.0\"\n{rest}"))?;
    write(".gitignore", "/target\n*.bar\n")?;
    if let Some((source, crates)) = code {
        write(
            "src/lib.rs",
            &source.replace("{name}", name.as_str()).replace("{short}", name.short()),
        )?;
        write("Cargo.toml", &cargo_manifest(name, crates))?;
        write("Cargo.lock", LOCK)?;
        write(&format!("{SDK_FOLDER}/Cargo.toml"), &sdk_manifest()?)?;
        INTERFACE
            .iter()
            .try_for_each(|(path, text)| write(&format!("{SDK_FOLDER}/{path}"), text))?;
    }
    let next = match kind {
        Kind::Object | Kind::Session => format!("madake host {} --watch", folder.display()),
        Kind::Library | Kind::Service => {
            format!("madake pack {} -o {}.bar", folder.display(), name.short())
        }
    };
    let json = serde_json::json!({ "name": name, "path": folder.to_string_lossy() });
    terminal.report(json, format!("started {name}; try it with: {next}"));
    Ok(())
}

fn cargo_manifest(name: &ModuleName, crates: &[&str]) -> String {
    // The prefix makes the package's name start with a letter, and differ from any other crate's.
    let package = format!("module-{}", name.as_str().replace(['/', '.'], "-"));
    let dependency =
        |name: &&str| format!("madake-{name} = {{ path = \"{SDK_FOLDER}/plugin-api/{name}\" }}\n");
    // An interface's types derive `StableAbi`, which must be the kernel's very version.
    let abi =
        WORKSPACE.lines().find(|line| line.starts_with("abi_stable") && crates.contains(&"module"));
    let hint = abi
        .map(|line| format!("# To declare an interface of your own, you also need:\n# {line}\n"));
    format!(
        "[package]\nname = \"{package}\"\nedition = \"2024\"\n\n[lib]\ncrate-type = [\"cdylib\"]\n\n\
         [dependencies]\n{}{}\n[profile.release]\nstrip = true\n\
         # It does little at run time, and optimising it would slow the first build.\n\
         package.abi_stable.opt-level = 0\n\n[workspace]\nexclude = [\"{SDK_FOLDER}\"]\n",
        crates.iter().map(dependency).collect::<String>(),
        hint.unwrap_or_default()
    )
}

/// Our workspace, cut down to the interface.
fn sdk_manifest() -> Result<String> {
    let mut root: toml::Table = WORKSPACE.parse()?;
    root.retain(|table, _| table == "workspace");
    let workspace = root.get_mut("workspace").context("our manifest has no workspace")?;
    workspace["members"] = vec!["plugin-api/*"].into();
    let is_used = |name: &str| {
        let forms = [format!("\n{name}.workspace"), format!("\n{name} = {{ workspace")];
        INTERFACE.iter().any(|(_, text)| forms.iter().any(|form| text.contains(form)))
    };
    workspace["dependencies"]
        .as_table_mut()
        .context("it has no dependencies")?
        .retain(|name, _| is_used(name));
    Ok(format!("# Madake's module interface, as `madake new` wrote it. Do not edit it.\n\n{root}"))
}
