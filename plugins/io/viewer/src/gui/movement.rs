//! Shows how far an object is from where it began, in fields that move it.

use super::style::field;
use crate::display::DisplayState;
use crate::geometry::{isometry, pose};
use crate::user_command::UserCommand;
use egui::{DragValue, Ui};
use madake_kit::has_known_unit;
use madake_world::{Motion, Part, directory::ObjectId, environment::Action};
use nalgebra::{Isometry3, UnitQuaternion, Vector3};

/// What a positive distance along each of the world's axes is called: for any model, and for a patient.
const AXIS_NAMES: [[&str; 3]; 2] = [["X", "Y", "Z"], ["Left", "Superior", "Anterior"]];

fn number<'a>(value: &'a mut f64, suffix: &'a str) -> DragValue<'a> {
    DragValue::new(value).speed(0.1).fixed_decimals(1).suffix(suffix).update_while_editing(false)
}

/// Adds rows to the inspector's grid. Each axis has the shift along it, and the turn about it.
pub(super) fn show(ui: &mut Ui, object: ObjectId, is_locked: bool, display: &DisplayState) {
    let Some((body, _)) = display.scene.body(object) else { return };
    if body.anchor.is_some()
        || display.scene.handle_of(object).is_some()
        || !body.model.is_none_or(has_known_unit)
    {
        return;
    }
    let motion = body.motion.stopped_at(display.clock.now());
    let [start, present] = [body.start, motion.pose].map(isometry);
    let mut millimetres = (present.translation.vector - start.translation.vector) * 1e3;
    let mut degrees = (present.rotation / start.rotation).scaled_axis().map(f64::to_degrees);
    field(ui, "Moved", |ui| {
        ui.label(format!("{:.1} mm and {:.1}°", millimetres.norm(), degrees.norm()))
    });

    let shown = [millimetres, degrees];
    for (axis, name) in AXIS_NAMES[usize::from(display.scene.has_patient())].into_iter().enumerate()
    {
        field(ui, name, |ui| {
            if is_locked {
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
                .on_hover_text("The turn about this axis, through the object's centre");
        });
    }
    if [millimetres, degrees] != shown {
        let position: Vector3<f64> = start.translation.vector + millimetres / 1e3;
        let rotation =
            UnitQuaternion::from_scaled_axis(degrees.map(f64::to_radians)) * start.rotation;
        let moved =
            Motion { pose: pose(Isometry3::from_parts(position.into(), rotation)), ..motion };
        display.to_kernel.send_command(UserCommand::Act(object, Action::Move(Part::BODY, moved)));
    }
}
