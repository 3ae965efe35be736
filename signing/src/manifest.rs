//! `manifest.toml`: what a signature covers.

use crate::{Digest, Format, FormatError, ModuleName, Newer};
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// That a module may offer, and that it may need.
const MAX_SERVICES: usize = 256;
/// Of a service's name, and of a module's version.
const MAX_LABEL_BYTES: usize = 128;

/// Why a manifest cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// A later release wrote it.
    #[error("its manifest has {0}")]
    Newer(Newer),
    /// It breaks a rule of its format.
    #[error("its manifest is invalid ({0}); its author must correct it and pack it again")]
    Invalid(String),
}

/// Describes a bundle and lists every file in it. The digest of its bytes is the bundle's identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The revision of this format.
    pub format: u32,
    /// What the module is.
    pub module: About,
    /// The modules that must start before it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<ModuleName, Dependency>,
    /// What a session's dependencies resolved to when it was packed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: Pins,
    /// The commands that it adds to the command line, each with a line of help.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commands: BTreeMap<String, String>,
    /// If a session is too large for everybody to have all of it.
    pub world: Option<World>,
    /// The objects that a session starts with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ListedObject>,
    /// Whatever its author wants other tools to know.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// Its code, one library for each target and revision of the module interface.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub libraries: Vec<Library>,
    /// Every file, by its path in the bundle.
    #[serde(default)]
    pub files: BTreeMap<String, Digest>,
}

/// The `[metadata]` table, which Madake carries and never reads.
pub type Metadata = toml::Table;

/// The `[module]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct About {
    /// `owner/name`.
    pub name: ModuleName,
    /// For a standard module, the revision of its protocol.
    pub version: Version,
    /// One line for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The tier of the network whose protocol it speaks, if any.
    pub tier: Option<Tier>,
    /// The services that it offers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offers: Vec<String>,
    /// The services that it needs, from whichever module offers them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    /// Whether only the local user may start it, and no bundle or peer by naming it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
}

/// The `[world]` table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct World {
    /// The width of its cells, in metres.
    pub cell: f64,
}

/// The three tiers of a session's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Which environments exist.
    Global,
    /// Who and what is in one environment.
    Environment,
    /// One object's own protocol.
    Object,
}

/// A module that another needs, and its one source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// The versions that will do.
    #[serde(default)]
    pub version: VersionReq,
    /// Where its bundle is, perhaps relative to the dependant's. A standard module has none.
    pub url: Option<String>,
    /// Or else the registry to choose a version from.
    pub registry: Option<String>,
    /// The one bundle that will do.
    pub digest: Option<Digest>,
}

/// The bundle that a name stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// Where it is: a URL, or an [enclosure](Manifest::enclosure).
    pub url: String,
    /// What must be found there.
    pub digest: Digest,
}

impl Pin {
    /// Whether the session's own bundle holds it.
    pub fn is_enclosed(&self) -> bool {
        self.url == Manifest::enclosure(self.digest)
    }
}

/// Pins by name. They override what manifests say about where their dependencies are.
pub type Pins = BTreeMap<ModuleName, Pin>;

/// An object that a session starts with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListedObject {
    /// What participants call it.
    pub name: String,
    /// The module that brings it to life.
    pub module: ModuleName,
    /// Which versions of that module will do, and its source, unless it is a standard one.
    pub from: Option<Dependency>,
    /// What that module and its dependencies resolved to when the session was packed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: Pins,
    /// Where it starts, in metres.
    #[serde(default)]
    pub position: [f64; 3],
    /// How it starts out turned: a quaternion x, y, z, w.
    pub rotation: Option<[f64; 4]>,
    /// The folder of the bundle that holds its files, if they are not at the top.
    pub folder: Option<String>,
    /// The file that its state is restored from, in a session that was saved.
    pub state: Option<String>,
    /// For its random numbers, if they are not to follow from the session's digest.
    pub seed: Option<i64>,
    /// Whatever its module wants to know.
    #[serde(default, skip_serializing_if = "toml::Table::is_empty")]
    pub config: toml::Table,
}

