//! Has the user choose files, and acts on their choice.

use super::model_preview::ModelPreview;
use crate::user_command::{
    FileChoice, FilePurpose, UserCommand, as_text, is_bundle, is_markups, is_scan,
};
use crate::{display::DisplayState, messages::KernelMessage, page_dialogs::PageRequest};
use egui::Ui;
use madake_kit::StartChoice;
use madake_module::{Level, Result};
use std::{collections::VecDeque, path::PathBuf};

#[derive(Default)]
pub(super) struct FileDialogs {
    /// Whether the system's dialog is open.
    is_open: bool,
    /// The files to add, in order. The user confirms each model's size and unit.
    to_add: VecDeque<PathBuf>,
    preview: ModelPreview,
}

impl FileDialogs {
    pub(super) fn ask_for_files(&mut self, purpose: FilePurpose, display: &DisplayState) {
        match purpose {
            FilePurpose::Add(choice) if display.settings.is_in_page => {
                display.to_kernel.send(KernelMessage::Page(PageRequest::Choose(choice)))
            }
            _ => self.open(purpose, "", "", display),
        }
    }

    /// A page downloads the file, and leaves the question to the browser.
    pub(super) fn ask_where_to_write(
        &mut self,
        purpose: FilePurpose,
        name: &str,
        extension: &'static str,
        display: &mut DisplayState,
    ) {
        // Anyone can name an object, and the name must not lead to another folder.
        let stem =
            name.replace(|letter: char| !letter.is_alphanumeric() && !"-_ ".contains(letter), "_");
        match purpose {
            _ if !display.settings.is_in_page => self.open(purpose, &stem, extension, display),
            FilePurpose::Export(object) => {
                display.to_kernel.send_command(UserCommand::Export(object, stem + extension))
            }
            _ => display.wants_picture = true,
        }
    }

    #[cfg_attr(
        target_family = "wasm",
        expect(unused_variables, reason = "a page has its own dialogs")
    )]
    fn open(
        &mut self,
        purpose: FilePurpose,
        stem: &str,
        extension: &'static str,
        display: &DisplayState,
    ) {
        #[cfg(not(target_family = "wasm"))]
        if !self.is_open {
            let opened = crate::file_dialog::open(purpose, stem, extension, display);
            self.is_open = opened.inspect_err(|why| display.to_kernel.warn(why)).is_ok();
        }
    }

    pub(super) fn handle_choices(&mut self, display: &mut DisplayState) {
        let dropped = std::mem::take(&mut display.notifications.dropped_files);
        let purpose = if display.notifications.start.is_some() {
            FilePurpose::Start(FileChoice::Files)
        } else {
            FilePurpose::Add(FileChoice::Files)
        };
        let chosen = display.notifications.chosen_files.take();
        self.is_open &= chosen.is_none();
        for (purpose, paths) in chosen.into_iter().chain([(purpose, dropped)]) {
            if let Err(why) = self.act_on(purpose, paths, display) {
                display.to_kernel.warn(why);
            }
        }
    }

    fn act_on(
        &mut self,
        purpose: FilePurpose,
        paths: Vec<PathBuf>,
        display: &mut DisplayState,
    ) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        match purpose {
            FilePurpose::Start(_) => {
                let paths = paths
                    .iter()
                    .map(|path| as_text(path).map(Into::into))
                    .collect::<Result<_>>()?;
                if let Some((_, reply)) = display.notifications.start.take() {
                    reply.send(Ok(StartChoice::Files(paths)));
                }
            }
            FilePurpose::Add(_) => {
                let (scans, paths): (Vec<_>, Vec<_>) =
                    paths.into_iter().partition(|path| is_scan(path));
                for source in madake_kit::group_scans(&scans) {
                    display.to_kernel.send_command(UserCommand::AddScan(source));
                }
                // Marks land on the models that are there, so they come last.
                let (markups, others): (Vec<_>, Vec<_>) =
                    paths.into_iter().partition(|path| is_markups(path));
                self.to_add.extend(others.into_iter().chain(markups));
            }
            FilePurpose::Save => {
                display.to_kernel.send_command(UserCommand::Save(as_text(first)?.into()))
            }
            FilePurpose::Export(object) => {
                display.to_kernel.send_command(UserCommand::Export(object, as_text(first)?.into()))
            }
            FilePurpose::Picture => {
                display.screenshot(first)?;
                display.notifications.toast(Level::Info, &format!("Exported {}", first.display()));
            }
        }
        Ok(())
    }

    /// Shows the size of the next model that is to be added. Returns whether there is one.
    pub(super) fn confirm_model(&mut self, ui: &Ui, display: &DisplayState) -> bool {
        while let Some(path) = self.to_add.pop_front_if(|path| is_bundle(path) || is_markups(path))
        {
            display.to_kernel.send_command(UserCommand::AddFile(path, None));
        }
        let Some(path) = self.to_add.front() else { return false };
        if let Some(is_accepted) = self.preview.show(ui, path, display) {
            if is_accepted {
                display
                    .to_kernel
                    .send_command(UserCommand::AddFile(path.clone(), self.preview.unit));
            }
            self.to_add.pop_front();
            self.preview = ModelPreview::default();
            ui.request_repaint();
        }
        true
    }
}
