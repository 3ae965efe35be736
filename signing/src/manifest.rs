//! The schema and validation of `manifest.toml`, the file that a bundle's signatures cover.

use crate::{Digest, Format, FormatError, ModuleName, NewerFormat};
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The most services that a module may list under `offers`, and also under `needs`.
const MAX_SERVICES: usize = 256;
/// The longest name of a service, and the longest version of a module, in bytes.
const MAX_LABEL_BYTES: usize = 128;

/// Why a manifest cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// The manifest was written by a newer release.
    #[error("its manifest has {0}")]
    NewerFormat(NewerFormat),
    /// The manifest does not parse, or breaks the given rule.
    #[error("its manifest is invalid ({0}); its author must correct it and pack it again")]
    Invalid(String),
}

/// Describes a bundle and lists every file in it. The digest of the manifest's bytes is the
/// bundle's identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The version of the manifest format.
    pub format: u32,
    /// The module's name, version and services.
    pub module: ModuleHeader,
    /// The modules that must start before this module.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<ModuleName, Dependency>,
    /// For a session: the exact bundles that its dependencies resolved to when it was packed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: Pins,
    /// The commands that the module adds to the command line, each with a line of help.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commands: BTreeMap<String, String>,
    /// The grid of cells, for a session that is too large for every participant to replicate in
    /// full.
    pub world: Option<World>,
    /// The objects that a session starts with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ListedObject>,
    /// Free-form data that the author provides for other tools.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The bundle's code: one library for each target and revision of the module interface.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub libraries: Vec<Library>,
    /// The digest of every file, by its path in the bundle.
    #[serde(default)]
    pub files: BTreeMap<String, Digest>,
}

/// The `[metadata]` table, which Madake carries and never reads.
pub type Metadata = toml::Table;

/// The manifest's `[module]` table: the module's identity and services.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModuleHeader {
    /// The module's name, as `owner/name`.
    pub name: ModuleName,
    /// The module's semantic version. For a standard module, this is the revision of its protocol.
    pub version: Version,
    /// A one-line description for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The network tier whose protocol the module implements, if any.
    pub tier: Option<Tier>,
    /// The services that the module offers, such as `object/1`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offers: Vec<String>,
    /// The services that the module needs, from whichever module offers them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    /// Whether only the local user may start the module. If so, a bundle or peer that names it
    /// cannot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
}

/// The manifest's `[world]` table, which divides a large session into cells.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct World {
    /// The width of each cell, in metres.
    pub cell: f64,
}

/// The three tiers of a session's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Discovery: which sessions exist.
    Global,
    /// The participants and objects of one session.
    Environment,
    /// One object's own protocol.
    Object,
}

/// A module that another module needs, and the one source to fetch it from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// The acceptable versions.
    #[serde(default)]
    pub version: VersionReq,
    /// The URL of the dependency's bundle, which may be relative to the dependant's. A standard
    /// module has none.
    pub url: Option<String>,
    /// The registry to choose a version from, as an alternative to `url`.
    pub registry: Option<String>,
    /// The digest of the only acceptable bundle, if the dependency is pinned.
    pub digest: Option<Digest>,
}

/// A locked dependency: the exact bundle that a module name has resolved to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// The bundle's URL, or its [path inside the session's bundle](Manifest::enclosure).
    pub url: String,
    /// The digest that the bundle at `url` must have.
    pub digest: Digest,
}

impl Pin {
    /// Whether the pinned bundle is embedded in the session's own bundle.
    pub fn is_enclosed(&self) -> bool {
        self.url == Manifest::enclosure(self.digest)
    }
}

/// Locked dependencies by module name. They override the sources that manifests give for their
/// dependencies.
pub type Pins = BTreeMap<ModuleName, Pin>;

/// An object that a session starts with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListedObject {
    /// The object's name in the session.
    pub name: String,
    /// The object module that implements the object.
    pub module: ModuleName,
    /// The acceptable versions and the source of `module`. A standard module needs none.
    pub from: Option<Dependency>,
    /// The exact bundles that `module` and its dependencies resolved to when the session was
    /// packed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: Pins,
    /// The object's initial position, in metres.
    #[serde(default)]
    pub position: [f64; 3],
    /// The object's initial orientation, as a quaternion: x, y, z, w.
    pub rotation: Option<[f64; 4]>,
    /// The folder of the bundle that holds the object's files, if they are not at the top level.
    pub folder: Option<String>,
    /// In a saved session, the path of the file that the object's state is restored from.
    pub state: Option<String>,
    /// The seed for the object's random numbers. By default it is derived from the session's
    /// digest.
    pub seed: Option<i64>,
    /// Whether nobody may move the object until it is unlocked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub locked: bool,
    /// The configuration that is passed to the object's module.
    #[serde(default, skip_serializing_if = "toml::Table::is_empty")]
    pub config: toml::Table,
}

