//! The names and colours of the world's axes.

use madake_world::Colour;

pub(crate) const COLOURS: [Colour; 3] =
    [[0.95, 0.35, 0.4, 1.0], [0.4, 0.82, 0.45, 1.0], [0.35, 0.6, 1.0, 1.0]];

/// The name of each axis's positive direction.
pub(crate) fn names(has_patient: bool) -> [&'static str; 3] {
    if has_patient { ["Left", "Superior", "Anterior"] } else { ["X", "Y", "Z"] }
}

/// The letters of each axis's positive and negative direction.
pub(crate) fn letters(has_patient: bool) -> [[&'static str; 2]; 3] {
    if has_patient {
        [["L", "R"], ["S", "I"], ["A", "P"]]
    } else {
        [["X", ""], ["Y", ""], ["Z", ""]]
    }
}
