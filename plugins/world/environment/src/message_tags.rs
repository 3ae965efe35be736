//! Authenticates the objects' messages on which an owner acts, in a session that has roles.
//!
//! A viewer can forge any datagram. An owner's unreliable stream needs no tag, since nothing that is saved
//! depends on it. Any other message has a tag, under a key that only the editors have.

use crate::headers::ObjectHeader;
use madake_crypto::Hkdf;
use madake_kit::ReplayWindow;
use madake_world::roles::{Rights, Role};
use madake_world::{PeerId, directory::Term};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher24;
use std::collections::BTreeMap;

/// What comes between a tagged message's header and the object's bytes.
#[derive(Serialize, Deserialize)]
struct Tag {
    /// Counts the sender's tagged messages.
    counter: u64,
    /// The ownership term that the sender knew, which dates the message.
    term: Term,
    code: [u8; 8],
}

pub(crate) struct MessageTags {
    me: PeerId,
    pub(crate) role: Role,
    /// Whether the session has an owner. If not, no message is tagged.
    pub(crate) are_required: bool,
    key: Option<SipHasher24>,
    counter: u64,
    windows: BTreeMap<PeerId, ReplayWindow<64>>,
}

impl MessageTags {
    pub(crate) fn new(me: PeerId, rights: &Rights) -> Self {
        let are_required = rights.editing_key.is_some();
        let mut tags = Self {
            me,
            role: rights.role,
            are_required,
            key: None,
            counter: 0,
            windows: BTreeMap::new(),
        };
        tags.set_rights(rights);
        tags
    }

    pub(crate) fn set_rights(&mut self, rights: &Rights) {
        self.role = rights.role;
        self.key = rights.editing_secret.into_option().map(|secret| {
            let key = Hkdf::new(&[], &secret).derive(&[b"madake object messages"]);
            SipHasher24::new_with_key(&std::array::from_fn(|index| key[index]))
        });
    }

    fn code(
        &self,
        from: PeerId,
        counter: u64,
        term: Term,
        header: ObjectHeader,
        bytes: &[u8],
    ) -> Option<[u8; 8]> {
        let covered =
            madake_kit::encoded(&(from, counter, term, header, serde_bytes::Bytes::new(bytes)));
        Some(self.key?.hash(&covered).to_le_bytes())
    }

    /// The object's bytes with their tag before them. `None` if this participant is no editor.
    pub(crate) fn attach(
        &mut self,
        header: ObjectHeader,
        term: Term,
        bytes: &[u8],
    ) -> Option<Vec<u8>> {
        self.counter += 1;
        let code = self.code(self.me, self.counter, term, header, bytes)?;
        let mut tagged = madake_kit::encoded(&Tag { counter: self.counter, term, code });
        tagged.extend_from_slice(bytes);
        Some(tagged)
    }

    /// Returns a message's term and the object's bytes, unless it is forged or replayed. A viewer cannot
    /// tell, and takes it as it takes a stream.
    pub(crate) fn detach<'a>(
        &mut self,
        from: PeerId,
        header: ObjectHeader,
        tagged: &'a [u8],
    ) -> Option<(Term, &'a [u8])> {
        let (Tag { counter, term, code }, bytes) = postcard::take_from_bytes(tagged).ok()?;
        let is_accepted = self.role == Role::Viewer
            || u64::from_le_bytes(self.code(from, counter, term, header, bytes)?)
                == u64::from_le_bytes(code)
                && self.windows.entry(from).or_default().admit(counter);
        is_accepted.then_some((term, bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_module::abi::RSome;
    use madake_world::{Lag, directory::ObjectId};

    fn editor(id: u64, secret: u8) -> MessageTags {
        let rights = Rights {
            editing_key: RSome([0; 32]),
            editing_secret: RSome([secret; 32]),
            ..Rights::without_owner()
        };
        MessageTags::new(PeerId(id), &rights)
    }

    #[test]
    fn a_tag_is_as_released_and_holds_once_for_its_sender_its_object_and_its_key() {
        let header = ObjectHeader { id: ObjectId(1), edition: 0, term: None, lag: Lag::default() };
        let term = Term { actions: 1, adoptions: 2 };
        let tagged = editor(1, 7).attach(header, term, b"press").unwrap();
        let mut receiver = editor(2, 7);
        assert_eq!(editor(2, 8).detach(PeerId(1), header, &tagged), None);
        assert_eq!(receiver.detach(PeerId(3), header, &tagged), None);
        assert_eq!(
            receiver.detach(PeerId(1), ObjectHeader { id: ObjectId(2), ..header }, &tagged),
            None
        );
        assert_eq!(receiver.detach(PeerId(1), header, &tagged), Some((term, &b"press"[..])));
        assert_eq!(receiver.detach(PeerId(1), header, &tagged), None);
        madake_fuzz::pin("src/message_tags.pinned", [("tagged", tagged)]);
    }
}
