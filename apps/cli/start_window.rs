//! The start window, which `madake` shows when it is given no command.

use crate::{frontend::Verbosity, session_options::LocalOptions, terminal::Terminal};
use anyhow::{Result, ensure};
use madake_kit::{RecentSession, StartChoice, ViewerUi};
use madake_runtime::{Interrupted, Runtime};
use std::sync::Arc;

const SIZE: &str = "720x600";

/// Returns the arguments that stand for the user's choice, or none if they close the window.
pub(crate) fn run(terminal: &Arc<Terminal>) -> Result<Option<Vec<String>>> {
    let mut options = LocalOptions::default().to_options(terminal, Verbosity::Normal)?;
    options.reads_settings_file = false;
    options.settings.insert("viewer.window".into(), "true".into());
    options.settings.insert("viewer.optional".into(), "true".into());
    options.settings.insert("viewer.size".into(), SIZE.into());
    let hosted = options.home.kept_sessions().into_iter().filter(|session| session.is_hosted);
    let recent = hosted.map(|session| RecentSession {
        age: session.age().into(),
        name: session.name.into(),
        is_open: session.is_open,
    });

    let mut runtime = Runtime::start(&options)?;
    runtime.load_standard("madake/viewer")?;
    ensure!(
        runtime.has_window()?,
        "no window can be opened; `madake doctor` says why, and `madake --help` lists the commands"
    );
    let ui: ViewerUi = runtime.service()?;
    let choice = match runtime.wait_for(|reply| ui.show_start(recent.collect(), reply)) {
        Err(error) if error.is::<Interrupted>() => return Ok(None),
        choice => choice?,
    };
    let (command, operands) = match choice {
        StartChoice::Files(paths) => (None, paths.into_vec()),
        StartChoice::Link(link) => (Some("open"), vec![link]),
        StartChoice::Resume(name) => (Some("resume"), vec![name]),
        StartChoice::Demo => (Some("demo"), Vec::new()),
    };
    let words = command.into_iter().chain(["--"]).map(String::from);
    Ok(Some(words.chain(operands.into_iter().map(String::from)).collect()))
}
