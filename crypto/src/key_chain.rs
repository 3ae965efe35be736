//! A session's keys, one for each dismissal. They form a hash chain (key regression).

use crate::Hkdf;

/// A session key, from which all the earlier ones can be derived, and no later one. So a newer link
/// opens whatever was sealed or kept under an older.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KeyChain {
    /// The newest key.
    pub key: [u8; 32],
    /// How many keys come before it.
    pub generation: u32,
}

impl KeyChain {
    /// The generation of a session's last possible key.
    pub const LAST_GENERATION: u32 = 1000;

    /// All the keys, the newest first.
    pub fn keys(self) -> impl Iterator<Item = [u8; 32]> {
        let earlier = |key: &[u8; 32]| Some(Hkdf::new(&[], key).derive(&[b"madake earlier key"]));
        let count = self.generation.min(Self::LAST_GENERATION) as usize + 1;
        std::iter::successors(Some(self.key), earlier).take(count)
    }

    /// The key with which the session began. Its addresses and its files' names derive from this one.
    pub fn first(self) -> [u8; 32] {
        self.keys().last().unwrap_or(self.key)
    }
}
