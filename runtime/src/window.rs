//! Opens the viewer's window, and shows errors there for users who have no terminal.

use crate::frontend::{WarningsOnly, printable};
use crate::{interrupt::Interrupted, options::Options, runtime::Runtime};
use anyhow::{Error, Result};
use madake_world::{console::Word, viewer::Viewer};
use std::sync::Arc;

/// Starts the viewer, and returns once its window, if it has one, can take questions.
pub(crate) fn start_viewer(runtime: &mut Runtime) -> Result<()> {
    runtime.load_standard("madake/viewer")?;
    runtime.has_window()?;
    Ok(())
}

impl Runtime {
    /// Whether there is a viewer with a window. It waits until the viewer has tried to open one.
    pub fn has_window(&mut self) -> Result<bool> {
        let Ok(viewer) = self.service::<Viewer>() else { return Ok(false) };
        self.wait_for(|reply| viewer.has_window(reply))
    }
}

/// Shows an error in the runtime's window, if it has one, until the user closes the window.
pub(crate) fn show_error(runtime: &mut Runtime, error: &Error) {
    if runtime.messenger().has_window() && !error.is::<Interrupted>() {
        runtime.messenger().show_in_window(Word::Failure(printable(&format!("{error:#}")).into()));
        let _ =
            runtime.run_until(None, |runtime| (!runtime.messenger().has_window()).then_some(()));
    }
}

/// Shows an error that came before the session had a runtime, in a window of its own, if the options
/// ask for that. The user's settings are left out, since they may be what is wrong.
pub(crate) fn show_error_in_new_window(error: &Error, options: &Options) {
    if !options.shows_errors_in_window {
        return;
    }
    let settings =
        [("viewer.window", "true"), ("viewer.optional", "true"), ("viewer.size", "640x400")];
    let options = Options {
        frontend: Arc::new(WarningsOnly(options.frontend.clone())),
        interrupt: options.interrupt.clone(),
        settings: settings.map(|(key, value)| (key.into(), value.into())).into(),
        reads_settings_file: false,
        ..Options::new(options.home.clone())
    };
    if let Ok(mut runtime) = Runtime::start(&options)
        && start_viewer(&mut runtime).is_ok()
    {
        show_error(&mut runtime, error);
    }
}
