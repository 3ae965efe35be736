//! `open`, and the end of a session, which `host` and `demo` share.

use crate::{session_options::SessionOptions, terminal::Terminal};
use anyhow::{Result, ensure};
use madake_files::FileKind;
use madake_runtime::{Options, Session, View, read_link};
use std::sync::Arc;

/// Each desktop's launcher sets this variable. With no window, nobody would see the session.
const NO_TERMINAL: &str = "MADAKE_NO_TERMINAL";

pub(super) fn open(text: &str, arguments: SessionOptions, terminal: &Arc<Terminal>) -> Result<()> {
    let link = read_link(text);
    let running =
        RunningSession::start(arguments, terminal, |options| Session::open(&link, options))?;
    terminal.say(format!("Opened {}. Press Ctrl-C to leave.", running.session.name()));
    running.finish()
}

/// A session, with the arguments that say when and how it ends.
pub(super) struct RunningSession {
    pub(super) session: Session,
    pub(super) arguments: SessionOptions,
}

impl RunningSession {
    /// Has `enter` host or open a session, with the options that `arguments` stand for.
    pub(super) fn start(
        arguments: SessionOptions,
        terminal: &Arc<Terminal>,
        enter: impl FnOnce(&Options) -> Result<Session>,
    ) -> Result<Self> {
        if let Some(path) = &arguments.screenshot {
            // The picture is taken at the end, when it would be too late to choose another name.
            FileKind::PNG.check(path.as_ref())?;
        }
        let options = arguments.to_options(terminal)?;
        let mut session = enter(&options)?;
        if options.view == View::Window && std::env::var_os(NO_TERMINAL).is_some() {
            ensure!(
                session.runtime().has_window()?,
                "no window can be opened; {}",
                madake_kit::remedies::GRAPHICS
            );
        }
        warn_of_unread_settings(&mut session, &arguments.local.settings);
        Ok(Self { session, arguments })
    }

    /// Runs until the user leaves or the time is up, and then takes any screenshot.
    pub(super) fn finish(mut self) -> Result<()> {
        self.session.run_to_end(self.arguments.duration)?;
        match &self.arguments.screenshot {
            Some(path) => self.session.screenshot(path.as_ref()),
            None => Ok(()),
        }
    }
}

/// Warns of each `--set` for a standard module that no module has read. Standard modules read their
/// settings as they start; other people's modules may come later.
pub(super) fn warn_of_unread_settings(session: &mut Session, settings: &[(String, String)]) {
    let runtime = session.runtime();
    for (key, _) in settings {
        if !key.contains('/') && runtime.is_unread(key) {
            runtime.messenger().warn(format!(
                "--set {key} has no effect; check its spelling, and that its module is in this session"
            ));
        }
    }
}
