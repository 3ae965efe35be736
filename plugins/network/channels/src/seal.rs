//! Authenticated encryption of datagrams.

use crate::wire::{Header, Salt};
use madake_crypto::{Cipher, SessionSecret};

/// The key of one run of one sender.
pub(crate) struct SenderKey(Cipher);

fn nonce(header: &Header) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&header.counter.to_be_bytes());
    bytes
}

impl SenderKey {
    pub(crate) fn new(secret: &SessionSecret, salt: Salt) -> Self {
        Self(secret.sender_cipher(&salt))
    }

    /// Replaces `datagram` with the header and the sealed frames.
    pub(crate) fn seal(&self, header: &Header, frames: &[u8], datagram: &mut Vec<u8>) {
        datagram.clear();
        madake_kit::encode(header, datagram);
        let clear_length = datagram.len();
        datagram.extend_from_slice(frames);
        let (clear, sealed) = datagram.split_at_mut(clear_length);
        let tag = self.0.seal(nonce(header), clear, sealed);
        datagram.extend_from_slice(&tag);
    }

    /// Decrypts the frames in place. `None` if they or `clear`, the header's bytes, were altered.
    pub(crate) fn open<'a>(
        &self,
        header: &Header,
        clear: &[u8],
        sealed: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        self.0.open(nonce(header), clear, sealed)
    }
}
