//! What participants say about a cell's entries.

use crate::entry::Entry;
use madake_world::{cells::Cell, directory::ObjectId};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Serialize, Deserialize)]
pub(crate) enum Message<'a> {
    /// To everyone.
    Change(ObjectId, Cow<'a, Entry>),
    /// To everyone: whose summary has another fingerprint should ask.
    Compare(Comparison),
    /// Asks for what differs from this summary, from this id on.
    Ask(Vec<u64>, ObjectId),
    /// A part of an answer.
    Known(ObjectId, Cow<'a, Entry>),
    /// Ends a page of an answer: ask again from this id.
    More(ObjectId),
    /// Ends an answer.
    Answered { has_joined: bool },
    /// From somebody who leaves the session: keep this, however far away its cell is.
    Bequest(ObjectId, Cow<'a, Entry>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Comparison {
    pub(crate) fingerprint: u64,
    /// Whether the sender has anything that is not in the session's bundle.
    pub(crate) has_news: bool,
    pub(crate) has_joined: bool,
    /// Whether it has the cell in range, and does not merely keep it.
    pub(crate) is_near: bool,
    pub(crate) wants_reply: bool,
}

impl Message<'_> {
    pub(crate) fn encode(&self, cell: Cell) -> Vec<u8> {
        madake_kit::encoded(&(cell, self))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<(Cell, Self)> {
        postcard::from_bytes(bytes).ok()
    }
}
