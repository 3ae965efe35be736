//! The entries that outlast the replicas of their cells: what the session's bundle lists, what
//! earlier runs have kept, and every lasting change since. Each new replica starts from these.

use crate::entry::DirectoryEntry;
use madake_world::{cells::Cell, directory::ObjectId};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct KnownEntry {
    /// The merge of the object's entries in all cells.
    pub(crate) entry: DirectoryEntry,
    /// The cells that the object is known to have been in.
    pub(crate) cells: Vec<Cell>,
}

impl KnownEntry {
    /// The cell that the object is in, or was in when it was removed.
    pub(crate) fn cell(&self) -> Cell {
        let first = self.cells.first().copied().unwrap_or(Cell::WHOLE);
        self.entry.relocation.map_or(first, |relocation| relocation.cell)
    }
}

#[derive(Default)]
pub(crate) struct KnownEntries {
    entries: BTreeMap<ObjectId, KnownEntry>,
    by_cell: BTreeSet<(Cell, ObjectId)>,
}

impl KnownEntries {
    /// Merges an entry that was found in `cells`.
    pub(crate) fn merge(&mut self, id: ObjectId, cells: &[Cell], entry: DirectoryEntry) {
        let known = self.entries.entry(id).or_default();
        let destination = entry.relocation.map(|relocation| relocation.cell);
        for cell in cells.iter().copied().chain(destination) {
            if self.by_cell.insert((cell, id)) {
                known.cells.push(cell);
            }
        }
        known.entry.merge(entry);
    }

    pub(crate) fn get(&self, id: ObjectId) -> Option<&KnownEntry> {
        self.entries.get(&id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (ObjectId, &KnownEntry)> {
        self.entries.iter().map(|(id, known)| (*id, known))
    }

    /// Copies of the entries of the objects that are in `cell`, or have been.
    pub(crate) fn in_cell(&self, cell: Cell) -> Vec<(ObjectId, DirectoryEntry)> {
        let ids = self.by_cell.range((cell, ObjectId(0))..=(cell, ObjectId(u64::MAX)));
        ids.map(|(_, id)| (*id, self.entries[id].entry.clone())).collect()
    }
}
