//! Keys, sealing, and the window that refuses replays.

use crate::wire::{self, Header, Salt};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce};
use ring::hkdf::{self, HKDF_SHA256};

/// What the holders of one link share. All keys and addresses derive from it.
pub(crate) struct Secret(hkdf::Prk);

impl Secret {
    /// With no key, anyone who knows the digest can derive everything: the session is public.
    pub(crate) fn new(digest: &[u8; 32], key: Option<[u8; 32]>) -> Self {
        Self(hkdf::Salt::new(HKDF_SHA256, digest).extract(&key.unwrap_or_default()))
    }

    pub(crate) fn environment(&self) -> [u8; 16] {
        let bytes = self.derive(&[b"madake environment"]);
        std::array::from_fn(|index| bytes[index])
    }

    pub(crate) fn transport_key(&self) -> [u8; 32] {
        self.derive(&[b"madake transport"])
    }

    /// A key for each run of each sender lets every one count its nonces from zero.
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
        wire::encode(header, datagram);
        let clear_length = datagram.len();
        datagram.extend_from_slice(frames);
        let (clear, sealed) = datagram.split_at_mut(clear_length);
        let tag = self.0.seal_in_place_separate_tag(nonce(header), Aad::from(clear), sealed);
        datagram.extend_from_slice(tag.expect("a datagram is short enough").as_ref());
    }

    /// The frames, if neither they nor the header's bytes were touched.
    pub(crate) fn open<'a>(
        &self,
        header: &Header,
        clear: &[u8],
        sealed: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        Some(self.0.open_in_place(nonce(header), Aad::from(clear), sealed).ok()?)
    }
}

const WORDS: u64 = 64;

/// Which of a sender's last 4,000 or so counters have been seen. Older ones count as seen.
pub(crate) struct ReplayWindow {
    /// A ring: the bits of counters `64 * n` and up are in the word `n % WORDS`.
    seen: [u64; WORDS as usize],
    newest: u64,
    floor: u64,
}

impl Default for ReplayWindow {
    fn default() -> Self {
        Self { seen: [0; WORDS as usize], newest: 0, floor: 0 }
    }
}

impl ReplayWindow {
    /// Whether `counter` is new. Ask only about authentic datagrams.
    pub(crate) fn admit(&mut self, counter: u64) -> bool {
        let (word, bit) = (counter / 64, 1 << (counter % 64));
        let newest_word = self.newest / 64;
        if counter < self.floor || word + WORDS <= newest_word {
            return false;
        }
        for reused in (newest_word + 1..=word).take(WORDS as usize) {
            self.seen[(reused % WORDS) as usize] = 0;
        }
        self.newest = self.newest.max(counter);
        let seen = &mut self.seen[(word % WORDS) as usize];
        let is_new = *seen & bit == 0;
        *seen |= bit;
        is_new
    }

    /// An older datagram says nothing of where its sender is now: an outsider may have kept it.
    pub(crate) fn is_newest(&self, counter: u64) -> bool {
        counter == self.newest
    }

    pub(crate) fn refuse_before(&mut self, counter: u64) {
        self.floor = counter;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_admitted_once_however_far_the_window_has_moved() {
        let mut window = ReplayWindow::default();
        for counter in [5, 3, 4000, 4, 4096 + 5, 100_000, 99_000, u64::MAX] {
            assert!(window.admit(counter), "{counter}");
            assert!(!window.admit(counter), "{counter} again");
        }
        assert!(!window.admit(5) && !window.admit(6));
    }
}
