//! Modal dialogs, shown one at a time: a fatal error, the trust question, confirmations and text prompts.

use super::model_preview::ModelPreview;
use super::qr_code;
use super::style::{self, WARNING, primary_button};
use crate::display::DisplayState;
use crate::gestures::MouseGestures;
use crate::messages::KernelMessage;
use crate::page_dialogs::{PIN_PROMPT, PageRequest};
use crate::pick_hit::PickHit;
use crate::user_command::UserCommand;
use egui::{Align, Id, Key, Label, Layout, Modal, RichText, TextEdit, Ui};
use madake_module::abi::RSome;
use madake_world::console::{Answer, Question};
use madake_world::{directory::ObjectId, editing::OnConflict};
use std::path::Path;
use web_time::{Duration, Instant};

/// How long the trust question ignores input after it appears. It can appear at any time, and a
/// click that was meant for something else must not answer it.
const APPROVAL_CLICK_DELAY: Duration = Duration::from_millis(500);
const DIALOG_WIDTH: f32 = 460.0;

#[derive(Clone, Copy)]
pub(super) enum PromptKind {
    Pin(PickHit),
    Save,
    /// Asks where to export this object, or else the session.
    Export(Option<ObjectId>),
    Add,
}

#[derive(Default)]
pub(super) struct Dialogs {
    prompt: Option<(PromptKind, String)>,
    question_shown_at: Option<Instant>,
    preview: ModelPreview,
    /// The path of an existing file and what is to be written there, while the user is being asked
    /// whether to overwrite it.
    to_replace: Option<(PromptKind, String)>,
}

/// A numbered path in the user's home folder at which there is no file.
fn unused_path(stem: &str, extension: &str) -> String {
    let folder = std::env::home_dir().unwrap_or_default();
    let mut paths = (1..).map(|nth| folder.join(format!("{stem}-{nth}{extension}")));
    paths.find(|path| !path.exists()).unwrap_or_default().display().to_string()
}

fn write_command(kind: PromptKind, path: String) -> UserCommand {
    match kind {
        PromptKind::Export(object) => UserCommand::Export(object, path),
        _ => UserCommand::Save(path),
    }
}

impl Dialogs {
    pub(super) fn prompt(&mut self, kind: PromptKind) {
        let text = match kind {
            PromptKind::Pin(_) | PromptKind::Export(_) => String::new(),
            PromptKind::Save => unused_path("session", ".bar"),
            PromptKind::Add => {
                std::env::home_dir().unwrap_or_default().join("").display().to_string()
            }
        };
        self.preview = ModelPreview::default();
        self.prompt = Some((kind, text));
    }

    /// Asks where to export to. A page downloads the file, and leaves that question to the browser.
    pub(super) fn export(
        &mut self,
        object: Option<ObjectId>,
        name: &str,
        extension: &str,
        display: &DisplayState,
    ) {
        // Anyone can name an object, and the name must not lead to another folder.
        let stem =
            name.replace(|letter: char| !letter.is_alphanumeric() && !"-_ ".contains(letter), "_");
        if display.settings.is_in_page {
            display.to_kernel.send_command(UserCommand::Export(object, stem + extension));
        } else {
            self.prompt = Some((
                PromptKind::Export(object),
                unused_path(&format!("{stem}-export"), extension),
            ));
        }
    }

