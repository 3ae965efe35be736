//! The panel's controls for the selected object: unit, place, spin, colour, cutting plane, export and removal.
//!
//! Each control changes the object for every participant.

use super::marks::ObjectMarks;
use super::style::{WARNING, dot, field, row};
use super::{dialogs::Dialogs, movement, units};
use crate::display::DisplayState;
use crate::geometry::{Sphere, isometry};
use crate::messages::KernelSender;
use crate::session_summary::ObjectRow;
use crate::user_command::UserCommand;
use egui::{Button, Grid, RichText, Sense, Slider, Ui};
use madake_kit::{describe_size, has_known_unit};
use madake_world::{Pose, directory::ObjectId};
use nalgebra::{Point3, Vector3};

const AXES: [(&str, Vector3<f64>); 3] = [
    ("X", Vector3::new(1.0, 0.0, 0.0)),
    ("Y", Vector3::new(0.0, 1.0, 0.0)),
    ("Z", Vector3::new(0.0, 0.0, 1.0)),
];
const PALETTE: [[f32; 3]; 6] = [
    [0.91, 0.87, 0.77],
    [0.86, 0.33, 0.3],
    [0.95, 0.68, 0.25],
    [0.38, 0.72, 0.45],
    [0.32, 0.58, 0.9],
    [0.66, 0.47, 0.85],
];

pub(super) struct Inspector {
    degrees_per_second: f64,
    /// The object for which "Remove" has been pressed once. A second press removes it, and any other cancels.
    pending_removal: Option<ObjectId>,
}

impl Default for Inspector {
    fn default() -> Self {
        Self { degrees_per_second: 30.0, pending_removal: None }
    }
}

impl Inspector {
    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        marks: &ObjectMarks,
        dialogs: &mut Dialogs,
        display: &DisplayState,
    ) {
        let selected = display.highlights.selected.and_then(|id| display.summary.object(id));
        self.pending_removal
            .take_if(|pending_removal| selected.is_none_or(|row| row.id != *pending_removal));
        let Some(info) = selected else { return };
        ui.separator();
        let question = RichText::new(if self.pending_removal.is_some() {
            "Remove for everyone?"
        } else {
            "Remove"
        })
        .small();
        let (_, remove) = row(ui, |ui| ui.strong(&info.name), |ui| ui.button(question));
        if remove.clicked() && self.pending_removal.replace(info.id).is_some() {
            display.to_kernel.send_command(UserCommand::Remove(info.id));
        } else if remove.clicked_elsewhere() {
            self.pending_removal = None;
        }
        // Each object has its own fields, so that a number typed for one never goes to the next.
        ui.push_id(info.id, |ui| {
            Grid::new("inspector").num_columns(2).min_col_width(52.0).show(ui, |ui| {
                size_and_unit(ui, info.id, display);
                place(ui, info, &display.to_kernel);
                movement::show(ui, info.id, info.is_locked, display);
                self.spin(ui, info.id, display);
                colour(ui, info.id, marks, &display.to_kernel);
                cut(ui, info.id, marks, display);
                if display.scene.body(info.id).is_some_and(|(body, _)| body.model.is_some()) {
                    split_and_export(ui, info, marks, dialogs, display);
                }
            });
        });
    }

    fn spin(&mut self, ui: &mut Ui, object: ObjectId, display: &DisplayState) {
        let spin = display
            .scene
            .motion_of(object)
            .map(|motion| Vector3::from(motion.spin_at(display.clock.now())));
        let axis = spin.and_then(|spin| spin.try_normalize(1e-6));
        let set_spin = |axis: Vector3<f64>, degrees: f64| {
            display
                .to_kernel
                .send_command(UserCommand::Spin(object, (axis * degrees.to_radians()).into()))
        };
        if let Some(chosen) = field(ui, "Spin", |ui| axis_buttons(ui, axis)) {
            set_spin(chosen.unwrap_or_default(), self.degrees_per_second);
        }
        let slider = Slider::new(&mut self.degrees_per_second, 1.0..=360.0)
            .logarithmic(true)
            .integer()
            .suffix("°/s");
        if let (true, Some(axis)) = (field(ui, "Speed", |ui| ui.add(slider).changed()), axis) {
            set_spin(axis, self.degrees_per_second);
        }
    }
}

/// Shows the buttons Off, X, Y and Z, and returns the clicked choice: `Some(None)` for Off, or else
/// an axis. Clicking the current axis reverses it.
fn axis_buttons(ui: &mut Ui, current: Option<Vector3<f64>>) -> Option<Option<Vector3<f64>>> {
    let mut chosen =
        ui.add(Button::new("Off").selected(current.is_none())).clicked().then_some(None);
    for (name, axis) in AXES {
        let along = current.filter(|current| current.dot(&axis).abs() > 0.999);
        if ui
            .add(Button::new(name).selected(along.is_some()))
            .on_hover_text("Press again for the other way")
            .clicked()
        {
            chosen = Some(Some(along.map_or(axis, |current| -current)));
        }
    }
    chosen
}

