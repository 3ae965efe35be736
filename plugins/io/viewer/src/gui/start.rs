//! The start window: open files, paste a link, carry on with a recent session, or try the demo.

use super::files::FileDialogs;
use super::style::{self, WARNING, primary_button, row, small_text};
use crate::{
    display::DisplayState,
    fonts::visual_order,
    user_command::{FileChoice, FilePurpose},
};
use egui::{Align2, Area, Button, Id, Key, RichText, ScrollArea, TextEdit, Ui, vec2};
use madake_kit::{RecentSession, StartChoice};

/// In UI points.
const WIDTH: f32 = 520.0;
const TOP: f32 = 36.0;
const MAX_LIST_HEIGHT: f32 = 170.0;

#[derive(Default)]
pub(super) struct StartScreen {
    link: String,
    /// Whether the user has tried to open text that is no link.
    is_link_refused: bool,
}

impl StartScreen {
    pub(super) fn show(&mut self, ui: &Ui, files: &mut FileDialogs, display: &mut DisplayState) {
        let Some((recent, _)) = &display.notifications.start else { return };
        let contents = |ui: &mut Ui| {
            ui.set_width(WIDTH.min(ui.content_rect().width() - 60.0).max(0.0));
            ui.spacing_mut().item_spacing.y = 8.0;
            ui.spacing_mut().button_padding = vec2(14.0, 6.0);
            ui.label(RichText::new("Madake").size(28.0));
            ui.weak("Look at, measure and plan on 3D models and scans together.");
            ui.add_space(6.0);
            let wants_demo = ui.horizontal(|ui| {
                if primary_button(ui, "Open files…").clicked() {
                    files.ask_for_files(FilePurpose::Start(FileChoice::Files), display);
                }
                if ui.button("Open a DICOM folder…").clicked() {
                    files.ask_for_files(FilePurpose::Start(FileChoice::Folder), display);
                }
                ui.button("Try a demo").clicked()
            });
            ui.weak("Choose all of a case's models at once, or drop them here.");
            let link = self.ask_for_link(ui).map(|link| StartChoice::Link(link.into()));
            let resumed =
                list_recent(ui, recent).map(|session| StartChoice::Resume(session.name.clone()));
            wants_demo.inner.then_some(StartChoice::Demo).or(link).or(resumed)
        };
        let area = Area::new(Id::unique("start"))
            .fade_in(false)
            .anchor(Align2::CENTER_TOP, vec2(0.0, TOP));
        let choice =
            area.show(ui, |ui| style::card().inner_margin(24).show(ui, contents).inner).inner;
        if let Some(choice) = choice
            && let Some((_, reply)) = display.notifications.start.take()
        {
            reply.send(Ok(choice));
        }
    }

    fn ask_for_link(&mut self, ui: &mut Ui) -> Option<&str> {
        ui.separator();
        ui.strong("Join a colleague");
        let is_submitted = ui.horizontal(|ui| {
            let field = TextEdit::singleline(&mut self.link).hint_text("Paste a link").margin(6);
            let field = ui.add(field.desired_width(ui.available_width() - 76.0));
            self.is_link_refused &= !field.changed();
            let is_entered = field.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter));
            // So that Ctrl+V works at once.
            if ui.memory(|memory| memory.focused().is_none()) {
                field.request_focus();
            }
            ui.button("Join").clicked() || is_entered
        });
        let link = self.link.trim().trim_matches(['\'', '"', '<', '>']);
        let is_link =
            ["http://", "https://", "madake:"].iter().any(|scheme| link.starts_with(scheme));
        self.is_link_refused |= is_submitted.inner && !is_link;
        if self.is_link_refused {
            ui.colored_label(
                WARNING,
                "That is no link. A link begins with http, and must be pasted whole.",
            );
        }
        (is_submitted.inner && is_link).then_some(link)
    }
}

fn list_recent<'a>(ui: &mut Ui, recent: &'a [RecentSession]) -> Option<&'a RecentSession> {
    if recent.is_empty() {
        return None;
    }
    ui.separator();
    ui.strong("Carry on");
    let mut chosen = None;
    ScrollArea::vertical().max_height(MAX_LIST_HEIGHT).min_scrolled_height(MAX_LIST_HEIGHT).show(
        ui,
        |ui| {
            for session in recent {
                let (button, _) = row(
                    ui,
                    |ui| ui.add_enabled(!session.is_open, Button::new(visual_order(&session.name))),
                    |ui| small_text(ui, if session.is_open { "open now" } else { &session.age }),
                );
                chosen = chosen.or(button.clicked().then_some(session));
            }
        },
    );
    chosen
}
