//! Chooses what a [handoff](crate::handoff) holds, and routes its messages.

use super::CellReplicas;
use crate::entry::DirectoryEntry;
use crate::handoff::{MAX_HANDOFF_BYTES, WantedBundle};
use crate::message::{DirectoryMessage, HandoffMessage};
use madake_module::Time;
use madake_world::channels::Delivery;
use madake_world::directory::{Description, ObjectId};
use madake_world::{PeerId, bundles::Reference, cells::Cell, roles::Role};
use std::borrow::Cow;
use std::collections::BTreeSet;

/// The bundles that an entry's object needs.
fn references(entry: &DirectoryEntry) -> impl Iterator<Item = &Reference> {
    entry.description.iter().flat_map(Description::bundles)
}

impl CellReplicas {
    /// Begins the last handoff. [`may_leave`](Self::may_leave) says when it is over.
    pub(crate) fn leave(&mut self, now: Time) {
        let is_needed = self.edits.has_unshared()
            || self
                .lasting_entries()
                .any(|(id, entry)| self.grid.is_some() || self.is_work(id, entry));
        self.sender.leave(now, is_needed && self.rights.role > Role::Viewer);
    }

    /// Once the last handoff is over: whether every local edit has reached another participant.
    pub(crate) fn may_leave(&self) -> Option<bool> {
        self.sender.may_leave().then(|| !self.edits.has_unshared())
    }

    pub(crate) fn has_unshared_work(&self) -> bool {
        self.edits.has_unshared()
    }

    /// The bundles that peers have handed off. Report each to [`handle_fetched`](Self::handle_fetched).
    pub(crate) fn take_wanted_bundles(&mut self) -> Vec<WantedBundle> {
        std::mem::take(&mut self.receiver.wanted_bundles)
    }

    pub(crate) fn handle_fetched(&mut self, from: PeerId, number: u64, is_held: bool) {
        self.receiver.handle_fetched(from, number, is_held);
    }

    pub(super) fn handle_handoff(
        &mut self,
        now: Time,
        from: PeerId,
        number: u64,
        message: HandoffMessage,
    ) {
        match message {
            HandoffMessage::Request => {
                let whole = self.held.get(&Cell::WHOLE);
                let hashes =
                    whole.map(|held| held.replica.table().bucket_hashes()).unwrap_or_default();
                // A viewer keeps no signatures on its disk, so it could not give the work back.
                let is_viewer = self.rights.role == Role::Viewer;
                let answer = if self.sender.is_leaving() || !self.may_be_successor || is_viewer {
                    HandoffMessage::Refusal
                } else {
                    HandoffMessage::Offer(hashes.into())
                };
                self.receiver.outbox.push((Delivery::UnreliableTo(from), number, answer));
            }
            HandoffMessage::Offer(bucket_hashes) => {
                if self.sender.handle_offer(now, from, number) {
                    self.send_handoff(from, number, &bucket_hashes);
                }
            }
            HandoffMessage::Begin | HandoffMessage::Bundle(_) | HandoffMessage::End(_) => {
                self.receiver.handle_message(now, from, number, message);
            }
            HandoffMessage::Progress | HandoffMessage::Receipt | HandoffMessage::Refusal => {
                if self.sender.handle_answer(now, from, number, &message) {
                    self.unkept.extend(self.edits.confirm_handoff());
                    if self.edits.has_unshared() {
                        self.sender.schedule(now);
                    }
                }
            }
        }
    }

    /// Every entry that has changed since the session began, and is not personal.
    pub(super) fn lasting_entries(&self) -> impl Iterator<Item = (ObjectId, &DirectoryEntry)> {
        let whole =
            self.held.get(&Cell::WHOLE).into_iter().flat_map(|held| held.replica.table().changes());
        let in_cells = self.known.iter().map(|(id, known)| (id, &known.entry));
        whole.chain(in_cells).filter(|(_, entry)| entry.is_lasting())
    }

    /// The further entries of a last handoff, the most valuable first: those that may differ from
    /// the successor's or, with cells, users' work and the changes in the cells that we hold.
    fn entries_to_leave_behind(&self, bucket_hashes: &[u64]) -> Vec<ObjectId> {
        if let Some(whole) = self.held.get(&Cell::WHOLE) {
            let changes = whole.replica.table().changes_for(bucket_hashes, ObjectId(0));
            return changes.filter(|(_, entry)| entry.is_lasting()).map(|(id, _)| id).collect();
        }
        let mut ranked = Vec::new();
        for (id, known) in self.known.iter().filter(|(_, known)| known.entry.is_lasting()) {
            let is_work = self.is_work(id, &known.entry);
            if is_work || self.held.contains_key(&known.cell()) {
                ranked.push((!is_work, id));
            }
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, id)| id).collect()
    }

    /// An object's entry, as a message for each cell that the object has been in.
    fn entry_messages(&self, id: ObjectId) -> Vec<Vec<u8>> {
        let Some((cells, entry)) = self.latest_entry(id) else { return Vec::new() };
        let encode = |cell: &Cell| {
            let entry = if entry.has_left(*cell) {
                Cow::Owned(entry.forwarding_stub())
            } else {
                Cow::Borrowed(entry)
            };
            DirectoryMessage::HandoffEntry(id, entry).encode(*cell)
        };
        cells.iter().map(encode).collect()
    }

    fn send_handoff(&mut self, successor: PeerId, number: u64, bucket_hashes: &[u64]) {
        let encode = |message| DirectoryMessage::Handoff(number, message).encode(Cell::WHOLE);
        let mut edits = std::mem::take(&mut self.edits);
        let mut messages = vec![encode(HandoffMessage::Begin)];
        let mut room = MAX_HANDOFF_BYTES;
        let mut include = |id| {
            let parts = self.entry_messages(id);
            let size: usize = parts.iter().map(Vec::len).sum();
            let fits = size <= room;
            if fits {
                room -= size;
                messages.extend(parts);
            }
            fits
        };
        let unshared = edits.begin_handoff(&mut include);
        let mut bundles = BTreeSet::new();
        if self.sender.is_leaving() {
            for id in self.entries_to_leave_behind(bucket_hashes) {
                if !unshared.contains(&id) {
                    include(id);
                }
            }
            let work = self.lasting_entries().filter(|(id, entry)| self.is_work(*id, entry));
            bundles.extend(work.flat_map(|(_, entry)| references(entry)));
        }
        let entries = unshared.iter().filter_map(|id| self.latest_entry(*id));
        bundles.extend(entries.flat_map(|(_, entry)| references(entry)));
        for reference in bundles.into_iter().filter(|reference| (self.can_hand_off)(reference)) {
            messages.push(encode(HandoffMessage::Bundle(reference.clone())));
        }
        messages.push(encode(HandoffMessage::End(messages.len() as u64 - 1)));
        self.edits = edits;
        self.unicasts
            .extend(messages.into_iter().map(|message| (Delivery::ReliableTo(successor), message)));
    }

    /// Runs the timers of both sides, and queues their messages.
    pub(super) fn handle_handoff_time(&mut self, now: Time) {
        self.sender.handle_time(now);
        self.receiver.handle_time(now, self.sender.is_leaving());
        for (delivery, number, message) in
            self.sender.outbox.drain(..).chain(self.receiver.outbox.drain(..))
        {
            self.unicasts
                .push((delivery, DirectoryMessage::Handoff(number, message).encode(Cell::WHOLE)));
        }
    }
}
