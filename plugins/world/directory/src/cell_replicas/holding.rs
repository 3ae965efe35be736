//! Which cells are held: those in range, and those retained for others.

use super::{CellReplicas, HeldCell, MIN_RETENTION};
use crate::replica::Replica;
use madake_module::{Result, Time};
use madake_world::cells::Cell;
use std::collections::BTreeSet;
use std::time::Duration;
use tracing::debug;

/// When a cell comes into range, how long to wait for a participant that has its present state.
const CELL_JOIN_TIMEOUT: Duration = Duration::from_millis(1200);
/// With more retained cells than this, the oldest are dropped, starting with those that no user has
/// edited.
const MAX_RETAINED_CELLS: usize = 256;
/// With this many cells held, no peer's message makes us hold another, since each may cost a
/// socket. It leaves room for a handoff, which may be worth more than the cells that we retain.
const MAX_HELD_CELLS: usize = 2 * MAX_RETAINED_CELLS;
/// This often, some cells with users' work that we no longer hold are retained again. The participant
/// who took them on may have crashed since.
const REVISIT_INTERVAL: Duration = Duration::from_secs(30);
const CELLS_PER_REVISIT: usize = 4;

impl CellReplicas {
    /// Sets the cells that are in range. Any other cell that we hold becomes retained.
    pub(crate) fn set_range(&mut self, now: Time, cells: &[Cell]) -> Result<()> {
        if self.grid.is_none() {
            return Ok(());
        }
        let range = BTreeSet::from_iter(cells.iter().copied());
        for &cell in &range {
            if self.held.get(&cell).is_none_or(|held| held.left_range_at.is_some()) {
                debug!(cell = ?cell.coordinates().unwrap_or_default(), "a cell came into range");
            }
            self.hold_cell(now, cell, None)?;
        }
        for cell in Vec::from_iter(self.cells()) {
            let Some(HeldCell { replica, left_range_at }) = self.held.get_mut(&cell) else {
                continue;
            };
            match (range.contains(&cell), *left_range_at) {
                (true, Some(_)) => {
                    replica.enter_range();
                    *left_range_at = None;
                }
                (false, None) => {
                    debug!(cell = ?cell.coordinates().unwrap_or_default(), "a cell went out of range, so its objects and participants are no longer seen");
                    replica.leave_range(now);
                    *left_range_at = Some(now);
                }
                _ => continue,
            }
            self.update_visibility_in(cell);
        }
        Ok(())
    }

    pub(super) fn has_room_for(&self, cell: Cell) -> bool {
        self.held.len() < MAX_HELD_CELLS || self.held.contains_key(&cell)
    }

    /// Creates a cell's replica, unless the cell is held already.
    pub(super) fn hold_cell(
        &mut self,
        now: Time,
        cell: Cell,
        left_range_at: Option<Time>,
    ) -> Result<()> {
        if self.held.contains_key(&cell) {
            return Ok(());
        }
        let join_timeout = self.first_join_timeout.unwrap_or(CELL_JOIN_TIMEOUT);
        let mut replica = Replica::new(self.me, cell, self.present.clone(), now, join_timeout);
        replica.set_rights(now, &self.rights);
        self.held.insert(cell, HeldCell { replica, left_range_at });
        for (id, entry) in self.known.in_cell(cell) {
            self.merge(now, cell, id, entry)?;
        }
        Ok(())
    }

    /// Makes sure that a cell is held before an entry is put in it. A cell that is in range stays
    /// so, and any other starts its retention anew.
    pub(super) fn retain_cell(&mut self, now: Time, cell: Cell) -> Result<()> {
        if self.held.get(&cell).is_some_and(|held| held.left_range_at.is_none()) {
            return Ok(());
        }
        self.hold_cell(now, cell, Some(now))?;
        if let Some(HeldCell { replica, left_range_at }) = self.held.get_mut(&cell) {
            replica.leave_range(now);
            *left_range_at = Some(now);
        }
        Ok(())
    }

    /// Drops the retained cells that another participant has, that hold nothing lasting, or that
    /// are too many.
    pub(super) fn release_cells(&mut self, now: Time) {
        let far = self.held.iter().filter_map(|(cell, held)| Some((held.left_range_at?, *cell)));
        let mut far =
            Vec::from_iter(far.filter(|(left_range_at, _)| now >= *left_range_at + MIN_RETENTION));
        let excess = far.len().saturating_sub(MAX_RETAINED_CELLS);
        if excess > 0 {
            far.sort_by_cached_key(|(left_range_at, cell)| {
                (self.held[cell].replica.table().has_user_edits(), *left_range_at)
            });
        }
        for (nth, (_, cell)) in far.into_iter().enumerate() {
            let replica = &self.held[&cell].replica;
            let is_needless = nth < excess
                || replica.is_held_by_another()
                || !replica.table().has_lasting_changes();
            if is_needless && replica.table().live().all(|id| self.entry(id).is_none()) {
                for id in replica.table().live() {
                    self.locations.remove(&id);
                }
                if nth < excess {
                    debug!(cell = ?cell.coordinates().unwrap_or_default(), "dropped a cell because too many are retained");
                }
                self.held.remove(&cell);
            }
        }
    }

    /// Retains the cells with users' work that earlier runs have kept, as far as there is room.
    pub(super) fn retain_kept_cells(&mut self, now: Time) -> Result<()> {
        self.revisit_cells(now, MAX_RETAINED_CELLS)
    }

    pub(super) fn handle_revisit_time(&mut self, now: Time) {
        if self.next_revisit.is_some_and(|due| due <= now) {
            // Retaining a cell fails only if its entries are past a limit.
            let _ = self.revisit_cells(now, CELLS_PER_REVISIT);
        }
    }

    /// Retains up to `count` of the cells that have users' work and are not held, taking them in turn.
    fn revisit_cells(&mut self, now: Time, count: usize) -> Result<()> {
        self.next_revisit = Some(now + REVISIT_INTERVAL);
        let work = self.known.iter().filter(|(id, known)| self.is_work(*id, &known.entry));
        let cells = BTreeSet::from_iter(work.flat_map(|(_, known)| known.cells.iter().copied()));
        // A peer may have said that an object has moved to a number that is no cell of the grid.
        let is_wanted = |cell: &Cell| cell.coordinates().is_some() && !self.held.contains_key(cell);
        let mut cells = Vec::from_iter(cells.into_iter().filter(is_wanted));
        let visited = cells.partition_point(|cell| *cell <= self.last_revisited);
        cells.rotate_left(visited);
        for cell in cells.into_iter().take(count) {
            self.last_revisited = cell;
            self.retain_cell(now, cell)?;
        }
        Ok(())
    }
}
