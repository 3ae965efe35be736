//! Fetching, approving and loading bundles. The program itself offers this.

use crate::sandbox::Program;
use abi_stable::StableAbi;
use madake_module::abi::{RArc, ROption, RStr, RString, RVec};
use madake_module::{ModuleId, Remote, Reply, Result, interface};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// The SHA-256 of a bundle's manifest: its identity.
pub type Digest = [u8; 32];

/// One bundle, and where to get it.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Pin {
    /// `owner/name`.
    pub name: RString,
    /// An `http` or `https` URL.
    pub url: RString,
    /// What must be found there.
    pub digest: Digest,
}

/// A bundle, named so that every participant gets the same bytes.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Reference {
    /// `owner/name`.
    pub name: RString,
    /// The bundle and its dependencies. Standard modules have no pins: each build has its own.
    pub pins: RVec<Pin>,
}

impl Reference {
    /// A module that comes with the program. Its protocol never changes: a new one has a new name.
    pub fn standard(name: &str) -> Self {
        Self { name: name.into(), pins: RVec::new() }
    }
}

/// Reads files by relative path, from any thread. It blocks.
#[repr(transparent)]
#[derive(Clone, StableAbi)]
pub struct Files(Remote<RString, RVec<u8>>);

impl Files {
    /// The files that `read` gives.
    pub fn new(read: impl Fn(&str) -> Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self(Remote::new(move |path: RString| read(&path).map(Into::into)))
    }

    /// The files of the local folder that holds `file`, and its path among them.
    pub fn around(file: &Path) -> (Self, String) {
        let folder = file.parent().unwrap_or(file).to_owned();
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let read = move |path: &str| {
            let path = folder.join(path);
            // Opening a pipe could block for ever.
            if path.metadata()?.is_file() {
                Ok(std::fs::read(path)?)
            } else {
                Err("it is no ordinary file".into())
            }
        };
        (Self::new(read), name)
    }

    /// A whole file.
    pub fn read(&self, path: &str) -> Result<RVec<u8>> {
        self.0.call(path.into())
    }
}

/// A verified bundle's files. They stay readable after its module is unloaded.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Archive {
    /// Its identity.
    pub digest: Digest,
    /// The paths that it holds, sorted. They are shared, since every object keeps its archives.
    pub paths: RArc<RVec<RString>>,
    /// Their contents.
    pub files: Files,
}

/// Keeps a module loaded until it is dropped.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct Lease(Remote<(), ()>);

impl Lease {
    /// A lease whose end drops `release`.
    pub fn new(release: impl Send + Sync + 'static) -> Self {
        Self(Remote::new(move |()| {
            let _held = &release;
            Ok(())
        }))
    }
}

/// A bundle that was approved, and whose module is running.
#[repr(C)]
#[derive(StableAbi)]
pub struct Loaded {
    /// For looking up its services. If it has `programs`, this is the sandbox that is to run them.
    pub module: ModuleId,
    /// If it runs sandboxed: its own, and then its libraries'.
    pub programs: RVec<Program>,
    /// How to announce it to others.
    pub reference: Reference,
    /// Its files.
    pub archive: Archive,
    /// Its hold on the module.
    pub lease: Lease,
}

/// What has become of a module that was wanted here, in words for the user.
#[repr(C)]
#[derive(Clone, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Standing {
    /// `owner/name`, or the URL if it never came.
    pub name: RString,
    /// Its signers' fingerprints, if it was approved.
    pub signers: ROption<RVec<RString>>,
    /// Whether it comes with the program, and so needs no signer.
    pub is_standard: bool,
    /// `loaded`, `unloaded`, `refused` or `failed`.
    pub state: RString,
    /// Why it was refused or has failed.
    pub reason: RString,
    /// Whether it is in the sandbox now.
    pub is_sandboxed: bool,
}

interface! {
    /// Brings in bundles under the user's trust rules. An answer may wait for a download or for
    /// the user.
    pub struct Bundles = "bundles/1";
    pub trait BundlesProvider {
        /// Loads a bundle that anyone may have named. It never reads a local file, nor
        /// contacts an address that only this machine can reach. The error is temporary if nobody
        /// had the bundle.
        fn load(&mut self, reference: Reference, reply: Reply<Loaded>) -> Result<()>;
        /// Loads a bundle that the local user named, by URL, path or standard name. What came from
        /// files is then served to the other participants.
        fn import(&mut self, source: RStr<'_>, reply: Reply<Loaded>) -> Result<()>;
        /// Packs files that the local user named into a bundle, and signs, serves and loads it.
        fn pack(&mut self, title: RStr<'_>, paths: RVec<RString>, files: Files, reply: Reply<Loaded>) -> Result<()>;
        /// How those who lack the link can get a module of the session. Whatever of it is sealed is
        /// served unsealed from now on, so call this only at the local user's wish.
        fn expose(&mut self, reference: Reference, reply: Reply<Reference>) -> Result<()>;
        /// Every module that was wanted here, by name.
        fn standings(&mut self) -> Result<RVec<Standing>>;
        /// The size of a bundle's file, if it is one that this session has used here.
        fn size_of(&mut self, digest: &Digest) -> Result<ROption<u64>>;
        /// Up to `length` bytes of such a file, from `offset`. It may be sealed with the link's key.
        fn read(&mut self, digest: &Digest, offset: u64, length: u32) -> Result<RVec<u8>>;
    }
}
