//! Finds out what a merge overwrites, and keeps the work that has lost until its user has decided.

use super::CellReplicas;
use crate::entry::DirectoryEntry;
use madake_world::cells::Cell;
use madake_world::directory::{Edit, LostWork, ObjectCopy, ObjectId, Overwritten};

impl CellReplicas {
    pub(crate) fn take_overwritten(&mut self) -> Vec<Overwritten> {
        std::mem::take(&mut self.overwritten)
    }

    pub(crate) fn set_lost_work(&mut self, id: ObjectId, copies: Vec<ObjectCopy>) {
        if !copies.is_empty() {
            self.edits.lost_work.insert(id, copies);
        } else if self.edits.lost_work.remove(&id).is_none() {
            return;
        }
        self.unkept.insert(id);
    }

    pub(crate) fn lost_work(&self) -> impl Iterator<Item = LostWork> {
        self.edits.lost_work.iter().map(|(id, copies)| LostWork {
            is_removed: !self.is_shared_and_live(*id),
            copies: copies.clone().into(),
        })
    }

    /// Whether an object exists, in range or not, and is not personal.
    pub(super) fn is_shared_and_live(&self, id: ObjectId) -> bool {
        self.latest_entry(id).is_some_and(|(_, entry)| entry.is_live() && !entry.is_personal)
    }

    /// Records the loss of the local user's edit, if merging a peer's `change` is about to cause one.
    pub(super) fn review_edit(&mut self, id: ObjectId, change: &DirectoryEntry) {
        let Some(theirs) = change.saved.as_ref().filter(|_| !change.removed) else { return };
        let Some(edit) = self.local_edit(id) else { return };
        let our_version = self.latest_entry(id).and_then(|(_, entry)| entry.version());
        if Some(theirs.version) <= our_version || theirs.edits.last() == Some(&edit) {
            return;
        }
        self.edits.last_edited_here.remove(&id);
        if !theirs.follows(edit)
            && let Some(copy) = self.copy_of(id)
        {
            self.overwritten.push(Overwritten { copy, is_removed: false, has_unseen_edit: true });
        }
    }

    /// What merging a peer's `tombstone` would overwrite.
    pub(super) fn overwritten_by_removal(
        &self,
        id: ObjectId,
        tombstone: &DirectoryEntry,
    ) -> Option<Overwritten> {
        let was_seen = |edit| tombstone.saved.as_ref().is_some_and(|theirs| theirs.follows(edit));
        let has_unseen_edit = self.local_edit(id).is_some_and(|edit| !was_seen(edit));
        Some(Overwritten { copy: self.copy_of(id)?, is_removed: true, has_unseen_edit })
    }

    /// The edit that ends an object's saved state, if the local user made it.
    fn local_edit(&self, id: ObjectId) -> Option<Edit> {
        if !self.edits.last_edited_here.contains(&id) {
            return None;
        }
        self.latest_entry(id)?.1.saved.as_ref()?.edits.last().copied()
    }

    fn copy_of(&self, id: ObjectId) -> Option<ObjectCopy> {
        let cell = self.known.get(id).map_or(Cell::WHOLE, |known| known.cell());
        self.latest_entry(id)?.1.copy(id, cell)
    }
}
