//! Every entry of a cell, and a summary by which two tables find where they differ.

use crate::entry::DirectoryEntry;
use madake_module::Result;
use madake_world::cells::Cell;
use madake_world::directory::{Event, ObjectId};
use serde::Serialize;
use siphasher::sip::SipHasher13;
use std::collections::BTreeMap;

/// Tombstones count too.
const MAX_ENTRIES: usize = 250_000;
const MAX_BYTES: usize = 512 << 20;
const BUCKETS: usize = 64;

/// A hash that is the same in every build. It need not resist attack: members trust each other's word.
pub(crate) fn stable_hash(value: &impl Serialize) -> u64 {
    SipHasher13::new().hash(&madake_kit::encoded(value))
}

fn bucket(id: ObjectId) -> usize {
    (id.0 % BUCKETS as u64) as usize
}

/// Whether only those who saw it go need know. Otherwise a cell would hold all who ever passed.
fn is_departed_personal(cell: Cell, entry: &DirectoryEntry) -> bool {
    entry.is_personal && entry.has_left(cell)
}

/// All that tells two entries for one id apart; and the same but for an avatar's saved state.
fn entry_hashes(cell: Cell, id: ObjectId, entry: &DirectoryEntry) -> [u64; 2] {
    let DirectoryEntry { removed, claim, relocation, is_personal, .. } = entry;
    let with = |version| stable_hash(&(id, removed, entry.edition(), claim, version, relocation));
    if is_departed_personal(cell, entry) {
        [0; 2]
    } else if *is_personal {
        [entry.version(), None].map(with)
    } else {
        [with(entry.version()); 2]
    }
}

pub(crate) struct EntryTable {
    pub(crate) cell: Cell,
    entries: BTreeMap<ObjectId, DirectoryEntry>,
    /// For each bucket of ids, a fingerprint of its entries.
    bucket_hashes: [u64; BUCKETS],
    root_hash: u64,
    bytes: usize,
}

impl EntryTable {
    pub(crate) fn new(cell: Cell) -> Self {
        Self { cell, entries: BTreeMap::new(), bucket_hashes: [0; BUCKETS], root_hash: 0, bytes: 0 }
    }

    /// Merges a change in, and tells what it changed.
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
        let (old_sizes, [old_bucket_hash, old_root_hash]) = self
            .get(id)
            .map(|it| (it.sizes(), entry_hashes(self.cell, id, it)))
            .unwrap_or_default();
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
        let (was_live, claim, version) = (entry.is_live(), entry.claim, entry.version());
        let edition = entry.edition();
        entry.merge(change);
        if entry.has_left(self.cell) {
            *entry = entry.forwarding_stub();
        }
        let [bucket_hash, root_hash] = entry_hashes(self.cell, id, entry);
        self.bucket_hashes[bucket(id)] ^= old_bucket_hash ^ bucket_hash;
        self.root_hash ^= old_root_hash ^ root_hash;
        self.bytes =
            self.bytes + entry.sizes().iter().sum::<usize>() - old_sizes.iter().sum::<usize>();
        match (was_live, entry.is_live()) {
            (false, false) => {}
            (false, true) => events.push(Event::Added(id)),
            (true, false) => events.push(Event::Removed(id)),
            (true, true) => {
                events.extend((entry.edition() != edition).then_some(Event::Upgraded(id)));
                // State first, so that an heir carries on from its predecessor's last.
                events.extend((entry.version() != version).then_some(Event::Saved(id)));
                events.extend((entry.claim != claim).then_some(Event::Claimed(id)));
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

    /// One fingerprint of it all. It leaves out avatars' states: in a crowd, some are always on their way.
    pub(crate) fn root_hash(&self) -> u64 {
        self.root_hash
    }

    /// The entries, from `first` on, that the table with `summary` may lack. Nobody lacks a listed
    /// object that has never been touched.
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

    /// All that a participant who has only the bundle lacks.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (ObjectId, &DirectoryEntry)> {
        self.changes_for(&[], ObjectId(0))
    }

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
