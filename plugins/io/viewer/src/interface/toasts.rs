//! What floats over the scene and needs no answer: notes, progress, and the state of the connection.

use super::style::{self, WARNING};
use crate::display::Display;
use crate::notices::Progress;
use crate::roster::Phase;
use egui::{Align2, Area, Id, ProgressBar, Rect, RichText, Ui};
use madake_module::Level;

/// In points.
const WIDEST: f32 = 440.0;
const MARGIN: f32 = 12.0;

pub(super) fn show(ui: &Ui, scene: Rect, display: &Display, has_dialog: bool) {
    let (notices, phase) = (&display.notices, display.roster.phase);
    let float = |name: &str, pivot: Align2, contents: &dyn Fn(&mut Ui)| {
        let area = Area::new(Id::unique(name)).interactable(false).fade_in(false).pivot(pivot);
        area.fixed_pos(pivot.pos_in_rect(&scene.shrink(MARGIN))).show(ui, |ui| {
            ui.set_max_width(WIDEST.min(scene.width() - 2.0 * MARGIN).max(0.0));
            contents(ui);
        });
    };
    let card = |ui: &mut Ui, text: RichText| _ = style::card().show(ui, |ui| ui.label(text));
    if phase == Phase::Joining && !has_dialog {
        float("joining", Align2::CENTER_CENTER, &|ui| {
            style::card().inner_margin(18).show(ui, |ui| {
                ui.heading("Joining…");
                notices.progress.iter().for_each(|it| progress(ui, it));
            });
        });
    }
    float("notes", Align2::LEFT_BOTTOM, &|ui| {
        for note in &notices.notes {
            let text = RichText::new(&note.text);
            card(ui, if note.level == Level::Info { text } else { text.color(WARNING) });
        }
        if let Some(it) = notices.progress.as_ref().filter(|_| phase != Phase::Joining) {
            style::card().show(ui, |ui| progress(ui, it));
        }
        if phase == Phase::CutOff {
            let text = "The connection is lost. You can go on alone, and will rejoin the others when it is back.";
            style::card().fill(WARNING).show(ui, |ui| ui.colored_label(egui::Color32::BLACK, text));
        }
    });
}

fn progress(ui: &mut Ui, progress: &Progress) {
    ui.label(&progress.text);
    if let Some(share) = progress.share {
        ui.add(
            ProgressBar::new(share).desired_width(300.0).desired_height(6.0).fill(style::ACCENT),
        );
    }
}
