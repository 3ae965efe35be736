//! The secrets of a session's owner and of its editors, as `docs/protocols/roles.md` specifies them.

use crate::{Hkdf, KeyChain, KeyPair};

/// The random secret from which the owner derives every other key of a session.
#[derive(Clone, Copy)]
pub struct OwnerSecret(pub [u8; 32]);

impl OwnerSecret {
    fn derive(self, purpose: &[&[u8]]) -> [u8; 32] {
        Hkdf::new(&[], &self.0).derive(purpose)
    }

    /// The key pair that signs the session's access list.
    pub fn key_pair(self) -> KeyPair {
        KeyPair::new(&self.derive(&[b"madake owner"]))
    }

    /// The session key of this generation. `None` past the last one.
    pub fn key_chain(self, generation: u32) -> Option<KeyChain> {
        let key = self.derive(&[b"madake last key"]);
        let whole = KeyChain { key, generation: KeyChain::LAST_GENERATION };
        let steps = KeyChain::LAST_GENERATION.checked_sub(generation)?;
        Some(KeyChain { key: whole.keys().nth(steps as usize)?, generation })
    }

    /// The capability of this generation.
    pub fn capability(self, generation: u32) -> Capability {
        Capability(self.derive(&[b"madake capability", &generation.to_be_bytes()]))
    }
}

/// The secret in an editor's link.
#[derive(Clone, Copy)]
pub struct Capability(pub [u8; 32]);

impl Capability {
    /// The secret key under which changes are signed. A promoted viewer is given only one generation's.
    pub fn editing_secret(self, generation: u32) -> [u8; 32] {
        Hkdf::new(&[], &self.0).derive(&[b"madake editing", &generation.to_be_bytes()])
    }

    /// The public key of [`editing_secret`](Self::editing_secret).
    pub fn editing_key(self, generation: u32) -> [u8; 32] {
        KeyPair::new(&self.editing_secret(generation)).public()
    }
}
