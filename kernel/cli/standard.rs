//! The modules that come with the program, as `build.rs` built them.

use madake_module::kernel::ABI_VERSION;
use madake_signing::{Digest, Library, Manifest, Signed};
pub(crate) use madake_standard::EmbeddedModule;
use madake_standard::MODULES as STANDARD;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::sync::LazyLock;

/// Files for the demos to pack, sign and serve. The loader knows nothing of them.
pub(crate) mod examples {
    use super::EmbeddedModule;
    use madake_embed::shared_library;

    pub(crate) static BREATH: EmbeddedModule = EmbeddedModule::new(
        include_str!("../../examples/breath/madake.toml"),
        shared_library!(breath),
    );
    pub(crate) static DRONE: EmbeddedModule = EmbeddedModule::new(
        include_str!("../../examples/drone/madake.toml"),
        shared_library!(drone),
    );
    pub(crate) static HANDBALL: EmbeddedModule = EmbeddedModule::new(
        include_str!("../../examples/handball/madake.toml"),
        shared_library!(handball),
    );
    pub(crate) static LUNG: EmbeddedModule =
        EmbeddedModule::new(include_str!("../../examples/lung/madake.toml"), shared_library!(lung));
}

/// How a manifest describes the library `file`, which cargo has built of a crate for `target`.
pub(crate) fn describe_library(crate_name: &str, target: &str, file: &str) -> Library {
    let (entry, file) = (format!("madake_entry_{crate_name}"), format!("{target}/{file}"));
    Library { target: target.into(), abi: ABI_VERSION, glibc: None, entry, file }
}

/// Its manifest with no files yet, and its library's entry for that.
pub(crate) fn describe(module: &EmbeddedModule) -> (Manifest, Library) {
    let (manifest, _) = madake_registry::read_project(module.project).expect("ours are valid");
    let file = format!("{DLL_PREFIX}{}{DLL_SUFFIX}", module.crate_name);
    (manifest, describe_library(module.crate_name, madake_kernel::TARGET, &file))
}

fn signed(module: &EmbeddedModule) -> Signed {
    let (mut manifest, library) = describe(module);
    manifest.files.insert(library.file.clone(), Digest(module.digest));
    manifest.libraries.push(library);
    Signed::check(&manifest.to_bytes().expect("ours are valid"), &[]).expect("ours are valid")
}

/// They have no signatures: they are trusted by digest.
pub(crate) fn modules() -> &'static [Signed] {
    static MODULES: LazyLock<Vec<Signed>> = LazyLock::new(|| STANDARD.iter().map(signed).collect());
    &MODULES
}

pub(crate) fn library(digest: Digest) -> Option<&'static [u8]> {
    STANDARD.iter().find(|carried| carried.digest == digest.0).map(|carried| carried.library)
}

pub(crate) fn offering_command(command: &str) -> Option<&'static Signed> {
    modules().iter().find(|module| module.manifest().commands.contains_key(command))
}

pub(crate) fn offering(service: &str) -> impl Iterator<Item = &'static Signed> {
    modules().iter().filter(move |module| module.manifest().offers(service))
}
