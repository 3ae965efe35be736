//! The messages on the access channel. Anybody who ever had a link can read and forge that channel's
//! datagrams, so each message that matters is signed or sealed by itself.

use madake_crypto::{Cipher, Hkdf};
use madake_world::PeerId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The order of the variants gives their tags on the wire, and must not change.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum AccessMessage {
    /// Asks for any access list with a greater serial than this.
    Inquiry(u64),
    /// A signed access list.
    List(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Asks a member for its report.
    Poll,
    /// A member's public key, and its sealed [`Report`] to the owner.
    Report([u8; 32], SealedBox),
    /// The owner's sealed [`KeyDelivery`] to one member.
    KeyDelivery(SealedBox),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    /// The member's newest session key. Being a peer does not prove that, since a vouch makes one.
    pub(super) key: [u8; 32],
    /// The capability of the member's link, which shows that it is an editor.
    pub(super) capability: Option<[u8; 32]>,
    /// The sender and the serial of the last delivery that the member has had.
    pub(super) delivered: Option<(PeerId, u64)>,
}

/// The secrets that go with one access list, as far as a member's role allows.
#[derive(Serialize, Deserialize)]
pub(super) struct KeyDelivery {
    pub(super) serial: u64,
    pub(super) key: [u8; 32],
    pub(super) capability: Option<[u8; 32]>,
    pub(super) editing_secret: Option<[u8; 32]>,
}

/// A value that only the owner and one member can read or write.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SealedBox {
    nonce: u64,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

/// Seals one run's boxes. It counts their nonces, since each run of a sender has keys of its own.
pub(super) struct BoxSealer {
    me: PeerId,
    next_nonce: u64,
}

fn cipher(shared: &Hkdf, sender: PeerId) -> Cipher {
    Cipher::new(&shared.derive(&[b"madake pairwise", &sender.0.to_be_bytes()]))
}

fn nonce_bytes(nonce: u64) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&nonce.to_be_bytes());
    bytes
}

impl BoxSealer {
    pub(super) fn new(me: PeerId) -> Self {
        Self { me, next_nonce: 0 }
    }

    /// `shared` is the secret that the sender and the recipient have agreed.
    pub(super) fn seal(&mut self, shared: &Hkdf, value: &impl Serialize) -> SealedBox {
        let nonce = self.next_nonce;
        self.next_nonce += 1;
        let mut bytes = madake_kit::encoded(value);
        let tag = cipher(shared, self.me).seal(nonce_bytes(nonce), &[], &mut bytes);
        bytes.extend(tag);
        SealedBox { nonce, bytes }
    }
}

impl SealedBox {
    pub(super) fn open<T: DeserializeOwned>(mut self, shared: &Hkdf, sender: PeerId) -> Option<T> {
        let plain = cipher(shared, sender).open(nonce_bytes(self.nonce), &[], &mut self.bytes)?;
        postcard::from_bytes(plain).ok()
    }
}