impl ListedObject {
    /// Creates an entry for an object at the origin, with no config.
    pub fn new(name: &str, module: ModuleName) -> Self {
        Self {
            name: name.into(),
            module,
            from: None,
            pins: Pins::new(),
            position: [0.0; 3],
            rotation: None,
            folder: None,
            state: None,
            seed: None,
            locked: false,
            config: toml::Table::new(),
        }
    }

    /// Validates the entry, and returns the first requirement that it does not meet, worded for an
    /// error message.
    fn missing_requirement(&self, files: &BTreeMap<String, Digest>) -> Option<&'static str> {
        let square = |numbers: &[f64]| numbers.iter().map(|number| number * number).sum::<f64>();
        if !(1..=200).contains(&self.name.len()) {
            Some("a name of 1 to 200 bytes")
        } else if !self.module.is_standard() && !self.pins.contains_key(&self.module) {
            Some("a source for its module, such as from = { url = \"drone.bar\" }")
        } else if !square(&self.position).is_finite() {
            Some("a finite `position`")
        } else if self.rotation.is_some_and(|rotation| !square(&rotation).is_normal()) {
            Some("a `rotation` that is a quaternion, such as [0, 0, 0, 1]")
        } else if self.state.as_ref().is_some_and(|path| !files.contains_key(path)) {
            Some("its `state` among the files")
        } else {
            None
        }
    }
}

/// A manifest's entry for a file of compiled code, for one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Library {
    /// The Rust target triple, such as `x86_64-unknown-linux-gnu`.
    pub target: String,
    /// The revision of the module interface that the library was built against.
    pub abi: u32,
    /// The oldest glibc that the library runs on, as major and minor version, if it needs glibc.
    pub glibc: Option<[u32; 2]>,
    /// The name of the library's entry point symbol.
    pub entry: String,
    /// The library's path in the bundle.
    pub file: String,
}

impl Library {
    /// The target triple of WebAssembly code, which runs in the sandbox on any platform.
    pub const SANDBOX: &str = "wasm32-unknown-unknown";

    fn contents(&self) -> Contents {
        if self.target == Self::SANDBOX { Contents::Sandboxed } else { Contents::Native }
    }
}

/// The kind of contents in a bundle, ordered from the least privileged to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Contents {
    /// The bundle has no code.
    Data,
    /// The bundle's code runs in the sandbox, and can only act as an object in a session.
    Sandboxed,
    /// The bundle's code runs natively, with the user's full rights.
    Native,
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Data => "data only",
            Self::Sandboxed => "sandboxed code",
            Self::Native => "native code",
        })
    }
}

impl Manifest {
    const FORMAT: Format = Format::required(1);
    /// The manifest's own path in a bundle.
    pub const FILE: &str = "manifest.toml";
    /// The folder of a bundle that holds its signatures.
    pub const SIGNATURES: &str = "signatures/";
    /// The folder of a bundle that holds the grants behind its signatures.
    pub const GRANTS: &str = "grants/";

    /// The path at which a session's bundle embeds another bundle that has no URL of its own.
    pub fn enclosure(digest: Digest) -> String {
        format!("bundles/{digest}.bar")
    }

    /// Iterates over the locked dependencies of a session's objects, and then of the session
    /// itself.
    pub fn all_pins(&self) -> impl Iterator<Item = (&ModuleName, &Pin)> {
        self.objects.iter().flat_map(|object| &object.pins).chain(&self.pins)
    }

