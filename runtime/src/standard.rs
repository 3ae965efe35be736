//! The standard modules, which come with the library.

pub use madake_kernel_native::describe_library;
use madake_signing::{Digest, Library, Manifest, SignedManifest};
pub use madake_standard::EmbeddedModule;
use madake_standard::MODULES as STANDARD;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::sync::LazyLock;

/// An embedded module's manifest, with no files yet, and the manifest's entry for its library.
///
/// # Panics
///
/// If the module's `madake.toml` is invalid.
pub fn describe(module: &EmbeddedModule) -> (Manifest, Library) {
    let (manifest, _) = madake_registry::read_project(module.project).expect("ours are valid");
    let file = format!("{DLL_PREFIX}{}{DLL_SUFFIX}", module.crate_name);
    (manifest, describe_library(module.crate_name, madake_kernel_native::TARGET, &file))
}

fn signed(module: &EmbeddedModule) -> SignedManifest {
    let (mut manifest, library) = describe(module);
    manifest.files.insert(library.file.clone(), Digest(module.digest));
    manifest.libraries.push(library);
    SignedManifest::check(&manifest.to_bytes().expect("ours are valid"), &[])
        .expect("ours are valid")
}

/// The manifests of the standard modules. They have no signatures, and are trusted by digest.
pub fn modules() -> &'static [SignedManifest] {
    static MODULES: LazyLock<Vec<SignedManifest>> =
        LazyLock::new(|| STANDARD.iter().map(signed).collect());
    &MODULES
}

pub(crate) fn library(digest: Digest) -> Option<&'static [u8]> {
    STANDARD.iter().find(|module| module.digest == digest.0).map(|module| module.library)
}

/// The standard module that adds `command` to the command line.
pub fn offering_command(command: &str) -> Option<&'static SignedManifest> {
    modules().iter().find(|module| module.manifest().commands.contains_key(command))
}

/// The standard modules that offer `service`.
pub(crate) fn offering(service: &str) -> impl Iterator<Item = &'static SignedManifest> {
    modules().iter().filter(move |module| module.manifest().offers(service))
}
