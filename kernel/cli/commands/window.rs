//! The window as the program's voice, for whoever has started it from a browser.

use crate::runtime::{Interrupted, Options, Runtime};
use crate::terminal::{Terminal, printable};
use crate::{MainThread, arguments::SessionOptions};
use anyhow::{Error, Result};
use madake_world::{console::Word, viewer::Viewer};
use std::sync::Arc;

/// Starts the viewer, and returns once any window can take questions.
pub(super) fn open(runtime: &mut Runtime) -> Result<()> {
    runtime.load_standard("madake/viewer")?;
    let viewer: Viewer = runtime.service()?;
    runtime.wait_for(|reply| viewer.has_window(reply)).map(drop)
}

/// Whether an error on standard error would reach nobody. A script must not be kept waiting.
pub(super) fn is_only_voice(options: &SessionOptions, terminal: &Terminal) -> bool {
    !(terminal.has_screen() || terminal.json || options.headless || options.duration.is_some())
}

/// Shows an error in the runtime's window, if it has one, until the user closes that.
pub(super) fn report(runtime: &mut Runtime, error: &Error) {
    let terminal = &runtime.shared.terminal;
    if terminal.has_window() && !error.is::<Interrupted>() {
        terminal.show(Word::Failure(printable(&format!("{error:#}")).into()));
        let _ = runtime.run_until(None, |it| (!it.shared.terminal.has_window()).then_some(()));
    }
}

/// Likewise, before there is a runtime.
pub(super) fn report_early(error: &Error, terminal: &Arc<Terminal>, main_thread: MainThread) {
    let settings =
        [("viewer.window", "true"), ("viewer.optional", "true"), ("viewer.size", "640x400")];
    let settings = settings.map(|(key, value)| (key.into(), value.into())).into();
    if let Ok(mut runtime) =
        Runtime::new(Options { settings, ..Options::default() }, terminal, main_thread)
        && open(&mut runtime).is_ok()
    {
        report(&mut runtime, error);
    }
}
