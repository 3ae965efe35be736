//! Ed25519 keys and signatures in OpenSSH's formats, so that `ssh-keygen` can check them.

use crate::files::{FileError, create_private_file, read_text};
use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::public::{Ed25519PublicKey, KeyData};
use ssh_key::{HashAlg, LineEnding, SshSig};
use std::path::{Path, PathBuf};
use std::{fmt, str::FromStr};

/// Keeps a signature on anything else from passing as one on a manifest.
const NAMESPACE: &str = "madake-module";

/// Why a key cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// Its file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// It is no OpenSSH public key.
    #[error(
        "this is no public key; give a line that starts with `ssh-ed25519`, as `madake key show` prints"
    )]
    NotPublic,
    /// It is no OpenSSH private key.
    #[error("{} is no OpenSSH private key; make one with `madake key new`", .0.display())]
    NotPrivate(PathBuf),
    /// It is of another algorithm.
    #[error("this is an {0} key, and Madake takes only ed25519; make one with `madake key new`")]
    Algorithm(String),
    /// It has a passphrase.
    #[error("{} has a passphrase; sign with a key that has none", .0.display())]
    Encrypted(PathBuf),
    /// The system gave no random bytes.
    #[error("cannot make a key")]
    Random(#[from] getrandom::Error),
    /// Encoding failed.
    #[error("cannot encode the key or signature")]
    Encoding(#[from] ssh_key::Error),
}

/// A signer's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// The short form that people compare, as `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        self.data().fingerprint(HashAlg::Sha256).to_string()
    }

    fn data(&self) -> KeyData {
        Ed25519PublicKey(self.0).into()
    }

    fn from_data(data: &KeyData) -> Result<Self, KeyError> {
        let key =
            data.ed25519().ok_or_else(|| KeyError::Algorithm(data.algorithm().to_string()))?;
        Ok(Self(key.0))
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(line: &str) -> Result<Self, KeyError> {
        let key = ssh_key::PublicKey::from_openssh(line.trim()).map_err(|_| KeyError::NotPublic)?;
        Self::from_data(key.key_data())
    }
}

impl TryFrom<String> for PublicKey {
    type Error = KeyError;

    fn try_from(line: String) -> Result<Self, KeyError> {
        line.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

/// The line of a `.pub` file, with no comment.
impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&ssh_key::PublicKey::from(self.data()).to_openssh().map_err(|_| fmt::Error)?)
    }
}

/// A private key.
pub struct SigningKey {
    key: ssh_key::PrivateKey,
    public: PublicKey,
}

impl SigningKey {
    /// A new random key.
    pub fn generate() -> Result<Self, KeyError> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        let pair = Ed25519Keypair::from_seed(&seed);
        Ok(Self { public: PublicKey(pair.public.0), key: pair.into() })
    }

    /// Reads a key that we or `ssh-keygen` made.
    pub fn read(path: &Path) -> Result<Self, KeyError> {
        let key = ssh_key::PrivateKey::from_openssh(read_text(path)?.trim())
            .map_err(|_| KeyError::NotPrivate(path.to_owned()))?;
        let public = PublicKey::from_data(key.public_key().key_data())?;
        if key.is_encrypted() {
            return Err(KeyError::Encrypted(path.to_owned()));
        }
        Ok(Self { key, public })
    }

    /// Saves the key for its owner's eyes alone. It never replaces a file.
    pub fn save(&self, path: &Path) -> Result<(), KeyError> {
        Ok(create_private_file(path, self.key.to_openssh(LineEnding::LF)?.as_bytes())?)
    }

    /// The half to give to others.
    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// Signs a manifest's exact bytes.
    pub fn sign(&self, manifest: &[u8]) -> Result<Signature, KeyError> {
        let signature = SshSig::sign(&self.key, NAMESPACE, HashAlg::Sha512, manifest)?;
        Ok(Signature(signature.to_pem(LineEnding::LF)?.into()))
    }
}

/// The bytes of a `.sig` file, not yet checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(pub Vec<u8>);

pub(crate) enum Verdict {
    Good(PublicKey),
    /// Of an algorithm that we cannot check: it counts neither for nor against the bundle.
    Foreign,
    Bad,
}

impl Signature {
    pub(crate) fn check(&self, manifest: &[u8]) -> Verdict {
        let Ok(signature) = SshSig::from_pem(&self.0) else { return Verdict::Bad };
        let Ok(signer) = PublicKey::from_data(signature.public_key()) else {
            return Verdict::Foreign;
        };
        // `ssh-key` would accept small-order keys, under which one signature fits every message.
        let verify_strictly = || {
            let signed = SshSig::signed_data(NAMESPACE, signature.hash_alg(), manifest).ok()?;
            let proof = ed25519_dalek::Signature::from_slice(signature.signature_bytes()).ok()?;
            let key = ed25519_dalek::VerifyingKey::from_bytes(&signer.0).ok()?;
            key.verify_strict(&signed, &proof).ok()
        };
        match verify_strictly() {
            Some(()) if signature.namespace() == NAMESPACE => Verdict::Good(signer),
            _ => Verdict::Bad,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_in_another_namespace_is_bad() {
        let key = SigningKey::generate().unwrap();
        let signature = SshSig::sign(&key.key, "git", HashAlg::Sha512, b"manifest").unwrap();
        let signature = Signature(signature.to_pem(LineEnding::LF).unwrap().into());
        assert!(matches!(signature.check(b"manifest"), Verdict::Bad));
    }

    #[test]
    fn the_identity_point_signs_nothing() {
        let mut identity = [0; 32];
        identity[0] = 1;
        let proof =
            ssh_key::Signature::new(ssh_key::Algorithm::Ed25519, [identity, [0; 32]].concat());
        let key = PublicKey(identity).data();
        let signature = SshSig::new(key, NAMESPACE, HashAlg::Sha512, proof.unwrap()).unwrap();
        let signature = Signature(signature.to_pem(LineEnding::LF).unwrap().into());
        assert!(matches!(signature.check(b"anything"), Verdict::Bad));
    }

    #[test]
    fn a_key_saved_by_a_windows_editor_reads() {
        let folder = tempfile::tempdir().unwrap();
        let (key, path) = (SigningKey::generate().unwrap(), folder.path().join("key"));
        key.save(&path).unwrap();
        assert!(SigningKey::generate().unwrap().save(&path).is_err(), "never replaced");
        let text = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
        assert_eq!(SigningKey::read(&path).unwrap().public(), key.public());
    }
}
