//! Draws the instructor's board: the breathing waveform, the settings, and the tube's status. It also sets
//! the instructor's controls.

use crate::airway::{Side, Tip};
use crate::breathing::{Breathing, DEPTHS, RATES, waveform};
use crate::mesh::{MeshBuilder, Point, linspace};
use madake_object::{
    Align, Colour, Context, Control, ControlValue, Motion, Part, Pose, Result, Shape,
};
use std::ops::RangeInclusive;

pub(crate) const DISCLAIMER: &str = "A demonstration. Not a medical device.";

const CURSOR: Part = Part(10);
const BOARD: Part = Part(30);
const TRACE: Part = Part(31);
const RATE: Part = Part(32);
const DEPTH: Part = Part(33);
const VENTILATION_TEXT: Part = Part(34);
const POSITION_TEXT: Part = Part(35);
const WARNING: Part = Part(36);
const VIEW: Part = Part(37);

const WHITE: Colour = [0.95, 0.96, 0.98, 1.0];
const GREEN: Colour = [0.3, 0.95, 0.55, 1.0];
const AMBER: Colour = [1.0, 0.72, 0.2, 1.0];
/// The X coordinate of the left edge of the board's contents, in metres.
const LEFT: f64 = 0.195;
const WIDTH: f64 = 0.2;
const FACE_Z: f64 = 0.003;
const BASELINE: f64 = 0.045;
const TRACE_HEIGHT: f64 = 0.06;
/// The Y coordinates of the rate's row and the depth's row, in metres.
const ROWS: [f64; 2] = [0.005, -0.035];

fn place_part(context: &mut Context, part: Part, shape: Shape, colour: Colour, position: [f64; 3]) {
    context.set_shape(part, shape);
    context.set_colour(part, colour);
    context.set_motion(part, Motion::still(Pose::at(position)));
}

fn place_text(context: &mut Context, part: Part, text: &str, height: f32, colour: Colour, y: f64) {
    let shape = Shape::Text { text: text.into(), height, align: Align::Left };
    place_part(context, part, shape, colour, [LEFT, y, FACE_Z]);
}

pub(crate) fn build(context: &mut Context) -> Result<()> {
    let size = [WIDTH as f32 + 0.03, 0.28, 0.004];
    place_part(
        context,
        BOARD,
        Shape::Cuboid { size },
        [0.09, 0.11, 0.14, 1.0],
        [LEFT + WIDTH / 2.0, -0.015, 0.0],
    );
    place_part(
        context,
        CURSOR,
        Shape::Cuboid { size: [0.0015, TRACE_HEIGHT as f32 + 0.01, 0.001] },
        WHITE,
        [0.0; 3],
    );
    place_text(context, WARNING, DISCLAIMER, 0.0125, WHITE, -0.138);

    let phases = Vec::from_iter(linspace(0.0, 0.999, 100).map(|phase| phase as f32));
    let plot = |(phase, fullness): (&f32, f32)| {
        (Point::new(WIDTH * f64::from(*phase), TRACE_HEIGHT * f64::from(fullness), 0.0), 0.0012)
    };
    let mut trace = MeshBuilder::default();
    let path = Vec::from_iter(phases.iter().zip(waveform(context, &phases)?).map(plot));
    trace.add_pipe(&path, 6);
    place_part(context, TRACE, trace.rigid(), GREEN, [LEFT, BASELINE, FACE_Z]);

    context.set_shape(VIEW, Shape::Viewpoint { radius: 0.215 });
    context
        .set_motion(VIEW, Motion::still(Pose::at([0.125, 0.005, 0.0]).turned([-0.1, 0.12, 0.0])));
    Ok(())
}

/// Returns the breathing after the use of a control, or `None` if it is no slider of the board's.
pub(crate) fn adjust(name: &str, value: ControlValue, old: Breathing) -> Option<Breathing> {
    match (name, value) {
        ("rate", ControlValue::Number(rate)) => Some(Breathing { rate: rate as u16, ..old }),
        ("depth", ControlValue::Number(depth)) => Some(Breathing { depth: depth as u16, ..old }),
        _ => None,
    }
}

fn slider(value: u16, range: RangeInclusive<u16>, step: f64, unit: &str) -> Control {
    let [value, min, max] = [value, *range.start(), *range.end()].map(f64::from);
    Control::Slider { value, min, max, step, unit: unit.into() }
}

pub(crate) fn show_settings(context: &mut Context, breathing: Breathing) {
    context.set_control("rate", slider(breathing.rate, RATES, 1.0, "/min"));
    context.set_control("depth", slider(breathing.depth, DEPTHS, 10.0, "ml"));
    place_text(context, RATE, &format!("Rate {} /min", breathing.rate), 0.02, WHITE, ROWS[0]);
    place_text(context, DEPTH, &format!("Depth {} ml", breathing.depth), 0.02, WHITE, ROWS[1]);
}

pub(crate) fn show_phase(context: &mut Context, breathing: Breathing) {
    let pose = Pose::at([LEFT + WIDTH * breathing.phase, BASELINE + TRACE_HEIGHT / 2.0, FACE_Z]);
    let velocity = [WIDTH * breathing.per_second(), 0.0, 0.0];
    context.set_motion(CURSOR, Motion { velocity, since: context.now(), ..Motion::still(pose) });
}

pub(crate) fn show_tube(context: &mut Context, tip: Tip) {
    let is_well_placed = Side::BOTH.into_iter().all(|lung| tip.inflates(lung));
    place_text(
        context,
        VENTILATION_TEXT,
        tip.ventilation_text(),
        0.0175,
        if is_well_placed { GREEN } else { AMBER },
        -0.08,
    );
    place_text(context, POSITION_TEXT, &tip.position_text(), 0.0145, WHITE, -0.104);
}
