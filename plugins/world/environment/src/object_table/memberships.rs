//! Says which objects are in which [groups](crate::groups).

use super::ObjectTable;
use madake_world::{directory::ObjectId, editing::Membership};
use std::collections::BTreeSet;

impl ObjectTable {
    pub(crate) fn has_groups(&self) -> bool {
        !self.memberships.is_empty()
    }

    /// The memberships of the objects that are here. A mark may outlast its object.
    fn present_memberships(&self) -> impl Iterator<Item = &Membership> {
        self.memberships.values().filter(|membership| self.instance(membership.object).is_ok())
    }

    pub(crate) fn memberships(&self) -> Vec<Membership> {
        let mut all = Vec::from_iter(self.present_memberships().cloned());
        all.sort_by_key(|membership| membership.object);
        all
    }

    pub(crate) fn group_of(&self, id: ObjectId) -> Option<&str> {
        let found = self.present_memberships().find(|membership| membership.object == id);
        found.map(|membership| membership.group.as_str())
    }

    /// `objects`, and all that are in a group with any of them. Two groups that were made at the same
    /// time may share a member, and then count as one.
    pub(crate) fn with_groups(&self, objects: &[ObjectId]) -> BTreeSet<ObjectId> {
        let mut all = BTreeSet::from_iter(objects.iter().copied());
        let mut groups = BTreeSet::new();
        loop {
            let mut has_grown = false;
            for Membership { object, group } in self.present_memberships() {
                if all.contains(object) || groups.contains(group) {
                    has_grown |= all.insert(*object) | groups.insert(group);
                }
            }
            if !has_grown {
                return all;
            }
        }
    }

    /// The marks that put any of `objects` in a group.
    pub(crate) fn group_marks_on(&self, objects: &BTreeSet<ObjectId>) -> Vec<ObjectId> {
        let on_them =
            self.memberships.iter().filter(|(_, membership)| objects.contains(&membership.object));
        on_them.map(|(mark, _)| *mark).collect()
    }
}
