//! Non-modal notices over the scene: toasts, progress bars and the state of the connection.

use super::style::{self, WARNING};
use crate::notifications::ProgressToast;
use crate::session_summary::ConnectionPhase;
use crate::{display::DisplayState, fonts::sentence_order};
use egui::{Align2, Area, Id, ProgressBar, Rect, RichText, Ui};
use madake_module::Level;

/// The maximum width of a notice, in UI points.
const MAX_WIDTH: f32 = 440.0;
const MARGIN: f32 = 12.0;

pub(super) fn show(ui: &Ui, scene_rect: Rect, display: &DisplayState, has_dialog: bool) {
    let notifications = &display.notifications;
    let phase = display.summary.phase;
    let float = |name: &str, pivot: Align2, contents: &dyn Fn(&mut Ui)| {
        let id = Id::unique(name);
        let size = || ui.memory(|memory| memory.area_rect(id)).map(|rect| rect.size());
        let size_before = size();
        let area = Area::new(id)
            .order(egui::Order::Tooltip)
            .interactable(false)
            .fade_in(false)
            .pivot(pivot);
        area.fixed_pos(pivot.pos_in_rect(&scene_rect.shrink(MARGIN))).show(ui, |ui| {
            ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Wrap);
            ui.set_max_width(MAX_WIDTH.min(scene_rect.width() - 2.0 * MARGIN).max(0.0));
            contents(ui);
        });
        // egui places an area by its size in the frame before.
        if size() != size_before {
            ui.request_repaint();
        }
    };
    let card = |ui: &mut Ui, text: RichText| _ = style::card().show(ui, |ui| ui.label(text));
    if phase == ConnectionPhase::Joining && !has_dialog {
        float("joining", Align2::CENTER_CENTER, &|ui| {
            style::card().inner_margin(18).show(ui, |ui| {
                ui.heading("Joining…");
                if let Some(toast) = &notifications.progress {
                    progress(ui, toast);
                }
            });
        });
    }
    float("notes", Align2::LEFT_BOTTOM, &|ui| {
        for toast in &notifications.toasts {
            let text = RichText::new(sentence_order(&toast.text));
            card(ui, if toast.level == Level::Info { text } else { text.color(WARNING) });
        }
        if let Some(toast) =
            notifications.progress.as_ref().filter(|_| phase != ConnectionPhase::Joining)
        {
            style::card().show(ui, |ui| progress(ui, toast));
        }
        if let Some(why) = &display.summary.store_problem {
            let text = format!("This session is not being kept on this computer: {why}");
            style::card().fill(WARNING).show(ui, |ui| ui.colored_label(egui::Color32::BLACK, text));
        }
        if phase == ConnectionPhase::CutOff {
            let text = "The connection is lost. You can go on alone, and will rejoin the others when it is back.";
            style::card().fill(WARNING).show(ui, |ui| ui.colored_label(egui::Color32::BLACK, text));
        }
    });
}

fn progress(ui: &mut Ui, progress: &ProgressToast) {
    ui.label(&progress.text);
    if let Some(fraction) = progress.fraction {
        ui.add(
            ProgressBar::new(fraction)
                .desired_width(ui.available_width().min(300.0))
                .desired_height(6.0)
                .fill(style::ACCENT),
        );
    }
}
