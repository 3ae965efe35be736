//! Runs a command that a module offers: a standard one, an installed one, or one that `--with` names.

use super::session::warn_of_unread_settings;
use crate::{frontend::Verbosity, installed, session_options::CommandOptions, terminal::Terminal};
use anyhow::{Context, Result};
use madake_module::ModuleId;
use madake_runtime::{Interrupted, Runtime, Session, read_link, standard};
use madake_world::console::Command;
use std::{process::ExitCode, sync::Arc};

/// `words` are the command's name and its arguments.
pub(super) fn run(mut words: Vec<String>, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    let mut arguments = CommandOptions::take_from(&mut words);
    let standard = standard::offering_command(&words[0]);
    let installed = installed::offering_command(&words[0]).filter(|_| standard.is_none());
    arguments.modules.extend(installed.map(|module| module.path.to_string_lossy().into_owned()));
    let mut runtime = start_runtime(arguments, &words[0], terminal)?;
    let provider = match standard {
        Some(module) => runtime.load_standard(module.name().as_str())?,
        None => last_third_party_provider(&runtime)
            .with_context(|| format!("there is no command {:?}", words[0]))?,
    };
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

/// Of the modules that offer commands and are not standard, the one that has started last.
fn last_third_party_provider(runtime: &Runtime) -> Option<ModuleId> {
    let providers = runtime.host().providers::<Command>();
    let mut modules = runtime.host().modules().into_iter();
    modules
        .rfind(|module| providers.contains(&module.id) && !module.name.starts_with("madake/"))
        .map(|module| module.id)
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
