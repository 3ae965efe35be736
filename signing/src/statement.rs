//! Signed statements: text followed by its signature, so that the two are one file and change
//! together.

use crate::key::{Purpose, SignatureCheck};
use crate::{Format, FormatError, KeyError, NewerFormat, PublicKey, Signature, SigningKey};
use serde::{Serialize, de::DeserializeOwned};

const SIGNATURE_HEADER: &str = "-----BEGIN SSH SIGNATURE-----";

/// Why a signed statement cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StatementError {
    /// The statement has no signature that is valid for its text and its purpose.
    #[error("it is not signed, or was altered after it was signed; get a fresh copy")]
    Unsigned,
    /// The statement was written by a newer release.
    #[error("it has {0}")]
    NewerFormat(NewerFormat),
    /// The statement is signed by, or grants to, a key of an unsupported algorithm.
    #[error(
        "it rests on a kind of key that this Madake cannot check; upgrade Madake, or have it issued with ed25519 keys"
    )]
    UnsupportedKey,
    /// The statement does not parse, for the given reason.
    #[error("it is malformed ({0}); have it issued again")]
    Malformed(String),
}

impl StatementError {
    /// Whether the statement may be valid, but needs a newer release to read it.
    pub fn needs_upgrade(&self) -> bool {
        matches!(self, Self::NewerFormat(_) | Self::UnsupportedKey)
    }
}

impl From<FormatError> for StatementError {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::NewerFormat(newer) => Self::NewerFormat(newer),
            FormatError::Malformed(why) => Self::Malformed(why),
        }
    }
}

/// A value whose signature has been verified, with its signer and the text that it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement<T> {
    /// The parsed content of the statement.
    pub value: T,
    /// The key that signed the statement.
    pub issuer: PublicKey,
    /// The whole file: the signed text, followed by the signature.
    pub text: String,
}

impl<T> Statement<T> {
    /// Signs `body`, which is the text form of `value`.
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

    /// Verifies the signature at the end of `bytes`, and parses the text before it. CRLF line ends
    /// and a byte-order mark are normalised first, because mail programs and editors add them.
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

/// A kind of signed statement whose text is TOML, starting with a line that gives its `format`.
pub trait Document: Serialize + DeserializeOwned {
    /// The signature namespace, which keeps one kind of statement from being replayed as another.
    const PURPOSE: Purpose;
    /// The version of this kind of statement's format.
    const FORMAT: Format;

    /// Serialises the value and signs it with `key`.
    fn sign(self, key: &SigningKey) -> Result<Statement<Self>, KeyError> {
        let fields = toml::to_string(&self).expect("documents are tables of plain values");
        let body = format!("format = {}\n{fields}", Self::FORMAT.number);
        Statement::sign_body(self, &body, key, Self::PURPOSE)
    }

    /// Verifies and parses a statement. The caller must decide whether its issuer is trusted.
    fn read(bytes: &[u8]) -> Result<Statement<Self>, StatementError> {
        Statement::verify_and_parse(bytes, Self::PURPOSE, |body| Ok(Self::FORMAT.parse(body)?))
    }
}
