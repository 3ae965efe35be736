//! A registry's list of what it holds.

use madake_signing::{Date, Digest, Document, ModuleName, PublicKey, Purpose, Signed};
use semver::Version;
use serde::{Deserialize, Serialize};
use url::Url;

/// One version of one module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    /// `owner/name`.
    pub name: ModuleName,
    /// Once published, it stands for this digest for ever.
    pub version: Version,
    /// Its identity.
    pub digest: Digest,
    /// For people.
    pub description: String,
    /// For people too: the trust decision goes by the bundle itself.
    pub signers: Vec<PublicKey>,
    /// It is no longer chosen, and still loads where it is pinned.
    pub yanked: bool,
}

fn path_of(name: &ModuleName, version: &Version) -> String {
    format!("{name}/{version}.bar")
}

impl Release {
    pub(crate) fn of(signed: &Signed) -> Self {
        let about = &signed.manifest().module;
        Self {
            name: about.name.clone(),
            version: about.version.clone(),
            digest: signed.digest(),
            description: about.description.chars().take(500).collect(),
            signers: signed.signers().to_vec(),
            yanked: false,
        }
    }

    /// Where its bundle is, relative to the registry.
    pub fn path(&self) -> String {
        path_of(&self.name, &self.version)
    }

    pub(crate) fn is_version_of(&self, other: &Self) -> bool {
        self.name == other.name && self.version == other.version
    }
}

/// A registry's signed file [`Index::FILE`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    /// Rises with each change, so that an older index cannot be passed off as the present one.
    pub serial: u64,
    /// After this, nothing is chosen from it: a mirror that has frozen is found out.
    pub expires: Date,
    /// By name and version.
    #[serde(default)]
    pub releases: Vec<Release>,
}

impl Document for Index {
    const PURPOSE: Purpose = Purpose::Index;
}

impl Index {
    /// Its name in the registry's folder.
    pub const FILE: &str = "index.txt";

    /// If `url` has the form of a release's: its registry's index, and its path there.
    pub(crate) fn above(url: &Url) -> Option<(Url, String)> {
        let mut steps = url.path_segments()?.rev();
        let version = steps.next()?.strip_suffix(".bar")?.parse().ok()?;
        let (short, owner) = (steps.next()?, steps.next()?);
        let path = path_of(&format!("{owner}/{short}").parse().ok()?, &version);
        Some((url.join(&format!("../../{}", Self::FILE)).ok()?, path))
    }
}
