//! The buttons that choose a model's unit, and the prompt for a unit that measuring or moving needs.

use super::style;
use crate::display::DisplayState;
use crate::gestures::{MouseGestures, MouseTool};
use crate::scene_graph::UnknownUnitModel;
use crate::user_command::UserCommand;
use egui::{Align2, Area, Button, Id, Rect, Ui};
use madake_kit::{Unit, describe_size, follows_example, is_plausible};
use madake_world::units::ModelSize;

/// The unit prompt's distance from the top, in UI points. It clears a toolbar of two rows.
const QUESTION_TOP: f32 = 92.0;

/// Shows a button for each unit, with the current one selected. Returns the clicked unit in metres.
pub(super) fn buttons(ui: &mut Ui, size: ModelSize) -> Option<f64> {
    let mut chosen = None;
    for unit in Unit::ALL {
        let button = Button::new(unit.name).selected(unit.metres == size.scale);
        if ui.add(button).on_hover_text(describe_size(size.edges, unit.metres)).clicked() {
            chosen = Some(unit.metres);
        }
    }
    chosen
}

/// Asks for the unit of a model whose unit is not known, while that model is selected or has a
/// ruler on it, or the measure tool is active.
pub(super) fn question(
    ui: &Ui,
    scene_rect: Rect,
    display: &DisplayState,
    gestures: &MouseGestures,
) {
    let is_measuring = gestures.tool() == MouseTool::Measure;
    let mut unknown = display.scene.unknown_units();
    let Some(UnknownUnitModel { object, size, .. }) = unknown.find(|model| {
        is_measuring || model.has_ruler || display.selection.primary() == Some(model.object)
    }) else {
        return;
    };
    let Some(info) = display.summary.object(object) else { return };
    let advised = [1.0, 0.001].into_iter().find(|metres| is_plausible(size.edges, *metres));
    // Files that were assumed to have the same unit usually need the same correction.
    let alike = Vec::from_iter(
        display
            .scene
            .unknown_units()
            .filter(|other| other.object != object && other.size.scale == size.scale),
    );

    let area = Area::new(Id::unique("unit")).fade_in(false).pivot(Align2::CENTER_TOP);
    area.fixed_pos(scene_rect.center_top() + egui::vec2(0.0, QUESTION_TOP)).show(ui, |ui| {
        style::card().inner_margin(12).show(ui, |ui| {
            ui.strong(format!("In which unit is the file of {:.40}?", info.name));
            ui.weak(if alike.is_empty() {
                "Your answer holds for everyone."
            } else {
                "Your answer holds for everyone, and for the other models that it fits."
            });
            for unit in Unit::ALL {
                let text =
                    format!("{}: it is {}", unit.name, describe_size(size.edges, unit.metres));
                let is_advised = advised == Some(unit.metres);
                let button =
                    if is_advised { style::primary_button(ui, &text) } else { ui.button(text) };
                if button.clicked() {
                    let fitting =
                        alike.iter().filter(|other| follows_example(other.size, unit.metres));
                    for id in fitting.map(|other| other.object).chain([object]) {
                        display.to_kernel.send_command(UserCommand::SetUnit(id, unit.metres));
                    }
                }
            }
        });
    });
}
