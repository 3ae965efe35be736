//! The GUI for tracked tools: the menu that assigns each tool's duty, and the calibration prompt.

use super::style::{self, WARNING, row};
use crate::display::DisplayState;
use crate::session_summary::ToolRow;
use crate::user_command::UserCommand;
use egui::{Align2, Area, Id, Key, Label, Rect, RichText, Ui};
use madake_world::tracking::{Calibration, Duty};

/// The calibration prompt's distance from the top, in UI points. It clears the toolbar.
const PROMPT_TOP: f32 = 64.0;

fn caption(duty: &Duty) -> String {
    match duty {
        Duty::Idle => "Unused".into(),
        Duty::Reference => "Reference".into(),
        Duty::Pointer => "Pointer".into(),
        Duty::Head => "My head".into(),
        Duty::Object(name) => format!("Moves {:.12}", name.as_str()),
    }
}

pub(super) fn tool_row(ui: &mut Ui, tool: &ToolRow, display: &DisplayState) {
    let selected = display
        .selection
        .primary()
        .and_then(|id| display.summary.object(id))
        .map(|row| row.name.as_str());
    let menu = |ui: &mut Ui| {
        let duties = [Duty::Idle, Duty::Pointer, Duty::Head, Duty::Reference];
        for duty in duties.into_iter().chain(selected.map(|name| Duty::Object(name.into()))) {
            if ui.selectable_label(duty == tool.duty, caption(&duty)).clicked() {
                display.to_kernel.send_command(UserCommand::AssignTool(tool.name.clone(), duty));
            }
        }
        ui.separator();
        let registration = selected
            .map(|name| (format!("Register {name:.12}…"), Calibration::Registration(name.into())));
        for (text, calibration) in
            [("Find its tip…".into(), Calibration::Pivot)].into_iter().chain(registration)
        {
            if ui.button(text).clicked() {
                display
                    .to_kernel
                    .send_command(UserCommand::CalibrateTool(tool.name.clone(), calibration));
            }
        }
        for object in &display.summary.unconfirmed {
            let button = ui.button(format!("Confirm the registration of {:.12}", object.as_str()));
            if button.on_hover_text("Say that it was made on this very model").clicked() {
                display
                    .to_kernel
                    .send_command(UserCommand::ConfirmRegistration(object.to_string()));
            }
        }
        if selected.is_none() {
            ui.weak("Select an object to move or register it.");
        }
    };
    row(
        ui,
        |ui| ui.add(Label::new(&tool.name).truncate()),
        |ui| {
            ui.menu_button(RichText::new(caption(&tool.duty)).small(), menu);
            if let Some(problem) = tool.problem {
                ui.label(RichText::new(problem).small().color(WARNING));
            }
        },
    );
}

pub(super) fn calibration_prompt(
    ui: &Ui,
    scene_rect: Rect,
    takes_keys: bool,
    display: &DisplayState,
) {
    let Some(guidance) = &display.summary.guidance else { return };
    let area = Area::new(Id::unique("guidance")).fade_in(false).pivot(Align2::CENTER_TOP);
    area.fixed_pos(scene_rect.center_top() + egui::vec2(0.0, PROMPT_TOP)).show(ui, |ui| {
        style::card().show(ui, |ui| {
            ui.horizontal(|ui| {
                ui.label(guidance.text.as_str());
                let is_pressed = takes_keys && ui.input(|input| input.key_pressed(Key::Enter));
                if guidance.awaits_capture
                    && (style::primary_button(ui, "Capture").on_hover_text("Enter").clicked()
                        || is_pressed)
                {
                    display.to_kernel.send_command(UserCommand::CapturePoint);
                }
                if ui.button("Cancel").clicked() {
                    display.to_kernel.send_command(UserCommand::CancelCalibration);
                }
            });
        });
    });
}
