//! Shows how far an object is from where it began, in fields that move it.

use super::style::{field, is_as_shown, to_color};
use crate::displacement::{self, Displacement, DisplacementAxis};
use crate::scene_graph::SceneNode;
use crate::user_command::{TextPurpose, UserCommand};
use crate::{axes, display::DisplayState, session_summary::ObjectRow};
use egui::{DragValue, Ui};
use madake_kit::has_known_unit;
use madake_world::directory::ObjectId;

/// An object that is within this many millimetres and degrees of where it began has not been moved.
const MIN_MOVEMENT: f64 = 0.05;

/// The body of an object that is moved as a whole, and whose unit is known.
fn movable_body(object: ObjectId, display: &DisplayState) -> Option<&SceneNode> {
    let (body, _) = display.scene.body(object)?;
    let is_free = body.anchor.is_none() && display.scene.handle_of(object).is_none();
    (is_free && body.model.is_none_or(has_known_unit)).then_some(body)
}

/// Says how far an object is from where it began, if it has been moved.
pub(super) fn describe(object: ObjectId, display: &DisplayState) -> Option<String> {
    let body = movable_body(object, display)?;
    let [millimetres, degrees] =
        displacement::between(body.start, body.motion.at(display.clock.now()))
            .map(|vector| vector.norm());
    (millimetres.max(degrees) >= MIN_MOVEMENT)
        .then(|| format!("{millimetres:.1} mm, {degrees:.1}°"))
}

fn format_number(value: f64) -> String {
    // Rounding would otherwise show a tiny negative number as -0.0.
    format!("{:.1}", if value.abs() < MIN_MOVEMENT { 0.0 } else { value })
}

/// Adds rows to the inspector's grid. Each axis has the shift along it, and the turn about it.
pub(super) fn show(ui: &mut Ui, object: &ObjectRow, display: &mut DisplayState) {
    let DisplayState { scene, selection, summary, .. } = &*display;
    let Some((body, pivot)) =
        movable_body(object.id, display).zip(selection.pivot_of(object.id, scene, summary))
    else {
        return;
    };
    let displacement = Displacement {
        object: object.id,
        together: selection.with_groups(summary),
        start: body.start,
        motion: body.motion.stopped_at(display.clock.now()),
        pivot,
    };
    field(ui, "Moved", |ui| ui.label(describe(object.id, display).unwrap_or("Not at all".into())));
    for (axis, name) in axes::names(scene.has_patient()).into_iter().enumerate() {
        ui.colored_label(to_color(axes::COLOURS[axis]), name);
        ui.horizontal(|ui| {
            if object.is_locked {
                ui.disable();
            }
            ui.spacing_mut().item_spacing.x = 3.0;
            let shift = DisplacementAxis::Shift(axis);
            let step = |ui: &mut Ui, sign: &str, millimetres: f64, display: &DisplayState| {
                if ui.button(sign).on_hover_text("By a millimetre").clicked() {
                    send(&displacement, shift, displacement.get(shift) + millimetres, display);
                }
            };
            step(ui, "−", -1.0, display);
            number_field(ui, &displacement, shift, display);
            step(ui, "+", 1.0, display);
            number_field(ui, &displacement, DisplacementAxis::Turn(axis), display);
        });
        ui.end_row();
    }
}

fn number_field(
    ui: &mut Ui,
    displacement: &Displacement,
    component: DisplacementAxis,
    display: &mut DisplayState,
) {
    let (suffix, help) = match component {
        DisplacementAxis::Shift(_) => (" mm", "Drag, or click to type"),
        DisplacementAxis::Turn(_) => ("°", "The turn about this axis, through the pivot"),
    };
    let shown = displacement.get(component);
    // Only the page's own field brings up a phone's keyboard, and a finger that scrolls must not drag a number.
    if display.settings.is_in_page && ui.input(|input| input.has_touch_screen()) {
        if ui.button(format_number(shown) + suffix).clicked() {
            let purpose = TextPurpose::Displacement(displacement.clone().into(), component);
            display.notifications.text_prompt = Some((purpose, format_number(shown)));
        }
        return;
    }
    let mut value = shown;
    let field = DragValue::new(&mut value)
        .speed(0.1)
        .custom_formatter(|value, _| format_number(value))
        .custom_parser(|text| displacement::parse_number(text).ok())
        .suffix(suffix)
        .update_while_editing(false);
    ui.add(field).on_hover_text(help);
    if value != shown && !is_as_shown(value, shown) {
        send(displacement, component, value, display);
    }
}

fn send(
    displacement: &Displacement,
    component: DisplacementAxis,
    value: f64,
    display: &DisplayState,
) {
    let Displacement { object, together, .. } = displacement.clone();
    let action = displacement.set(component, value);
    display.to_kernel.send_command(UserCommand::ActTogether(object, together, action));
}
