//! The panel's list of participants, with what the user can do about each.

use super::style::{DOT_RADIUS, ROW_HEIGHT, SPEAKING, WARNING, dot, list, name, row, small_text};
use crate::{display::DisplayState, messages::KernelMessage, navigation::NavigationMode};
use crate::{session_summary::ParticipantRow, user_command::UserCommand};
use egui::{Button, Rect, RichText, Sense, Ui, vec2};
use madake_world::{PeerId, roles::Role};

/// The width of the owner's menu for a participant, in UI points.
const MENU_WIDTH: f32 = 220.0;

pub(super) fn show(ui: &mut Ui, display: &mut DisplayState) {
    list(ui, "People", display.summary.participants.len(), true, |ui, nth| {
        participant_row(ui, display.summary.participants[nth].clone(), nth == 0, display)
    });
}

fn participant_row(
    ui: &mut Ui,
    participant: ParticipantRow,
    is_me: bool,
    display: &mut DisplayState,
) {
    let head = display.scene.head_of(participant.id).map(|(node, _)| node.colour);
    let is_followed = display.navigation.mode == NavigationMode::Following(participant.id);
    let delay = participant.delay.map(|seconds| format!("{:.0} ms", seconds * 1e3));
    let role = participant.role.filter(|_| display.summary.has_owner);
    let has_menu = !is_me && display.summary.role() == Some(Role::Owner);
    let is_special = |role: &Role| !has_menu && *role != Role::Editor;
    let status = match role.filter(is_special) {
        Some(role) => Some(role.to_string()),
        None => Some(participant.activity.clone()).filter(|_| !has_menu),
    };
    let muting = participant.is_muted.then(|| "muted".to_owned());
    let facts = [muting.or(is_me.then(|| "you".to_owned())).or(delay), status];
    if display.conversation.voice.speaking.contains(&participant.id) {
        let row = Rect::from_min_size(ui.cursor().min, vec2(ui.available_width(), ROW_HEIGHT));
        ui.painter().rect_filled(row, 4, SPEAKING);
    }
    let left = |ui: &mut Ui| {
        dot(ui, head.flatten(), DOT_RADIUS, Sense::hover());
        name(ui, &participant.name, true).on_hover_text(&participant.activity);
    };
    let right = |ui: &mut Ui| {
        if is_me && display.summary.participants.len() > 1 && !display.summary.is_viewer() {
            let is_presenting = display.navigation.presenter == Some(participant.id);
            let button =
                ui.add(Button::new(RichText::new("Present").small()).selected(is_presenting));
            if button.on_hover_text("Bring everyone to your view").clicked() {
                display.to_kernel.send(KernelMessage::Present(!is_presenting));
            }
        }
        let follows = head.is_some()
            && ui.add(Button::new(RichText::new("Follow").small()).selected(is_followed)).clicked();
        if let Some(role) = role.filter(|_| has_menu) {
            role_menu(ui, participant.id, role, display);
        }
        small_text(ui, Vec::from_iter(facts.into_iter().flatten()).join(" · "));
        follows
    };
    if row(ui, left, right).1 {
        display.navigation.mode = if is_followed {
            NavigationMode::Free
        } else {
            NavigationMode::Following(participant.id)
        };
    }
}

/// The owner's menu for one participant, on a button that shows their role.
fn role_menu(ui: &mut Ui, peer: PeerId, role: Role, display: &DisplayState) {
    let contents = |ui: &mut Ui| {
        ui.set_width(MENU_WIDTH);
        for (choice, text) in [(Role::Editor, "Can edit"), (Role::Viewer, "Can only view")] {
            if ui.add(Button::new(text).selected(choice == role)).clicked() {
                display.to_kernel.send_command(UserCommand::SetRole(peer, choice));
            }
        }
        ui.separator();
        if ui.button(RichText::new("Dismiss from the session").color(WARNING)).clicked() {
            display.to_kernel.send_command(UserCommand::Dismiss(peer));
        }
        small_text(ui, "Those who are here stay.");
        small_text(ui, "Anybody else will need a new link.");
    };
    ui.menu_button(RichText::new(format!("{role}…")).small(), contents);
}
