//! `madake.toml`: what an author writes.

use madake_signing::{About, Dependency, ListedObject, Manifest, ModuleName, World, parse_toml};
use serde::Deserialize;
use std::collections::BTreeMap;

/// What is wrong with a `madake.toml`, starting with the line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ProjectError(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    module: About,
    #[serde(default)]
    pack: Pack,
    #[serde(default)]
    dependencies: BTreeMap<ModuleName, Dependency>,
    #[serde(default)]
    commands: BTreeMap<String, String>,
    world: Option<World>,
    #[serde(default)]
    objects: Vec<ListedObject>,
}

/// The `[pack]` table. Its paths are relative to the project's folder.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    /// Files and folders to put in the bundle.
    #[serde(default)]
    pub include: Vec<String>,
    /// The sandboxed form, if something other than cargo has built it.
    pub wasm: Option<String>,
}

/// The manifest that a `madake.toml` describes, with no files yet, and what to pack.
pub fn read_project(text: &str) -> Result<(Manifest, Pack), ProjectError> {
    let Project { module, pack, dependencies, commands, world, objects } =
        parse_toml(text).map_err(ProjectError)?;
    let bare = Manifest::new(module.name.clone(), module.version.clone());
    Ok((Manifest { module, dependencies, commands, world, objects, ..bare }, pack))
}