impl ListedObject {
    /// An object at the origin, with no config.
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
            config: toml::Table::new(),
        }
    }

    /// What it lacks, if anything.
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

/// Code for one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Library {
    /// Rust's name for the platform, such as `x86_64-unknown-linux-gnu`.
    pub target: String,
    /// The revision of the module interface that it was built against.
    pub abi: u32,
    /// The oldest glibc that it runs on, as major and minor version, if it needs one.
    pub glibc: Option<[u32; 2]>,
    /// The symbol that starts it.
    pub entry: String,
    /// Its path in the bundle.
    pub file: String,
}

impl Library {
    /// The target of the form that runs in the sandbox, on any platform.
    pub const SANDBOX: &str = "wasm32-unknown-unknown";

    fn contents(&self) -> Contents {
        if self.target == Self::SANDBOX { Contents::Sandboxed } else { Contents::Native }
    }
}

/// What a bundle can do, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Contents {
    /// Nothing in it runs.
    Data,
    /// It can only be an object in a session.
    Sandboxed,
    /// It runs with the user's full rights.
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

    /// Where a session holds the bundle with this digest, if that has no other home.
    pub fn enclosure(digest: Digest) -> String {
        format!("bundles/{digest}.bar")
    }

    /// A session's pins, and those of its objects.
    pub fn all_pins(&self) -> impl Iterator<Item = (&ModuleName, &Pin)> {
        self.objects.iter().flat_map(|object| &object.pins).chain(&self.pins)
    }

    /// A manifest with nothing in it but a name and a version.
    pub fn new(name: ModuleName, version: Version) -> Self {
        Self {
            format: Self::FORMAT.number,
            module: About {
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
            FormatError::Newer(newer) => ManifestError::Newer(newer),
            FormatError::Malformed(why) => ManifestError::Invalid(why),
        })?;
        manifest.check().map_err(ManifestError::Invalid)?;
        Ok(manifest)
    }

    /// The bytes to sign, the same for equal manifests, or the rule that this one breaks.
    pub fn to_bytes(&self) -> Result<Vec<u8>, String> {
        self.check()?;
        toml::to_string(self).map(String::into_bytes).map_err(|why| why.to_string())
    }

    /// Whether it offers this revision of a service.
    pub fn offers(&self, service: &str) -> bool {
        self.module.offers.iter().any(|offered| offered == service)
    }

    /// Whether it brings objects to life.
    pub fn is_object(&self) -> bool {
        self.module.offers.iter().any(|service| service.starts_with("object/"))
    }

    /// The most that the bundle can do.
    pub fn contents(&self) -> Contents {
        self.libraries.iter().map(Library::contents).max().unwrap_or(Contents::Data)
    }

    /// The least that it must be allowed in order to work.
    pub fn least_contents(&self) -> Contents {
        self.libraries.iter().map(Library::contents).min().unwrap_or(Contents::Data)
    }

    /// Its library for `target`: the one for this revision of the module interface, or else any.
    pub fn library(&self, target: &str, abi: u32) -> Option<&Library> {
        self.libraries
            .iter()
            .filter(|library| library.target == target)
            .min_by_key(|library| library.abi != abi)
    }

    fn check(&self) -> Result<(), String> {
        let About { version, offers, needs, .. } = &self.module;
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

/// Whether `path` stays inside the bundle on every system, and is not one of the format's own.
fn is_allowed_path(path: &str) -> bool {
    let is_reserved = path == Manifest::FILE
        || [Manifest::SIGNATURES, Manifest::GRANTS].iter().any(|folder| path.starts_with(folder));
    !is_reserved
        && !path.contains(|c: char| c == '\\' || c.is_control())
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

#[cfg(test)]
mod tests;
