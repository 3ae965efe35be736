//! Turns the replicas' events into consumers' events. Consumers see an object only while it is in
//! range and its state is current, and they see it move between cells without a break.

use super::{CellReplicas, HeldCell, ObjectLocation};
use crate::replica::Replica;
use madake_world::cells::Cell;
use madake_world::directory::{Event, ObjectId};

impl CellReplicas {
    /// Runs `work` on a cell's replica, if we hold the cell, and passes on the replica's events.
    pub(super) fn with_replica<T>(
        &mut self,
        cell: Cell,
        work: impl FnOnce(&mut Replica) -> T,
    ) -> Option<T> {
        let replica = &mut self.held.get_mut(&cell)?.replica;
        let outcome = work(replica);
        while let Some(id) = replica.poll_changed() {
            self.unkept.insert(id);
            if let Some(entry) = replica.table().get(id).filter(|_| self.grid.is_some()) {
                self.known.merge(id, &[cell], entry.clone());
            }
        }
        for event in replica.take_events() {
            match event {
                Event::Joined => self.update_visibility_in(cell),
                Event::Added(id) => {
                    let location = self.locations.entry(id);
                    location.or_insert(ObjectLocation { cell, is_visible: false }).cell = cell;
                    self.update_visibility(id);
                }
                Event::Removed(id) => {
                    if let Some(held) = self.held.get_mut(&cell) {
                        held.replica.stop_running(id);
                    }
                    // An object that has moved on has its location in the new cell already.
                    if let Some(location) = self.locations.get(&id).copied()
                        && location.cell == cell
                    {
                        self.locations.remove(&id);
                        if location.is_visible {
                            self.events.push(event);
                        }
                    }
                }
                Event::Upgraded(id)
                | Event::Claimed(id)
                | Event::Saved(id)
                | Event::Moved(id)
                | Event::LockChanged(id) => {
                    if self.entry(id).is_some() {
                        self.events.push(event);
                    }
                }
            }
        }
        Some(outcome)
    }

    pub(super) fn update_visibility_in(&mut self, cell: Cell) {
        let live = self.held.get(&cell).into_iter().flat_map(|held| held.replica.table().live());
        for id in Vec::from_iter(live) {
            self.update_visibility(id);
        }
    }

    /// Shows an object to consumers or hides it. An object in a cell that has just come into range
    /// stays hidden until we have the cell's present state.
    fn update_visibility(&mut self, id: ObjectId) {
        let Some(location) = self.locations.get_mut(&id) else { return };
        let Some(HeldCell { replica, left_range_at }) = self.held.get(&location.cell) else {
            return;
        };
        let Ok(entry) = replica.entry(id) else { return };
        let is_ours = entry.claim.owner == Some(self.me);
        let is_current =
            replica.has_joined() || location.is_visible || is_ours || self.grid.is_none();
        let is_visible = left_range_at.is_none() && is_current || is_ours && entry.is_personal;
        if location.is_visible != is_visible {
            location.is_visible = is_visible;
            self.events.push(if is_visible { Event::Added(id) } else { Event::Removed(id) });
        }
    }
}