fn split_and_export(
    ui: &mut Ui,
    model: &ObjectRow,
    marks: &ObjectMarks,
    dialogs: &mut Dialogs,
    display: &DisplayState,
) {
    field(ui, "Model", |ui| {
        let split = ui.add_enabled(
            marks.cut_of(model.id).is_some() && !model.is_locked,
            Button::new("Split"),
        );
        let split = split.on_hover_text("Make two pieces of it, along the cut");
        if split.on_disabled_hover_text("It needs a cut, and must not be locked").clicked() {
            display.to_kernel.send_command(UserCommand::Split(model.id));
        }
        if ui
            .button("Export STL…")
            .on_hover_text("Where it now is, in its file's coordinates")
            .clicked()
        {
            dialogs.export(Some(model.id), &model.name, ".stl", display);
        }
    });
}

fn size_and_unit(ui: &mut Ui, object: ObjectId, display: &DisplayState) {
    let Some(size) = display.scene.body(object).and_then(|(body, _)| body.model) else { return };
    let text = RichText::new(describe_size(size.edges, size.scale));
    field(ui, "Size", |ui| {
        ui.label(if has_known_unit(size) { text } else { text.color(WARNING) });
    });
    if let Some(metres) = field(ui, "Unit", |ui| units::buttons(ui, size)) {
        display.to_kernel.send_command(UserCommand::SetUnit(object, metres));
    }
}

fn place(ui: &mut Ui, object: &ObjectRow, to_kernel: &KernelSender) {
    field(ui, "Place", |ui| {
        let reset = ui.add_enabled(!object.is_locked, Button::new("Reset"));
        if reset.on_hover_text("Put it back where it began").clicked() {
            to_kernel.send_command(UserCommand::Reset(object.id));
        }
        let lock = ui.add(Button::new("Lock").selected(object.is_locked));
        if lock.on_hover_text("Keep it still, for everyone").clicked() {
            to_kernel.send_command(UserCommand::SetLocked(object.id, !object.is_locked));
        }
    });
}

fn colour(ui: &mut Ui, object: ObjectId, marks: &ObjectMarks, to_kernel: &KernelSender) {
    let [red, green, blue, opacity] = marks.tint_of(object);
    field(ui, "Colour", |ui| {
        for choice in [None].into_iter().chain(PALETTE.map(Some)) {
            let choice = choice.map(|[red, green, blue]| [red, green, blue, opacity]);
            if dot(ui, choice, 10.0, Sense::click()).clicked() {
                marks.tint(object, choice.unwrap_or([1.0, 1.0, 1.0, opacity]), to_kernel);
            }
        }
    });
    let mut percent = opacity * 100.0;
    let slider = field(ui, "Opacity", |ui| {
        ui.add(Slider::new(&mut percent, 0.0..=100.0).integer().suffix("%"))
    });
    // Until the tint mark exists, only the first frame of a drag may add it. Otherwise each frame
    // would add another mark.
    if slider.changed() && (marks.is_tinted(object) || !slider.dragged() || slider.drag_started()) {
        marks.tint(object, [red, green, blue, percent / 100.0], to_kernel);
    }
}

/// Shows the cutting plane's controls. All positions and directions are in the space of the
/// object's body.
fn cut(ui: &mut Ui, object: ObjectId, marks: &ObjectMarks, display: &DisplayState) {
    let Some(((node, body), bounds)) =
        display.scene.body(object).zip(display.scene.bounds_of(Some(object)))
    else {
        return;
    };
    let Sphere { centre, radius } = bounds.transformed_by(&body.frame.inverse());
    let to_eye =
        body.frame.inverse_transform_point(&display.navigation.camera.line_of_sight()[0]) - centre;
    let plane = marks.cut_of(object).map(isometry);
    let normal = plane.map(|plane| plane * Vector3::y());
    let set_cut = |normal: Option<Vector3<f64>>, height: f64| {
        let plane =
            normal.map(|normal| Pose::standing((centre + normal * height).into(), normal.into()));
        marks.cut(object, plane, &display.to_kernel);
    };
    let height = plane
        .zip(normal)
        .map_or(0.0, |(plane, normal)| normal.dot(&(plane * Point3::origin() - centre)));
    field(ui, "Cut", |ui| {
        match axis_buttons(ui, normal) {
            Some(Some(axis)) if Some(-axis) == normal => set_cut(Some(axis), -height),
            // A new cut removes the half nearer the camera, which hides the other half.
            Some(chosen) => set_cut(chosen.map(|axis| axis * axis.dot(&to_eye).signum()), 0.0),
            None => {}
        }
        if ui.button("View").on_hover_text("Across the line of sight").clicked() {
            set_cut(to_eye.try_normalize(0.0), 0.0);
        }
    });
    let (unit, suffix) =
        if node.model.is_none_or(has_known_unit) { (1e-3, " mm") } else { (radius / 100.0, "%") };
    let mut depth = height / unit;
    let reach = radius / unit;
    let slider = Slider::new(&mut depth, -reach..=reach)
        .smart_aim(false)
        .clamping(egui::SliderClamping::Edits)
        .custom_formatter(|depth, _| format!("{depth:.0}"))
        .suffix(suffix);
    if normal.is_some() && field(ui, "Depth", |ui| ui.add(slider).changed()) {
        set_cut(normal, depth * unit);
    }
}
