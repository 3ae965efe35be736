//! What a see-through display shows in place of the scene: an instruction, and the cross of a calibration.

use crate::{display::DisplayState, messages::KernelMessage};
use egui::{Color32, FontId, Key, Stroke, Ui, vec2};
use madake_kit::Prompt;

const TEXT_SIZE: f32 = 18.0;
/// The instruction's greatest width, as a share of the image's.
const TEXT_WIDTH: f32 = 0.8;
/// The cross's arms, from their inner to their outer ends in UI points. The gap leaves the real point visible.
const ARM: [f32; 2] = [3.0, 24.0];
const CROSS_STROKE: Stroke = Stroke { width: 2.0, color: Color32::GREEN };

pub(super) fn show(ui: &Ui, prompt: &Prompt, takes_keys: bool, display: &DisplayState) {
    let image = ui.max_rect();
    let painter = ui.painter();
    let keys = if prompt.awaits_capture { ". Then press Enter." } else { "" };
    let text = format!("{}{keys}", prompt.text);
    let text = painter.layout(
        text,
        FontId::proportional(TEXT_SIZE),
        Color32::WHITE,
        image.width() * TEXT_WIDTH,
    );
    painter.galley(image.center() - text.size() / 2.0, text, Color32::WHITE);

    let Some(cross) = prompt.cross.into_option() else { return };
    let [x, y] = cross.place.map(|coordinate| coordinate as f32);
    let centre = image.center() + vec2(x, -y) * image.size() / 2.0;
    for direction in [vec2(1.0, 0.0), vec2(-1.0, 0.0), vec2(0.0, 1.0), vec2(0.0, -1.0)] {
        painter.line_segment(ARM.map(|length| centre + direction * length), CROSS_STROKE);
    }
    let is_pressed = |wanted: Key| {
        let is_press = |event: &egui::Event| matches!(event, egui::Event::Key { key, pressed: true, repeat: false, .. } if *key == wanted);
        takes_keys && ui.input(|input| input.events.iter().any(is_press))
    };
    if prompt.awaits_capture && is_pressed(Key::Enter) {
        display.to_kernel.send(KernelMessage::CaptureAlignment);
    } else if is_pressed(Key::Escape) {
        display.to_kernel.send(KernelMessage::CancelAlignment);
    }
}
