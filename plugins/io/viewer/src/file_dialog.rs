//! The system's dialogs for opening and saving files. They run beside the window, which goes on drawing.

use crate::display::DisplayState;
use crate::messages::DisplayMessage;
use crate::user_command::{FileChoice, FilePurpose};
use madake_kit::{MODEL_EXTENSIONS, remedies};
use madake_module::Result;
use rfd::{AsyncFileDialog, FileHandle};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const OTHER_EXTENSIONS: [&str; 6] = [".bar", ".dcm", ".nii", ".nii.gz", ".nrrd", ".zip"];
/// rfd reports a dialog that cannot open as cancelled, and no person cancels this fast.
const MIN_TIME_TO_CANCEL: Duration = Duration::from_millis(400);

/// Opens a dialog, whose result comes as [`DisplayMessage::FilesChosen`]. A file to be written is offered
/// the name `stem` and must end in `extension`.
pub(crate) fn open(
    purpose: FilePurpose,
    stem: &str,
    extension: &'static str,
    display: &DisplayState,
) -> Result<()> {
    let to_display = display.to_display.clone();
    let to_kernel = display.to_kernel.clone();
    let name = format!("{stem}{extension}");
    std::thread::Builder::new().name("file dialog".into()).spawn(move || {
        let began = Instant::now();
        let paths = match purpose {
            FilePurpose::Start(FileChoice::Files) => Ok(ask_for_files("Open", &[])),
            FilePurpose::Add(FileChoice::Files) => {
                Ok(ask_for_files("Add for everyone", &[".mrk.json"]))
            }
            FilePurpose::Start(FileChoice::Folder) | FilePurpose::Add(FileChoice::Folder) => {
                Ok(ask_for_folder())
            }
            _ => ask_where_to_write(name, extension),
        };
        match &paths {
            Ok(paths) if paths.is_empty() && began.elapsed() < MIN_TIME_TO_CANCEL => to_kernel
                .warn(format!(
                    "no file dialog has opened; {}. Files can also be dropped on the window",
                    remedies::FILE_DIALOG
                )),
            Ok(_) => {}
            Err(why) => to_kernel.warn(why),
        }
        to_display.send(DisplayMessage::FilesChosen(purpose, paths.unwrap_or_default()));
    })?;
    Ok(())
}

fn ask_for_files(title: &str, other_extensions: &[&str]) -> Vec<PathBuf> {
    let extensions = MODEL_EXTENSIONS.iter().chain(&OTHER_EXTENSIONS).chain(other_extensions);
    let extensions = extensions.map(|extension| extension.trim_start_matches('.'));
    let in_both_cases = Vec::from_iter(
        extensions.flat_map(|extension| [extension.to_string(), extension.to_uppercase()]),
    );
    let dialog = AsyncFileDialog::new()
        .set_title(title)
        .add_filter("Files that Madake reads", &in_both_cases)
        .add_filter("All files", &["*"]);
    pollster::block_on(dialog.pick_files())
        .iter()
        .flatten()
        .map(|file: &FileHandle| file.path().into())
        .collect()
}

fn ask_for_folder() -> Vec<PathBuf> {
    let dialog = AsyncFileDialog::new().set_title("Choose the scan's folder");
    Vec::from_iter(pollster::block_on(dialog.pick_folder()).map(|folder| folder.path().into()))
}

/// The dialog itself asks before it replaces a file.
fn ask_where_to_write(name: String, extension: &str) -> Result<Vec<PathBuf>> {
    let dialog = AsyncFileDialog::new().set_title("Save").set_file_name(name);
    let Some(file) = pollster::block_on(dialog.save_file()) else { return Ok(Vec::new()) };
    let mut path = file.path().to_owned();
    if !madake_kit::has_extension(&path.to_string_lossy(), &[extension]) {
        path.as_mut_os_string().push(extension);
        if path.exists() {
            return Err(format!(
                "{} exists; to replace it, choose it by its whole name",
                path.display()
            )
            .into());
        }
    }
    Ok(vec![path])
}
