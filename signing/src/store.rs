//! Whom the user trusts, and for what.

use crate::{
    Contents, Digest, Format, FormatError, Newer, PublicKey, Revocation, RevocationList, Scope,
    Statement,
};
use madake_files::{FileError, lock, read_text, write_file};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const FORMAT: Format = Format::required(1);

/// Why a trust store cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Its file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// A later release wrote it.
    #[error("the trust store {} has {}", .0.display(), .1)]
    Newer(PathBuf, Newer),
    /// It does not parse.
    #[error("the trust store {} is damaged ({}); correct it, or move it away to start afresh", .0.display(), .1)]
    Damaged(PathBuf, String),
}

/// One key's permission to sign.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    /// Who.
    pub key: PublicKey,
    /// Which names.
    pub scope: Scope,
    /// The most that those bundles may hold.
    pub allows: Contents,
}

/// A published list of revocations to keep a copy of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Followed {
    /// Where it is.
    pub url: String,
    /// Who must have signed it.
    pub key: PublicKey,
}

/// The file of a user's trust store, of an export, or of a machine's policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stored {
    format: u32,
    /// If false in a policy, its keys are the only ones, and nobody is asked.
    pub questions: bool,
    /// If false, no native code from the network runs, whoever signed it.
    pub native: bool,
    /// The keys.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trust: Vec<Trust>,
    /// What is revoked here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoked: Vec<Revocation>,
    /// Whose revocations are heeded too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub follow: Vec<Followed>,
}

impl Default for Stored {
    fn default() -> Self {
        Self {
            format: FORMAT.number,
            questions: true,
            native: true,
            trust: Vec::new(),
            revoked: Vec::new(),
            follow: Vec::new(),
        }
    }
}

fn extend_without_duplicates<T: PartialEq>(list: &mut Vec<T>, items: Vec<T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

impl Stored {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, StoreError> {
        FORMAT.parse(&read_text(path)?).map_err(|error| match error {
            FormatError::Newer(newer) => StoreError::Newer(path.to_owned(), newer),
            FormatError::Malformed(why) => StoreError::Damaged(path.to_owned(), why),
        })
    }

    /// Likewise; with no file there, nobody is trusted.
    pub fn read_if_any(path: &Path) -> Result<Self, StoreError> {
        match Self::read(path) {
            Err(StoreError::File(error)) if error.is_missing() => Ok(Self::default()),
            stored => stored,
        }
    }

    /// Changes the file at `path`. Concurrent runs lose none of each other's changes.
    pub fn update<T>(path: &Path, change: impl FnOnce(&mut Self) -> T) -> Result<T, StoreError> {
        let _lock = lock(&path.with_extension("lock"))?;
        let mut stored = Self::read_if_any(path)?;
        let outcome = change(&mut stored);
        write_file(path, stored.to_toml().as_bytes())?;
        Ok(outcome)
    }

    /// The file's text.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("it is a table of plain values")
    }

    /// Adds a key, unless it is there.
    pub fn add(&mut self, trust: Trust) {
        extend_without_duplicates(&mut self.trust, vec![trust]);
    }

    /// Adds the keys, revocations and lists of `other` that are not here.
    pub fn merge(&mut self, other: Self) {
        extend_without_duplicates(&mut self.trust, other.trust);
        extend_without_duplicates(&mut self.revoked, other.revoked);
        extend_without_duplicates(&mut self.follow, other.follow);
    }
}

/// Everything that the trust decision goes by.
#[derive(Clone, Debug, Default)]
pub struct TrustStore {
    pub(crate) stored: Stored,
    pub(crate) digests: Vec<Digest>,
    pub(crate) lists: Vec<Statement<RevocationList>>,
}

impl TrustStore {
    /// A user's store under a machine's policy. The user can add to the policy's revocations, and
    /// to its keys only if it allows questions.
    pub fn new(mut policy: Stored, mut user: Stored) -> Self {
        if !policy.questions {
            user.trust.clear();
        }
        policy.native &= user.native;
        policy.merge(user);
        Self { stored: policy, ..Self::default() }
    }

    /// What is in force.
    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    /// Trusts a key for as long as this value lives.
    pub fn assume(&mut self, trust: Trust) {
        self.stored.add(trust);
    }

    /// Trusts one bundle, whoever signed it, for as long as this value lives.
    pub fn assume_digest(&mut self, digest: Digest) {
        self.digests.push(digest);
    }

    /// The same, without the keys that were not trusted for native code.
    pub fn of_publishers(mut self) -> Self {
        self.stored.trust.retain(|trust| trust.allows == Contents::Native);
        self
    }

    /// Takes a published list into account.
    pub fn heed(&mut self, list: Statement<RevocationList>) {
        self.lists.push(list);
    }

    /// The key that is trusted for this owner in particular, unless `key` is too.
    pub fn other_key_of(&self, owner: &str, key: PublicKey) -> Option<PublicKey> {
        let entries = self.stored.trust.iter().filter(|entry| entry.scope.owner() == Some(owner));
        let owner_keys: Vec<_> = entries.map(|entry| entry.key).collect();
        if owner_keys.contains(&key) { None } else { owner_keys.first().copied() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SigningKey;

    #[test]
    fn concurrent_updates_lose_no_key() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trust.toml");
        std::thread::scope(|threads| {
            for _ in 0..8 {
                let key = SigningKey::generate().unwrap().public();
                let trust = Trust { key, scope: Scope::Everyone, allows: Contents::Data };
                threads.spawn(|| Stored::update(&path, |stored| stored.add(trust)).unwrap());
            }
        });
        assert_eq!(Stored::read(&path).unwrap().trust.len(), 8);
    }

    #[test]
    fn a_later_store_says_who_must_upgrade_and_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let text = "format = 2\nunheard = 'of'";
        let path = folder.path().join("trust.toml");
        std::fs::write(&path, text).unwrap();
        let error = Stored::update(&path, |_| ()).unwrap_err().to_string();
        assert!(error.ends_with("has format 2, and this Madake reads format 1; upgrade Madake"));
        assert_eq!(read_text(&path).unwrap(), text);
    }

    #[test]
    fn a_damaged_store_is_refused_or_round_trips() {
        let key = SigningKey::from_seed([1; 32]).public();
        let store = format!(
            "format = 1\nnative = false\n[[trust]]\nkey = '{key}'\nscope = 'acme'\nallows = 'data'\n\
             [[revoked]]\nkey = '{key}'\nscope = '*'\n[[follow]]\nurl = 'https://a.example'\nkey = '{key}'"
        );
        madake_fuzz::text(&[store], 200, |text| {
            let Ok(stored) = FORMAT.parse::<Stored>(text) else { return false };
            assert_eq!(FORMAT.parse::<Stored>(&stored.to_toml()).unwrap(), stored);
            true
        });
    }
}
