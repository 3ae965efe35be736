//! From an approved manifest to an entry point. Opening a library runs its code, so everything
//! that can be checked is checked first.

use crate::{Cause, LoadError, platform};
use abi_stable::{StableAbi, abi_stability::check_layout_compatibility};
use madake_module::kernel::{ABI_VERSION, Entry};
use madake_signing::{Approved, Digest, Library, Manifest};
use std::collections::{HashMap, hash_map};
use std::path::{Path, PathBuf};
use std::{fs::File, io};

/// The platform whose libraries this kernel loads.
pub const TARGET: &str = env!("MADAKE_TARGET");

/// The manifest's library that this kernel can load, or none if the bundle has no code.
pub fn library_for_this_machine(manifest: &Manifest) -> Result<Option<&Library>, LoadError> {
    let libraries = &manifest.libraries;
    let cause = match manifest.library(TARGET, ABI_VERSION) {
        Some(library) if library.abi != ABI_VERSION => Cause::Abi(library.abi),
        Some(library) => match library.glibc.zip(platform::glibc_version()) {
            Some((needed, present)) if needed > present => Cause::Glibc(needed, present),
            _ => return Ok(Some(library)),
        },
        None if libraries.is_empty() => return Ok(None),
        None => {
            let targets: Vec<_> = libraries.iter().map(|library| library.target.as_str()).collect();
            Cause::Platform(targets.join(" and "))
        }
    };
    Err(LoadError { name: manifest.module.name.clone(), cause })
}

/// A module that is approved and whose library is verified: all that the kernel will load.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub(crate) approved: Approved,
    pub(crate) dependencies: Vec<Digest>,
    pub(crate) code: Option<Code>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Code {
    path: PathBuf,
    entry: String,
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
            return Err(LoadError { name: approved.name().clone(), cause: Cause::Unapproved });
        }
        let verify = |library: &Library| {
            let expected = manifest.files[&library.file];
            let path = Self::library_path(folder, expected);
            match File::open(&path).and_then(|file| Digest::copy(file, io::sink())) {
                Ok((found, _)) if found == expected => {
                    Ok(Code { path, entry: library.entry.clone() })
                }
                Ok(_) => Err(Cause::Altered),
                Err(why) => Err(Cause::Open(why.to_string())),
            }
        };
        let code = library_for_this_machine(manifest)?.map(verify).transpose();
        let code = code.map_err(|cause| LoadError { name: approved.name().clone(), cause })?;
        Ok(Self { approved, dependencies, code })
    }

    /// Libraries are named by digest, because the system takes equal paths for equal libraries.
    pub fn library_path(folder: &Path, library: Digest) -> PathBuf {
        folder.join(library.to_string()).with_extension(std::env::consts::DLL_EXTENSION)
    }
}

/// The libraries opened so far. None is ever closed, because values that a module made point into
/// its library and may outlive it. Loading the same code again reuses its mapping.
#[derive(Default)]
pub(crate) struct Libraries(HashMap<Code, &'static Entry>);

impl Libraries {
    pub(crate) fn entry(&mut self, code: &Code) -> Result<&'static Entry, Cause> {
        match self.0.entry(code.clone()) {
            hash_map::Entry::Occupied(known) => Ok(known.get()),
            hash_map::Entry::Vacant(new) => Ok(new.insert(open(code)?)),
        }
    }
}

fn open(code: &Code) -> Result<&'static Entry, Cause> {
    let failed = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error).to_string();
        Cause::Open(cause.replace(&format!("{}: ", code.path.display()), ""))
    };
    // SAFETY: the user's trust in this very file is all that can justify running it.
    let library = unsafe { platform::open_library(&code.path) }.map_err(failed)?;
    let library = std::mem::ManuallyDrop::new(library);
    // SAFETY: the manifest names a static, and the library stays mapped for good.
    let entry = *unsafe { library.get::<*const Entry>(code.entry.as_str()) }.map_err(failed)?;
    // SAFETY: every revision of `Entry` starts with its number.
    let abi = unsafe { *entry.cast::<u32>() };
    if abi != ABI_VERSION {
        return Err(Cause::Abi(abi));
    }
    // SAFETY: it is our revision, and nothing in it is called until its layout has been checked.
    let entry = unsafe { &*entry };
    let compatible = check_layout_compatibility(Entry::LAYOUT, entry.layout).is_ok();
    compatible.then_some(entry).ok_or(Cause::Layout)
}
