//! The part of the Add dialog that shows a model file's size and lets the user choose its unit.

use super::{style::WARNING, units};
use crate::messages::KernelSender;
use crate::notifications::Notifications;
use crate::user_command::{UserCommand, is_bundle};
use egui::Ui;
use madake_kit::{describe_size, has_known_unit};
use madake_world::units::ModelSize;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct ModelPreview {
    /// The path that was last typed.
    path: PathBuf,
    /// Whether `path` is an existing file other than a bundle.
    is_model: bool,
    /// The model's unit in metres, once the user has chosen one.
    pub(super) unit: Option<f64>,
}

impl ModelPreview {
    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        path: &Path,
        notifications: &Notifications,
        to_kernel: &KernelSender,
    ) {
        if self.path != path {
            let is_model = path.is_file() && !is_bundle(path);
            *self = Self { path: path.to_owned(), is_model, unit: None };
            if is_model {
                to_kernel.send_command(UserCommand::PreviewModel(path.to_owned()));
            }
        }
        if !self.is_model {
            return;
        }
        match notifications.preview.as_ref().filter(|(previewed, _)| previewed == path) {
            None => {
                ui.weak("Reading…");
            }
            Some((_, Err(why))) => {
                ui.colored_label(WARNING, why.to_string());
            }
            Some((_, Ok(size))) => self.offer_units(ui, *size),
        }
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
