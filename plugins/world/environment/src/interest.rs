//! Interest management for a world with cells: chooses the cells that this participant subscribes
//! to, and the fidelity of each.

use crate::{object_table::ObjectTable, services::Services};
use madake_module::{Result, Time};
use madake_world::cells::{Cell, Grid};
use madake_world::{Fidelity, channels::ChannelId};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How often the subscriptions are recomputed, and owned objects are checked for having crossed a
/// cell border.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// The fidelity for a cell that is nearer than each distance, in cell widths. Cells further away
/// get `Fidelity::Low`.
const FIDELITY_RANGES: [(f64, Fidelity); 2] = [(0.25, Fidelity::High), (0.5, Fidelity::Medium)];
/// How far past its range a cell must be before its fidelity drops, in cell widths.
const HYSTERESIS: f64 = 0.125;

/// The cells around the user, and the fidelity at which each is subscribed.
pub(crate) struct AreaOfInterest {
    grid: Grid,
    /// The user's position in the world, in metres.
    pub(crate) focus: [f64; 3],
    /// The cell that the user is in.
    home: Cell,
    subscribed: BTreeMap<Cell, Fidelity>,
    next_review: Time,
}

impl AreaOfInterest {
    pub(crate) fn new(grid: Grid, focus: [f64; 3], now: Time) -> Self {
        Self {
            grid,
            focus,
            home: grid.cell_at(focus),
            subscribed: BTreeMap::new(),
            next_review: now,
        }
    }

    /// Updates the subscriptions if the user has changed cell or a review is due. Returns when to
    /// call again.
    pub(crate) fn update(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
    ) -> Result<Time> {
        let now = services.host.now();
        let home = self.grid.follow(self.home, self.focus);
        if home != std::mem::replace(&mut self.home, home) || now >= self.next_review {
            self.next_review = now + REVIEW_INTERVAL;
            self.review(services, table)?;
        }
        Ok(self.next_review)
    }

    fn review(&mut self, services: &mut Services, table: &mut ObjectTable) -> Result<()> {
        let owned = table.follow_owned(services, self.grid)?;
        let pinned =
            owned.iter().filter(|object| object.must_stay_in_range).map(|object| object.cell);
        let range = self.home.neighbourhood().chain(pinned);
        let subscribed = BTreeMap::from_iter(range.map(|cell| (cell, self.fidelity_of(cell))));
        if !subscribed.keys().eq(self.subscribed.keys()) {
            // An object that goes out of range stops running here, so its latest state is saved
            // first.
            table.save_all(services)?;
            services
                .directory
                .set_range(Vec::from_iter(subscribed.keys().copied()).as_slice().into())?;
        }
        if subscribed != self.subscribed {
            services.object_channels.set_cells(subscribed.clone())?;
            self.subscribed = subscribed;
        }
        // Be present in each cell where we own an object. Otherwise the peers there would take the
        // object's owner for absent.
        let occupied = owned
            .iter()
            .map(|object| object.cell)
            .filter(|cell| self.subscribed.contains_key(cell));
        let occupied = BTreeSet::from_iter(occupied.chain([self.home]));
        let channels = occupied.into_iter().map(|cell| ChannelId::objects(cell, Fidelity::Low));
        services.channels.appear_on(Vec::from_iter(channels).as_slice().into())
    }

    fn fidelity_of(&self, cell: Cell) -> Fidelity {
        let distance = self.grid.distance(cell, self.focus);
        let current = self.subscribed.get(&cell);
        let is_within = |(reach, level): &(f64, Fidelity)| {
            distance < reach + if current >= Some(level) { HYSTERESIS } else { 0.0 }
        };
        FIDELITY_RANGES.into_iter().find(is_within).map_or(Fidelity::Low, |(_, level)| level)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fidelity_rises_as_a_cell_comes_near_with_hysteresis() {
        let mut interest =
            AreaOfInterest::new(Grid::new(100.0).unwrap(), [0.0; 3], Time::default());
        let levels = [40.0, 55.0, 45.0, 80.0, 70.0, 60.0, 30.0].map(|x| {
            interest.focus = [x, 0.0, 50.0];
            let level = interest.fidelity_of(Cell::at([1, 0]));
            interest.subscribed.insert(Cell::at([1, 0]), level);
            level as u8
        });
        assert_eq!(levels, [0, 1, 1, 2, 2, 1, 0]);
    }
}
