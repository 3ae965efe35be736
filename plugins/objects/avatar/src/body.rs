//! The avatar's meshes, in metres, sized for a person who looks at something a metre away.

use madake_object::Shape;
use std::f32::consts::{PI, TAU};

/// The number of vertices in each ring of a mesh.
const SEGMENTS: u32 = 32;

/// A surface of revolution about Y. `outline` gives (radius, height) pairs from the top down, and
/// `bend` then moves each vertex.
fn lathe(outline: &[[f32; 2]], bend: impl Fn([f32; 3]) -> [f32; 3]) -> Shape {
    let ring = |&[radius, height]: &[f32; 2]| {
        let angles = (0..SEGMENTS).map(|step| step as f32 * TAU / SEGMENTS as f32);
        angles.map(move |angle| [radius * angle.sin(), height, radius * angle.cos()])
    };
    let quad = |here: u32| {
        let next = here - here % SEGMENTS + (here + 1) % SEGMENTS;
        [[here, here + SEGMENTS, next], [next, here + SEGMENTS, next + SEGMENTS]]
    };
    Shape::Mesh {
        positions: outline.iter().flat_map(ring).map(bend).collect(),
        triangles: (0..(outline.len() as u32 - 1) * SEGMENTS).flat_map(quad).collect(),
    }
}

/// An ellipsoid with these radii if `roundness` is 1. A lower `roundness` makes it more like a box.
fn superellipsoid(centre: [f32; 3], radii: [f32; 3], roundness: f32) -> Shape {
    let angles = (0..=SEGMENTS / 2).map(|step| step as f32 * 2.0 * PI / SEGMENTS as f32);
    let outline = Vec::from_iter(angles.map(|angle| [angle.sin(), angle.cos()]));
    let signed_power = |number: f32| number.abs().powf(roundness).copysign(number);
    lathe(&outline, |point| {
        [0, 1, 2].map(|axis| centre[axis] + radii[axis] * signed_power(point[axis]))
    })
}

pub(crate) fn head() -> Shape {
    superellipsoid([0.0; 3], [0.075, 0.092, 0.085], 0.95)
}

/// The visor, which shows the direction in which the head looks.
pub(crate) fn visor() -> Shape {
    superellipsoid([0.0, 0.012, -0.052], [0.066, 0.027, 0.045], 0.6)
}

pub(crate) fn shoulders() -> Shape {
    superellipsoid([0.0, -0.155, 0.02], [0.13, 0.052, 0.065], 0.75)
}

/// The pointer's stylus. It lies along Y, with its tip at the origin.
pub(crate) fn stylus() -> Shape {
    let (collar, end) = ([0.009, 0.04], [0.004, 0.22]);
    let neck = [0.004, 0.04];
    lathe(&[[0.0, 0.222], end, neck, neck, collar, collar, [0.0, 0.0]], |point| point)
}
