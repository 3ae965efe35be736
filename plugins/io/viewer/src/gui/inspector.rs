//! The panel's controls for the selected object. All but hiding for oneself and the pivot change it for everyone.

use super::marks::ObjectMarks;
use super::style::{WARNING, axis_buttons, dot, field, row};
use super::{cutting, movement, units};
use crate::gestures::{MouseGestures, MouseTool};
use crate::{display::DisplayState, fonts::visual_order, messages::KernelSender};
use crate::{session_summary::ObjectRow, user_command::UserCommand};
use egui::{Button, Grid, RichText, Sense, Slider, Ui};
use madake_kit::{describe_size, has_known_unit};
use madake_world::directory::ObjectId;
use nalgebra::Vector3;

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
        gestures: &mut MouseGestures,
        display: &mut DisplayState,
    ) {
        let selected =
            display.selection.primary().and_then(|id| display.summary.object(id)).cloned();
        let selected = selected.as_ref();
        self.pending_removal
            .take_if(|pending_removal| selected.is_none_or(|row| row.id != *pending_removal));
        let Some(info) = selected.filter(|_| !display.summary.is_viewer()) else { return };
        ui.separator();
        let question = RichText::new(if self.pending_removal.is_some() {
            "Remove for everyone?"
        } else {
            "Remove"
        })
        .small();
        let (_, remove) =
            row(ui, |ui| ui.strong(visual_order(&info.name)), |ui| ui.button(question));
        if remove.clicked() && self.pending_removal.replace(info.id).is_some() {
            display.to_kernel.send_command(UserCommand::Remove(info.id));
        } else if remove.clicked_elsewhere() {
            self.pending_removal = None;
        }
        // Each object has its own fields, so that a number typed for one never goes to the next.
        ui.push_id(info.id, |ui| {
            Grid::new("inspector").num_columns(2).min_col_width(52.0).show(ui, |ui| {
                cutting::show(ui, info, marks, display);
                movement::show(ui, info, display);
                pivot(ui, gestures, display);
                place(ui, info, &display.to_kernel);
                group(ui, info, display);
                hide(ui, info.id, marks, display);
                colour(ui, info.id, marks, &display.to_kernel);
                self.spin(ui, info.id, display);
                size_and_unit(ui, info.id, display);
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
        if let Some(chosen) =
            field(ui, "Spin", |ui| axis_buttons(ui, axis, display.scene.has_patient()))
        {
            set_spin(chosen.unwrap_or_default(), self.degrees_per_second);
        }
        let slider = Slider::new(&mut self.degrees_per_second, 1.0..=360.0)
            .logarithmic(true)
            .integer()
            .suffix("°/s");
        if let Some(axis) = axis
            && field(ui, "Speed", |ui| ui.add(slider).changed())
        {
            set_spin(axis, self.degrees_per_second);
        }
    }
}

fn pivot(ui: &mut Ui, gestures: &mut MouseGestures, display: &mut DisplayState) {
    field(ui, "Pivot", |ui| {
        let is_choosing = gestures.tool() == MouseTool::Pivot;
        let is_chosen = is_choosing || display.selection.pivot.is_some();
        if ui.add(Button::new("Centre").selected(!is_chosen)).clicked() {
            display.selection.pivot = None;
            gestures.select_tool(MouseTool::Move);
        }
        let choose = Button::new(if is_choosing { "Click a point" } else { "Choose…" });
        if ui
            .add(choose.selected(is_chosen))
            .on_hover_text("Turn it about a point on a model, or about a pin")
            .clicked()
        {
            gestures.select_tool(MouseTool::Pivot);
        }
    });
}

fn group(ui: &mut Ui, object: &ObjectRow, display: &mut DisplayState) {
    let selected = display.selection.with_groups(&display.summary);
    field(ui, "Group", |ui| {
        let more = ui.add(Button::new("Select more").selected(display.selection.is_extending));
        if more.on_hover_text("Or click with Shift. All that is selected moves as one").clicked() {
            display.selection.is_extending ^= true;
        }
        if selected.len() > display.summary.with_groups(&[object.id]).len() {
            if ui
                .button(format!("Group {}", selected.len()))
                .on_hover_text("Have them move as one, for everyone")
                .clicked()
            {
                display.selection.is_extending = false;
                display.to_kernel.send_command(UserCommand::Group(selected));
            }
        } else if object.group.is_some() && ui.button("Ungroup").clicked() {
            display.to_kernel.send_command(UserCommand::Ungroup(object.id));
        }
    });
}

fn hide(ui: &mut Ui, object: ObjectId, marks: &ObjectMarks, display: &mut DisplayState) {
    field(ui, "Hide", |ui| {
        let is_hidden = display.scene.hidden.contains(&object);
        if ui.add(Button::new("For me").selected(is_hidden)).clicked() {
            display.set_hidden(object, !is_hidden);
        }
        if ui.add(Button::new("For all").selected(marks.is_hidden(object))).clicked() {
            marks.set_hidden(object, !marks.is_hidden(object), &display.to_kernel);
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
