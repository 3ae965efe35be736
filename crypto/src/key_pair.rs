//! Ed25519 signatures, and X25519 key agreement with the same keys.

use crate::Hkdf;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

/// The length of a signature.
pub const SIGNATURE_BYTES: usize = 64;

/// A secret key with its public key.
pub struct KeyPair(SigningKey);

impl KeyPair {
    /// The key pair of a random or derived secret.
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(secret))
    }

    /// The public key.
    pub fn public(&self) -> [u8; 32] {
        self.0.verifying_key().to_bytes()
    }

    /// Signs `message`. The signature holds for no other `purpose`.
    pub fn sign(&self, purpose: &str, message: &[u8]) -> [u8; SIGNATURE_BYTES] {
        self.0.sign(&labelled(purpose, message)).to_bytes()
    }

    /// The secret that this key pair shares with the holder of `public`. `None` if that key is invalid.
    pub fn agree(&self, public: &[u8; 32]) -> Option<Hkdf> {
        let theirs = VerifyingKey::from_bytes(public).ok().filter(|key| !key.is_weak())?;
        let shared = theirs.to_montgomery().mul_clamped(self.0.to_scalar_bytes());
        Some(Hkdf::new(&[], shared.as_bytes()))
    }
}

/// Whether the holder of `public` has signed `message` for this `purpose`.
pub fn verify(public: &[u8; 32], purpose: &str, message: &[u8], signature: &[u8]) -> bool {
    let check = || {
        let signature = Signature::from_slice(signature)?;
        VerifyingKey::from_bytes(public)?.verify_strict(&labelled(purpose, message), &signature)
    };
    check().is_ok()
}

fn labelled(purpose: &str, message: &[u8]) -> Vec<u8> {
    [purpose.as_bytes(), &[0], message].concat()
}
