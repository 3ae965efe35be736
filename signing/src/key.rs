//! Ed25519 keys and signatures in OpenSSH's formats, so that `ssh-keygen` can check them.

use madake_files::{FileError, create_private_file, read_text};
use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::public::{Ed25519PublicKey, KeyData};
use ssh_key::{HashAlg, LineEnding, SshSig, encoding};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, fs, io, str::FromStr};

/// The kind of document that a signature is for. Each kind has its own SSH signature namespace, so
/// that a signature cannot be replayed for another kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A bundle's manifest.
    Module,
    /// A grant, which delegates trust to another key.
    Grant,
    /// A registry's index.
    Index,
    /// A revocation list.
    Revocation,
    /// A request to host a session on a relay.
    Hosting,
}

impl Purpose {
    fn namespace(self) -> &'static str {
        match self {
            Self::Module => "madake-module",
            Self::Grant => "madake-grant",
            Self::Index => "madake-index",
            Self::Revocation => "madake-revocation",
            Self::Hosting => "madake-hosting",
        }
    }
}

/// Why a key cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// The key's file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The text is not an OpenSSH public key.
    #[error(
        "this is no public key; give a line that starts with `ssh-ed25519`, as `madake key show` prints"
    )]
    NotPublic,
    /// The file at this path is not an OpenSSH private key.
    #[error("{} is no OpenSSH ed25519 key; make one with `madake key new`", .0.display())]
    NotPrivate(PathBuf),
    /// The key uses the named algorithm instead of Ed25519.
    #[error(
        "this is a key of the type {0}, and Madake signs and checks only ed25519; make one with `madake key new` or `ssh-keygen -t ed25519`"
    )]
    Algorithm(String),
    /// `ssh-keygen` failed to sign with a key that is in an agent or has a passphrase.
    #[error("ssh-keygen, which signs with keys that have a passphrase or are in an agent, failed with {}: {}", .0.display(), .1)]
    OpenSsh(PathBuf, String),
    /// The operating system's random number generator failed.
    #[error("cannot make a key")]
    Random(#[from] getrandom::Error),
    /// A key or a signature could not be encoded in OpenSSH's format.
    #[error("cannot encode the key or signature")]
    Encoding(#[from] ssh_key::Error),
}

/// An Ed25519 public key, which identifies a signer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// The key's SHA-256 fingerprint, for people to compare, as `ssh-keygen -l` prints it.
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

/// Formats the key as the line of a `.pub` file, with no comment.
impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&ssh_key::PublicKey::from(self.data()).to_openssh().map_err(|_| fmt::Error)?)
    }
}

/// An Ed25519 private key, in memory or reached through `ssh-keygen`.
pub struct SigningKey {
    secret: PrivateKeySource,
    public: PublicKey,
}

enum PrivateKeySource {
    InMemory(Box<ssh_key::PrivateKey>),
    /// The key at this path has a passphrase or is in an agent, so `ssh-keygen` signs, as it does
    /// for git.
    WithOpenSsh(PathBuf),
}

impl SigningKey {
    /// Generates a random key.
    pub fn generate() -> Result<Self, KeyError> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        Ok(Self::from_seed(seed))
    }

    pub(crate) fn from_seed(seed: [u8; 32]) -> Self {
        let pair = Ed25519Keypair::from_seed(&seed);
        Self {
            public: PublicKey(pair.public.0),
            secret: PrivateKeySource::InMemory(Box::new(pair.into())),
        }
    }

    /// Reads a key file that Madake or `ssh-keygen` made. A public key's file stands for the
    /// matching private key in an SSH agent.
    pub fn read(path: &Path) -> Result<Self, KeyError> {
        let text = read_text(path)?;
        let with_openssh = PrivateKeySource::WithOpenSsh(path.to_owned());
        let Ok(key) = ssh_key::PrivateKey::from_openssh(text.trim()) else {
            return match text.parse() {
                Err(KeyError::NotPublic) if text.contains("RSA PRIVATE") => {
                    Err(KeyError::Algorithm("RSA".into()))
                }
                Err(KeyError::NotPublic) => Err(KeyError::NotPrivate(path.to_owned())),
                public => Ok(Self { secret: with_openssh, public: public? }),
            };
        };
        let public = PublicKey::from_data(key.public_key().key_data())?;
        Ok(Self {
            secret: if key.is_encrypted() {
                with_openssh
            } else {
                PrivateKeySource::InMemory(Box::new(key))
            },
            public,
        })
    }

    /// Generates a key and saves it to a file that only its owner can read. Fails if `path` exists.
    pub fn create(path: &Path) -> Result<Self, KeyError> {
        let new = Self::generate()?;
        if let PrivateKeySource::InMemory(key) = &new.secret {
            create_private_file(path, key.to_openssh(LineEnding::LF)?.as_bytes())?;
        }
        Ok(new)
    }

    /// The public key that verifies this key's signatures.
    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// Signs a manifest's exact bytes.
    pub fn sign(&self, manifest: &[u8]) -> Result<Signature, KeyError> {
        self.sign_for(Purpose::Module, manifest)
    }

    /// Signs a request to host a session on a relay.
    pub fn sign_hosting(&self, request: &[u8]) -> Result<Signature, KeyError> {
        self.sign_for(Purpose::Hosting, request)
    }

    pub(crate) fn sign_for(&self, purpose: Purpose, bytes: &[u8]) -> Result<Signature, KeyError> {
        match &self.secret {
            PrivateKeySource::InMemory(key) => {
                let signature = SshSig::sign(&**key, purpose.namespace(), HashAlg::Sha512, bytes)?;
                Ok(Signature(signature.to_pem(LineEnding::LF)?.into()))
            }
            PrivateKeySource::WithOpenSsh(path) => sign_with_openssh(path, purpose, bytes)
                .map_err(|why| KeyError::OpenSsh(path.clone(), why.to_string())),
        }
    }
}

