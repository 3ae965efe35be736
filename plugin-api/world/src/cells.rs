//! Spatial partitioning for interest management: the grid of cells that divides a large world. A
//! small session is the single cell [`Cell::WHOLE`].

use abi_stable::StableAbi;
use serde::{Deserialize, Serialize};
use std::str::FromStr;

/// The bits of a cell's number for each coordinate within its tile of 32 by 32 cells. These are the
/// lowest bits, so they differ for all the cells of a tile.
const TILE_BITS: u32 = 5;
/// The bits of a cell's number for each coordinate of its tile.
const TILE_NUMBER_BITS: u32 = 20;
/// The largest cell coordinate. Coordinates are clamped to it, so the outermost cells reach to
/// infinity.
const MAX_COORDINATE: i32 = (1 << (TILE_BITS + TILE_NUMBER_BITS - 1)) - 1;
/// The number of the first grid cell. Lower numbers are reserved, and 0 is [`Cell::WHOLE`].
const FIRST_GRID_NUMBER: u64 = 1 << (2 * TILE_BITS);
/// How many numbers the grid's cells take. The channels of a higher number could be anybody's.
const GRID_CELLS: u64 = 1 << (2 * (TILE_BITS + TILE_NUMBER_BITS));
/// How far an object must be outside its cell before it changes cell, in cell widths.
const HYSTERESIS: f64 = 0.125;

/// One cell of the grid: a square column of space, unbounded in Y, which has its own channels.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Cell(pub(crate) u64);

impl Cell {
    /// The single cell of a session that has no grid.
    pub const WHOLE: Self = Self(0);

    /// Returns the cell with these grid coordinates along X and Z. Cell `[0, 0]` begins at the
    /// origin.
    pub fn at(coordinates: [i32; 2]) -> Self {
        let [(tile_x, x), (tile_z, z)] = coordinates.map(|coordinate| {
            let coordinate = coordinate.clamp(-MAX_COORDINATE, MAX_COORDINATE);
            let tile = coordinate >> TILE_BITS;
            // Zigzag encoding gives tiles near the origin small numbers, which are short on the wire.
            let zigzag_tile = tile << 1 ^ tile >> 31;
            let within_tile = coordinate - (tile << TILE_BITS);
            (zigzag_tile as u64, within_tile as u64)
        });
        let tile = tile_x << TILE_NUMBER_BITS | tile_z;
        Self(FIRST_GRID_NUMBER + ((tile << TILE_BITS | x) << TILE_BITS | z))
    }

    /// The cell's grid coordinates along X and Z, or `None` for [`WHOLE`](Self::WHOLE) and for
    /// any other number that is no cell of the grid.
    pub fn coordinates(self) -> Option<[i32; 2]> {
        let number = self.0.checked_sub(FIRST_GRID_NUMBER).filter(|number| *number < GRID_CELLS)?;
        let bits = |from: u32, count: u32| (number >> from & ((1 << count) - 1)) as i32;
        Some([1, 0].map(|nth| {
            let tile = bits(2 * TILE_BITS + nth * TILE_NUMBER_BITS, TILE_NUMBER_BITS);
            (tile >> 1 ^ -(tile & 1)) << TILE_BITS | bits(nth * TILE_BITS, TILE_BITS)
        }))
    }

    /// Iterates over the cells that touch this cell, and then this cell itself.
    pub fn neighbourhood(self) -> impl Iterator<Item = Self> {
        let around = |[x, z]: [i32; 2]| (0..9).map(move |nth| [x + nth / 3 - 1, z + nth % 3 - 1]);
        let others = self.coordinates().into_iter().flat_map(around).map(Self::at);
        others.filter(move |other| *other != self).chain([self])
    }
}

/// The grid that divides a large world into cells. It parses from the width of a cell in metres.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Grid(f64);

impl Grid {
    /// Creates a grid of cells `metres` wide. Returns `None` unless that is from a centimetre to
    /// 10,000 km.
    pub fn new(metres: f64) -> Option<Self> {
        (0.01..=1e7).contains(&metres).then_some(Self(metres))
    }

    /// The width of a cell, in metres.
    pub fn metres(self) -> f64 {
        self.0
    }

    /// The cell that contains a point of the world.
    pub fn cell_at(self, [x, _, z]: [f64; 3]) -> Cell {
        Cell::at([x, z].map(|metres| (metres / self.0).floor() as i32))
    }

    /// The horizontal distance from a point to the nearest point of `cell`, in cell widths.
    pub fn distance(self, cell: Cell, [x, _, z]: [f64; 3]) -> f64 {
        let Some([column, row]) = cell.coordinates() else { return 0.0 };
        let outside =
            |at: f64, nth: i32| ((at / self.0 - f64::from(nth) - 0.5).abs() - 0.5).max(0.0);
        outside(x, column).hypot(outside(z, row))
    }

    /// Returns the cell of an object that was in `cell` and has moved to `position`. Hysteresis
    /// keeps an object that hovers at a border from changing cell repeatedly.
    pub fn follow(self, cell: Cell, position: [f64; 3]) -> Cell {
        if self.distance(cell, position) > HYSTERESIS { self.cell_at(position) } else { cell }
    }
}

impl FromStr for Grid {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let grid = text.strip_suffix('m').unwrap_or(text).parse().ok().and_then(Self::new);
        grid.ok_or("give a width in metres, from 0.01 to 10000000")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cell_has_a_number_of_its_own() {
        let some = [-MAX_COORDINATE, -33, -32, -1, 0, 1, 31, 32, 70_000, MAX_COORDINATE];
        for coordinates in some.into_iter().flat_map(|x| some.map(|z| [x, z])) {
            assert_eq!(Cell::at(coordinates).coordinates(), Some(coordinates));
        }
        assert_eq!(Cell::at([0, 0]).neighbourhood().count(), 9);
        assert_eq!(Vec::from_iter(Cell::WHOLE.neighbourhood()), [Cell::WHOLE]);
    }

    #[test]
    fn hysteresis_keeps_an_object_near_a_border_in_its_cell() {
        let grid = Grid(10.0);
        let mut cell = Cell::at([0, -1]);
        let columns = [9.0, 11.0, 9.0, 11.5, 9.0, 8.5, 1e300].map(|x| {
            cell = grid.follow(cell, [x, 500.0, -5.0]);
            cell.coordinates().unwrap()[0]
        });
        assert_eq!(columns, [0, 0, 0, 1, 1, 0, MAX_COORDINATE]);
    }

    #[test]
    fn a_number_outside_the_grid_has_no_coordinates() {
        for number in [0, FIRST_GRID_NUMBER - 1, FIRST_GRID_NUMBER + GRID_CELLS, 1 << 62, u64::MAX]
        {
            assert_eq!(Cell(number).coordinates(), None);
        }
    }

    #[test]
    fn a_cell_is_from_a_centimetre_to_10_000_km_wide() {
        let are_taken = ["0.0099", "0.01m", "10000000", "10000001", "NaN"]
            .map(|text| text.parse::<Grid>().is_ok());
        assert_eq!(are_taken, [false, true, true, false, false]);
    }
}
