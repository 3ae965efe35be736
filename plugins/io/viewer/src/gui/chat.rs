//! The chat's card: the messages, and a field to write in.

use super::style::{ROW_HEIGHT, name, primary_button, row, small_text};
use crate::fonts::visual_order;
use crate::{conversation::ConversationCommand, display::DisplayState, user_command::TextPurpose};
use egui::text::{LayoutJob, TextWrapping};
use egui::{Id, Key, Label, ScrollArea, TextEdit, TextStyle, Ui};
use madake_kit::{ClockReading, describe_age};
use madake_module::Level;
use madake_world::chat::{ChatMessage, MAX_TEXT_CHARACTERS};

/// How many messages are laid out at first, and how many more at each request.
const PAGE_MESSAGES: usize = 100;
/// The most that the messages take of the card, in UI points.
const MAX_HEIGHT: f32 = 320.0;
/// After a pause of this many seconds, an author's name is shown again.
const GROUP_SECONDS: u64 = 300;

#[derive(Default)]
pub(super) struct ChatView {
    draft: String,
    extra_pages: usize,
    /// How many messages there were when the card was last open.
    read_count: usize,
    has_unread: bool,
    pub(super) wants_focus: bool,
}

impl ChatView {
    pub(super) fn has_unread(&self) -> bool {
        self.has_unread
    }

    /// While the card is closed, each message that comes is shown as a toast.
    pub(super) fn take_arrivals(&mut self, is_open: bool, display: &mut DisplayState) {
        let count = display.conversation.messages.len();
        let arrivals = std::mem::take(&mut display.conversation.arrivals);
        if is_open {
            self.read_count = count;
            self.has_unread = false;
            return;
        }
        self.has_unread |= count > self.read_count || !arrivals.is_empty();
        for message in arrivals {
            display
                .notifications
                .toast(Level::Info, &format!("{} writes: {}", message.name, message.text));
        }
    }

    pub(super) fn show(&mut self, ui: &mut Ui, max_height: f32, display: &mut DisplayState) {
        let height = MAX_HEIGHT.min(max_height - 1.5 * ROW_HEIGHT).max(ROW_HEIGHT);
        let area = ScrollArea::vertical()
            .min_scrolled_height(height)
            .max_height(height)
            .auto_shrink([false, true]);
        area.stick_to_bottom(true).show(ui, |ui| self.messages(ui, display));
        if !display.settings.is_in_page {
            self.field(ui, display);
        } else if primary_button(ui, "Write…").clicked() {
            display.notifications.text_prompt = Some((TextPurpose::Chat, String::new()));
        }
    }

    fn messages(&mut self, ui: &mut Ui, display: &DisplayState) {
        let messages = &display.conversation.messages;
        let hidden = messages.len().saturating_sub(PAGE_MESSAGES * (1 + self.extra_pages));
        if messages.is_empty() {
            ui.weak("Nobody has written yet. Those who join later can read what is written here.");
        } else if hidden > 0 && ui.button("Show earlier messages").clicked() {
            self.extra_pages += 1;
        }
        let now = ClockReading::of(display.clock).unix;
        ui.spacing_mut().item_spacing.y = 1.0;
        let mut previous: Option<&ChatMessage> = None;
        for message in &messages[hidden..] {
            let continues = |previous: &ChatMessage| {
                previous.author == message.author
                    && previous.unix_seconds.abs_diff(message.unix_seconds) < GROUP_SECONDS
            };
            if !previous.replace(message).is_some_and(continues) {
                let age = describe_age(now.as_secs().saturating_sub(message.unix_seconds));
                let author = |ui: &mut Ui| {
                    ui.visuals_mut().override_text_color = Some(ui.visuals().hyperlink_color);
                    name(ui, &message.name, true);
                };
                row(ui, author, |ui| small_text(ui, age));
            }
            wrapped_text(ui, &message.text);
        }
    }

    fn field(&mut self, ui: &mut Ui, display: &DisplayState) {
        let id = Id::unique("chat field");
        // A card's first pass only measures it, and takes no focus.
        if !ui.is_sizing_pass() && std::mem::take(&mut self.wants_focus) {
            ui.memory_mut(|memory| memory.request_focus(id));
        }
        let field = TextEdit::singleline(&mut self.draft)
            .id(id)
            .return_key(None)
            .char_limit(MAX_TEXT_CHARACTERS)
            .hint_text("Write, and press Enter");
        let field = ui.add(field.desired_width(f32::INFINITY).margin(6));
        let is_entered = field.has_focus() && ui.input(|input| input.key_pressed(Key::Enter));
        if is_entered && !self.draft.trim().is_empty() {
            display.to_kernel.converse(ConversationCommand::Say(std::mem::take(&mut self.draft)));
        }
    }
}

/// Right-to-left text is broken into rows before it is put in order, or its last words would come first.
fn wrapped_text(ui: &mut Ui, text: &str) {
    let mut ordered = visual_order(text).into_owned();
    if ordered != text {
        let mut job = LayoutJob::simple_singleline(
            text.into(),
            TextStyle::Body.resolve(ui.style()),
            ui.visuals().text_color(),
        );
        job.wrap = TextWrapping::wrap_at_width(0.9 * ui.available_width());
        let galley = ui.painter().layout_job(job);
        let mut letters = text.chars();
        let rows = galley.rows.iter().map(|row| {
            String::from_iter(letters.by_ref().take(row.char_count_excluding_newline().into()))
        });
        ordered = Vec::from_iter(rows.map(|row| visual_order(row.trim()).into_owned())).join("\n");
    }
    ui.add(Label::new(ordered).wrap().selectable(true));
}
