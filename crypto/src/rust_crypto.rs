//! The primitives, from RustCrypto.

use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit};
use sha2::Sha256;

/// A pseudorandom key, from which HKDF-SHA256 derives others.
#[derive(Clone)]
pub struct Hkdf(hkdf::Hkdf<Sha256>);

impl Hkdf {
    /// Extracts the pseudorandom key from `secret`.
    pub fn new(salt: &[u8], secret: &[u8]) -> Self {
        Self(hkdf::Hkdf::new(Some(salt), secret))
    }

    /// Derives the key whose label is the concatenation of `purpose`.
    pub fn derive(&self, purpose: &[&[u8]]) -> [u8; 32] {
        let mut key = [0; 32];
        let filled = self.0.expand_multi_info(purpose, &mut key);
        filled.expect("one digest is short enough");
        key
    }
}

/// A ChaCha20-Poly1305 key. Never seal two messages with one nonce.
pub struct Cipher(ChaCha20Poly1305);

impl Cipher {
    /// Prepares `key` for use.
    pub fn new(key: &[u8; 32]) -> Self {
        Self(ChaCha20Poly1305::new(key.into()))
    }

    /// Encrypts `bytes` in place, and returns the tag that authenticates them and `associated`.
    pub fn seal(&self, nonce: [u8; 12], associated: &[u8], bytes: &mut [u8]) -> [u8; 16] {
        let tag = self.0.encrypt_inout_detached(&nonce.into(), associated, bytes.into());
        tag.expect("a message is under 256 GiB").into()
    }

    /// Decrypts `sealed`, which ends in its tag, in place. `None` if it or `associated` was altered.
    pub fn open<'a>(
        &self,
        nonce: [u8; 12],
        associated: &[u8],
        sealed: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        let (bytes, tag) = sealed.split_last_chunk_mut::<16>()?;
        self.0
            .decrypt_inout_detached(&nonce.into(), associated, (&mut *bytes).into(), &(*tag).into())
            .ok()?;
        Some(bytes)
    }
}
