//! In a world with cells: which of them this participant takes, and how closely.

use crate::{cast::Cast, stage::Stage};
use madake_module::{Result, Time};
use madake_world::cells::{Cell, Grid};
use madake_world::{Fidelity, channels::ChannelId};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How often our objects are looked at, to see whether they have crossed a border.
const REVIEW: Duration = Duration::from_millis(250);
/// In cells' widths: within these a cell is taken at these fidelities, and beyond them at the lowest.
const REACHES: [(f64, Fidelity); 2] = [(0.25, Fidelity::High), (0.5, Fidelity::Medium)];
/// It keeps a fidelity until it is this much further off.
const HYSTERESIS: f64 = 0.125;

pub(crate) struct Interest {
    grid: Grid,
    pub(crate) focus: [f64; 3],
    home: Cell,
    taken: BTreeMap<Cell, Fidelity>,
    next_review: Time,
}

impl Interest {
    pub(crate) fn new(grid: Grid, focus: [f64; 3], now: Time) -> Self {
        Self { grid, focus, home: grid.cell_at(focus), taken: BTreeMap::new(), next_review: now }
    }

    /// Returns when to call again.
    pub(crate) fn update(&mut self, stage: &mut Stage, cast: &mut Cast) -> Result<Time> {
        let (now, home) = (stage.host.now(), self.grid.follow(self.home, self.focus));
        if home != std::mem::replace(&mut self.home, home) || now >= self.next_review {
            self.next_review = now + REVIEW;
            self.review(stage, cast)?;
        }
        Ok(self.next_review)
    }

    fn review(&mut self, stage: &mut Stage, cast: &mut Cast) -> Result<()> {
        let owned = cast.follow_owned(stage, self.grid)?;
        let bound = owned.iter().filter(|it| it.is_bound).map(|it| it.cell);
        let range = self.home.neighbourhood().chain(bound);
        let taken = BTreeMap::from_iter(range.map(|cell| (cell, self.fidelity_of(cell))));
        if !taken.keys().eq(self.taken.keys()) {
            // What goes out of range stays as it is saved now.
            cast.save_all(stage)?;
            stage.directory.set_range(Vec::from_iter(taken.keys().copied()).as_slice().into())?;
        }
        if taken != self.taken {
            stage.traffic.set_cells(taken.clone())?;
            self.taken = taken;
        }
        // Whoever sees an object must know that its owner is there.
        let places = owned.iter().map(|it| it.cell).filter(|it| self.taken.contains_key(it));
        let places = BTreeSet::from_iter(places.chain([self.home]));
        let channels = places.into_iter().map(|cell| ChannelId::objects(cell, Fidelity::Low));
        stage.channels.appear_on(Vec::from_iter(channels).as_slice().into())
    }

    fn fidelity_of(&self, cell: Cell) -> Fidelity {
        let (distance, present) = (self.grid.distance(cell, self.focus), self.taken.get(&cell));
        let is_within = |(reach, level): &(f64, Fidelity)| {
            distance < reach + if present >= Some(level) { HYSTERESIS } else { 0.0 }
        };
        REACHES.into_iter().find(is_within).map_or(Fidelity::Low, |(_, level)| level)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_taken_more_closely_as_it_comes_near_and_does_not_flutter() {
        let mut interest = Interest::new(Grid::new(100.0).unwrap(), [0.0; 3], Time::default());
        let levels = [40.0, 55.0, 45.0, 80.0, 70.0, 60.0, 30.0].map(|x| {
            interest.focus = [x, 0.0, 50.0];
            let level = interest.fidelity_of(Cell::at([1, 0]));
            interest.taken.insert(Cell::at([1, 0]), level);
            level as u8
        });
        assert_eq!(levels, [0, 1, 1, 2, 2, 1, 0]);
    }
}
