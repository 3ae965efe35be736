//! A registry's list of what it holds.

use madake_signing::{Date, Digest, Document, Format, ModuleName, PublicKey, Purpose, Signed};
use semver::Version;
use serde::{Deserialize, Deserializer, Serialize};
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
    #[serde(deserialize_with = "readable_keys")]
    pub signers: Vec<PublicKey>,
    /// It is no longer chosen, and still loads where it is pinned.
    pub yanked: bool,
}

/// A later release may know other kinds of key.
fn readable_keys<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PublicKey>, D::Error> {
    Ok(Vec::<String>::deserialize(from)?.iter().filter_map(|line| line.parse().ok()).collect())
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
    const FORMAT: Format = Format::required(1);
}

impl Index {
    /// Its name in the registry's folder.
    pub const FILE: &str = "index.txt";

    /// If `url` has the form of a release's: its registry's index, and its path there.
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
            Index::read(text.as_bytes()).map(|it| assert_eq!(it.value, index.value)).is_ok()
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
