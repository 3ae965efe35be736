//! Turns entries into the store's records, and back. The store is merged like one more participant.

use super::CellReplicas;
use crate::{entry::DirectoryEntry, kept_entry::KeptEntry};
use madake_module::{Time, abi::RVec};
use madake_world::bundles::Reference;
use madake_world::directory::{Description, ObjectId};
use madake_world::store::{Journal, Record, Update, WorkStatus};
use std::collections::BTreeSet;
use std::time::Duration;

/// Changes wait this long for others to be written with. A change must be on disk within a second,
/// and part of that second may have passed before its object was saved.
const WRITE_DELAY: Duration = Duration::from_millis(100);

impl CellReplicas {
    /// Merges what an earlier run has kept. Time has stood still for its objects since it ended.
    pub(super) fn restore(&mut self, now: Time, journal: Journal) {
        for Record { key, bytes } in journal.records {
            let id = ObjectId(key);
            let kept = postcard::from_bytes::<KeptEntry>(&bytes).ok();
            let Some(mut kept) = kept.filter(|kept| kept.entry.check().is_ok()) else { continue };
            if let Some(saved) = &mut kept.entry.saved {
                saved.time = now - journal.ended.since(saved.time);
            }
            if kept.entry.version() >= self.known.get(id).and_then(|known| known.entry.version()) {
                self.edits.last_edited_here.remove(&id);
                self.edits.last_edited_here.extend(kept.was_last_edited_here.then_some(id));
            }
            if kept.is_unshared {
                self.edits.note_unshared(id);
            }
            if !kept.lost_work.is_empty() {
                self.edits.lost_work.insert(id, kept.lost_work);
            }
            self.known.merge(id, &kept.cells, kept.entry);
            self.unkept.insert(id);
        }
    }

    /// Whether an entry holds something that a user has done, and not only adoptions or clicks.
    pub(super) fn is_work(&self, id: ObjectId, entry: &DirectoryEntry) -> bool {
        !self.is_listed(id)
            || entry.removed
            || entry.edition() > Some((0, 0))
            || entry.lock_changes > 1
            || entry.is_locked() && entry.claim.term.actions > 0
            || entry.saved.as_ref().is_some_and(|saved| !saved.edits.is_empty())
    }

    fn is_listed(&self, id: ObjectId) -> bool {
        (1..=self.listed_count).contains(&id.0)
    }

    /// The update for the store, if one is due. Call this after `handle_time`.
    pub(crate) fn poll_update(&mut self, now: Time) -> Option<Update> {
        if self.next_write.is_none() && !self.unkept.is_empty() {
            self.write_soon(now);
        }
        self.next_write.take_if(|due| *due <= now)?;
        Some(self.take_update(now))
    }

    pub(super) fn write_soon(&mut self, now: Time) {
        if self.is_kept {
            self.next_write.get_or_insert(now + WRITE_DELAY);
        }
    }

    /// The bundles that the objects need, and those that lost work needs.
    pub(crate) fn needed_bundles(&self) -> BTreeSet<&Reference> {
        let live = self.lasting_entries().flat_map(|(_, entry)| &entry.description);
        let lost = self.edits.lost_work.values().flatten().map(|copy| &copy.description);
        live.chain(lost).flat_map(Description::bundles).collect()
    }

    /// All that has changed since the last update.
    pub(crate) fn take_update(&mut self, now: Time) -> Update {
        let mut records = RVec::new();
        for id in std::mem::take(&mut self.unkept) {
            let Some((cells, entry)) = self.latest_entry(id) else { continue };
            let is_work = self.is_work(id, entry);
            let mut kept = KeptEntry {
                cells: cells.into(),
                entry: entry.clone(),
                was_last_edited_here: self.edits.last_edited_here.contains(&id),
                is_unshared: self.edits.is_unshared(id),
                lost_work: self.edits.lost_work.get(&id).cloned().unwrap_or_default(),
            };
            kept.entry
                .description
                .take_if(|description| self.is_listed(id) && description.edition == 0);
            records.push(Record { key: id.0, bytes: madake_kit::encoded(&kept).into() });
            self.has_work |= is_work;
        }
        let is_only_here = self.edits.has_unshared() || !self.edits.lost_work.is_empty();
        let work = match (is_only_here, self.has_work) {
            (true, _) => WorkStatus::Unshared,
            (false, true) => WorkStatus::Shared,
            (false, false) => WorkStatus::Untouched,
        };
        let has_met_peers = std::mem::take(&mut self.has_lost_peer) || self.present.len() > 1;
        Update { now, records, work, has_met_peers }
    }
}
