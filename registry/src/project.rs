//! Parses `madake.toml`, the project file in which an author describes a module or a session.

use madake_signing::{
    Dependency, Format, FormatError, ListedObject, Manifest, Metadata, ModuleHeader, ModuleName,
    World,
};
use serde::Deserialize;
use std::collections::BTreeMap;

const FORMAT: Format = Format::optional(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectFile {
    #[serde(rename = "format")]
    _format: Option<u32>,
    module: ModuleHeader,
    #[serde(default)]
    pack: PackTable,
    #[serde(default)]
    dependencies: BTreeMap<ModuleName, Dependency>,
    #[serde(default)]
    commands: BTreeMap<String, String>,
    world: Option<World>,
    #[serde(default)]
    objects: Vec<ListedObject>,
    #[serde(default)]
    metadata: Metadata,
}

/// The `[pack]` table of `madake.toml`. Its paths are relative to the project's folder.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackTable {
    /// Files and folders to put in the bundle.
    #[serde(default)]
    pub include: Vec<String>,
    /// The path of the module's WebAssembly file, if a tool other than cargo builds it.
    pub wasm: Option<String>,
}

/// Parses a `madake.toml` into a manifest that lists no files yet, and the table of what to pack.
pub fn read_project(text: &str) -> Result<(Manifest, PackTable), FormatError> {
    let ProjectFile { module, pack, dependencies, commands, world, objects, metadata, .. } =
        FORMAT.parse(text)?;
    let bare = Manifest::new(module.name.clone(), module.version.clone());
    Ok((Manifest { module, dependencies, commands, world, objects, metadata, ..bare }, pack))
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_signing::SignedManifest;

    const PROJECT: &str = "[module]\nname = 'a/b'\nversion = '1.0.0'\n[pack]\ninclude = ['models']\n\
        [dependencies]\n'a/c' = { version = '1.2', registry = '..' }\n[metadata]\nlicence = 'MIT'\n\
        [[objects]]\nname = 'jaw'\nmodule = 'madake/rigid'\nposition = [0, 1.5, 0]\n";

    #[test]
    fn the_format_is_optional_and_a_newer_one_asks_for_an_upgrade() {
        let (manifest, _) = read_project(&format!("format = 1\n{PROJECT}")).unwrap();
        assert_eq!(manifest, read_project(PROJECT).unwrap().0);
        assert_eq!(manifest.metadata["licence"].as_str(), Some("MIT"));
        assert_eq!(
            read_project("format = 2\nunheard = 'of'").map(drop).unwrap_err().to_string(),
            "it has format 2, and this Madake reads format 1; upgrade Madake"
        );
    }

    #[test]
    fn a_damaged_project_is_refused_or_gives_a_manifest_that_reads_back() {
        madake_fuzz::text(&[PROJECT], 200, |text| {
            let Ok((manifest, _)) = read_project(text) else { return false };
            let Ok(bytes) = manifest.to_bytes() else { return false };
            assert_eq!(
                SignedManifest::check(&bytes, &[]).unwrap().manifest().to_bytes().unwrap(),
                bytes
            );
            true
        });
    }
}
