//! The keys of a session, as `docs/protocols/channels.md` specifies them.

use crate::{Cipher, Hkdf};

/// The secret that the holders of one link share. All keys and multicast addresses derive from it.
#[derive(Clone)]
pub struct SessionSecret(Hkdf);

impl SessionSecret {
    /// With no key, anyone who knows the digest can derive everything: the session is public.
    pub fn new(digest: &[u8; 32], key: Option<[u8; 32]>) -> Self {
        Self(Hkdf::new(digest, &key.unwrap_or_default()))
    }

    /// The session's id, which is safe to show.
    pub fn environment(&self) -> [u8; 16] {
        let bytes = self.0.derive(&[b"madake environment"]);
        std::array::from_fn(|index| bytes[index])
    }

    /// The key with which a transport authenticates its own packets.
    pub fn transport_key(&self) -> [u8; 32] {
        self.0.derive(&[b"madake transport"])
    }

    /// The key of one run of one sender. Since each has its own, each can count nonces from zero.
    pub fn sender_cipher(&self, salt: &[u8]) -> Cipher {
        Cipher::new(&self.0.derive(&[b"madake sender", salt]))
    }
}
