//! Text with its signature at its end, so that the two are one file and change together.

use crate::key::{Purpose, SignatureCheck};
use crate::{Format, FormatError, KeyError, Newer, PublicKey, Signature, SigningKey};
use serde::{Serialize, de::DeserializeOwned};

const SIGNATURE_HEADER: &str = "-----BEGIN SSH SIGNATURE-----";

/// Why a signed statement cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StatementError {
    /// It has no signature that fits its text and its purpose.
    #[error("it is not signed, or was altered after it was signed; get a fresh copy")]
    Unsigned,
    /// A later release wrote it.
    #[error("it has {0}")]
    Newer(Newer),
    /// It is by a key of another algorithm, or grants to one.
    #[error(
        "it rests on a kind of key that this Madake cannot check; upgrade Madake, or have it issued with ed25519 keys"
    )]
    UnsupportedKey,
    /// It does not parse.
    #[error("it is malformed ({0}); have it issued again")]
    Malformed(String),
}

impl StatementError {
    /// Whether a later release may find it sound.
    pub fn is_beyond_us(&self) -> bool {
        matches!(self, Self::Newer(_) | Self::UnsupportedKey)
    }
}

impl From<FormatError> for StatementError {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Newer(newer) => Self::Newer(newer),
            FormatError::Malformed(why) => Self::Malformed(why),
        }
    }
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
    pub(crate) fn sign_body(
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
    pub(crate) fn verify_and_parse(
        bytes: &[u8],
        purpose: Purpose,
        parse: impl FnOnce(&str) -> Result<T, StatementError>,
    ) -> Result<Self, StatementError> {
        let text =
            String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (body, signature) =
            text.split_at(text.rfind(SIGNATURE_HEADER).ok_or(StatementError::Unsigned)?);
        match Signature(signature.trim_end().into()).check(purpose, body.as_bytes()) {
            SignatureCheck::Valid(issuer) => Ok(Self { value: parse(body)?, issuer, text }),
            SignatureCheck::UnsupportedKey => Err(StatementError::UnsupportedKey),
            SignatureCheck::Invalid => Err(StatementError::Unsigned),
        }
    }
}

/// A kind of statement whose text is TOML, after a line that gives its `format`.
pub trait Document: Serialize + DeserializeOwned {
    /// Keeps one kind from passing for another.
    const PURPOSE: Purpose;
    /// The revision of this kind.
    const FORMAT: Format;

    /// Signs it.
    fn sign(self, key: &SigningKey) -> Result<Statement<Self>, KeyError> {
        let fields = toml::to_string(&self).expect("documents are tables of plain values");
        let body = format!("format = {}\n{fields}", Self::FORMAT.number);
        Statement::sign_body(self, &body, key, Self::PURPOSE)
    }

    /// Reads one and checks its signature. Whether its issuer counts is for the caller to say.
    fn read(bytes: &[u8]) -> Result<Statement<Self>, StatementError> {
        Statement::verify_and_parse(bytes, Self::PURPOSE, |body| Ok(Self::FORMAT.parse(body)?))
    }
}
