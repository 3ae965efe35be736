//! The access list: the owner's signed statement of which keys are current.

use madake_crypto::{KeyPair, SIGNATURE_BYTES, verify};
use madake_world::PeerId;
use serde::{Deserialize, Serialize};

const PURPOSE: &str = "madake access list";
/// These three limits keep a list within one datagram.
pub(super) const MAX_PROMOTED: usize = 48;
pub(super) const MAX_MUTED: usize = 24;
const MAX_RECENT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct AccessList {
    /// Counts the owner's decisions. The list with the greater serial wins. A link implies number 0.
    pub(super) serial: u64,
    pub(super) key_generation: u32,
    pub(super) capability_generation: u32,
    /// Which of the capability's editing keys is current.
    pub(super) editing_generation: u32,
    /// The capability's first editing key, which viewers' links hold.
    pub(super) link_editing_key: [u8; 32],
    pub(super) editing_key: [u8; 32],
    /// The editors who have no editor's link.
    pub(super) promoted: Vec<PeerId>,
    /// The peers that were last made viewers.
    pub(super) demoted: Vec<PeerId>,
    /// The peers that were last dismissed.
    pub(super) dismissed: Vec<PeerId>,
    /// The peers whose voices nobody plays.
    pub(super) muted: Vec<PeerId>,
}

/// Appends `peer` to a list of recent peers, and drops the oldest if that is full.
pub(super) fn push_recent(recent: &mut Vec<PeerId>, peer: PeerId) {
    if recent.len() >= MAX_RECENT {
        recent.remove(0);
    }
    recent.push(peer);
}

impl AccessList {
    pub(super) fn sign(&self, owner: &KeyPair) -> Vec<u8> {
        let list = madake_kit::encoded(self);
        [&owner.sign(PURPOSE, &list)[..], &list].concat()
    }

    /// Reads a signed list, without checking its signature.
    pub(super) fn parse(signed: &[u8]) -> Option<Self> {
        postcard::from_bytes(signed.get(SIGNATURE_BYTES..)?).ok()
    }

    pub(super) fn is_signed_by(signed: &[u8], owner: &[u8; 32]) -> bool {
        signed
            .split_at_checked(SIGNATURE_BYTES)
            .is_some_and(|(signature, list)| verify(owner, PURPOSE, list, signature))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::message::AccessMessage;

    #[test]
    fn the_longest_list_fits_in_a_datagram() {
        let peers = |count| vec![PeerId(u64::MAX); count];
        let list = AccessList {
            serial: u64::MAX,
            key_generation: u32::MAX,
            capability_generation: u32::MAX,
            editing_generation: u32::MAX,
            promoted: peers(MAX_PROMOTED),
            demoted: peers(MAX_RECENT),
            dismissed: peers(MAX_RECENT),
            muted: peers(MAX_MUTED),
            ..AccessList::default()
        };
        let message = AccessMessage::List(list.sign(&KeyPair::new(&[1; 32])));
        assert!(madake_kit::encoded(&message).len() <= madake_world::channels::MAX_UNRELIABLE);
    }
}
