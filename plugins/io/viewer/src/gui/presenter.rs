//! The notice of who is presenting, with the button that leaves or rejoins their view.

use super::style;
use crate::{
    display::DisplayState, fonts::visual_order, messages::KernelMessage, navigation::NavigationMode,
};
use egui::{Area, Id, Pos2, Ui};

/// `corner` is where the notice's top left corner goes.
pub(super) fn show(ui: &Ui, corner: Pos2, display: &mut DisplayState) {
    let Some(presenter) =
        display.navigation.presenter.and_then(|id| display.summary.participant(id)).cloned()
    else {
        return;
    };
    let is_me = display.summary.participants.first().is_some_and(|me| me.id == presenter.id);
    let contents = |ui: &mut Ui| {
        if is_me {
            ui.label("You are presenting");
            if ui.button("Stop").clicked() {
                display.to_kernel.send(KernelMessage::Present(false));
            }
            return;
        }
        ui.label(format!("{} is presenting", visual_order(&format!("{:.20}", presenter.name))));
        let following = NavigationMode::Following(presenter.id);
        let is_following = display.navigation.mode == following;
        if ui.button(if is_following { "Look for myself" } else { "Follow" }).clicked() {
            display.navigation.mode = if is_following { NavigationMode::Free } else { following };
        }
    };
    Area::new(Id::unique("presenter"))
        .fade_in(false)
        .fixed_pos(corner)
        .show(ui, |ui| style::card().show(ui, |ui| ui.horizontal(contents)));
}
