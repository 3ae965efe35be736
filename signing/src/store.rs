//! The trust store: the trusted keys, revocations and followed revocation lists of a user and of a
//! machine's policy.

use crate::{
    Contents, Digest, Format, FormatError, NewerFormat, PublicKey, Revocation, RevocationList,
    Scope, Statement,
};
use madake_files::{FileError, lock, read_text, write_file};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const FORMAT: Format = Format::required(1);

/// Why a trust store cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The trust store's file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The trust store was written by a newer release.
    #[error("the trust store {} has {}", .0.display(), .1)]
    NewerFormat(PathBuf, NewerFormat),
    /// The trust store does not parse, for the given reason.
    #[error("the trust store {} is damaged ({}); correct it, or move it away to start afresh", .0.display(), .1)]
    Damaged(PathBuf, String),
}

/// An entry of the trust store: a trusted key, and what that key may sign.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    /// The trusted public key.
    pub key: PublicKey,
    /// The module names that the key is trusted for.
    pub scope: Scope,
    /// The most privileged kind of contents that the key is trusted for.
    pub allows: Contents,
}

/// A subscription to a published revocation list, of which a local copy is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FollowedList {
    /// The URL of the revocation list.
    pub url: String,
    /// The key that must have signed the list.
    pub key: PublicKey,
}

/// The contents of a trust file: a user's trust store, an export, or a machine's policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrustFile {
    format: u32,
    /// Whether the user may be asked to approve an untrusted bundle. If a policy says no, only the
    /// policy's keys are trusted.
    pub questions: bool,
    /// Whether native code from the network may run. If not, no signature makes an exception.
    pub native: bool,
    /// The trusted keys.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trust: Vec<Trust>,
    /// The keys and bundles that this file itself revokes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoked: Vec<Revocation>,
    /// The published revocation lists that are also enforced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub follow: Vec<FollowedList>,
}

impl Default for TrustFile {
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

impl TrustFile {
    /// Reads the trust file at `path`. Fails if the file is missing.
    pub fn read(path: &Path) -> Result<Self, StoreError> {
        FORMAT.parse(&read_text(path)?).map_err(|error| match error {
            FormatError::NewerFormat(newer) => StoreError::NewerFormat(path.to_owned(), newer),
            FormatError::Malformed(why) => StoreError::Damaged(path.to_owned(), why),
        })
    }

    /// Reads the trust file at `path`. A missing file gives the default, which trusts no key.
    pub fn read_if_any(path: &Path) -> Result<Self, StoreError> {
        match Self::read(path) {
            Err(StoreError::File(error)) if error.is_missing() => Ok(Self::default()),
            stored => stored,
        }
    }

    /// Reads, changes and rewrites the trust file at `path` under a lock, so that concurrent
    /// processes lose none of each other's changes.
    pub fn update<T>(path: &Path, change: impl FnOnce(&mut Self) -> T) -> Result<T, StoreError> {
        let _lock = lock(&path.with_extension("lock"))?;
        let mut stored = Self::read_if_any(path)?;
        let outcome = change(&mut stored);
        write_file(path, stored.to_toml().as_bytes())?;
        Ok(outcome)
    }

    /// Serialises the trust file.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("it is a table of plain values")
    }

    /// Adds a trusted key, unless an equal entry exists.
    pub fn add(&mut self, trust: Trust) {
        extend_without_duplicates(&mut self.trust, vec![trust]);
    }

    /// Adds the keys, revocations and followed lists of `other`, without duplicates.
    pub fn merge(&mut self, other: Self) {
        extend_without_duplicates(&mut self.trust, other.trust);
        extend_without_duplicates(&mut self.revoked, other.revoked);
        extend_without_duplicates(&mut self.follow, other.follow);
    }
}

/// All the inputs of the trust decision that approves bundles: trusted keys and digests,
/// revocations, and policy. The decision itself is [`decide`](Self::decide), in `approval.rs`.
#[derive(Clone, Debug, Default)]
pub struct TrustStore {
    pub(crate) stored: TrustFile,
    pub(crate) digests: Vec<Digest>,
    pub(crate) lists: Vec<Statement<RevocationList>>,
}

impl TrustStore {
    /// Combines a machine's policy with a user's trust file. The user can always add revocations,
    /// but can add keys only if the policy allows approval prompts.
    pub fn new(mut policy: TrustFile, mut user: TrustFile) -> Self {
        if !policy.questions {
            user.trust.clear();
        }
        policy.native &= user.native;
        policy.merge(user);
        Self { stored: policy, ..Self::default() }
    }

    /// The effective settings: the policy merged with the user's trust file.
    pub fn stored(&self) -> &TrustFile {
        &self.stored
    }

    /// Trusts a key in this value only. No file is changed.
    pub fn assume(&mut self, trust: Trust) {
        self.stored.add(trust);
    }

    /// Trusts the bundle with this digest, whoever signed it, in this value only. No file is
    /// changed.
    pub fn assume_digest(&mut self, digest: Digest) {
        self.digests.push(digest);
    }

    /// Removes the keys that are not trusted for native code.
    pub fn of_publishers(mut self) -> Self {
        self.stored.trust.retain(|trust| trust.allows == Contents::Native);
        self
    }

    /// Adds a published revocation list, which is enforced for the names that its issuer is trusted
    /// for.
    pub fn heed(&mut self, list: Statement<RevocationList>) {
        self.lists.push(list);
    }

    /// Detects a change of key: returns a key that is trusted specifically for `owner`, unless
    /// `key` is also trusted specifically for `owner`.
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
                threads.spawn(|| TrustFile::update(&path, |stored| stored.add(trust)).unwrap());
            }
        });
        assert_eq!(TrustFile::read(&path).unwrap().trust.len(), 8);
    }

    #[test]
    fn a_later_store_says_who_must_upgrade_and_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let text = "format = 2\nunheard = 'of'";
        let path = folder.path().join("trust.toml");
        std::fs::write(&path, text).unwrap();
        let error = TrustFile::update(&path, |_| ()).unwrap_err().to_string();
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
            let Ok(stored) = FORMAT.parse::<TrustFile>(text) else { return false };
            assert_eq!(FORMAT.parse::<TrustFile>(&stored.to_toml()).unwrap(), stored);
            true
        });
    }
}
