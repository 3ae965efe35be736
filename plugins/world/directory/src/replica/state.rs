//! The part of a replica that its protocols share: the entries, who is present, and the outboxes.

use crate::entry::DirectoryEntry;
use crate::{message::DirectoryMessage, permissions::needs_editor, table::EntryTable};
use madake_module::{Result, Time};
use madake_world::directory::{Event, ObjectId};
use madake_world::{PeerId, cells::Cell, channels::Delivery, roles::Role};
use std::borrow::Cow;
use std::collections::BTreeSet;
use tracing::debug;

pub(super) struct ReplicaState {
    pub(super) me: PeerId,
    pub(super) table: EntryTable,
    /// The present peers, and ourselves.
    pub(super) present: BTreeSet<PeerId>,
    /// The local participant's role.
    pub(super) role: Role,
    /// The peers that may still have claims from when they were editors.
    pub(super) demoted: Vec<PeerId>,
    /// Whether the session has cells or a crowd, as `channels` reports.
    pub(super) is_large: bool,
    /// When to conclude that nobody else has the cell. `None` once we have joined.
    pub(super) join_deadline: Option<Time>,
    pub(super) messages: Vec<(Delivery, Vec<u8>)>,
    pub(super) events: Vec<Event>,
}

impl ReplicaState {
    /// Whether this is the only replica of a session that has no cells.
    pub(super) fn is_whole(&self) -> bool {
        self.table.cell == Cell::WHOLE
    }

    /// Whether we have the cell's present state, or have found nobody to ask for it.
    pub(super) fn has_joined(&self) -> bool {
        self.join_deadline.is_none()
    }

    /// Marks the replica as joined, unless it is already. `reason` is for the log.
    pub(super) fn join(&mut self, reason: &str) {
        if self.join_deadline.take().is_some() {
            let cell = self.table.cell.coordinates().map(tracing::field::debug);
            debug!(cell, peers = self.present.len() - 1, "joined the directory: {reason}");
            self.events.push(Event::Joined);
        }
    }

    /// How many present peers have a lower id than ours, counted up to `limit`.
    pub(super) fn rank(&self, limit: usize) -> usize {
        self.present.range(..self.me).take(limit).count()
    }

    /// The entry of an object that is live in this cell.
    pub(super) fn entry(&self, id: ObjectId) -> Result<&DirectoryEntry> {
        let entry = self.table.get(id).filter(|entry| entry.is_live());
        entry.ok_or_else(|| "the object has been removed".into())
    }

    /// Fails if an object is one that the local participant, as a viewer, may not change.
    pub(super) fn expect_permission(&self, id: ObjectId) -> Result<()> {
        if needs_editor(id, &self.empty_change(id)) { self.role.expect_editor() } else { Ok(()) }
    }

    /// A change that changes nothing, for the caller to fill in. Every change says which cell the
    /// object is in, since it may overtake the news that the object has returned to this cell.
    pub(super) fn empty_change(&self, id: ObjectId) -> DirectoryEntry {
        self.table.get(id).map(DirectoryEntry::forwarding_stub).unwrap_or_default()
    }

    /// Applies a local change, and broadcasts it reliably.
    pub(super) fn publish(&mut self, id: ObjectId, change: DirectoryEntry) -> Result<()> {
        if needs_editor(id, &change) {
            self.role.expect_editor()?;
        }
        let message = DirectoryMessage::Change(id, Cow::Borrowed(&change)).encode(self.table.cell);
        self.table.merge(id, change, &mut self.events)?;
        self.messages.push((Delivery::Reliable, message));
        Ok(())
    }

    pub(super) fn send(&mut self, delivery: Delivery, message: &DirectoryMessage) {
        self.messages.push((delivery, message.encode(self.table.cell)));
    }
}
