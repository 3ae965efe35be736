//! The service `bundles/2`: fetching, approving and loading bundles. The program itself offers this
//! service.

use crate::sandbox::Program;
use abi_stable::StableAbi;
use madake_module::abi::{RArc, ROption, RStr, RString, RVec};
use madake_module::{ModuleId, Remote, Reply, Result, interface};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The SHA-256 of a bundle's manifest, which is the bundle's identity.
pub type Digest = [u8; 32];

/// A locked dependency: one exact bundle, and where to fetch it.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Pin {
    /// The bundle's name, as `owner/name`.
    pub name: RString,
    /// The bundle's `http` or `https` URL.
    pub url: RString,
    /// The digest that the bundle at `url` must have.
    pub digest: Digest,
}

impl Pin {
    /// Whether `url` is a participant's, and so dies when that participant leaves.
    pub fn is_served_by_participant(&self) -> bool {
        let prefix: [u8; 16] = std::array::from_fn(|index| self.digest[index]);
        self.url.ends_with(&format!("/{:032x}.bar", u128::from_be_bytes(prefix)))
    }
}

/// Names a bundle and its dependencies exactly, so that every participant loads the same bytes.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Reference {
    /// The bundle's name, as `owner/name`.
    pub name: RString,
    /// The pins of the bundle and of its dependencies. A standard module has none, because each
    /// build of the program carries its own copy.
    pub pins: RVec<Pin>,
}

impl Reference {
    /// Creates a reference to a standard module, which comes with the program. A standard module's
    /// protocol never changes: a new protocol gets a new name.
    pub fn standard(name: &str) -> Self {
        Self { name: name.into(), pins: RVec::new() }
    }
}

/// Read access to a set of files by relative path, usable from any thread. Reads block, so keep
/// them off the kernel's thread.
#[repr(transparent)]
#[derive(Clone, StableAbi)]
pub struct Files(Remote<RString, RVec<u8>>);

impl Files {
    /// Creates a set of files whose contents `read` returns.
    pub fn new(read: impl Fn(&str) -> Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self(Remote::new(move |path: RString| read(&path).map(Into::into)))
    }

    /// Returns the files of the local folder that holds `file`, and the relative path of `file`
    /// among them. A path that names no file finds one whose name differs only in case.
    pub fn around(file: &Path) -> (Self, String) {
        let folder = file.parent().unwrap_or(file).to_owned();
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let read = move |path: &str| {
            let path = Self::locate(&folder, path);
            // Read regular files only, because opening a pipe could block for ever.
            if path.metadata()?.is_file() {
                Ok(std::fs::read(path)?)
            } else {
                Err("it is no ordinary file".into())
            }
        };
        (Self::new(read), name)
    }

    /// Returns the local file that [`around`](Self::around) reads for `path`. Files that were saved
    /// on Windows or macOS often refer to each other in another case than their names have.
    pub fn locate(folder: &Path, path: &str) -> PathBuf {
        let mut found = Path::new(".").join(folder);
        for step in path.split('/') {
            let in_any_case = || {
                let entries = found.read_dir().ok()?.flatten();
                let is_match = |name: &str| name.to_lowercase() == step.to_lowercase();
                let matches =
                    entries.filter(|entry| entry.file_name().to_str().is_some_and(is_match));
                matches.map(|entry| entry.path()).min()
            };
            // On Windows, `join` would take a step such as `C:key` to be a whole path.
            let mut exact = found.join("");
            exact.as_mut_os_string().push(step);
            found = if exact.exists() { exact } else { in_any_case().unwrap_or(exact) };
        }
        found
    }

    /// Reads the whole file at `path`. Blocks.
    pub fn read(&self, path: &str) -> Result<RVec<u8>> {
        self.0.call(path.into())
    }
}

/// A file that the local user has named.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct LocalFile {
    /// The files of its folder, to which it may refer.
    pub files: Files,
    /// Its path among `files`.
    pub path: RString,
}

/// A verified bundle's files. They stay readable after its module is unloaded.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Archive {
    /// The bundle's digest.
    pub digest: Digest,
    /// The sorted paths of the bundle's files. The list is shared, since every object keeps its
    /// archives.
    pub paths: RArc<RVec<RString>>,
    /// Reads the bundle's files.
    pub files: Files,
}

