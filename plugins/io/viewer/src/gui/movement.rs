//! Shows how far an object is from where it began, in fields that move it.

use super::style::{field, to_color};
use crate::geometry::{isometry, turned_about};
use crate::scene_graph::SceneNode;
use crate::{axes, display::DisplayState, session_summary::ObjectRow, user_command::UserCommand};
use egui::{DragValue, Ui};
use madake_kit::has_known_unit;
use madake_world::{Motion, Part, Pose, directory::ObjectId, environment::Action};
use nalgebra::{UnitQuaternion, Vector3};

/// An object that is within this many millimetres and degrees of where it began has not been moved.
const MIN_MOVEMENT: f64 = 0.05;

/// The body of an object that is moved as a whole, and whose unit is known.
fn movable_body(object: ObjectId, display: &DisplayState) -> Option<&SceneNode> {
    let (body, _) = display.scene.body(object)?;
    let is_free = body.anchor.is_none() && display.scene.handle_of(object).is_none();
    (is_free && body.model.is_none_or(has_known_unit)).then_some(body)
}

/// The shift of a body's centre from where it began in millimetres, and its rotation vector in degrees.
fn displacement(body: &SceneNode, present: Pose) -> [Vector3<f64>; 2] {
    let [start, present] = [body.start, present].map(isometry);
    let millimetres = (present.translation.vector - start.translation.vector) * 1e3;
    [millimetres, (present.rotation / start.rotation).scaled_axis().map(f64::to_degrees)]
}

/// Says how far an object is from where it began, if it has been moved.
pub(super) fn describe(object: ObjectId, display: &DisplayState) -> Option<String> {
    let body = movable_body(object, display)?;
    let [millimetres, degrees] =
        displacement(body, body.motion.at(display.clock.now())).map(|vector| vector.norm());
    (millimetres.max(degrees) >= MIN_MOVEMENT)
        .then(|| format!("{millimetres:.1} mm, {degrees:.1}°"))
}

fn number<'a>(value: &'a mut f64, suffix: &'a str) -> DragValue<'a> {
    // Rounding would otherwise show a tiny negative number as -0.0.
    let format =
        |value: f64, _| format!("{:.1}", if value.abs() < MIN_MOVEMENT { 0.0 } else { value });
    DragValue::new(value)
        .speed(0.1)
        .custom_formatter(format)
        .suffix(suffix)
        .update_while_editing(false)
}

/// Adds rows to the inspector's grid. Each axis has the shift along it, and the turn about it.
pub(super) fn show(ui: &mut Ui, object: &ObjectRow, display: &DisplayState) {
    let DisplayState { scene, selection, summary, .. } = display;
    let Some((body, pivot)) =
        movable_body(object.id, display).zip(selection.pivot_of(object.id, scene, summary))
    else {
        return;
    };
    let motion = body.motion.stopped_at(display.clock.now());
    let shown @ [shown_millimetres, shown_degrees] = displacement(body, motion.pose);
    let [mut millimetres, mut degrees] = shown;
    field(ui, "Moved", |ui| ui.label(describe(object.id, display).unwrap_or("Not at all".into())));
    for (axis, name) in axes::names(scene.has_patient()).into_iter().enumerate() {
        ui.colored_label(to_color(axes::COLOURS[axis]), name);
        ui.horizontal(|ui| {
            if object.is_locked {
                ui.disable();
            }
            ui.spacing_mut().item_spacing.x = 3.0;
            let step = |ui: &mut Ui, sign| {
                f64::from(ui.button(sign).on_hover_text("By a millimetre").clicked())
            };
            millimetres[axis] -= step(ui, "−");
            ui.add(number(&mut millimetres[axis], " mm")).on_hover_text("Drag, or click to type");
            millimetres[axis] += step(ui, "+");
            ui.add(number(&mut degrees[axis], "°"))
                .on_hover_text("The turn about this axis, through the pivot");
        });
        ui.end_row();
    }
    if [millimetres, degrees] != shown {
        let [old, new] = [shown_degrees, degrees]
            .map(|degrees| UnitQuaternion::from_scaled_axis(degrees.map(f64::to_radians)));
        let turned = turned_about(motion.pose, pivot, (new / old).scaled_axis());
        let pose = Pose::at(((millimetres - shown_millimetres) / 1e3).into()).then(turned);
        let action = Action::Move(Part::BODY, Motion { pose, ..motion });
        display.to_kernel.send_command(UserCommand::ActTogether(
            object.id,
            selection.with_groups(summary),
            action,
        ));
    }
}
