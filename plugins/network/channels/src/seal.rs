//! Key derivation (HKDF-SHA256) and authenticated encryption (ChaCha20-Poly1305) of datagrams.

use crate::wire::{Header, Salt};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce};
use ring::hkdf::{self, HKDF_SHA256};

/// The secret that the holders of one link share. All keys and multicast addresses derive from it.
pub(crate) struct SessionSecret(hkdf::Prk);

impl SessionSecret {
    /// With no key, anyone who knows the digest can derive everything: the session is public.
    pub(crate) fn new(digest: &[u8; 32], key: Option<[u8; 32]>) -> Self {
        Self(hkdf::Salt::new(HKDF_SHA256, digest).extract(&key.unwrap_or_default()))
    }

    /// The session's id, which is safe to show.
    pub(crate) fn environment(&self) -> [u8; 16] {
        let bytes = self.derive(&[b"madake environment"]);
        std::array::from_fn(|index| bytes[index])
    }

    /// The key with which a transport authenticates its own packets.
    pub(crate) fn transport_key(&self) -> [u8; 32] {
        self.derive(&[b"madake transport"])
    }

    /// The key of one run of one sender. Since each has its own, each can count nonces from zero.
    pub(crate) fn sender_key(&self, salt: Salt) -> SenderKey {
        let info: [&[u8]; 2] = [b"madake sender", &salt];
        let material = self.0.expand(&info, &CHACHA20_POLY1305).expect("one key is short enough");
        SenderKey(LessSafeKey::new(material.into()))
    }

    fn derive(&self, purpose: &[&[u8]]) -> [u8; 32] {
        let mut bytes = [0; 32];
        let filled = self.0.expand(purpose, HKDF_SHA256).and_then(|okm| okm.fill(&mut bytes));
        filled.expect("one digest is short enough");
        bytes
    }
}

pub(crate) struct SenderKey(LessSafeKey);

fn nonce(header: &Header) -> Nonce {
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&header.counter.to_be_bytes());
    Nonce::assume_unique_for_key(bytes)
}

impl SenderKey {
    /// Replaces `datagram` with the header and the sealed frames.
    pub(crate) fn seal(&self, header: &Header, frames: &[u8], datagram: &mut Vec<u8>) {
        datagram.clear();
        madake_kit::encode(header, datagram);
        let clear_length = datagram.len();
        datagram.extend_from_slice(frames);
        let (clear, sealed) = datagram.split_at_mut(clear_length);
        let tag = self.0.seal_in_place_separate_tag(nonce(header), Aad::from(clear), sealed);
        datagram.extend_from_slice(tag.expect("a datagram is short enough").as_ref());
    }

    /// Decrypts the frames in place. `None` if they or `clear`, the header's bytes, were altered.
    pub(crate) fn open<'a>(
        &self,
        header: &Header,
        clear: &[u8],
        sealed: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        Some(self.0.open_in_place(nonce(header), Aad::from(clear), sealed).ok()?)
    }
}