/// Keeps a module loaded until it is dropped.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct Lease(Remote<(), ()>);

impl Lease {
    /// Creates a lease that drops `release` when the lease itself is dropped.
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
    /// The module in which to look up the bundle's services. If `programs` is not empty, this is
    /// the sandbox module that is to run them.
    pub module: ModuleId,
    /// For a sandboxed bundle, its own WebAssembly program followed by those of its libraries.
    /// Otherwise empty.
    pub programs: RVec<Program>,
    /// The reference with which other participants can load the same bundle.
    pub reference: Reference,
    /// The bundle's files.
    pub archive: Archive,
    /// Keeps the module loaded for as long as it is held.
    pub lease: Lease,
}

/// The load status of a module that was requested in this process, for display to the user.
#[repr(C)]
#[derive(Clone, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Standing {
    /// The module's name as `owner/name`, or its URL if the bundle was never fetched.
    pub name: RString,
    /// The fingerprints of the bundle's signers, if the bundle was approved.
    pub signers: ROption<RVec<RString>>,
    /// Whether the module comes with the program, and so needs no signer.
    pub is_standard: bool,
    /// The module's state: `loaded`, `unloaded`, `refused` or `failed`.
    pub state: RString,
    /// Why the module was refused or has failed.
    pub reason: RString,
    /// Whether the module is now running in the sandbox.
    pub is_sandboxed: bool,
}

interface! {
    /// Loads bundles under the user's trust rules. Replies are asynchronous, and may wait for a
    /// download or for the user's approval.
    pub struct Bundles = "bundles/2";
    pub trait BundlesProvider {
        /// Loads a bundle that an untrusted peer may have named. The load never reads a local file,
        /// nor contacts an address that only this machine can reach. The reply's error is temporary
        /// if no source had the bundle.
        fn load(&mut self, reference: Reference, reply: Reply<Loaded>) -> Result<()>;
        /// Says that a pending `load` is no longer wanted, so that the user is not asked about it.
        fn withdraw(&mut self, reference: &Reference) -> Result<()>;
        /// Has the user asked again about the signers that they have ignored.
        fn forget_ignored(&mut self) -> Result<()>;
        /// Loads a bundle that the local user named, by URL, path or standard name. A bundle from
        /// local files is then served to the other participants.
        fn import(&mut self, source: RStr<'_>, reply: Reply<Loaded>) -> Result<()>;
        /// Finds a file that the local user named. Nothing is read yet.
        fn local_file(&mut self, path: RStr<'_>) -> Result<LocalFile>;
        /// Packs files that the local user named into a bundle, and signs, serves and loads that
        /// bundle.
        fn pack(&mut self, title: RStr<'_>, paths: RVec<RString>, files: Files, reply: Reply<Loaded>) -> Result<()>;
        /// Replies with a reference by which people without the session's link can fetch one of the
        /// session's modules. Any of its bundles that are encrypted are served unencrypted from
        /// then on, so call this only at the local user's request.
        fn expose(&mut self, reference: Reference, reply: Reply<Reference>) -> Result<()>;
        /// Fetches and keeps the bundles of `reference` that a participant serves, without loading
        /// them, so that they outlast that participant. It has the restrictions of `load`.
        fn hold(&mut self, reference: Reference, done: Reply<()>) -> Result<()>;
        /// Whether a participant serves some bundle of `reference`, and this process has all such.
        fn can_hand_off(&mut self, reference: &Reference) -> Result<bool>;
        /// Lists the status of every module that was requested in this process, by name.
        fn standings(&mut self) -> Result<RVec<Standing>>;
        /// Replies with the size in bytes of a bundle's file, or with an error if this process may
        /// not pass that bundle on.
        fn size_of(&mut self, digest: &Digest, reply: Reply<u64>) -> Result<()>;
        /// Reads up to `length` bytes from `offset` of a bundle file that `size_of` knows. The file
        /// may be encrypted with the link's key. Replies may come in any order.
        fn read(&mut self, digest: &Digest, offset: u64, length: u32, reply: Reply<RVec<u8>>) -> Result<()>;
    }
}
