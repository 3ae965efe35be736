//! The dialog that asks which series of a scan to share, and says what sharing it gives away.

use super::modal::{buttons, is_escaped, modal};
use super::style::primary_button;
use crate::{fonts::visual_order, notifications::Notifications};
use egui::{Key, ScrollArea, Ui};
use madake_kit::FACE_NOTE;
use madake_world::scans::Series;

const MAX_LIST_HEIGHT: f32 = 220.0;

#[derive(Default)]
pub(super) struct SeriesDialog {
    /// The index of the chosen series.
    chosen: usize,
}

impl SeriesDialog {
    pub(super) fn show(&mut self, ui: &Ui, notifications: &mut Notifications) {
        let Some((series, _)) = notifications.series_choices.front() else { return };
        let Some(is_accepted) = modal(ui, "series", |ui| self.ask(ui, series)) else { return };
        if let Some((series, reply)) = notifications.series_choices.pop_front()
            && is_accepted
        {
            reply.send(Ok(series.get(self.chosen).map_or(1, |series| series.number)));
        }
        self.chosen = 0;
        ui.request_repaint();
    }

    /// Returns whether to go on, once the user has decided.
    fn ask(&mut self, ui: &mut Ui, series: &[Series]) -> Option<bool> {
        ui.heading(if series.len() > 1 { "Which series?" } else { "Share this scan?" });
        ScrollArea::vertical()
            .max_height(MAX_LIST_HEIGHT)
            .min_scrolled_height(MAX_LIST_HEIGHT)
            .show(ui, |ui| {
                for (nth, Series { summary, description, .. }) in series.iter().enumerate() {
                    let text = format!(
                        "{summary}   {}",
                        visual_order(&format!("{:.40}", description.as_str()))
                    );
                    ui.radio_value(&mut self.chosen, nth, text);
                }
            });
        ui.weak(format!("{FACE_NOTE}."));
        buttons(ui, |ui| {
            if primary_button(ui, "Open").clicked()
                || ui.input(|input| input.key_pressed(Key::Enter))
            {
                return Some(true);
            }
            (ui.button("Cancel").clicked() || is_escaped(ui)).then_some(false)
        })
    }
}
