//! The entries of one cell, and the hashes by which anti-entropy finds where two replicas differ.

use crate::{entry::DirectoryEntry, hash::stable_hash};
use madake_module::Result;
use madake_world::cells::Cell;
use madake_world::directory::{Event, ObjectId};
use std::collections::BTreeMap;

/// The most entries in one table, tombstones included.
const MAX_ENTRIES: usize = 250_000;
/// The most bytes of descriptions and saved states in one table.
const MAX_BYTES: usize = 512 << 20;
/// Entries are hashed in this many buckets, by their ids.
pub(crate) const BUCKETS: usize = 64;

fn bucket(id: ObjectId) -> usize {
    (id.0 % BUCKETS as u64) as usize
}

/// Whether the entry is the forwarding stub of a personal object, such as an avatar. Such stubs are
/// left out of hashes and snapshots, or a cell would accumulate everyone who ever passed through.
fn is_departed_personal(cell: Cell, entry: &DirectoryEntry) -> bool {
    entry.is_personal && entry.has_left(cell)
}

/// What one entry contributes, by exclusive or, to its table's anti-entropy hashes.
#[derive(Default)]
struct EntryHashes {
    /// The contribution to the bucket's hash. It covers all that can differ between two replicas.
    bucket: u64,
    /// The contribution to the root hash. It leaves out a personal object's saved state.
    root: u64,
}

fn entry_hashes(cell: Cell, id: ObjectId, entry: &DirectoryEntry) -> EntryHashes {
    if is_departed_personal(cell, entry) {
        return EntryHashes::default();
    }
    let DirectoryEntry { removed, claim, relocation, is_personal, lock_changes, .. } = entry;
    let hash = |version| {
        stable_hash(&(id, removed, entry.edition(), claim, version, relocation, lock_changes))
    };
    let bucket = hash(entry.version());
    EntryHashes { bucket, root: if *is_personal { hash(None) } else { bucket } }
}

pub(crate) struct EntryTable {
    pub(crate) cell: Cell,
    entries: BTreeMap<ObjectId, DirectoryEntry>,
    /// For each bucket, the exclusive or of its entries' hashes.
    bucket_hashes: [u64; BUCKETS],
    root_hash: u64,
    /// The total size of the descriptions and saved states.
    bytes: usize,
    /// The lasting entries that have changed, until they are taken from this list.
    pub(crate) changed: Vec<ObjectId>,
}

impl EntryTable {
    pub(crate) fn new(cell: Cell) -> Self {
        Self {
            cell,
            entries: BTreeMap::new(),
            bucket_hashes: [0; BUCKETS],
            root_hash: 0,
            bytes: 0,
            changed: Vec::new(),
        }
    }

