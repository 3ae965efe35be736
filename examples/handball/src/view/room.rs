//! Draws the floor, the walls and the bricks. The ceiling is left out, to let the light in.

use super::shapes::{lathe, place_part};
use crate::court::{BRICK_SIZE, Bricks, HALF_WIDTH};
use madake_object::{Colour, Context, Motion, Part, Pose, Shape};
use std::time::Duration;

const SPLASH: Part = Part(99);
const FIRST_BRICK: u32 = 100;
const FIRST_FIXTURE: u32 = 200;

const YELLOW: Colour = [1.0, 0.82, 0.1, 1.0];
const TILES: [Colour; 2] = [[0.82, 0.8, 0.75, 1.0], [0.6, 0.62, 0.64, 1.0]];
const WALL: Colour = [0.2, 0.23, 0.3, 1.0];
const GLASS: Colour = [0.2, 0.23, 0.3, 0.6];
const BOARD: Colour = [0.09, 0.11, 0.14, 1.0];
const ROWS: [Colour; 8] = [
    [0.93, 0.22, 0.3, 1.0],
    [0.98, 0.42, 0.2, 1.0],
    [0.99, 0.63, 0.16, 1.0],
    [0.78, 0.8, 0.2, 1.0],
    [0.35, 0.78, 0.35, 1.0],
    [0.15, 0.76, 0.68, 1.0],
    [0.6, 0.45, 0.92, 1.0],
    [0.88, 0.38, 0.78, 1.0],
];
pub(super) const BOARD_LEFT: f64 = HALF_WIDTH + 0.1;
pub(super) const BOARD_WIDTH: f64 = 1.0;
pub(super) const WALL_THICKNESS: f64 = 0.04;
const BRICK_GAP: f64 = 0.012;

fn cuboid(size: [f64; 3]) -> Shape {
    Shape::Cuboid { size: size.map(|edge| edge as f32) }
}

pub(super) fn build(context: &mut Context) {
    let mut fixtures = Vec::new();
    let mut add = |shape, colour, pose| fixtures.push((shape, colour, pose));
    let side = 2.0 * HALF_WIDTH;
    let outside = HALF_WIDTH + WALL_THICKNESS / 2.0;
    for (column, row) in (0..8u8).flat_map(|column| (0..8u8).map(move |row| (column, row))) {
        let [x, z] = [column, row].map(|nth| (f64::from(nth) - 3.5) * side / 8.0);
        let colour = TILES[usize::from(column + row) % 2];
        add(cuboid([side / 8.0, WALL_THICKNESS, side / 8.0]), colour, Pose::at([x, -outside, z]));
    }
    add(cuboid([side, side, WALL_THICKNESS]), WALL, Pose::at([0.0, 0.0, -outside]));
    add(cuboid([WALL_THICKNESS, side, side]), WALL, Pose::at([outside, 0.0, 0.0]));
    add(cuboid([WALL_THICKNESS, side, side]), GLASS, Pose::at([-outside, 0.0, 0.0]));
    add(
        cuboid([BOARD_WIDTH, side, WALL_THICKNESS]),
        BOARD,
        Pose::at([BOARD_LEFT + BOARD_WIDTH / 2.0, 0.0, HALF_WIDTH]),
    );

    // The yellow wall is nearly transparent, because the players look in through it.
    add(cuboid([side, side, 0.002]), [1.0, 0.85, 0.2, 0.008], Pose::at([0.0, 0.0, HALF_WIDTH]));
    for edge in [-outside, outside] {
        add(
            cuboid([side + 2.0 * WALL_THICKNESS, WALL_THICKNESS, WALL_THICKNESS]),
            YELLOW,
            Pose::at([0.0, edge, outside]),
        );
        add(cuboid([WALL_THICKNESS, side, WALL_THICKNESS]), YELLOW, Pose::at([edge, 0.0, outside]));
    }
    let viewpoint =
        Pose::at([0.45, -0.06, 0.6]).turned([-0.12, 0.0, 0.0]).turned([0.0, -0.07, 0.0]);
    add(Shape::Viewpoint { radius: 1.3 }, WALL, viewpoint);
    for (part, (shape, colour, pose)) in (FIRST_FIXTURE..).map(Part).zip(fixtures) {
        place_part(context, part, shape, colour, pose);
    }
}

/// Creates the bricks that are only in `new`, and makes the bricks that are only in `old` tumble
/// and shrink away.
pub(super) fn show_bricks(context: &mut Context, old: Bricks, new: Bricks) {
    let place = |brick| (Part(FIRST_BRICK + brick), Pose::at(Bricks::centre(brick)));
    for brick in Bricks(new.0 & !old.0).standing() {
        let (part, pose) = place(brick);
        place_part(
            context,
            part,
            cuboid(BRICK_SIZE.map(|edge| edge - BRICK_GAP)),
            ROWS[brick as usize / 8],
            pose,
        );
    }
    for brick in Bricks(old.0 & !new.0).standing() {
        let (part, pose) = place(brick);
        let spin = [7.0, f64::from(brick % 5) - 2.0, f64::from(brick % 7) - 3.0];
        let tumble = Motion { velocity: [0.0, 0.3, 0.7], spin, ..vanishing(context, pose, 1.0) };
        context.set_motion(part, tumble);
    }
}

/// Shows a shrinking ring where a ball has hit the yellow wall.
pub(super) fn splash(context: &mut Context, [x, y, _]: [f64; 3]) {
    context.set_shape(SPLASH, lathe(|angle| [0.1 + 0.012 * angle.cos(), 0.004 * angle.sin()]));
    context.set_colour(SPLASH, YELLOW);
    context.set_motion(SPLASH, vanishing(context, Pose::at([x, y, HALF_WIDTH]), 4.0));
}

/// Returns a motion that shrinks a part from `scale` until, after two seconds, it is too small to
/// see.
fn vanishing(context: &Context, pose: Pose, scale: f64) -> Motion {
    let since = context.now();
    let until = context.now() + Duration::from_secs(2);
    Motion { scale, growth: 0.03, since, until, ..Motion::still(pose) }
}
