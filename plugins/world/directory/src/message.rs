//! What participants say about a cell's entries.

use crate::entry::DirectoryEntry;
use madake_world::{cells::Cell, directory::ObjectId};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Serialize, Deserialize)]
pub(crate) enum DirectoryMessage<'a> {
    /// To everyone.
    Change(ObjectId, Cow<'a, DirectoryEntry>),
    /// To everyone: whose summary has another fingerprint should ask.
    RootHash(RootHashReport),
    /// Asks for what differs from this summary, from this id on.
    SnapshotRequest(Vec<u64>, ObjectId),
    /// A part of an answer.
    SnapshotEntry(ObjectId, Cow<'a, DirectoryEntry>),
    /// Ends a page of an answer: ask again from this id.
    SnapshotPageEnd(ObjectId),
    /// Ends an answer.
    SnapshotEnd { has_joined: bool },
    /// From somebody who leaves the session: keep this, however far away its cell is.
    Handoff(ObjectId, Cow<'a, DirectoryEntry>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RootHashReport {
    pub(crate) root_hash: u64,
    /// Whether the sender has anything that is not in the session's bundle.
    pub(crate) has_changes: bool,
    pub(crate) has_joined: bool,
    /// Whether it has the cell in range, and does not merely keep it.
    pub(crate) is_near: bool,
    pub(crate) wants_reply: bool,
}

impl DirectoryMessage<'_> {
    pub(crate) fn encode(&self, cell: Cell) -> Vec<u8> {
        madake_kit::encoded(&(cell, self))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<(Cell, Self)> {
        postcard::from_bytes(bytes).ok()
    }
}
