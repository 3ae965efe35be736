//! Keys and bundles that must not be believed any more.

use crate::key::Purpose;
use crate::{Date, Digest, Document, Grant, PublicKey, Scope, Terms};
use serde::{Deserialize, Serialize};
use std::fmt;

/// What can be revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Revocable {
    /// All that a key has signed or granted.
    Key(PublicKey),
    /// One bundle.
    Digest(Digest),
}

impl fmt::Display for Revocable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => write!(f, "the key {}", key.fingerprint()),
            Self::Digest(digest) => write!(f, "the bundle {digest}"),
        }
    }
}

/// One thing that is revoked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    /// What.
    #[serde(flatten)]
    pub what: Revocable,
    /// For which names.
    pub scope: Scope,
}

/// A key's published revocations. They count for the names that the key is trusted for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RevocationList {
    /// Rises with each issue, so that an older list cannot be passed off as the present one.
    pub serial: u64,
    /// After this, a copy is stale. It still counts.
    pub expires: Date,
    /// The grants behind its issuer, each a whole file.
    #[serde(default)]
    pub grants: Vec<String>,
    /// What is revoked.
    #[serde(default)]
    pub revoked: Vec<Revocation>,
}

impl Document for RevocationList {
    const PURPOSE: Purpose = Purpose::Revocation;
}

impl RevocationList {
    pub(crate) fn readable_grants(&self) -> impl Iterator<Item = Grant> {
        self.grants.iter().filter_map(|text| Terms::read(text.as_bytes()).ok())
    }
}
