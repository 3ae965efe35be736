//! Text with its signature at its end, so that the two are one file and change together.

use crate::files::{format_of, parse_toml};
use crate::key::{Purpose, Verdict};
use crate::{KeyError, PublicKey, Signature, SigningKey};
use serde::{Serialize, de::DeserializeOwned};

const ARMOUR: &str = "-----BEGIN SSH SIGNATURE-----";
/// Of every kind of statement.
pub(crate) const FORMAT: u32 = 1;

/// Why a signed statement cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StatementError {
    /// It has no signature that fits its text and its purpose.
    #[error("it is not signed, or was altered after it was signed; get a fresh copy")]
    Unsigned,
    /// A later release wrote it.
    #[error("it has format {0}, and this Madake reads format {FORMAT}; upgrade Madake")]
    Newer(u32),
    /// It does not parse.
    #[error("it is malformed ({0}); have it issued again")]
    Malformed(String),
}

/// A value and who has signed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement<T> {
    /// What it says.
    pub value: T,
    /// Who says it.
    pub issuer: PublicKey,
    /// The whole file.
    pub text: String,
}

impl<T> Statement<T> {
    pub(crate) fn seal(
        value: T,
        body: &str,
        key: &SigningKey,
        purpose: Purpose,
    ) -> Result<Self, KeyError> {
        let signature = key.sign_for(purpose, body.as_bytes())?;
        Ok(Self {
            value,
            issuer: key.public(),
            text: format!("{body}{}", String::from_utf8_lossy(&signature.0)),
        })
    }

    /// Line ends and a byte-order mark are put back as they were signed: mail and editors change them.
    pub(crate) fn open(
        bytes: &[u8],
        purpose: Purpose,
        parse: impl FnOnce(&str) -> Result<T, StatementError>,
    ) -> Result<Self, StatementError> {
        let text =
            String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (body, signature) = text.split_at(text.rfind(ARMOUR).ok_or(StatementError::Unsigned)?);
        match Signature(signature.trim_end().into()).check(purpose, body.as_bytes()) {
            Verdict::Good(issuer) => Ok(Self { value: parse(body)?, issuer, text }),
            Verdict::Foreign | Verdict::Bad => Err(StatementError::Unsigned),
        }
    }
}

/// A kind of statement whose text is TOML, after a line that gives its `format`.
pub trait Document: Serialize + DeserializeOwned {
    /// Keeps one kind from passing for another.
    const PURPOSE: Purpose;

    /// Signs it.
    fn sign(self, key: &SigningKey) -> Result<Statement<Self>, KeyError> {
        let fields = toml::to_string(&self).expect("documents are tables of plain values");
        Statement::seal(self, &format!("format = {FORMAT}\n{fields}"), key, Self::PURPOSE)
    }

    /// Reads one and checks its signature. Whether its issuer counts is for the caller to say.
    fn read(bytes: &[u8]) -> Result<Statement<Self>, StatementError> {
        Statement::open(bytes, Self::PURPOSE, |body| match format_of(body) {
            Ok(format) if format > FORMAT => Err(StatementError::Newer(format)),
            _ => parse_toml(body).map_err(StatementError::Malformed),
        })
    }
}
