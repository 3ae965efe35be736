//! The toolbar and its keyboard shortcuts.

use super::style;
use crate::display::DisplayState;
use crate::gestures::{MouseGestures, MouseTool};
use egui::{Area, CursorIcon, Key, Rect, Ui, vec2};

const TOOLS: [(MouseTool, &str, Key, &str); 3] = [
    (
        MouseTool::Move,
        "Move",
        Key::Escape,
        "Drag an object to turn it, or the background to look around.\nShift or the right button slides. Ctrl leaves objects alone.",
    ),
    (MouseTool::Pin, "Pin", Key::P, "Click on an object to put a pin there."),
    (MouseTool::Measure, "Measure", Key::M, "Click on two points for their distance."),
];

/// Shows the toolbar, and returns whether the user toggled the side panel.
pub(super) fn show(
    ui: &Ui,
    scene_rect: Rect,
    has_panel: bool,
    takes_keys: bool,
    display: &mut DisplayState,
    gestures: &mut MouseGestures,
) -> bool {
    let button = |ui: &mut Ui, is_on, name: &str, key: Key, help: &str| {
        let response =
            ui.selectable_label(is_on, name).on_hover_text(format!("{help} ({})", key.name()));
        response.clicked()
            || (takes_keys && ui.input(|input| input.key_pressed(key) && input.modifiers.is_none()))
    };
    let buttons = |ui: &mut Ui| {
        for (tool, name, key, help) in TOOLS {
            if button(ui, gestures.tool() == tool, name, key, help) {
                gestures.select_tool(tool);
            }
        }
        ui.separator();
        if button(ui, false, "Frame", Key::F, "Bring everything into view.") {
            display.fit_all();
        }
        button(ui, has_panel, "Panel", Key::N, "People, objects and modules.")
    };
    let bar =
        Area::new(egui::Id::unique("toolbar")).fixed_pos(scene_rect.left_top() + vec2(12.0, 12.0));
    let toggles = bar
        .show(ui, |ui| style::card().inner_margin(5).show(ui, |ui| ui.horizontal(buttons)))
        .inner
        .inner
        .inner;
    if gestures.tool() != MouseTool::Move && takes_keys && !ui.is_pointer_over_egui() {
        ui.set_cursor_icon(CursorIcon::Crosshair);
    }
    toggles
}