    /// Merges a change, and appends the resulting events. It fails past a limit, and then changes
    /// nothing.
    pub(crate) fn merge(
        &mut self,
        id: ObjectId,
        change: DirectoryEntry,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        change.check()?;
        if self.entries.len() >= MAX_ENTRIES && !self.entries.contains_key(&id) {
            return Err(
                format!("a session may have {MAX_ENTRIES} objects in all; host a new one").into()
            );
        }
        let old_sizes = self.get(id).map(DirectoryEntry::sizes).unwrap_or_default();
        let old_hashes =
            self.get(id).map(|old| entry_hashes(self.cell, id, old)).unwrap_or_default();
        let growth: usize =
            change.sizes().iter().zip(old_sizes).map(|(new, old)| new.saturating_sub(old)).sum();
        if self.bytes + growth > MAX_BYTES {
            return Err(format!(
                "a session's configs and saved states may have {} MiB in all; remove some objects",
                MAX_BYTES >> 20
            )
            .into());
        }
        let entry = self.entries.entry(id).or_default();
        let was_live = entry.is_live();
        let claim = entry.claim;
        let version = entry.version();
        let edition = entry.edition();
        let was_locked = entry.is_locked();
        entry.merge(change);
        if entry.has_left(self.cell) {
            *entry = entry.forwarding_stub();
        }
        let hashes = entry_hashes(self.cell, id, entry);
        if hashes.bucket != old_hashes.bucket && entry.is_lasting() {
            self.changed.push(id);
        }
        self.bucket_hashes[bucket(id)] ^= old_hashes.bucket ^ hashes.bucket;
        self.root_hash ^= old_hashes.root ^ hashes.root;
        self.bytes =
            self.bytes + entry.sizes().iter().sum::<usize>() - old_sizes.iter().sum::<usize>();
        match (was_live, entry.is_live()) {
            (false, false) => {}
            (false, true) => events.push(Event::Added(id)),
            (true, false) => events.push(Event::Removed(id)),
            (true, true) => {
                if entry.edition() != edition {
                    events.push(Event::Upgraded(id));
                }
                // `Saved` precedes `Claimed`, so that a new owner resumes from the old one's state.
                if entry.version() != version {
                    events.push(Event::Saved(id));
                }
                if entry.claim != claim {
                    events.push(Event::Claimed(id));
                }
                if entry.is_locked() != was_locked {
                    events.push(Event::LockChanged(id));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, id: ObjectId) -> Option<&DirectoryEntry> {
        self.entries.get(&id)
    }

    pub(crate) fn bucket_hashes(&self) -> &[u64] {
        &self.bucket_hashes
    }

    /// One hash of the whole table. It leaves out the saved states of personal objects, since in a
    /// crowd some avatar's state is always in flight.
    pub(crate) fn root_hash(&self) -> u64 {
        self.root_hash
    }

    /// The entries, from the id `first` on, that a replica with these `bucket_hashes` may lack. No
    /// replica lacks an object that the bundle lists and that has never been changed.
    pub(crate) fn changes_for(
        &self,
        bucket_hashes: &[u64],
        first: ObjectId,
    ) -> impl Iterator<Item = (ObjectId, &DirectoryEntry)> {
        self.entries.range(first..).map(|(id, entry)| (*id, entry)).filter(move |(id, entry)| {
            bucket_hashes.get(bucket(*id)) != Some(&self.bucket_hashes[bucket(*id)])
                && entry.differs_from_bundle()
                && !is_departed_personal(self.cell, entry)
        })
    }

    /// The entries that a participant lacks if it has only the session's bundle.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (ObjectId, &DirectoryEntry)> {
        self.changes_for(&[], ObjectId(0))
    }

    /// Whether any change must outlast the participants who are near the cell.
    pub(crate) fn has_lasting_changes(&self) -> bool {
        self.changes().any(|(_, entry)| !entry.is_personal)
    }

    /// Whether a user made any of the lasting changes. Merely passing through a cell also changes
    /// it, since the participant adopts its objects.
    pub(crate) fn has_user_edits(&self) -> bool {
        self.changes().any(|(_, entry)| {
            let is_edited =
                entry.removed || entry.claim.term.actions > 0 || entry.edition() > Some((0, 0));
            is_edited && !entry.is_personal
        })
    }

    /// The ids of the objects that exist in this cell.
    pub(crate) fn live(&self) -> impl Iterator<Item = ObjectId> {
        self.entries.iter().filter(|(_, entry)| entry.is_live()).map(|(id, _)| *id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::{bundles::Reference, directory::Description};

    #[test]
    fn a_table_takes_objects_up_to_its_limit() {
        let entries = (2..=250_000).map(|id| (ObjectId(id), DirectoryEntry::default())).collect();
        let mut table = EntryTable { entries, ..EntryTable::new(Cell::WHOLE) };
        let mut takes =
            |id| table.merge(ObjectId(id), DirectoryEntry::default(), &mut Vec::new()).is_ok();
        assert_eq!([takes(1), takes(0), takes(1)], [true, false, true]);
    }

    #[test]
    fn a_table_takes_bytes_up_to_its_limit() {
        let description = Some(Description::new("jaw", Reference::standard("madake/rigid")));
        let entry = DirectoryEntry { description, ..DirectoryEntry::default() };
        let are_taken = [0, 1].map(|excess: usize| {
            let bytes = (512 << 20) - entry.sizes()[0] + excess;
            let mut table = EntryTable { bytes, ..EntryTable::new(Cell::WHOLE) };
            table.merge(ObjectId(1), entry.clone(), &mut Vec::new()).is_ok()
        });
        assert_eq!(are_taken, [true, false]);
    }
}
