//! Hands each command to the file that carries it out.

pub(crate) mod bots;
pub(crate) mod bundles;
pub(crate) mod cache;
mod delegation;
pub(crate) mod demo;
mod doctor;
mod host;
mod inspection;
mod installing;
pub(crate) mod key;
mod module_command;
pub(crate) mod new;
pub(crate) mod registry;
pub(crate) mod relay;
pub(crate) mod resume;
mod session;
pub(crate) mod trust;

use crate::arguments::{self, Arguments, Command};
use crate::frontend::{TerminalFrontend, Verbosity};
use crate::{home::find_home, platform::desktop, terminal::Terminal};
use anyhow::Result;
use clap::CommandFactory;
use std::{process::ExitCode, sync::Arc};

pub(crate) fn run(command: Command, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    let home = &find_home()?.reporting_to(TerminalFrontend::new(terminal, Verbosity::Normal));
    match command {
        Command::Demo(options) => demo::run(options, terminal)?,
        Command::Host { sources, hosting, session } => {
            host::start(&sources, &hosting, session, terminal)?.running.finish()?;
        }
        Command::Open { link, session } => session::open(&link, session, terminal)?,
        Command::Resume(options) => resume::run(options, home, terminal)?,
        Command::Bots(options) => bots::run(&options, terminal)?,
        Command::New { folder, name, kind } => new::run(&folder, &name, kind, terminal)?,
        Command::Pack(options) => bundles::pack(options, home, terminal)?,
        Command::Sign { bundle, key, grants } => {
            bundles::sign(&bundle, key.as_deref(), &grants, home, terminal)?
        }
        Command::Update { bundle, version } => bundles::update(&bundle, version, home, terminal)?,
        Command::Verify { bundle } => inspection::verify(&bundle, home, terminal)?,
        Command::Inspect { bundle } => inspection::inspect(&bundle, home, terminal)?,
        Command::Publish(options) => registry::publish(&options, home, terminal)?,
        Command::Install { bundle } => {
            installing::install(&bundle, &Arguments::command(), home, terminal)?
        }
        Command::Uninstall { name } => installing::uninstall(&name, home, terminal)?,
        Command::Registry(command) => registry::run(command, home, terminal)?,
        Command::Relay(options) => relay::run(options, home, terminal)?,
        Command::Key(command) => key::run(&command, home, terminal)?,
        Command::Trust(command) => trust::run(command, home, terminal)?,
        Command::Cache(command) => cache::run(&command, home, terminal)?,
        Command::Doctor(options) => doctor::run(&options, home, terminal)?,
        Command::Register => register(terminal)?,
        Command::Completions { shell } => terminal.print(arguments::completions(shell)),
        Command::FromModule(words) => return module_command::run(words, terminal),
    }
    Ok(ExitCode::SUCCESS)
}

fn register(terminal: &Terminal) -> Result<()> {
    let (entry, failed) = desktop::register()?;
    if !failed.is_empty() {
        let tools = failed.join(" and ");
        terminal.warn(format!("{tools} did not run; install xdg-utils, shared-mime-info and desktop-file-utils, and register again"));
    }
    let json = serde_json::json!({ "entry": entry, "failed": failed });
    terminal.report(json, format!("Madake now opens .bar files and madake: links, by {entry}"));
    Ok(())
}
