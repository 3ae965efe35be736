//! The card for choosing devices, push to talk, and how loud everybody is.

use super::style::{WARNING, name, row, small_text};
use crate::conversation::ConversationCommand;
use crate::{display::DisplayState, fonts::sentence_order, session_summary::ParticipantRow};
use egui::{Button, ComboBox, RichText, ScrollArea, Slider, Ui};
use madake_world::voice::{DEFAULT_DEVICE, DeviceKind, MAX_VOLUME};
use madake_world::{PeerId, roles::Role};

/// The widths are in UI points.
const DEVICE_WIDTH: f32 = 190.0;
const SLIDER_WIDTH: f32 = 84.0;

pub(super) fn show(ui: &mut Ui, max_height: f32, display: &mut DisplayState) {
    ScrollArea::vertical().min_scrolled_height(max_height).max_height(max_height).show(ui, |ui| {
        device_row(ui, "Microphone", DeviceKind::Input, display);
        device_row(ui, "Speakers", DeviceKind::Output, display);
        if let Some(why) = display.conversation.voice.output_problem.as_ref().into_option() {
            ui.colored_label(WARNING, sentence_order(&format!("No sound: {why}")));
        }
        ui.checkbox(&mut display.conversation.is_push_to_talk, "Push to talk")
            .on_hover_text("You are heard only while you hold the space bar, or the button");
        ui.separator();
        row(ui, |ui| ui.label("Objects' sounds"), |ui| volume_slider(ui, None, display));
        for participant in display.summary.participants.iter().skip(1) {
            ui.push_id(participant.id, |ui| participant_row(ui, participant, display));
        }
    });
}

fn device_row(ui: &mut Ui, caption: &str, kind: DeviceKind, display: &DisplayState) {
    let voice = &display.conversation.voice;
    let chosen = if kind == DeviceKind::Input { &voice.input } else { &voice.output };
    let found = voice.devices.iter().filter(|device| device.kind == kind);
    let mut choices = vec![(DEFAULT_DEVICE, "The system's choice")];
    choices.extend(found.map(|device| (device.id.as_str(), device.name.as_str())));
    let shown =
        choices.iter().find(|(id, _)| chosen == id).map_or(chosen.as_str(), |(_, name)| name);
    let list = |ui: &mut Ui| {
        for (id, name) in &choices {
            if ui.selectable_label(chosen == id, *name).clicked() {
                display.to_kernel.converse(ConversationCommand::ChooseDevice(kind, (*id).into()));
            }
        }
    };
    let menu = ComboBox::from_id_salt(caption)
        .width(DEVICE_WIDTH)
        .truncate()
        .selected_text(format!("{shown:.24}"));
    row(ui, |ui| ui.label(caption), |ui| menu.show_ui(ui, list));
}

fn participant_row(ui: &mut Ui, participant: &ParticipantRow, display: &DisplayState) {
    let controls = |ui: &mut Ui| {
        volume_slider(ui, Some(participant.id), display);
        if display.summary.role() == Some(Role::Owner) {
            let button = Button::new(RichText::new("Mute").small()).selected(participant.is_muted);
            if ui
                .add(button)
                .on_hover_text("Nobody hears them until you press this again")
                .clicked()
            {
                display
                    .to_kernel
                    .converse(ConversationCommand::SetMuted(participant.id, !participant.is_muted));
            }
        } else if participant.is_muted {
            small_text(ui, "muted");
        }
    };
    row(ui, |ui| name(ui, &participant.name, true), controls);
}

/// The slider's middle is the usual volume, and its square is the factor.
fn volume_slider(ui: &mut Ui, peer: Option<PeerId>, display: &DisplayState) {
    let voice = &display.conversation.voice;
    let volume = peer.map_or(voice.sounds_volume, |peer| voice.volume_of(peer));
    let mut position = volume.sqrt();
    ui.spacing_mut().slider_width = SLIDER_WIDTH;
    let slider = Slider::new(&mut position, 0.0..=MAX_VOLUME.sqrt())
        .step_by(0.1)
        .show_value(false)
        .trailing_fill(true);
    let response = ui.add(slider.clamping(egui::SliderClamping::Edits));
    if response.on_hover_text(format!("{:.0}%, for you alone", volume * 100.0)).changed() {
        display
            .to_kernel
            .converse(ConversationCommand::SetVolume(peer, position.powi(2).min(MAX_VOLUME)));
    }
}