    /// Shows the most urgent pending dialog, and returns whether there was one.
    pub(super) fn show(
        &mut self,
        ui: &Ui,
        display: &mut DisplayState,
        gestures: &mut MouseGestures,
    ) -> bool {
        match gestures.pending_pin.take() {
            Some(hit) if display.settings.is_in_page => {
                display.to_kernel.send(KernelMessage::Page(PageRequest::AskForPinText(hit.into())));
            }
            Some(hit) => self.prompt(PromptKind::Pin(hit)),
            None => {}
        }
        let DisplayState { notifications, to_kernel, .. } = display;
        if let Some(text) = &notifications.failure {
            if modal(ui, "failure", |ui| failure(ui, text)) {
                to_kernel.send(KernelMessage::Quit);
            }
        } else if let Some((question, _)) = notifications.questions.front() {
            let wait = APPROVAL_CLICK_DELAY
                .saturating_sub(self.question_shown_at.get_or_insert_with(Instant::now).elapsed());
            if !wait.is_zero() {
                ui.request_repaint_after(wait);
            }
            if let Some(answer) =
                modal(ui, "question", |ui| ask_approval(ui, question, wait.is_zero()))
            {
                if let Some((_, reply)) = notifications.questions.pop_front() {
                    reply.send(Ok(answer));
                }
                self.question_shown_at = None;
            }
        } else if let Some((direction, why)) = &notifications.undo_conflict {
            let Some(choice) = modal(ui, "undo", |ui| ask_to_overwrite(ui, why)) else {
                return true;
            };
            if choice != OnConflict::Ask {
                to_kernel.send_command(UserCommand::Step(*direction, choice));
            }
            notifications.undo_conflict = None;
            ui.request_repaint();
        } else if let Some(code) = &notifications.qr_code {
            let is_closed = modal(ui, "qr code", |ui| {
                qr_code::show(ui, code);
                buttons(ui, |ui| primary_button(ui, "Close").clicked())
            });
            if is_closed || ui.input(|input| input.key_pressed(Key::Escape)) {
                notifications.qr_code = None;
                ui.request_repaint();
            }
        } else if let Some((kind, path)) = &self.to_replace {
            match modal(ui, "replace", |ui| ask_to_replace(ui, path)) {
                None => return true,
                Some(true) => to_kernel.send_command(write_command(*kind, path.clone())),
                Some(false) => self.prompt = Some((*kind, path.clone())),
            }
            self.to_replace = None;
        } else if let Some((kind, text)) = &mut self.prompt {
            let details = |ui: &mut Ui, text: &str| {
                if let PromptKind::Add = kind {
                    self.preview.show(ui, Path::new(text.trim()), notifications, to_kernel);
                }
            };
            let answer = modal(ui, "prompt", |ui| prompt(ui, *kind, text, details));
            let Some(is_accepted) = answer else { return true };
            let text = text.trim();
            match *kind {
                _ if !is_accepted => {}
                PromptKind::Pin(hit) => {
                    to_kernel.send_command(UserCommand::AddPin(hit, text.into()))
                }
                PromptKind::Save | PromptKind::Export(_) if Path::new(text).is_file() => {
                    self.to_replace = Some((*kind, text.into()))
                }
                PromptKind::Save | PromptKind::Export(_) => {
                    to_kernel.send_command(write_command(*kind, text.into()))
                }
                PromptKind::Add => {
                    to_kernel.send_command(UserCommand::AddFile(text.into(), self.preview.unit))
                }
            }
            ui.request_repaint();
            self.prompt = None;
            // Otherwise the closed text field would swallow the next frame's key presses.
            ui.memory_mut(egui::Memory::stop_text_input);
        } else {
            return false;
        }
        true
    }
}

/// Returns the user's choice once there is one. Cancelling gives [`OnConflict::Ask`].
fn ask_to_overwrite(ui: &mut Ui, why: &str) -> Option<OnConflict> {
    ui.heading("Overwrite their change?");
    ui.label(why);
    ui.add_space(8.0);
    let buttons = |ui: &mut Ui| {
        if primary_button(ui, "Keep theirs")
            .on_hover_text("The next undo goes to the step before")
            .clicked()
        {
            Some(OnConflict::Skip)
        } else if ui.button("Overwrite").clicked() {
            Some(OnConflict::Overwrite)
        } else if ui.button("Cancel").clicked() || ui.input(|input| input.key_pressed(Key::Escape))
        {
            Some(OnConflict::Ask)
        } else {
            None
        }
    };
    ui.with_layout(Layout::right_to_left(Align::Min), buttons).inner
}

fn modal<T>(ui: &Ui, name: &str, contents: impl FnOnce(&mut Ui) -> T) -> T {
    let width = DIALOG_WIDTH.min(ui.content_rect().width() - 60.0).max(0.0);
    let id = Id::unique(name);
    let area = Modal::default_area(id).fade_in(false);
    let modal = Modal::new(id).area(area).frame(style::card().inner_margin(20));
    let last_rect = ui.memory(|memory| memory.area_rect(id));
    let sized = |ui: &mut Ui| {
        ui.set_width(width);
        ui.spacing_mut().item_spacing.y = 10.0;
        contents(ui)
    };
    let shown = modal.show(ui, sized);
    // egui places a dialog by its size in the previous pass. Drawing those passes would move the
    // buttons under the user's pointer.
    if ui.memory(|memory| memory.area_rect(id)) != last_rect {
        ui.request_discard("the dialog has moved");
    }
    shown.inner
}

/// Lays out a dialog's row of buttons, from right to left.
fn buttons<T>(ui: &mut Ui, contents: impl FnOnce(&mut Ui) -> T) -> T {
    ui.spacing_mut().button_padding = egui::vec2(14.0, 6.0);
    ui.horizontal(|ui| ui.with_layout(Layout::right_to_left(Align::Center), contents).inner).inner
}

