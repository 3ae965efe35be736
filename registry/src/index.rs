//! The format of a registry's index: the signed list of every published version.

use madake_signing::{
    Date, Digest, Document, Format, Library, ModuleName, PublicKey, Purpose, SignedManifest,
};
use semver::Version;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

/// The name in a bundle of the picture that a registry's page shows of it.
pub const PICTURE_FILE: &str = "picture.png";
/// The most services, and the most targets, that an index lists of one release.
const MAX_LISTED: usize = 16;

/// One published version of a module, as an index lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    /// The module's name, as `owner/name`.
    pub name: ModuleName,
    /// The version, which once published always means the same digest.
    pub version: Version,
    /// The digest of the bundle's manifest, which identifies the bundle.
    pub digest: Digest,
    /// The first 500 characters of the module's description, for display.
    pub description: String,
    /// The services that the module offers, for display.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offers: Vec<String>,
    /// The targets of the module's code, for display.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// The keys that signed the bundle, for display only. The trust decision reads the bundle
    /// itself.
    #[serde(deserialize_with = "readable_keys")]
    pub signers: Vec<PublicKey>,
    /// Whether the version is yanked: the resolver no longer chooses it, but existing pins still
    /// load.
    pub yanked: bool,
}

/// Deserialises a list of keys, skipping any of a kind that only a newer Madake knows.
fn readable_keys<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PublicKey>, D::Error> {
    Ok(Vec::<String>::deserialize(from)?.iter().filter_map(|line| line.parse().ok()).collect())
}

fn path_of(name: &ModuleName, version: &Version) -> String {
    format!("{name}/{version}.bar")
}

impl Release {
    pub(crate) fn of(signed: &SignedManifest) -> Self {
        let about = &signed.manifest().module;
        Self {
            name: about.name.clone(),
            version: about.version.clone(),
            digest: signed.digest(),
            description: about.description.chars().take(500).collect(),
            offers: about.offers.iter().take(MAX_LISTED).cloned().collect(),
            targets: signed
                .manifest()
                .libraries
                .iter()
                .take(MAX_LISTED)
                .map(|library| library.target.clone())
                .collect(),
            signers: signed.signers().to_vec(),
            yanked: false,
        }
    }

    /// The path of the release's bundle, relative to the registry's folder.
    pub fn path(&self) -> String {
        path_of(&self.name, &self.version)
    }

    /// The path of the release's picture, if it has one, relative to the registry's folder.
    pub(crate) fn picture_path(&self) -> String {
        format!("{}/{}.png", self.name, self.version)
    }

    /// Whether the module offers this service.
    pub fn offers(&self, service: &str) -> bool {
        self.offers.iter().any(|offer| offer == service)
    }

    /// Whether the module has a sandboxed form.
    pub fn is_portable(&self) -> bool {
        self.targets.iter().any(|target| target == Library::SANDBOX)
    }

    /// Whether both releases have the same module name and version.
    pub(crate) fn is_version_of(&self, other: &Self) -> bool {
        self.name == other.name && self.version == other.version
    }
}

/// The contents of a registry's signed index file, [`Index::FILE`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    /// A number that rises with each change, so that clients can detect a rollback to an older
    /// index.
    pub serial: u64,
    /// When the index expires. No version is chosen from an expired index, which defeats a freeze
    /// attack by a mirror that serves an old one.
    pub expires: Date,
    /// Every release, sorted by name and version.
    #[serde(default)]
    pub releases: Vec<Release>,
}

impl Document for Index {
    const PURPOSE: Purpose = Purpose::Index;
    const FORMAT: Format = Format::required(1);
}

impl Index {
    /// The name of the index file in a registry's folder.
    pub const FILE: &str = "index.txt";

    /// Each module's releases, the oldest first, with the one that a user should take: the newest that is
    /// neither yanked nor a pre-release, as far as there is one.
    pub fn modules(&self) -> impl Iterator<Item = (&Release, &[Release])> {
        self.releases.chunk_by(|one, next| one.name == next.name).filter_map(|releases| {
            let best = releases
                .iter()
                .max_by_key(|it| (!it.yanked, it.version.pre.is_empty(), &it.version))?;
            Some((best, releases))
        })
    }

    /// If `url` ends in `OWNER/NAME/VERSION.bar`, returns the URL of its registry's index and the
    /// release's path within that registry.
    pub(crate) fn locate_for_release(url: &Url) -> Option<(Url, String)> {
        let mut steps = url.path_segments()?.rev();
        let version = steps.next()?.strip_suffix(".bar")?.parse().ok()?;
        let (short, owner) = (steps.next()?, steps.next()?);
        let path = path_of(&format!("{owner}/{short}").parse().ok()?, &version);
        Some((url.join(&format!("../../{}", Self::FILE)).ok()?, path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::key;

    fn body(signer: PublicKey) -> String {
        format!(
            "format = 1\nserial = 7\nexpires = '2030-01-31T00:00:00Z'\n[[releases]]\nname = 'a/b'\n\
             version = '1.0.0-rc.1'\ndigest = '{}'\ndescription = 'A ball'\nyanked = false\n\
             signers = ['ssh-future AAAA', '{signer}']\n",
            Digest::of(b"")
        )
    }

    #[test]
    fn a_signer_key_of_an_unknown_kind_is_skipped() {
        let signer = key(tempfile::tempdir().unwrap().path(), "key").public();
        let index: Index = Index::FORMAT.parse(&body(signer)).unwrap();
        assert_eq!(index.releases[0].signers, [signer]);
    }

    #[test]
    fn a_damaged_index_is_refused_or_reads_unchanged() {
        let key = key(tempfile::tempdir().unwrap().path(), "key");
        let index = Index::FORMAT.parse::<Index>(&body(key.public())).unwrap().sign(&key).unwrap();
        madake_fuzz::text(&[&index.text], 200, |text| {
            Index::read(text.as_bytes()).map(|read| assert_eq!(read.value, index.value)).is_ok()
        });
    }

    #[test]
    fn a_damaged_index_body_is_refused_or_round_trips() {
        let key = key(tempfile::tempdir().unwrap().path(), "key");
        madake_fuzz::text(&[body(key.public())], 200, |body| {
            let Ok(index) = Index::FORMAT.parse::<Index>(body) else { return false };
            let issued = index.sign(&key).unwrap();
            assert_eq!(Index::read(issued.text.as_bytes()).unwrap(), issued);
            true
        });
    }
}
