//! The dialog that shows a model file's size before it is added, and lets the user choose its unit.

use super::modal::{buttons, is_escaped, modal};
use super::style::{WARNING, primary_button};
use super::units;
use crate::{display::DisplayState, fonts::sentence_order, user_command::UserCommand};
use egui::{Key, Ui};
use madake_kit::{describe_size, has_known_unit};
use madake_world::units::ModelSize;
use std::path::Path;

#[derive(Default)]
pub(super) struct ModelPreview {
    /// Whether the model's size has been asked for.
    is_requested: bool,
    /// The model's unit in metres, once the user has chosen one.
    pub(super) unit: Option<f64>,
}

impl ModelPreview {
    /// Returns whether to add the model, once the user has decided.
    pub(super) fn show(&mut self, ui: &Ui, path: &Path, display: &DisplayState) -> Option<bool> {
        if !std::mem::replace(&mut self.is_requested, true) {
            display.to_kernel.send_command(UserCommand::PreviewModel(path.to_owned()));
        }
        let preview =
            display.notifications.preview.as_ref().filter(|(previewed, _)| previewed == path);
        modal(ui, "add", |ui| {
            let name = path.file_name().unwrap_or_default().display();
            ui.heading(sentence_order(&format!("Add {name} for everyone?")));
            match preview {
                None => _ = ui.weak("Reading…"),
                Some((_, Err(why))) => _ = ui.colored_label(WARNING, why.to_string()),
                Some((_, Ok(size))) => self.offer_units(ui, *size),
            }
            buttons(ui, |ui| {
                let is_readable = matches!(preview, Some((_, Ok(_))));
                if is_readable
                    && (primary_button(ui, "Add").clicked()
                        || ui.input(|input| input.key_pressed(Key::Enter)))
                {
                    return Some(true);
                }
                (ui.button("Cancel").clicked() || is_escaped(ui)).then_some(false)
            })
        })
    }

    fn offer_units(&mut self, ui: &mut Ui, assumed: ModelSize) {
        let chosen = |scale| ModelSize { scale, is_unit_stated: true, ..assumed };
        let size = self.unit.map_or(assumed, chosen);
        ui.horizontal(|ui| {
            ui.weak("Unit");
            self.unit = units::buttons(ui, size).or(self.unit);
            ui.weak("Size");
            ui.label(describe_size(size.edges, size.scale));
        });
        if !has_known_unit(size) {
            ui.colored_label(WARNING, "That is an unlikely size. Choose the file's unit.");
        }
    }
}
