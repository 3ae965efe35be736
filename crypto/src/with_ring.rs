//! The primitives, from ring.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Prk, Salt};

/// A pseudorandom key, from which HKDF-SHA256 derives others.
#[derive(Clone)]
pub struct Hkdf(Prk);

impl Hkdf {
    /// Extracts the pseudorandom key from `secret`.
    pub fn new(salt: &[u8], secret: &[u8]) -> Self {
        Self(Salt::new(HKDF_SHA256, salt).extract(secret))
    }

    /// Derives the key whose label is the concatenation of `purpose`.
    pub fn derive(&self, purpose: &[&[u8]]) -> [u8; 32] {
        let mut key = [0; 32];
        let filled =
            self.0.expand(purpose, HKDF_SHA256).and_then(|material| material.fill(&mut key));
        filled.expect("one digest is short enough");
        key
    }
}

/// A ChaCha20-Poly1305 key. Never seal two messages with one nonce.
pub struct Cipher(LessSafeKey);

impl Cipher {
    /// Prepares `key` for use.
    pub fn new(key: &[u8; 32]) -> Self {
        Self(LessSafeKey::new(
            UnboundKey::new(&CHACHA20_POLY1305, key).expect("the length is right"),
        ))
    }

    /// Encrypts `bytes` in place, and returns the tag that authenticates them and `associated`.
    pub fn seal(&self, nonce: [u8; 12], associated: &[u8], bytes: &mut [u8]) -> [u8; 16] {
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::from(associated), bytes);
        tag.ok().and_then(|tag| tag.as_ref().try_into().ok()).expect("a message is under 256 GiB")
    }

    /// Decrypts `sealed`, which ends in its tag, in place. `None` if it or `associated` was altered.
    pub fn open<'a>(
        &self,
        nonce: [u8; 12],
        associated: &[u8],
        sealed: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        Some(
            self.0
                .open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(associated), sealed)
                .ok()?,
        )
    }
}
