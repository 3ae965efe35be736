//! The checks of an approved module's library. Opening a library runs its code, so everything that can
//! be checked is checked first.

use crate::error::{LoadError, LoadFailure};
use crate::{libraries::EntryPoint, system};
use madake_module::kernel::ABI_VERSION;
use madake_signing::{Approved, Digest, Library, Manifest};
use std::path::{Path, PathBuf};
use std::{fs::File, io};

/// How a manifest describes the library `file`, which cargo has built of a crate for `target`.
pub fn describe_library(crate_name: &str, target: &str, file: &str) -> Library {
    let entry = format!("madake_entry_{crate_name}");
    let file = format!("{target}/{file}");
    Library { target: target.into(), abi: ABI_VERSION, glibc: None, entry, file }
}

/// The manifest's library that this kernel can load, or none if the bundle has no code.
pub fn library_for_this_machine(manifest: &Manifest) -> Result<Option<&Library>, LoadError> {
    let libraries = &manifest.libraries;
    let loadable =
        system::LOADABLE_TARGETS.iter().filter_map(|target| manifest.library(target, ABI_VERSION));
    let cause = match loadable.min_by_key(|library| library.abi != ABI_VERSION) {
        Some(library) if library.abi != ABI_VERSION => LoadFailure::Abi(library.abi),
        Some(library) => match library.glibc.zip(system::glibc_version()) {
            Some((needed, present)) if needed > present => LoadFailure::Glibc(needed, present),
            _ => return Ok(Some(library)),
        },
        None if libraries.is_empty() => return Ok(None),
        None => {
            let targets: Vec<_> = libraries.iter().map(|library| library.target.as_str()).collect();
            LoadFailure::Platform(targets.join(" and "))
        }
    };
    Err(LoadError { name: manifest.module.name.clone(), cause })
}

/// A module that is approved and whose library is verified: all that the kernel will load.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub(crate) approved: Approved,
    pub(crate) dependencies: Vec<Digest>,
    /// `None` for a bundle with no code.
    pub(crate) entry_point: Option<EntryPoint>,
}

impl Candidate {
    /// Verifies the module's library, which must be at [`Candidate::library_path`] in `folder`.
    /// This reads the whole file, so it belongs on another thread than the kernel's.
    pub fn new(
        approved: Approved,
        dependencies: Vec<Digest>,
        folder: &Path,
    ) -> Result<Self, LoadError> {
        let manifest = approved.manifest();
        if approved.contents() < manifest.contents() {
            return Err(LoadError {
                name: approved.name().clone(),
                cause: LoadFailure::Unapproved,
            });
        }
        let verify = |library: &Library| {
            let expected = manifest.files[&library.file];
            let path = Self::library_path(folder, expected);
            match File::open(&path).and_then(|file| Digest::copy(file, io::sink())) {
                Ok((found, _)) if found == expected => {
                    Ok(EntryPoint { path, symbol: library.entry.clone() })
                }
                Ok(_) => Err(LoadFailure::Altered),
                Err(why) => Err(LoadFailure::Open(why.to_string())),
            }
        };
        let entry_point = library_for_this_machine(manifest)?.map(verify).transpose();
        let entry_point =
            entry_point.map_err(|cause| LoadError { name: approved.name().clone(), cause })?;
        Ok(Self { approved, dependencies, entry_point })
    }

    /// Where the library with this digest lies in `folder`. Libraries are named by digest, because
    /// the system loads a path only once, whatever the file holds later.
    pub fn library_path(folder: &Path, library: Digest) -> PathBuf {
        folder.join(library.to_string()).with_extension(std::env::consts::DLL_EXTENSION)
    }
}
