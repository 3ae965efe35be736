//! The messages of the directory protocol. On the wire, each is preceded by the cell that it is
//! about.

use crate::entry::DirectoryEntry;
use madake_world::{bundles::Reference, cells::Cell, channels::Delivery, directory::ObjectId};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// Messages to send, each with the number of its handoff.
pub(crate) type HandoffOutbox = Vec<(Delivery, u64, HandoffMessage)>;

/// The order of the variants gives their tags on the wire, and must not change.
#[derive(Serialize, Deserialize)]
pub(crate) enum DirectoryMessage<'a> {
    /// Broadcasts a change to an object, as an entry that holds only the changed fields.
    Change(ObjectId, Cow<'a, DirectoryEntry>),
    /// Broadcast for anti-entropy. A receiver whose root hash differs requests a snapshot.
    RootHash(RootHashReport),
    /// Requests the entries, from this id on, of the buckets whose hashes differ from these.
    SnapshotRequest(Vec<u64>, ObjectId),
    /// One entry of a snapshot.
    SnapshotEntry(ObjectId, Cow<'a, DirectoryEntry>),
    /// Ends a page of a snapshot. The requester asks again, from this id on.
    SnapshotPageEnd(ObjectId),
    /// Ends a snapshot. If its sender `has_joined`, the snapshot is the cell's present state.
    SnapshotEnd { has_joined: bool },
    /// One entry of a handoff. The successor retains it, however far off its cell is.
    HandoffEntry(ObjectId, Cow<'a, DirectoryEntry>),
    /// Any other part of the handoff with this number.
    Handoff(u64, HandoffMessage),
}

/// The order of the variants gives their tags on the wire, and must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum HandoffMessage {
    /// Asks a peer to be the successor. It is repeated until somebody offers.
    Request,
    /// Offers to be the successor, which has these bucket hashes in a session without cells.
    Offer(Vec<u64>),
    /// Precedes the handoff's entries and bundles.
    Begin,
    /// Names bundles that the successor must have.
    Bundle(Reference),
    /// Follows this many entries and bundles.
    End(u64),
    /// Says that the successor is still receiving.
    Progress,
    /// Says that the successor has everything.
    Receipt,
    /// Says that the peer is leaving too, or could not get everything.
    Refusal,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RootHashReport {
    pub(crate) root_hash: u64,
    /// Whether the sender's replica differs from what the session's bundle lists.
    pub(crate) has_changes: bool,
    /// Whether the sender has the cell's present state, or has found nobody to ask for it.
    pub(crate) has_joined: bool,
    /// Whether the sender has the cell in range, and does not merely retain it.
    pub(crate) is_in_range: bool,
    /// Whether this is a solicitation, which asks others for their root hashes.
    pub(crate) wants_reply: bool,
}

impl DirectoryMessage<'_> {
    /// The entry that the message carries, if any.
    pub(crate) fn entry(&self) -> Option<(ObjectId, &DirectoryEntry)> {
        match self {
            Self::Change(id, entry)
            | Self::SnapshotEntry(id, entry)
            | Self::HandoffEntry(id, entry) => Some((*id, entry)),
            _ => None,
        }
    }

    pub(crate) fn encode(&self, cell: Cell) -> Vec<u8> {
        madake_kit::encoded(&(cell, self))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<(Cell, Self)> {
        postcard::from_bytes(bytes).ok()
    }
}
