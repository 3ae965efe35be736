//! The buttons for the microphone, the sound options and the chat, and the card that two of them open.

use super::{chat::ChatView, sound_options, style};
use crate::{conversation::ConversationCommand, display::DisplayState};
use egui::{
    Align2, Area, Button, Color32, Event, Id, Key, Modifiers, Pos2, Rect, RichText, Sense, Ui,
    pos2, vec2,
};
use madake_world::voice::Microphone;

/// The sizes are in UI points.
const BAR_WIDTH: f32 = 132.0;
/// The height of a row of the toolbar, with the gap below it.
const ROW_PITCH: f32 = 43.0;
const CARD_WIDTH: f32 = 300.0;
const METER_HEIGHT: f32 = 3.0;
const METER_COLOUR: Color32 = Color32::from_rgb(130, 255, 170);
/// With Ctrl, so that typing beside the chat's field cannot open the microphone.
const MICROPHONE_KEY: Key = Key::M;
const CHAT_KEY: Key = Key::C;
const PUSH_TO_TALK_KEY: Key = Key::Space;

#[derive(Clone, Copy, PartialEq)]
enum TalkCard {
    SoundOptions,
    Chat,
}

#[derive(Default)]
pub(super) struct TalkBar {
    card: Option<TalkCard>,
    chat: ChatView,
}

impl TalkBar {
    /// The bar goes in the top right corner of the scene, or below that if `toolbar` is in the way.
    pub(super) fn show(
        &mut self,
        ui: &Ui,
        scene_rect: Rect,
        toolbar: Rect,
        takes_keys: bool,
        display: &mut DisplayState,
    ) {
        let margin = toolbar.left() - scene_rect.left();
        let right = scene_rect.right() - margin;
        let is_beside = toolbar.right() + BAR_WIDTH + margin < right;
        let corner = pos2(right, toolbar.top() + if is_beside { 0.0 } else { ROW_PITCH });
        self.chat.take_arrivals(self.card == Some(TalkCard::Chat), display);
        // A card opens in the next frame, so that the chat's field does not get the key that opens it.
        let card = self.card;
        let bar = floating(ui, "talk", corner, |ui| {
            ui.spacing_mut().item_spacing.x = 2.0;
            ui.spacing_mut().button_padding.x = 7.0;
            style::card()
                .inner_margin(5)
                .show(ui, |ui| ui.horizontal(|ui| self.buttons(ui, takes_keys, display)));
        });
        if card != self.card {
            ui.request_repaint();
        }
        let Some(card) = card else { return };
        let corner = pos2(right, bar.bottom().max(toolbar.bottom()) + 4.0);
        let room = vec2(
            CARD_WIDTH.min(scene_rect.width() - 2.0 * margin - 18.0),
            scene_rect.bottom() - corner.y - margin - 18.0,
        );
        floating(ui, "talk card", corner, |ui| {
            style::card().show(ui, |ui| {
                ui.set_width(room.x.max(0.0));
                match card {
                    TalkCard::SoundOptions => sound_options::show(ui, room.y, display),
                    TalkCard::Chat => self.chat.show(ui, room.y, display),
                }
            });
        });
    }

    /// Whether keys are meant for the chat's field, which does not have the focus yet.
    pub(super) fn awaits_text(&self) -> bool {
        self.card == Some(TalkCard::Chat) && self.chat.wants_focus
    }