fn sign_with_openssh(key: &Path, purpose: Purpose, bytes: &[u8]) -> io::Result<Signature> {
    // The message is passed in a file, which leaves standard input free for the passphrase.
    let folder = tempfile::tempdir()?;
    let message = folder.path().join("message");
    fs::write(&message, bytes)?;
    // OpenSSH gets a clean copy of the key file, because it reads neither CRLF nor a byte-order
    // mark.
    let text = read_text(key).map_err(io::Error::other)?;
    let clean = folder.path().join("key");
    create_private_file(&clean, text.replace('\r', "").as_bytes()).map_err(io::Error::other)?;
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-Y", "sign", "-n", purpose.namespace(), "-f"]).args([&clean, &message]);
    let output = command.stdin(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    fs::read(message.with_extension("sig")).map(Signature)
}

/// The bytes of a `.sig` file, not yet verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(pub Vec<u8>);

/// The result of verifying one signature.
pub(crate) enum SignatureCheck {
    Valid(PublicKey),
    /// The signature's algorithm is not supported, so it counts neither for nor against the bundle.
    UnsupportedKey,
    Invalid,
}

impl Signature {
    /// The key that has signed this request to host a session, if the signature is valid.
    pub fn signer_of_hosting(&self, request: &[u8]) -> Option<PublicKey> {
        match self.check(Purpose::Hosting, request) {
            SignatureCheck::Valid(signer) => Some(signer),
            SignatureCheck::UnsupportedKey | SignatureCheck::Invalid => None,
        }
    }

    pub(crate) fn check(&self, purpose: Purpose, bytes: &[u8]) -> SignatureCheck {
        let signature = match SshSig::from_pem(&self.0) {
            Ok(signature) => signature,
            // The signature names an algorithm that `ssh-key` does not know.
            Err(ssh_key::Error::Encoding(encoding::Error::Label(_))) => {
                return SignatureCheck::UnsupportedKey;
            }
            Err(_) => return SignatureCheck::Invalid,
        };
        let Ok(signer) = PublicKey::from_data(signature.public_key()) else {
            return SignatureCheck::UnsupportedKey;
        };
        // Verify strictly: `ssh-key` would accept small-order keys, under which one signature fits
        // every message.
        let verify_strictly = || {
            let signed =
                SshSig::signed_data(purpose.namespace(), signature.hash_alg(), bytes).ok()?;
            let proof = ed25519_dalek::Signature::from_slice(signature.signature_bytes()).ok()?;
            let key = ed25519_dalek::VerifyingKey::from_bytes(&signer.0).ok()?;
            key.verify_strict(&signed, &proof).ok()
        };
        match verify_strictly() {
            Some(()) if signature.namespace() == purpose.namespace() => {
                SignatureCheck::Valid(signer)
            }
            _ => SignatureCheck::Invalid,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_in_another_namespace_is_bad() {
        let key = SigningKey::generate().unwrap();
        let signature = key.sign_for(Purpose::Grant, b"manifest").unwrap();
        assert!(matches!(signature.check(Purpose::Module, b"manifest"), SignatureCheck::Invalid));
    }

    #[test]
    fn a_signature_by_the_small_order_identity_key_is_invalid() {
        let mut identity = [0; 32];
        identity[0] = 1;
        let proof =
            ssh_key::Signature::new(ssh_key::Algorithm::Ed25519, [identity, [0; 32]].concat());
        let key = PublicKey(identity).data();
        let signature = SshSig::new(key, "madake-module", HashAlg::Sha512, proof.unwrap()).unwrap();
        let signature = Signature(signature.to_pem(LineEnding::LF).unwrap().into());
        assert!(matches!(signature.check(Purpose::Module, b"anything"), SignatureCheck::Invalid));
    }

    #[test]
    fn a_key_saved_by_a_windows_editor_reads() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        let key = SigningKey::create(&path).unwrap();
        assert!(SigningKey::create(&path).is_err(), "never replaced");
        let text = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
        assert_eq!(SigningKey::read(&path).unwrap().public(), key.public());
    }

    #[test]
    fn a_damaged_key_line_is_refused_or_round_trips() {
        let line = format!("{} zoe@ward", SigningKey::from_seed([1; 32]).public());
        madake_fuzz::text(&[line], 500, |text| {
            let Ok(key) = text.parse::<PublicKey>() else { return false };
            assert_eq!(key.to_string().parse::<PublicKey>().unwrap(), key);
            true
        });
    }

    #[test]
    fn a_damaged_signature_never_verifies_for_another_key() {
        let key = SigningKey::from_seed([1; 32]);
        madake_fuzz::bytes(&[key.sign(b"manifest").unwrap().0], 300, |bytes| {
            let outcome = Signature(bytes.into()).check(Purpose::Module, b"manifest");
            let SignatureCheck::Valid(signer) = outcome else { return false };
            assert_eq!(signer, key.public());
            true
        });
    }
}
