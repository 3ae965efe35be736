//! What this participant remembers of its user's edits: which nobody else has confirmed, and which
//! have lost to a concurrent edit.

use madake_world::directory::{ObjectCopy, ObjectId};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct LocalEdits {
    /// The objects whose saved state ends with an edit by this user, in this run or an earlier one.
    pub(crate) last_edited_here: BTreeSet<ObjectId>,
    /// The objects that have changed here since they were last put in a handoff.
    unsent: BTreeSet<ObjectId>,
    /// The objects that have been put in a handoff whose receipt has not come.
    unconfirmed: BTreeSet<ObjectId>,
    /// For each object on which work has lost: the copies from which the user can put that back.
    pub(crate) lost_work: BTreeMap<ObjectId, Vec<ObjectCopy>>,
}

impl LocalEdits {
    pub(crate) fn note_unshared(&mut self, id: ObjectId) {
        self.unsent.insert(id);
    }

    pub(crate) fn is_unshared(&self, id: ObjectId) -> bool {
        self.unsent.contains(&id) || self.unconfirmed.contains(&id)
    }

    pub(crate) fn has_unshared(&self) -> bool {
        !self.unsent.is_empty() || !self.unconfirmed.is_empty()
    }

    /// Starts a handoff of the unshared objects that `fits` accepts, and returns them.
    pub(crate) fn begin_handoff(
        &mut self,
        mut fits: impl FnMut(ObjectId) -> bool,
    ) -> BTreeSet<ObjectId> {
        self.unsent.append(&mut self.unconfirmed);
        self.unconfirmed = self.unsent.extract_if(.., |id| fits(*id)).collect();
        self.unconfirmed.clone()
    }

    /// Ends a handoff that has got its receipt, and returns the objects that it held.
    pub(crate) fn confirm_handoff(&mut self) -> BTreeSet<ObjectId> {
        std::mem::take(&mut self.unconfirmed)
    }
}
