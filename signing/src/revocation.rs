//! Revocation of keys and bundles, and the signed lists that publish revocations.

use crate::key::Purpose;
use crate::{Date, Digest, Document, Format, Grant, GrantTerms, PublicKey, Scope};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The target of a revocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Revocable {
    /// A key, and with it everything that the key has signed or granted.
    Key(PublicKey),
    /// The one bundle with this digest.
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

/// The revocation of one key or bundle, within a scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Revocation {
    /// The revoked key or bundle.
    #[serde(flatten)]
    pub what: Revocable,
    /// The module names that the revocation applies to.
    pub scope: Scope,
}

/// An entry of a [`RevocationList`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ListedRevocation {
    /// A revocation that this release can parse and enforce.
    Known(Revocation),
    /// The revocation of a key that this release cannot parse, and so never trusts. The entry is
    /// kept for releases that can parse the key.
    UnsupportedKey {
        /// The revoked key, as an OpenSSH public key line.
        key: String,
        /// The module names that the revocation applies to.
        scope: Scope,
    },
}

/// The revocations that one key publishes. They apply only to the names that the key is trusted
/// for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RevocationList {
    /// A number that rises with each issue of the list, so that an older issue cannot be replayed.
    pub serial: u64,
    /// The time after which a copy of the list is stale. A stale list is still enforced.
    pub expires: Date,
    /// The grants that lead from a trusted key to the list's issuer, each as the text of a whole
    /// file.
    #[serde(default)]
    pub grants: Vec<String>,
    /// The list's entries.
    #[serde(default)]
    pub revoked: Vec<ListedRevocation>,
}

impl Document for RevocationList {
    const PURPOSE: Purpose = Purpose::Revocation;
    const FORMAT: Format = Format::required(1);
}

impl RevocationList {
    pub(crate) fn supported_revocations(&self) -> impl Iterator<Item = &Revocation> {
        self.revoked.iter().filter_map(|entry| match entry {
            ListedRevocation::Known(revocation) => Some(revocation),
            ListedRevocation::UnsupportedKey { .. } => None,
        })
    }

    /// Parses the issuer's grants, and skips any that fail to parse or verify.
    pub(crate) fn readable_grants(&self) -> impl Iterator<Item = Grant> {
        self.grants.iter().filter_map(|text| GrantTerms::read(text.as_bytes()).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{SigningKey, Statement, StatementError};

    fn key() -> SigningKey {
        SigningKey::from_seed([1; 32])
    }

    fn body() -> String {
        format!(
            "format = 1\nserial = 7\nexpires = '2030-01-31T00:00:00Z'\ngrants = ['none']\nrevoked = [\n\
             {{ key = '{}', scope = '*' }},\n{{ digest = '{}', scope = 'acme' }},\n\
             {{ key = 'ssh-future AAAA', scope = 'acme/ball' }}]\n",
            key().public(),
            Digest::of(b"")
        )
    }

    fn read(body: &str) -> Result<Statement<RevocationList>, StatementError> {
        let signed = Statement::sign_body((), body, &key(), Purpose::Revocation).unwrap();
        RevocationList::read(signed.text.as_bytes())
    }

    #[test]
    fn a_list_needs_a_format_and_a_later_one_says_who_must_upgrade() {
        let error = |body: &str| read(body).unwrap_err().to_string();
        assert!(
            error("format = 2\nunheard = 'of'\n")
                .contains("format 2, and this Madake reads format 1; upgrade")
        );
        assert!(error(&body().replace("format = 1", "")).contains("`format` must be 1"));
    }

    #[test]
    fn an_unsupported_key_type_is_skipped_and_kept_when_the_list_is_renewed() {
        let list = read(&body()).unwrap().value;
        assert_eq!(list.supported_revocations().count(), 2);
        assert!(list.sign(&key()).unwrap().text.contains("ssh-future AAAA"));
    }

    #[test]
    fn a_damaged_list_is_refused_or_parses_unchanged() {
        let list = read(&body()).unwrap();
        madake_fuzz::text(&[&list.text], 200, |text| {
            RevocationList::read(text.as_bytes())
                .map(|read| assert_eq!(read.value, list.value))
                .is_ok()
        });
    }

    #[test]
    fn a_damaged_body_is_refused_or_round_trips() {
        madake_fuzz::text(&[body()], 200, |body| {
            let Ok(list) = RevocationList::FORMAT.parse::<RevocationList>(body) else {
                return false;
            };
            let issued = list.sign(&key()).unwrap();
            assert_eq!(RevocationList::read(issued.text.as_bytes()).unwrap(), issued);
            true
        });
    }
}
