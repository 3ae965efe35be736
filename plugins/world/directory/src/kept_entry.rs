//! The stored form of a directory entry. `kept.pinned` has a sample that every release must read.

use crate::entry::DirectoryEntry;
use madake_world::{cells::Cell, directory::ObjectCopy};
use serde::{Deserialize, Serialize};

/// The value of a record in the store. The record's key is the object's id.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeptEntry {
    /// The cells that the object has been in.
    pub(crate) cells: Vec<Cell>,
    /// It has no description if the session's bundle has that one.
    pub(crate) entry: DirectoryEntry,
    pub(crate) was_last_edited_here: bool,
    pub(crate) is_unshared: bool,
    pub(crate) lost_work: Vec<ObjectCopy>,
}
