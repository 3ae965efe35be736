//! Signs the directory's messages as they leave, and checks them as they arrive, in a session that has an
//! owner. It does no I/O.
//!
//! An editor signs whatever its replica holds, each time that it sends it. So nothing needs signing again
//! when the editing key changes. A viewer cannot sign, and so passes on the signed changes that it has had.

use crate::entry::DirectoryEntry;
use crate::message::{DirectoryMessage, HandoffMessage};
use crate::permissions::needs_editor;
use madake_crypto::{KeyPair, verify};
use madake_module::Time;
use madake_world::channels::Envelope;
use madake_world::roles::{Rights, Role};
use madake_world::{cells::Cell, directory::ObjectId};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

struct SignedChange {
    /// Its saved state's time is on our clock.
    change: DirectoryEntry,
    signature: Vec<u8>,
}

pub(crate) struct MessageSignatures {
    editing_key: [u8; 32],
    signer: Option<KeyPair>,
    is_viewer: bool,
    /// For a viewer: the fewest signed changes that add up to each entry.
    received: BTreeMap<(Cell, ObjectId), Vec<SignedChange>>,
    /// For a viewer: the cells of which it has requested a whole snapshot under the present key.
    requested_cells: BTreeSet<Cell>,
    /// For a viewer: the cells of which it has had a whole snapshot under the present key.
    complete_cells: BTreeSet<Cell>,
}

/// The purpose and the bytes that a message's signature covers. `None` if it needs no signature.
fn signed_part(cell: Cell, message: &DirectoryMessage) -> Option<(&'static str, Vec<u8>)> {
    if let DirectoryMessage::Handoff(_, HandoffMessage::Bundle(reference)) = message {
        return Some(("madake handoff bundle", madake_kit::encoded(reference)));
    }
    let (id, change) = message.entry().filter(|(id, change)| needs_editor(*id, change))?;
    let mut change = change.clone();
    // Each participant who passes a state on converts this time to its own clock.
    if let Some(saved) = &mut change.saved {
        saved.time = Time::default();
    }
    Some(("madake directory entry", madake_kit::encoded(&(cell, id, change))))
}

/// Merges `change` into `entry`, and returns whether that made a difference.
fn adds_to(entry: &mut DirectoryEntry, change: &DirectoryEntry) -> bool {
    let before = entry.clone();
    entry.merge(change.clone());
    *entry != before
}

impl MessageSignatures {
    /// `None` if the session has no owner.
    pub(crate) fn new(rights: &Rights) -> Option<Self> {
        Some(Self {
            editing_key: rights.editing_key.into_option()?,
            signer: rights.editing_secret.into_option().map(|secret| KeyPair::new(&secret)),
            is_viewer: rights.role == Role::Viewer,
            received: BTreeMap::new(),
            requested_cells: BTreeSet::new(),
            complete_cells: BTreeSet::new(),
        })
    }

    /// Whether this is a viewer that cannot give another participant all of a cell.
    pub(crate) fn lacks_signatures(&self, cell: Cell) -> bool {
        self.is_viewer && !self.complete_cells.contains(&cell)
    }

    /// Whether a received message is signed, or need not be.
    pub(crate) fn admit(&mut self, envelope: Envelope, bytes: &[u8]) -> bool {
        let Ok(((cell, message), signature)) = postcard::take_from_bytes(bytes) else {
            return false;
        };
        if let DirectoryMessage::SnapshotEnd { has_joined: true } = message
            && self.requested_cells.remove(&cell)
        {
            self.complete_cells.insert(cell);
        }
        let Some((purpose, signed)) = signed_part(cell, &message) else { return true };
        if !verify(&self.editing_key, purpose, &signed, signature) {
            return false;
        }
        if let Some((id, change)) = message.entry().filter(|_| self.is_viewer) {
            let mut change = change.clone();
            change.convert_time(envelope);
            self.remember(cell, id, SignedChange { change, signature: signature.into() });
        }
        true
    }

    fn remember(&mut self, cell: Cell, id: ObjectId, new: SignedChange) {
        let changes = self.received.entry((cell, id)).or_default();
        let mut merged = DirectoryEntry::default();
        for old in changes.iter() {
            merged.merge(old.change.clone());
        }
        if adds_to(&mut merged, &new.change) {
            let mut newer = new.change.clone();
            changes.retain(|old| adds_to(&mut newer, &old.change));
            changes.insert(0, new);
            // A change is large, and this list is kept even for an object that has been removed.
            changes.shrink_to_fit();
        }
    }

    /// What to send in place of one of our messages. Anti-entropy makes up for what cannot be signed.
    pub(crate) fn prepare(&mut self, bytes: Vec<u8>) -> Vec<Vec<u8>> {
        let Some((cell, message)) = DirectoryMessage::decode(&bytes) else { return Vec::new() };
        match (message, &self.signer) {
            (DirectoryMessage::SnapshotRequest(_, first), _) if self.lacks_signatures(cell) => {
                self.requested_cells.insert(cell);
                vec![DirectoryMessage::SnapshotRequest(Vec::new(), first).encode(cell)]
            }
            (DirectoryMessage::SnapshotEnd { .. }, _) if self.lacks_signatures(cell) => {
                vec![DirectoryMessage::SnapshotEnd { has_joined: false }.encode(cell)]
            }
            (DirectoryMessage::SnapshotEntry(id, entry), None) if needs_editor(id, &entry) => {
                self.pass_on(cell, id, entry.into_owned())
            }
            (message, signer) => match (signed_part(cell, &message), signer) {
                (None, _) => vec![bytes],
                (Some((purpose, signed)), Some(signer)) => {
                    vec![[&bytes[..], &signer.sign(purpose, &signed)].concat()]
                }
                (Some(_), None) => Vec::new(),
            },
        }
    }

    /// The messages in which a viewer can give an entry to another participant.
    fn pass_on(&self, cell: Cell, id: ObjectId, entry: DirectoryEntry) -> Vec<Vec<u8>> {
        let encode =
            |change| DirectoryMessage::SnapshotEntry(id, Cow::Borrowed(change)).encode(cell);
        let unsigned = DirectoryEntry { description: None, ..entry };
        let mut messages =
            Vec::from_iter((!needs_editor(id, &unsigned)).then(|| encode(&unsigned)));
        // The description is the oldest part, and comes last, so that the object appears with its state.
        for SignedChange { change, signature } in
            self.received.get(&(cell, id)).into_iter().flatten()
        {
            messages.push([encode(change), signature.clone()].concat());
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::permissions::id_in_range;
    use madake_module::abi::RSome;
    use madake_world::PeerId;

    #[test]
    fn an_unsigned_tombstone_is_admitted_only_for_a_personal_object() {
        let rights = Rights { editing_key: RSome([0; 32]), ..Rights::without_owner() };
        let mut signatures = MessageSignatures::new(&rights).unwrap();
        let now = Time::default();
        let envelope = Envelope { from: PeerId(1), stamp: now, arrived: now, is_reliable: true };
        let mut admits = |has_personal_id: bool, is_personal: bool| {
            let tombstone =
                DirectoryEntry { removed: true, is_personal, ..DirectoryEntry::default() };
            let change =
                DirectoryMessage::Change(id_in_range(7, has_personal_id), Cow::Owned(tombstone));
            signatures.admit(envelope, &change.encode(Cell::WHOLE))
        };
        assert!(admits(true, true));
        assert!(!admits(true, false) && !admits(false, true) && !admits(false, false));
    }
}
