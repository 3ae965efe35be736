//! Opens shared libraries, and checks that their entry points have the layout that the kernel expects.

use crate::{error::LoadFailure, system};
use abi_stable::{StableAbi, abi_stability::check_layout_compatibility};
use madake_module::kernel::{ABI_VERSION, Entry};
use std::collections::{HashMap, hash_map};
use std::path::PathBuf;

/// A verified library file, and the name of the [`Entry`] that it exports.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct EntryPoint {
    pub(crate) path: PathBuf,
    pub(crate) symbol: String,
}

/// The libraries opened so far. None is ever closed, because values that a module made point into
/// its library and may outlive it. Loading the same code again reuses its mapping.
#[derive(Default)]
pub(crate) struct OpenLibraries(HashMap<EntryPoint, &'static Entry>);

impl OpenLibraries {
    pub(crate) fn entry(&mut self, point: &EntryPoint) -> Result<&'static Entry, LoadFailure> {
        match self.0.entry(point.clone()) {
            hash_map::Entry::Occupied(known) => Ok(known.get()),
            hash_map::Entry::Vacant(new) => Ok(new.insert(open(point)?)),
        }
    }
}

fn open(point: &EntryPoint) -> Result<&'static Entry, LoadFailure> {
    let failed = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error).to_string();
        LoadFailure::Open(cause.replace(&format!("{}: ", point.path.display()), ""))
    };
    // SAFETY: the user's trust in this very file is all that can justify running it.
    let library = unsafe { system::open_library(&point.path) }.map_err(failed)?;
    let library = std::mem::ManuallyDrop::new(library);
    // SAFETY: the manifest names a static, and the library stays mapped for good.
    let entry = *unsafe { library.get::<*const Entry>(point.symbol.as_str()) }.map_err(failed)?;
    // SAFETY: every revision of `Entry` starts with its number.
    let abi = unsafe { *entry.cast::<u32>() };
    if abi != ABI_VERSION {
        return Err(LoadFailure::Abi(abi));
    }
    // SAFETY: the entry is of our revision, and nothing in it is called until its layout has been checked.
    let entry = unsafe { &*entry };
    match check_layout_compatibility(Entry::LAYOUT, entry.layout).into_result() {
        Ok(()) => Ok(entry),
        Err(_) => Err(LoadFailure::Layout),
    }
}
