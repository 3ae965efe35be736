//! `install` and `uninstall`: keeping a module, so that the command line offers its commands.

use super::bundles::{describe, title};
use super::inspection::fetch;
use crate::{installed, terminal::Terminal};
use anyhow::{Context, Result, anyhow, ensure};
use madake_registry::{Fetched, Link};
use madake_runtime::{Home, standard};
use madake_signing::{ModuleName, Pins};
use serde_json::json;

const MAX_COMMAND_LETTERS: usize = 32;

/// Fails unless `module` may add this command. `own_commands` are Madake's own.
fn check_command(command: &str, module: &ModuleName, own_commands: &clap::Command) -> Result<()> {
    let is_plain = command.starts_with(|letter: char| letter.is_ascii_lowercase())
        && command.len() <= MAX_COMMAND_LETTERS
        && command.bytes().all(|letter| matches!(letter, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    ensure!(
        is_plain,
        "its command {command:?} is no word of up to {MAX_COMMAND_LETTERS} small letters, digits and hyphens; tell its author"
    );
    let is_own = command == "help"
        || own_commands.find_subcommand(command).is_some()
        || standard::offering_command(command).is_some();
    ensure!(
        !is_own,
        "Madake has a command `{command}` of its own; ask the author to rename theirs"
    );
    match installed::offering_command(command).map(|other| &other.manifest.module.name) {
        Some(other) if other != module => {
            Err(anyhow!("{other} has the command `{command}` already; uninstall that first"))
        }
        _ => Ok(()),
    }
}

pub(super) fn install(
    source: &str,
    own_commands: &clap::Command,
    home: &Home,
    terminal: &Terminal,
) -> Result<()> {
    let Fetched { bundle, .. } = fetch(source, home)?;
    let signed = bundle.signed();
    let manifest = signed.manifest();
    let install = || {
        let trust = home.current_trust()?;
        // A signer who is merely unknown is asked about when a command runs.
        trust.decide(signed)?;
        ensure!(
            manifest.offers("command/1") && !manifest.commands.is_empty(),
            "it has no commands; add an object to a session, and load a service with --with"
        );
        for command in manifest.commands.keys() {
            check_command(command, signed.name(), own_commands)?;
        }
        let scratch = home.scratch()?;
        let trial = scratch.path().join("trial.bar");
        bundle.write_copy(&trial, &[], None)?;
        let url = Link::typed(&trial.to_string_lossy())?.url;
        home.resolve(None, &trust, |mut resolver| {
            anyhow::Ok(resolver.add(&resolver.fetch(&url, None)?, &Pins::default())?)
        })
        .context("an installed module's dependencies must have whole URLs")?;
        Ok(bundle.write_copy(
            &installed::path_of(&home.installed_folder(), signed.name()),
            &[],
            None,
        )?)
    };
    install().with_context(|| format!("cannot install {}", signed.name()))?;
    let commands = Vec::from_iter(manifest.commands.keys().map(String::as_str));
    let mut report = describe(signed);
    report["commands"] = json!(commands);
    terminal.report(
        report,
        format!("installed {}, with: madake {}", title(signed), commands.join(", madake ")),
    );
    Ok(())
}

pub(super) fn uninstall(name: &ModuleName, home: &Home, terminal: &Terminal) -> Result<()> {
    let path = installed::path_of(&home.installed_folder(), name);
    ensure!(path.exists(), "{name} is not installed; `madake --help` lists what is");
    std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    terminal.report(json!({ "name": name }), format!("uninstalled {name}"));
    Ok(())
}
