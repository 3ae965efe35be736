//! The toolbar and its keyboard shortcuts.

use super::{style, views};
use crate::display::DisplayState;
use crate::gestures::{MouseGestures, MouseTool};
use crate::user_command::UserCommand;
use egui::{Area, Button, CursorIcon, FontId, Key, Modifiers, Rect, Ui, vec2};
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
/// In a view that is narrower than this, in UI points, the buttons are made to fit a phone and a finger.
const MIN_FULL_WIDTH: f32 = 600.0;
/// The width that the nine buttons' texts and the toolbar's margins need in such a view, in UI points.
const TEXT_WIDTH: f32 = 318.0;
/// Where the panel leaves less room than this, the toolbar has only the button that closes the panel.
const MIN_WIDTH_FOR_TOOLS: f32 = 300.0;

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
    let is_narrow = scene_rect.width() < MIN_FULL_WIDTH;
    let separate = |ui: &mut Ui| {
        if !is_narrow {
            ui.separator();
        }
    };
    let buttons = |ui: &mut Ui| {
        if has_panel && scene_rect.width() < MIN_WIDTH_FOR_TOOLS {
            return button(ui, true, "Close", Key::N, "Close the panel.");
        }
        for (tool, name, key, help) in TOOLS {
            if button(ui, gestures.tool() == tool, name, key, help) {
                gestures.select_tool(tool);
            }
        }
        separate(ui);
        undo_and_redo(ui, takes_keys, display);
        separate(ui);
        views::menu(ui, takes_keys, display);
        button(ui, has_panel, "Panel", Key::N, "People, objects and modules.")
    };
    let margin = if is_narrow { MARGIN / 3.0 } else { MARGIN };
    let row = |ui: &mut Ui| {
        if is_narrow {
            ui.style_mut().override_font_id = Some(FontId::proportional(13.0));
            let spacing = ui.spacing_mut();
            spacing.item_spacing.x = 0.0;
            spacing.button_padding.x = (scene_rect.width() - TEXT_WIDTH).clamp(0.0, 150.0) / 18.0;
            spacing.interact_size.y = 36.0;
        }
        ui.horizontal(buttons).inner
    };
    let bar = Area::new(egui::Id::unique("toolbar"))
        .fixed_pos(scene_rect.left_top() + vec2(margin, margin));
    let toggles = bar.show(ui, |ui| style::card().inner_margin(5).show(ui, row).inner).inner;
    if gestures.tool() != MouseTool::Move && takes_keys && !ui.is_pointer_over_egui() {
        ui.set_cursor_icon(CursorIcon::Crosshair);
    }
    toggles
}

fn undo_and_redo(ui: &mut Ui, takes_keys: bool, display: &DisplayState) {
    let is_pressed =
        |modifiers, key| takes_keys && ui.input_mut(|input| input.consume_key(modifiers, key));
    // Redo is read first, because Ctrl+Z also matches while Shift is down.
    let wants_redo = is_pressed(Modifiers::COMMAND | Modifiers::SHIFT, Key::Z)
        || is_pressed(Modifiers::COMMAND, Key::Y);
    let wants_undo = is_pressed(Modifiers::COMMAND, Key::Z);
    for (direction, name, keys, is_wanted) in [
        (Direction::Undo, "Undo", "Ctrl+Z", wants_undo),
        (Direction::Redo, "Redo", "Ctrl+Shift+Z", wants_redo),
    ] {
        let step = display.summary.next_steps[direction as usize].as_deref();
        let button = ui.add_enabled(step.is_some(), Button::new(name).frame_when_inactive(false));
        if button.on_hover_text(format!("{name} {} ({keys})", step.unwrap_or_default())).clicked()
            || is_wanted
        {
            display.to_kernel.send_command(UserCommand::Step(direction, OnConflict::Ask));
        }
    }
}
