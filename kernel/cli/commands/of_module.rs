//! A command that a standard module offers.

use super::session;
use crate::arguments::{CommandOptions, SessionOptions};
use crate::runtime::{Interrupted, Options, Runtime};
use crate::{MainThread, source::Source, standard, terminal::Terminal};
use anyhow::{Context, Result};
use madake_world::console::Command;
use std::{process::ExitCode, sync::Arc};

pub(super) fn run(
    mut words: Vec<String>,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<ExitCode> {
    let module = standard::offering_command(&words[0]).context("there is no such command")?;
    let mut options = CommandOptions::take_from(&mut words);
    options.local.settings.push(("madake.command".into(), words[0].clone()));
    let mut runtime = prepare(options, terminal, main_thread)?;
    let provider = runtime.load_standard(module.name().as_str())?;
    let (done, code) = madake_module::ticket(runtime.kernel.waker());
    let words = words.into_iter().chain(terminal.json.then(|| "--json".into()));
    runtime.host.service_of::<Command>(provider)?.run(words.map(Into::into).collect(), done)?;
    let outcome = runtime.run_until(None, |_| code.redeem()).or_else(|Interrupted| {
        // For a command with no end of its own, this is the way out: it answers as it stops.
        drop(runtime);
        code.redeem().filter(Result::is_ok).ok_or(Interrupted)
    });
    Ok(outcome??.into())
}

fn prepare(
    options: CommandOptions,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<Runtime> {
    let CommandOptions { local, modules, session, untrusted } = options;
    if let Some(link) = session {
        let options = SessionOptions {
            local,
            modules,
            untrusted,
            headless: true,
            serves_command: true,
            ..Default::default()
        };
        let mut session = session::join(&link, options, terminal, main_thread)?;
        return session.await_state().map(|()| session.runtime);
    }
    let options = Options {
        untrusted: untrusted.unwrap_or_default(),
        ..Options::local(&local, &[], Default::default())?
    };
    let mut runtime = Runtime::new(options, terminal, main_thread)?;
    let sources = modules.iter().map(|text| Source::typed(text)).collect::<Result<_>>()?;
    let prepared = runtime.in_background(|shared| shared.prepare(sources))?;
    for root in &prepared.roots {
        runtime.shared.start(&mut runtime.kernel, &prepared.graph, root)?;
    }
    Ok(runtime)
}