fn failure(ui: &mut Ui, text: &str) -> bool {
    ui.heading("Madake cannot go on");
    ui.add(Label::new(text).selectable(true));
    buttons(ui, |ui| primary_button(ui, "Close").clicked())
}

fn ask_approval(ui: &mut Ui, question: &Question, is_enabled: bool) -> Option<Answer> {
    ui.heading(if question.is_native {
        "Run code that you do not trust?"
    } else {
        "Load a bundle that you do not trust?"
    });
    ui.add(Label::new(question.headline.as_str()).selectable(true));
    if let RSome(warning) = &question.warning {
        ui.colored_label(WARNING, format!("Warning: {warning}"));
    }
    egui::Grid::new("facts").num_columns(2).spacing([14.0, 0.0]).show(ui, |ui| {
        for [caption, text] in &question.facts {
            ui.label(RichText::new(caption.as_str()).weak());
            ui.add(Label::new(text.as_str()).wrap());
            ui.end_row();
        }
    });
    if let RSome(what) = &question.trust {
        ui.weak(format!("Trusting the signer covers {what} from now on."));
    }
    let advised = if question.is_native { Answer::Ignore } else { Answer::Once };
    let choices = [
        (Answer::Ignore, "Ignore"),
        (Answer::Once, "Load once"),
        (Answer::Trust, "Trust the signer"),
    ];
    let offered = choices
        .into_iter()
        .filter(|(answer, _)| *answer != Answer::Trust || question.trust.is_some());
    let chosen = buttons(ui, |ui| {
        if !is_enabled {
            ui.disable();
        }
        let mut button = |answer, name| {
            if answer == advised { primary_button(ui, name) } else { ui.button(name) }
        };
        let mut chosen = None;
        for (answer, name) in offered {
            if button(answer, name).clicked() {
                chosen = Some(answer);
            }
        }
        chosen
    });
    chosen
        .or((is_enabled && ui.input(|input| input.key_pressed(Key::Escape)))
            .then_some(Answer::Ignore))
}

/// Asks whether to overwrite a file, and returns the answer once there is one. Enter does not
/// confirm, because the user may have pressed it twice in the preceding prompt.
fn ask_to_replace(ui: &mut Ui, path: &str) -> Option<bool> {
    ui.heading("Replace this file?");
    ui.add(Label::new(path).wrap());
    ui.weak(
        "What it holds will be lost. Madake replaces only a file of the kind that it is writing.",
    );
    let (replaces, keeps) = buttons(ui, |ui| {
        let keeps = primary_button(ui, "Choose another name").clicked();
        (ui.button("Replace").clicked(), keeps)
    });
    let is_escaped = ui.input(|input| input.key_pressed(Key::Escape));
    if keeps || is_escaped { Some(false) } else { replaces.then_some(true) }
}

/// Shows a text prompt, with `details` below the field. Returns `Some(true)` when the text is
/// accepted, and `Some(false)` when the prompt is cancelled.
fn prompt(
    ui: &mut Ui,
    kind: PromptKind,
    text: &mut String,
    details: impl FnOnce(&mut Ui, &str),
) -> Option<bool> {
    let (title, help, verb) = match kind {
        PromptKind::Pin(_) => PIN_PROMPT.into(),
        PromptKind::Save => {
            ("Save the session", "As a bundle that opens later, marks and all.", "Save")
        }
        PromptKind::Export(_) => {
            ("Export", "The end of the file's name chooses its format.", "Export")
        }
        PromptKind::Add => (
            "Add for everyone",
            "The path of a model or a .bar. You can also drop one on the window.",
            "Add",
        ),
    };
    ui.heading(title);
    ui.weak(help);
    let field = ui.add(TextEdit::singleline(text).desired_width(f32::INFINITY).margin(6));
    let [is_entered, is_escaped] =
        [Key::Enter, Key::Escape].map(|key| ui.input(|input| input.key_pressed(key)));
    if ui.memory(|memory| memory.focused().is_none()) {
        field.request_focus();
        // Reset the field, which still has the previous prompt's cursor position.
        TextEdit::store_state(ui, field.id, Default::default());
    }
    details(ui, text);
    let (accepts, cancels) =
        buttons(ui, |ui| (primary_button(ui, verb).clicked(), ui.button("Cancel").clicked()));
    if cancels || is_escaped { Some(false) } else { (accepts || is_entered).then_some(true) }
}
