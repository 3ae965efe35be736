//! The toolbar and its keyboard shortcuts.

use super::{style, views};
use crate::display::DisplayState;
use crate::gestures::{MouseGestures, MouseTool};
use crate::user_command::UserCommand;
use egui::{Area, Button, CursorIcon, InnerResponse, Key, Modifiers, Rect, Ui, vec2};
use madake_world::editing::{Direction, OnConflict};

const TOOLS: [(MouseTool, &str, Key, &str); 5] = [
    (
        MouseTool::Move,
        "Move",
        Key::Escape,
        "Drag an object to turn it, or the background to look around.\nShift or the right button slides. Ctrl leaves objects alone.",
    ),
    (MouseTool::Pin, "Pin", Key::P, "Click on an object to put a pin there."),
    (MouseTool::Measure, "Measure", Key::M, "Click on two points for their distance."),
    (MouseTool::Angle, "Angle", Key::A, "Click on three points for the angle at the second."),
    (MouseTool::Draw, "Draw", Key::D, "Drag on an object to draw a line on it."),
];

const MARGIN: f32 = 12.0;
/// In a view that is narrower than this, in UI points, the toolbar has two rows, which fit a phone and a finger.
const MIN_FULL_WIDTH: f32 = 600.0;

/// Shows the toolbar, and returns whether the user toggled the panel.
pub(super) fn show(
    ui: &Ui,
    scene_rect: Rect,
    has_panel: bool,
    takes_keys: bool,
    display: &mut DisplayState,
    gestures: &mut MouseGestures,
) -> InnerResponse<bool> {
    let button = |ui: &mut Ui, is_on, name: &str, key: Key, help: &str| {
        let response =
            ui.selectable_label(is_on, name).on_hover_text(format!("{help} ({})", key.name()));
        response.clicked()
            || (takes_keys && ui.input(|input| input.key_pressed(key) && input.modifiers.is_none()))
    };
    let is_narrow = scene_rect.width() < MIN_FULL_WIDTH;
    let margin = if is_narrow { MARGIN / 3.0 } else { MARGIN };
    let row = |ui: &mut Ui, contents: &mut dyn FnMut(&mut Ui)| {
        if is_narrow {
            let spacing = ui.spacing_mut();
            spacing.item_spacing = vec2(0.0, 3.0);
            spacing.button_padding.x = 8.0;
            spacing.interact_size.y = 32.0;
        }
        style::card()
            .inner_margin(if is_narrow { 3 } else { 5 })
            .show(ui, |ui| ui.horizontal(contents));
    };
    let is_viewer = display.summary.is_viewer();
    if is_viewer {
        gestures.select_tool(MouseTool::Move);
    }
    let mut tools = |ui: &mut Ui| {
        if is_viewer {
            ui.add_space(6.0);
            ui.weak("View only").on_hover_text(
                "You can look around, point and follow. The owner can let you edit.",
            );
            ui.add_space(6.0);
            return;
        }
        for (tool, name, key, help) in TOOLS {
            if button(ui, gestures.tool() == tool, name, key, help) {
                gestures.select_tool(tool);
            }
        }
    };
    let mut toggles = false;
    let mut commands = |ui: &mut Ui| {
        if !is_viewer {
            undo_and_redo(ui, takes_keys, display);
            ui.separator();
        }
        views::menu(ui, takes_keys, display);
        toggles = button(ui, has_panel, "Panel", Key::N, "People, objects and modules.");
    };
    let bar = Area::new(egui::Id::unique("toolbar"))
        .fixed_pos(scene_rect.left_top() + vec2(margin, margin));
    let shown = bar.show(ui, |ui| {
        if is_narrow && !is_viewer {
            row(ui, &mut tools);
            row(ui, &mut commands);
        } else {
            row(ui, &mut |ui| {
                tools(ui);
                ui.separator();
                commands(ui);
            });
        }
    });
    if gestures.tool() != MouseTool::Move && takes_keys && !ui.is_pointer_over_egui() {
        ui.set_cursor_icon(CursorIcon::Crosshair);
    }
    InnerResponse::new(toggles, shown.response)
}

fn undo_and_redo(ui: &mut Ui, takes_keys: bool, display: &DisplayState) {
    // One slow frame can hold several presses.
    let presses = |modifiers, key| {
        if takes_keys {
            ui.input_mut(|input| input.count_and_consume_key(modifiers, key))
        } else {
            0
        }
    };
    // Redo is read first, because Ctrl+Z also matches while Shift is down.
    let redos = presses(Modifiers::COMMAND | Modifiers::SHIFT, Key::Z)
        + presses(Modifiers::COMMAND, Key::Y);
    let undos = presses(Modifiers::COMMAND, Key::Z);
    for (direction, name, keys, presses) in [
        (Direction::Undo, "Undo", "Ctrl+Z", undos),
        (Direction::Redo, "Redo", "Ctrl+Shift+Z", redos),
    ] {
        let step = display.summary.next_steps[direction as usize].as_deref();
        let button = ui.add_enabled(step.is_some(), Button::new(name).frame_when_inactive(false));
        let button = button.on_hover_text(format!("{name} {} ({keys})", step.unwrap_or_default()));
        for _ in 0..presses + usize::from(button.clicked()) {
            display.to_kernel.send_command(UserCommand::Step(direction, OnConflict::Ask));
        }
    }
}
