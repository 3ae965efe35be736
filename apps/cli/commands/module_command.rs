//! Runs a command that a standard module offers.

use super::session::warn_of_unread_settings;
use crate::{frontend::Verbosity, session_options::CommandOptions, terminal::Terminal};
use anyhow::{Context, Result};
use madake_runtime::{Interrupted, Runtime, Session, read_link, standard};
use madake_world::console::Command;
use std::{process::ExitCode, sync::Arc};

/// `words` are the command's name and its arguments.
pub(super) fn run(mut words: Vec<String>, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    let module = standard::offering_command(&words[0]).context("there is no such command")?;
    let arguments = CommandOptions::take_from(&mut words);
    let mut runtime = start_runtime(arguments, &words[0], terminal)?;
    let provider = runtime.load_standard(module.name().as_str())?;
    let (done, code) = madake_module::ticket(runtime.waker());
    if terminal.json {
        words.push("--json".into());
    }
    let command: Command = runtime.host().service_of(provider)?;
    command.run(words.into_iter().map(Into::into).collect(), done)?;
    drop(command);
    let outcome = runtime.run_until(None, |_| code.redeem()).or_else(|Interrupted| {
        // A command with no end of its own, such as a server, is ended so, and answers as it stops.
        drop(runtime);
        code.redeem().filter(Result::is_ok).ok_or(Interrupted)
    });
    Ok(outcome??.into())
}

fn start_runtime(
    arguments: CommandOptions,
    command: &str,
    terminal: &Arc<Terminal>,
) -> Result<Runtime> {
    let link = arguments.session.as_deref().map(read_link);
    let mut options = arguments.local.to_options(terminal, Verbosity::Normal)?;
    options.settings.insert("madake.command".into(), command.into());
    // A command that opens a file is not hosting a session for later.
    options.settings.entry("store.keep".into()).or_insert("false".into());
    options.modules = arguments.modules;
    options.untrusted = arguments.untrusted.map(Into::into).unwrap_or_default();
    let Some(link) = link else { return Runtime::start(&options) };
    let mut session = Session::open(&link, &options)?;
    warn_of_unread_settings(&mut session, &arguments.local.settings);
    session.wait_until_joined()?;
    Ok(session.into_runtime())
}
