//! Whom the user trusts, and for what.

use crate::files::{FileError, folder_of, format_of, parse_toml, read_text, replace_file};
use crate::{Contents, Digest, PublicKey, Scope};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;

/// Why the trust store cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Its file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// A later release wrote it.
    #[error("the trust store {} has format {}, and this Madake reads format {FORMAT}; upgrade Madake", .0.display(), .1)]
    Newer(PathBuf, u32),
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

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: u32,
    #[serde(default)]
    trust: Vec<Trust>,
}

/// Everything that the trust decision goes by.
#[derive(Clone, Debug, Default)]
pub struct TrustStore {
    pub(crate) keys: Vec<Trust>,
    pub(crate) digests: Vec<Digest>,
}

impl TrustStore {
    /// Reads the store at `path`. With no file there, nobody is trusted.
    pub fn read(path: &Path) -> Result<Self, StoreError> {
        let text = match read_text(path) {
            Err(error) if error.is_missing() => return Ok(Self::default()),
            text => text?,
        };
        let damaged = |why| StoreError::Damaged(path.to_owned(), why);
        match format_of(&text).map_err(damaged)? {
            format if format > FORMAT => Err(StoreError::Newer(path.to_owned(), format)),
            _ => {
                let stored: Stored = parse_toml(&text).map_err(damaged)?;
                Ok(Self { keys: stored.trust, digests: Vec::new() })
            }
        }
    }

    /// Adds to the store at `path`. Concurrent runs lose none of each other's additions.
    pub fn add(path: &Path, trust: Trust) -> Result<(), StoreError> {
        folder_of(path)?;
        let lock_path = path.with_extension("lock");
        let lock = File::create(&lock_path).map_err(FileError::of("create", &lock_path))?;
        lock.lock().map_err(FileError::of("lock", &lock_path))?;

        let mut keys = Self::read(path)?.keys;
        if keys.contains(&trust) {
            return Ok(());
        }
        keys.push(trust);
        let text = toml::to_string(&Stored { format: FORMAT, trust: keys });
        Ok(replace_file(path, |file| {
            let written = text.map_err(io::Error::other).and_then(|t| file.write_all(t.as_bytes()));
            written.map_err(FileError::of("write", path))
        })?)
    }

    /// Trusts a key for as long as this value lives.
    pub fn assume(&mut self, trust: Trust) {
        self.keys.push(trust);
    }

    /// Trusts one bundle, whoever signed it, for as long as this value lives.
    pub fn assume_digest(&mut self, digest: Digest) {
        self.digests.push(digest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SigningKey;

    #[test]
    fn eight_additions_at_once_are_all_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trust.toml");
        std::thread::scope(|threads| {
            for _ in 0..8 {
                let key = SigningKey::generate().unwrap().public();
                let trust = Trust { key, scope: Scope::Everyone, allows: Contents::Data };
                threads.spawn(|| TrustStore::add(&path, trust).unwrap());
            }
        });
        assert_eq!(TrustStore::read(&path).unwrap().keys.len(), 8);
    }
}
