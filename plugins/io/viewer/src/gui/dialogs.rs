//! Modal dialogs, shown one at a time, the most urgent first.

use super::modal::{buttons, is_escaped, modal};
use super::series_dialog::SeriesDialog;
use super::style::primary_button;
use super::{
    files::FileDialogs, invitation, question::QuestionDialog, registry_dialog, start::StartScreen,
};
use crate::user_command::{TextPurpose, UserCommand};
use crate::{
    display::DisplayState,
    fonts::{sentence_order, visual_order},
    messages::KernelMessage,
    page_dialogs::PageRequest,
};
use egui::{Key, Label, TextEdit, Ui};
use madake_world::editing::OnConflict;

#[derive(Default)]
pub(super) struct Dialogs {
    pub(super) files: FileDialogs,
    question: QuestionDialog,
    series: SeriesDialog,
    start: StartScreen,
}

impl Dialogs {
    /// Shows the most urgent pending dialog, and returns whether there was one.
    pub(super) fn show(&mut self, ui: &Ui, display: &mut DisplayState) -> bool {
        self.files.handle_choices(display);
        let DisplayState { notifications, to_kernel, settings, .. } = display;
        if let Some((purpose, text)) = notifications.text_prompt.take_if(|_| settings.is_in_page) {
            to_kernel.send(KernelMessage::Page(PageRequest::AskForText(purpose.into(), text)));
        }
        if notifications.questions.is_empty() {
            self.question.reset();
        }
        if let Some(text) = &notifications.failure {
            if modal(ui, "failure", |ui| failure(ui, text)) {
                to_kernel.send(KernelMessage::Quit);
            }
        } else if let Some((question, _)) = notifications.questions.front() {
            if let Some(answer) = self.question.show(ui, question)
                && let Some((_, reply)) = notifications.questions.pop_front()
            {
                reply.send(Ok(answer));
                ui.request_repaint();
            }
        } else if !notifications.series_choices.is_empty() {
            self.series.show(ui, notifications);
        } else if notifications.start.is_some() {
            self.start.show(ui, &mut self.files, display);
        } else if let Some((direction, why)) = &notifications.undo_conflict {
            let Some(choice) = modal(ui, "undo", |ui| ask_to_overwrite(ui, why)) else {
                return true;
            };
            if choice != OnConflict::Ask {
                to_kernel.send_command(UserCommand::Step(*direction, choice));
            }
            notifications.undo_conflict = None;
            ui.request_repaint();
        } else if notifications.invitation.is_some() {
            invitation::show(ui, display);
        } else if notifications.registry.is_some() {
            registry_dialog::show(ui, display);
        } else if let Some((purpose, text)) = &mut notifications.text_prompt {
            let Some(is_accepted) = modal(ui, "prompt", |ui| ask_for_text(ui, purpose, text))
            else {
                return true;
            };
            if is_accepted {
                to_kernel.send_command(purpose.clone().command(text));
            }
            notifications.text_prompt = None;
            ui.request_repaint();
            // Otherwise the closed text field would swallow the next frame's key presses.
            ui.memory_mut(egui::Memory::stop_text_input);
        } else {
            return self.files.confirm_model(ui, display);
        }
        true
    }
}

/// Returns the user's choice once there is one. Cancelling gives [`OnConflict::Ask`].
fn ask_to_overwrite(ui: &mut Ui, why: &str) -> Option<OnConflict> {
    ui.heading("Overwrite their change?");
    ui.label(sentence_order(why));
    buttons(ui, |ui| {
        if primary_button(ui, "Keep theirs")
            .on_hover_text("The next undo goes to the step before")
            .clicked()
        {
            Some(OnConflict::Skip)
        } else if ui.button("Overwrite").clicked() {
            Some(OnConflict::Overwrite)
        } else {
            (ui.button("Cancel").clicked() || is_escaped(ui)).then_some(OnConflict::Ask)
        }
    })
}

fn failure(ui: &mut Ui, text: &str) -> bool {
    ui.heading("Madake cannot go on");
    ui.add(Label::new(sentence_order(text)).selectable(true));
    buttons(ui, |ui| primary_button(ui, "Close").clicked())
}

/// Returns `Some(true)` when the text is accepted, and `Some(false)` when the prompt is cancelled.
fn ask_for_text(ui: &mut Ui, purpose: &TextPurpose, text: &mut String) -> Option<bool> {
    let [title, help, verb] = purpose.wording();
    ui.heading(title);
    ui.weak(help);
    let field = ui.add(TextEdit::singleline(text).desired_width(f32::INFINITY).margin(6));
    if ui.memory(|memory| memory.focused().is_none()) {
        field.request_focus();
        // Reset the field, which still has the previous prompt's cursor position.
        TextEdit::store_state(ui, field.id, Default::default());
    }
    // The field lays words out from left to right, whatever their script.
    let ordered = visual_order(text);
    if ordered != *text {
        ui.horizontal(|ui| {
            ui.weak("It will read");
            ui.add(Label::new(ordered).truncate());
        });
    }
    let (accepts, cancels) =
        buttons(ui, |ui| (primary_button(ui, verb).clicked(), ui.button("Cancel").clicked()));
    let is_entered = ui.input(|input| input.key_pressed(Key::Enter));
    if cancels || is_escaped(ui) { Some(false) } else { (accepts || is_entered).then_some(true) }
}
