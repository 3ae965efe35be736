//! The modules that come with the program, as `build.rs` built them.

use madake_module::kernel::ABI_VERSION;
use madake_signing::{Digest, Library, Manifest, Signed};
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::sync::LazyLock;

/// A module's `madake.toml` and library, inside this binary.
pub(crate) struct Carried {
    project: &'static str,
    crate_name: &'static str,
    digest: [u8; 32],
    pub(crate) library: &'static [u8],
}

static STANDARD: &[Carried] = &include!(concat!(env!("OUT_DIR"), "/standard.rs"));

/// Files for the demos to pack, sign and serve. The loader knows nothing of them.
pub(crate) mod examples {
    use super::Carried;

    pub(crate) static BREATH: Carried = include!(concat!(env!("OUT_DIR"), "/breath.rs"));
    pub(crate) static DRONE: Carried = include!(concat!(env!("OUT_DIR"), "/drone.rs"));
    pub(crate) static HANDBALL: Carried = include!(concat!(env!("OUT_DIR"), "/handball.rs"));
    pub(crate) static LUNG: Carried = include!(concat!(env!("OUT_DIR"), "/lung.rs"));
}

/// How a manifest describes the library `file`, which cargo has built of a crate for `target`.
pub(crate) fn describe_library(crate_name: &str, target: &str, file: &str) -> Library {
    let (entry, file) = (format!("madake_entry_{crate_name}"), format!("{target}/{file}"));
    Library { target: target.into(), abi: ABI_VERSION, glibc: None, entry, file }
}

impl Carried {
    /// Its manifest with no files yet, and its library's entry for that.
    pub(crate) fn describe(&self) -> (Manifest, Library) {
        let (manifest, _) = madake_registry::read_project(self.project).expect("ours are valid");
        let file = format!("{DLL_PREFIX}{}{DLL_SUFFIX}", self.crate_name);
        (manifest, describe_library(self.crate_name, madake_kernel::TARGET, &file))
    }

    fn signed(&self) -> Signed {
        let (mut manifest, library) = self.describe();
        manifest.files.insert(library.file.clone(), Digest(self.digest));
        manifest.libraries.push(library);
        Signed::check(&manifest.to_bytes().expect("ours are valid"), &[]).expect("ours are valid")
    }
}

/// They have no signatures: they are trusted by digest.
pub(crate) fn modules() -> &'static [Signed] {
    static MODULES: LazyLock<Vec<Signed>> =
        LazyLock::new(|| STANDARD.iter().map(Carried::signed).collect());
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
