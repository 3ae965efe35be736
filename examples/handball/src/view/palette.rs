//! The colours of the ball, the hands and the text.

use crate::game::MAX_PLAYERS;
use madake_object::Colour;

/// The ball's colour as shown to the player who is to hit it.
pub const BLUE: Colour = [0.1, 0.45, 1.0, 1.0];
pub(super) const WHITE: Colour = [0.98, 0.97, 0.93, 1.0];
/// Each seat's colour. None is blue, which is reserved for the ball.
const TEAM: [[f32; 3]; MAX_PLAYERS as usize] = [
    [1.0, 0.45, 0.35],
    [0.35, 0.85, 0.5],
    [0.85, 0.55, 1.0],
    [1.0, 0.7, 0.25],
    [0.3, 0.9, 0.85],
    [1.0, 0.55, 0.78],
    [0.78, 0.9, 0.3],
    [0.8, 0.65, 0.5],
    [0.9, 0.25, 0.45],
    [0.75, 0.78, 0.8],
];
/// The opacity of the hand of a player whose turn it is not.
pub(super) const INACTIVE_OPACITY: f32 = 0.3;

pub(super) fn team_colour(seat: u8, opacity: f32) -> Colour {
    let [red, green, blue] = TEAM[usize::from(seat)];
    [red, green, blue, opacity]
}
