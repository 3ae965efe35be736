//! The frame of a modal dialog, and its row of buttons.

use super::style;
use egui::{Align, Id, Key, Layout, Modal, Ui};

const DIALOG_WIDTH: f32 = 460.0;

pub(super) fn modal<T>(ui: &Ui, name: &str, contents: impl FnOnce(&mut Ui) -> T) -> T {
    let width = DIALOG_WIDTH.min(ui.content_rect().width() - 60.0).max(0.0);
    let id = Id::unique(name);
    let area = Modal::default_area(id).fade_in(false);
    let modal = Modal::new(id).area(area).frame(style::card().inner_margin(20));
    let last_rect = ui.memory(|memory| memory.area_rect(id));
    let sized = |ui: &mut Ui| {
        ui.set_width(width);
        ui.spacing_mut().item_spacing.y = 10.0;
        contents(ui)
    };
    let shown = modal.show(ui, sized);
    // egui places a dialog by its size in the previous pass. Drawing those passes would move the
    // buttons under the user's pointer.
    if ui.memory(|memory| memory.area_rect(id)) != last_rect {
        ui.request_discard("the dialog has moved");
    }
    shown.inner
}

/// Lays out a dialog's row of buttons, from right to left.
pub(super) fn buttons<T>(ui: &mut Ui, contents: impl FnOnce(&mut Ui) -> T) -> T {
    ui.spacing_mut().button_padding = egui::vec2(14.0, 6.0);
    ui.horizontal(|ui| ui.with_layout(Layout::right_to_left(Align::Center), contents).inner).inner
}

pub(super) fn is_escaped(ui: &Ui) -> bool {
    ui.input(|input| input.key_pressed(Key::Escape))
}
