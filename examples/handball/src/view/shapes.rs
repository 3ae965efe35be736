//! Builds the meshes that are surfaces of revolution, and places parts in the scene.

use crate::court::{HAND_RADIUS, HAND_THICKNESS};
use madake_object::{Colour, Context, Motion, Part, Pose, Shape};
use std::f32::consts::TAU;

pub(super) fn place_part(
    context: &mut Context,
    part: Part,
    shape: Shape,
    colour: Colour,
    pose: Pose,
) {
    context.set_shape(part, shape);
    context.set_colour(part, colour);
    context.set_motion(part, Motion::still(pose));
}

/// Builds a surface of revolution about Z. `outline` maps an angle from 0 to 2π to a radius and a
/// depth on a closed profile.
pub(super) fn lathe(outline: impl Fn(f32) -> [f32; 2]) -> Shape {
    const STEPS: u32 = 32;
    let angle = |step: u32| (step % STEPS) as f32 * TAU / STEPS as f32;
    let vertex = |nth: u32| {
        let [radius, depth] = outline(angle(nth / STEPS));
        [radius * angle(nth).cos(), radius * angle(nth).sin(), depth]
    };
    let square = |here: u32| {
        let beside = here - here % STEPS + (here + 1) % STEPS;
        let [beyond, across] = [here, beside].map(|index| (index + STEPS) % (STEPS * STEPS));
        [[here, beside, beyond], [beside, across, beyond]]
    };
    let all = 0..STEPS * STEPS;
    Shape::Mesh {
        positions: all.clone().map(vertex).collect(),
        triangles: all.flat_map(square).collect(),
    }
}

/// Builds a hand: a flattened ellipsoid whose short axis is Z.
pub(super) fn hand_shape() -> Shape {
    let [radius, depth] = [HAND_RADIUS, HAND_THICKNESS / 2.0].map(|metres| metres as f32);
    // The profile reaches the axis early and stays there, so the segment that closes it has no
    // area.
    let latitude = |angle: f32| (angle * 0.52).min(TAU / 2.0);
    lathe(|angle| [radius * latitude(angle).sin().max(0.0), -depth * latitude(angle).cos()])
}