    fn buttons(&mut self, ui: &mut Ui, takes_keys: bool, display: &mut DisplayState) {
        Self::microphone_button(ui, takes_keys, display);
        let has_problem = display.conversation.voice.output_problem.is_some();
        let options = if has_problem {
            RichText::new("…").color(style::WARNING)
        } else {
            RichText::new("…")
        };
        let options = ui.selectable_label(self.card == Some(TalkCard::SoundOptions), options);
        if options.on_hover_text("Devices, volumes and push to talk").clicked() {
            self.toggle(TalkCard::SoundOptions);
            if self.card.is_some() {
                display.to_kernel.converse(ConversationCommand::FindDevices);
            }
        }
        let chat = ui.selectable_label(self.card == Some(TalkCard::Chat), "Chat");
        if self.chat.has_unread() {
            ui.painter().circle_filled(
                chat.rect.right_top() + vec2(-3.0, 4.0),
                4.0,
                style::WARNING,
            );
        }
        if chat.on_hover_text(format!("Write to everyone. ({})", CHAT_KEY.name())).clicked()
            || takes_keys && is_newly_pressed(ui, Modifiers::NONE, CHAT_KEY)
        {
            self.toggle(TalkCard::Chat);
            self.chat.wants_focus = !display.settings.is_in_page;
        }
    }

    fn microphone_button(ui: &mut Ui, takes_keys: bool, display: &mut DisplayState) {
        let voice = &display.conversation.voice;
        let is_off = voice.microphone == Microphone::Off;
        let is_held_to_talk = display.conversation.is_push_to_talk && !is_off;
        let (text, help) = match (is_off, display.conversation.is_push_to_talk) {
            (true, _) => ("Talk", "Your microphone is off. Turn it on."),
            (false, true) => {
                ("Hold", "Hold this or the space bar to talk. The key turns the microphone off.")
            }
            (false, false) => ("Mute", "The others hear you. Turn your microphone off."),
        };
        let mut button =
            Button::new(text).frame_when_inactive(!is_off).sense(Sense::click_and_drag());
        if voice.microphone == Microphone::On && !voice.is_paused {
            button = button.fill(style::SPEAKING);
        }
        let response =
            ui.add(button).on_hover_text(format!("{help} (Ctrl+{})", MICROPHONE_KEY.name()));
        let rect = response.rect.shrink2(vec2(3.0, 1.0));
        let meter = Rect::from_min_size(
            rect.left_bottom() - vec2(0.0, METER_HEIGHT),
            vec2(rect.width() * voice.level, METER_HEIGHT),
        );
        ui.painter().rect_filled(meter, 1, METER_COLOUR);

        let is_pushed = response.is_pointer_button_down_on()
            || takes_keys && ui.input(|input| input.focused && input.key_down(PUSH_TO_TALK_KEY));
        set_pushed(is_held_to_talk && is_pushed, display);
        if is_newly_pressed(ui, Modifiers::COMMAND, MICROPHONE_KEY)
            || response.clicked() && !is_held_to_talk
        {
            display.to_kernel.converse(ConversationCommand::SetMicrophone(is_off));
        }
    }

    fn toggle(&mut self, card: TalkCard) {
        self.card = (self.card != Some(card)).then_some(card);
    }
}

/// Notes whether the key or the button for push to talk is held.
pub(super) fn set_pushed(is_pushed: bool, display: &mut DisplayState) {
    if let Some(command) = display.conversation.set_pushed(is_pushed) {
        display.to_kernel.converse(command);
    }
}

/// Whether `key` has gone down with these modifiers. The repeats of a held key do not count.
fn is_newly_pressed(ui: &Ui, wanted: Modifiers, key: Key) -> bool {
    let is_press = |event: &Event| {
        matches!(event, Event::Key { key: pressed, pressed: true, repeat: false, modifiers, .. }
            if *pressed == key && modifiers.matches_exact(wanted))
    };
    ui.input(|input| input.events.iter().any(is_press))
}

/// Shows `contents` over the scene, with their top right at `corner`. Returns where they are.
fn floating(ui: &Ui, name: &str, corner: Pos2, contents: impl FnOnce(&mut Ui)) -> Rect {
    let id = Id::unique(name);
    let last_rect = ui.memory(|memory| memory.area_rect(id));
    let area = Area::new(id).fade_in(false).pivot(Align2::RIGHT_TOP).fixed_pos(corner);
    let rect = area.show(ui, contents).response.rect;
    // egui places an area by its size in the frame before.
    if ui.memory(|memory| memory.area_rect(id)) != last_rect {
        ui.request_repaint();
    }
    rect
}
