//! Draws the chart: a grey board with the ring, a pad for each answer, and a bar to measure.

use crate::eye_test::{BAR_LENGTH, LandoltC};
use crate::staircase::DIRECTIONS;
use madake_object::{Align, Colour, Context, Motion, Part, Pose, Shape};
use std::f32::consts::TAU;

const RING: Part = Part(1);
const BAR: Part = Part(2);
const STATUS: Part = Part(3);
const VIEW: Part = Part(4);
const HANDLE: Part = Part(5);
const FIRST_PAD: u32 = 10;

/// The board's brightness, in linear light. The viewer compresses what is much brighter.
const BOARD_LUMINANCE: f64 = 0.5;
const INK: Colour = [0.15, 0.17, 0.2, 1.0];
const PAD_COLOUR: Colour = [0.25, 0.45, 0.75, 1.0];
const BOARD_SIZE: [f32; 2] = [0.3, 0.36];
/// The pads' distance from the ring's centre, in metres.
const PAD_DISTANCE: f64 = 0.115;
/// How far everything lies above the board, in metres. From higher, the ring would cast a shadow.
const LIFT: f64 = 0.0001;
/// The gap of the ring's mesh, in metres. A part's scale has limits, and with this every ring is within them.
const MESH_GAP: f32 = 0.001;
const RING_SEGMENTS: u32 = 64;

/// The direction that a part stands for, if it is a pad.
pub(crate) fn direction_of(part: Part) -> Option<u8> {
    u8::try_from(part.0.checked_sub(FIRST_PAD)?).ok().filter(|direction| *direction < DIRECTIONS)
}

fn grey(luminance: f64) -> Colour {
    let srgb = if luminance < 0.003_130_8 {
        12.92 * luminance
    } else {
        1.055 * luminance.powf(1.0 / 2.4) - 0.055
    };
    [srgb as f32, srgb as f32, srgb as f32, 1.0]
}

fn angle_of(direction: u8) -> f64 {
    f64::from(direction) * std::f64::consts::TAU / f64::from(DIRECTIONS)
}

fn rectangle([width, height]: [f32; 2]) -> Shape {
    let corners = [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]];
    Shape::Mesh {
        positions: corners.map(|[x, y]| [x * width, y * height, 0.0]).into(),
        triangles: vec![[0, 1, 2], [0, 2, 3]],
    }
}

/// A Landolt C whose gap faces +X. The gap's edges are parallel, as ISO 8596 has them.
fn landolt_c() -> Shape {
    let mut positions = Vec::new();
    let mut triangles = Vec::new();
    for segment in 0..=RING_SEGMENTS {
        for radius in [1.5_f32, 2.5] {
            let edge = (0.5 / radius).asin();
            let (sin, cos) =
                (edge + (TAU - 2.0 * edge) * segment as f32 / RING_SEGMENTS as f32).sin_cos();
            positions.push([MESH_GAP * radius * cos, MESH_GAP * radius * sin, 0.0]);
        }
    }
    for inner in (0..RING_SEGMENTS).map(|segment| 2 * segment) {
        triangles.extend([[inner, inner + 1, inner + 3], [inner, inner + 3, inner + 2]]);
    }
    Shape::Mesh { positions, triangles }
}

fn put(context: &mut Context, part: Part, shape: Shape, colour: Colour, pose: Pose) {
    context.set_shape(part, shape);
    context.set_colour(part, colour);
    context.set_motion(part, Motion::still(pose));
}

pub(crate) fn build(context: &mut Context) {
    context.set_shape(Part::BODY, rectangle(BOARD_SIZE));
    context.set_colour(Part::BODY, grey(BOARD_LUMINANCE));
    put(context, BAR, rectangle([BAR_LENGTH as f32, 0.004]), INK, Pose::at([0.0, -0.16, LIFT]));
    for direction in 0..DIRECTIONS {
        let positions = vec![[0.02, 0.0, 0.0], [-0.012, 0.02, 0.0], [-0.012, -0.02, 0.0]];
        let pose = Pose::default().turned([0.0, 0.0, angle_of(direction)]).then(Pose::at([
            PAD_DISTANCE,
            0.0,
            LIFT,
        ]));
        let arrow = Shape::Mesh { positions, triangles: vec![[0, 1, 2]] };
        put(context, Part(FIRST_PAD + u32::from(direction)), arrow, PAD_COLOUR, pose);
    }
    context.set_shape(VIEW, Shape::Viewpoint { radius: 0.2 });
    // With a handle, a click neither moves the chart nor selects it, which would draw over the ring.
    context.set_motion(HANDLE, Motion::default());
    context.set_handle(HANDLE);
}

pub(crate) fn show(context: &mut Context, ring: Option<LandoltC>, status: &str) {
    let text = Shape::Text { text: status.into(), height: 0.013, align: Align::Centre };
    put(context, STATUS, text, INK, Pose::at([0.0, 0.16, LIFT]));
    let Some(LandoltC { gap, direction, contrast }) = ring else { return context.remove(RING) };
    let pose = Pose::at([0.0, 0.0, LIFT]).turned([0.0, 0.0, angle_of(direction)]);
    context.set_shape(RING, landolt_c());
    context.set_colour(RING, grey(BOARD_LUMINANCE * (1.0 - contrast)));
    context.set_motion(RING, Motion { scale: gap / f64::from(MESH_GAP), ..Motion::still(pose) });
}