    /// Creates a manifest that holds only a name and a version.
    pub fn new(name: ModuleName, version: Version) -> Self {
        Self {
            format: Self::FORMAT.number,
            module: ModuleHeader {
                name,
                version,
                description: String::new(),
                tier: None,
                offers: Vec::new(),
                needs: Vec::new(),
                local: false,
            },
            dependencies: BTreeMap::new(),
            pins: Pins::new(),
            commands: BTreeMap::new(),
            world: None,
            objects: Vec::new(),
            metadata: Metadata::new(),
            libraries: Vec::new(),
            files: BTreeMap::new(),
        }
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, ManifestError> {
        let text = str::from_utf8(bytes).map_err(|why| ManifestError::Invalid(why.to_string()))?;
        let manifest: Self = Self::FORMAT.parse(text).map_err(|error| match error {
            FormatError::NewerFormat(newer) => ManifestError::NewerFormat(newer),
            FormatError::Malformed(why) => ManifestError::Invalid(why),
        })?;
        manifest.check().map_err(ManifestError::Invalid)?;
        Ok(manifest)
    }

    /// Validates the manifest and returns the bytes to sign, which are the same for equal
    /// manifests. The error names the rule that the manifest breaks.
    pub fn to_bytes(&self) -> Result<Vec<u8>, String> {
        self.check()?;
        toml::to_string(self).map(String::into_bytes).map_err(|why| why.to_string())
    }

    /// Whether the module offers `service`, which is a name with a revision.
    pub fn offers(&self, service: &str) -> bool {
        self.module.offers.iter().any(|offered| offered == service)
    }

    /// Whether the module implements objects, by offering a revision of the `object` service.
    pub fn is_object(&self) -> bool {
        self.module.offers.iter().any(|service| service.starts_with("object/"))
    }

    /// The most privileged kind of code in the bundle.
    pub fn contents(&self) -> Contents {
        self.libraries.iter().map(Library::contents).max().unwrap_or(Contents::Data)
    }

    /// The least privilege that the bundle needs: sandboxed, if it has both native and sandboxed
    /// code.
    pub fn least_contents(&self) -> Contents {
        self.libraries.iter().map(Library::contents).min().unwrap_or(Contents::Data)
    }

    /// Chooses the library for `target`, preferring one built against revision `abi` of the module
    /// interface.
    pub fn library(&self, target: &str, abi: u32) -> Option<&Library> {
        self.libraries
            .iter()
            .filter(|library| library.target == target)
            .min_by_key(|library| library.abi != abi)
    }

    fn check(&self) -> Result<(), String> {
        let ModuleHeader { version, offers, needs, .. } = &self.module;
        if offers.len().max(needs.len()) > MAX_SERVICES {
            return Err(format!("`offers` and `needs` may each list {MAX_SERVICES} services"));
        }
        if offers
            .iter()
            .chain(needs)
            .chain([&version.to_string()])
            .any(|label| label.len() > MAX_LABEL_BYTES)
        {
            return Err(format!("a version or a service's name may have {MAX_LABEL_BYTES} bytes"));
        }
        if let Some(path) = self.files.keys().find(|path| !is_allowed_path(path)) {
            return Err(format!("a bundle cannot hold a file named {path:?}"));
        }
        if let Some(library) =
            self.libraries.iter().find(|library| !self.files.contains_key(&library.file))
        {
            return Err(format!("the library {:?} is not among the files", library.file));
        }
        if self.contents() == Contents::Data && !self.module.offers.is_empty() {
            return Err("it offers services but has no code".into());
        }
        if let Some((name, _)) = self
            .dependencies
            .iter()
            .find(|(_, dependency)| dependency.url.is_some() && dependency.registry.is_some())
        {
            return Err(format!("the dependency {name} has both a `url` and a `registry`"));
        }
        if self.world.is_some_and(|world| !(0.01..=1e7).contains(&world.cell)) {
            return Err("`world.cell` must be from 0.01 to 10000000 metres".into());
        }
        let mut names = BTreeSet::new();
        for object in &self.objects {
            let missing_requirement = if names.insert(&object.name) {
                object.missing_requirement(&self.files)
            } else {
                Some("a name of its own")
            };
            if let Some(needed) = missing_requirement {
                return Err(format!("the object {:?} needs {needed}", object.name));
            }
        }
        Ok(())
    }
}

/// Whether `path` stays inside the bundle on every operating system, and is not reserved for the
/// manifest, the signatures or the grants.
fn is_allowed_path(path: &str) -> bool {
    let is_reserved = path == Manifest::FILE
        || [Manifest::SIGNATURES, Manifest::GRANTS].iter().any(|folder| path.starts_with(folder));
    !is_reserved
        && !path.contains(|c: char| c == '\\' || c.is_control())
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

#[cfg(test)]
mod tests;
