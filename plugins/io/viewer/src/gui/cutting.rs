//! The inspector's rows for the cutting plane, and for splitting a model along it.

use super::marks::{CutMark, ObjectMarks};
use super::style::{axis_buttons, field, is_as_shown};
use crate::geometry::{Sphere, isometry, pose};
use crate::{display::DisplayState, session_summary::ObjectRow, user_command::UserCommand};
use egui::{Button, Slider, SliderClamping, Ui};
use madake_kit::has_known_unit;
use madake_world::{Motion, Part, Pose, environment::Action};
use nalgebra::{Point3, Vector3};

/// All positions and directions here are in the space of the object's body.
pub(super) fn show(ui: &mut Ui, object: &ObjectRow, marks: &ObjectMarks, display: &DisplayState) {
    let Some(((node, body), bounds)) =
        display.scene.body(object.id).zip(display.scene.bounds_of(Some(object.id)))
    else {
        return;
    };
    let send = |command| display.to_kernel.send_command(command);
    let to_body = body.frame.inverse();
    let to_world = |plane: Pose| pose((body.frame * isometry(plane)).isometry);
    let Sphere { centre, radius } = bounds.transformed_by(&to_body);
    let [eye, target] = display.navigation.camera.line_of_sight();
    let to_eye = to_body * (eye - target);
    let mark = marks.cut_of(object.id);
    let plane = mark.map(|mark| {
        if mark.anchor.is_some() {
            isometry(mark.pose)
        } else {
            (to_body * isometry(mark.pose)).isometry
        }
    });
    let normal = plane.map(|plane| plane * Vector3::y());
    let height = plane
        .zip(normal)
        .map_or(0.0, |(plane, normal)| normal.dot(&(plane * Point3::origin() - centre)));
    let set_cut = |normal: Option<Vector3<f64>>, height: f64| {
        let plane =
            normal.map(|normal| Pose::standing((centre + normal * height).into(), normal.into()));
        match (mark, plane) {
            (Some(CutMark { id, anchor, .. }), Some(plane)) => {
                let plane = if anchor.is_some() { plane } else { to_world(plane) };
                send(UserCommand::Act(id, Action::Move(Part::BODY, Motion::still(plane))));
            }
            (Some(mark), None) => send(UserCommand::Remove(mark.id)),
            (None, Some(plane)) => send(UserCommand::AddCut(object.id, plane)),
            (None, None) => {}
        }
    };
    field(ui, "Cut", |ui| {
        match axis_buttons(ui, normal, display.scene.has_patient()) {
            Some(Some(axis)) if Some(-axis) == normal => set_cut(Some(axis), -height),
            // A new cut removes the half nearer the camera, which hides the other half.
            Some(chosen) => set_cut(chosen.map(|axis| axis * axis.dot(&to_eye).signum()), 0.0),
            None => {}
        }
        if ui.button("View").on_hover_text("Across the line of sight").clicked() {
            set_cut(to_eye.try_normalize(0.0), 0.0);
        }
    });
    let Some((mark, plane)) = mark.zip(plane.map(pose)) else { return };

    let (unit, suffix) =
        if node.model.is_none_or(has_known_unit) { (1e-3, " mm") } else { (radius / 100.0, "%") };
    let mut depth = height / unit;
    let reach = radius / unit;
    let slider = Slider::new(&mut depth, -reach..=reach)
        .smart_aim(false)
        .clamping(SliderClamping::Edits)
        .custom_formatter(|depth, _| format!("{depth:.1}"))
        .update_while_editing(false)
        .suffix(suffix);
    let help = "On the plane's outline, a square slides it and a disc tilts it";
    let is_changed = field(ui, "Depth", |ui| ui.add(slider).on_hover_text(help).changed());
    if is_changed && !is_as_shown(depth, height / unit) {
        set_cut(normal, depth * unit);
    }
    field(ui, "", |ui| {
        let split =
            ui.add_enabled(node.model.is_some() && !object.is_locked, Button::new("Split here"));
        if split.on_hover_text("Make two pieces of it, along the plane").clicked() {
            send(UserCommand::Split(object.id));
        }
        if ui
            .add(Button::new("Cut all").selected(mark.anchor.is_none()))
            .on_hover_text("Have the plane cut every object")
            .clicked()
        {
            send(match mark.anchor {
                Some(_) => UserCommand::ReanchorCut(mark.id, None, to_world(plane)),
                None => UserCommand::ReanchorCut(mark.id, Some(object.id), plane),
            });
        }
    });
}
