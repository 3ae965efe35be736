//! What each command does.

mod bundles;
mod demo;
mod host;
mod keys;
mod session;

use crate::arguments::{Command, Demo, TrustCommand};
use crate::runtime::{Options, Runtime};
use crate::{MainThread, home::Home, standard, terminal::Terminal};
use anyhow::{Context, Result};
use madake_world::console::Command as ModuleCommand;
use std::{process::ExitCode, sync::Arc};

pub(crate) fn run(
    command: Command,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<ExitCode> {
    match command {
        Command::Demo { demo: Demo::Jaw, session } => demo::run(session, terminal, main_thread)?,
        Command::Host { sources, hosting, session } => {
            host::start(&sources, &hosting, session, terminal, main_thread)?.0.run()?;
        }
        Command::Open { link, session } => session::open(&link, session, terminal, main_thread)?,
        Command::Pack { folder, output, debug } => {
            bundles::pack(&folder, &output, debug, terminal)?
        }
        Command::Sign { bundle, key } => bundles::sign(&bundle, key.as_deref(), terminal)?,
        Command::Verify { bundle } => bundles::verify(&bundle, terminal)?,
        Command::Key(command) => keys::key(&command, &Home::find()?, terminal)?,
        Command::Trust(TrustCommand::Add { key, scope }) => keys::trust(&key, scope, terminal)?,
        Command::OfModule(words) => return of_module(words, terminal, main_thread),
    }
    Ok(ExitCode::SUCCESS)
}

fn of_module(
    words: Vec<String>,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<ExitCode> {
    let module = standard::offering_command(&words[0]).context("there is no such command")?;
    let mut runtime = Runtime::new(Options::default(), terminal, main_thread)?;
    let provider = runtime.load_standard(module.name().as_str())?;
    let command: ModuleCommand = runtime.host.service_of(provider)?;
    let words = words.into_iter().chain(terminal.json.then(|| "--json".into()));
    runtime.wait_for(|done| command.run(words.map(Into::into).collect(), done)).map(ExitCode::from)
}
