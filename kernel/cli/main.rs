//! The `madake` command: the one place that puts everything together.

mod approval;
mod arguments;
mod commands;
mod compile;
mod desktop;
mod drafts;
mod exhibition;
mod fallback;
mod form;
mod home;
mod ledger;
mod loader;
mod network;
mod process;
mod progress;
mod project;
mod quit;
mod revocation;
mod runtime;
mod services;
mod settings;
mod sharing;
mod source;
mod standard;
mod terminal;
mod watch;

use madake_module::Remote;
use std::process::ExitCode;
use std::sync::mpsc;

/// Lends the main thread to a module.
type MainThread = mpsc::Sender<Remote<(), ()>>;

fn main() -> ExitCode {
    let arguments = match process::arguments() {
        Ok(words) => arguments::parse(words),
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    process::raise_descriptor_limit();
    let terminal = match terminal::Terminal::new(arguments.json) {
        Ok(terminal) => terminal,
        Err(why) => {
            eprintln!("error: cannot use standard output and standard error: {why}");
            return ExitCode::FAILURE;
        }
    };
    let (main_thread, jobs) = mpsc::channel();
    // Window systems want the main thread, so everything else leaves it.
    let outcome = std::thread::scope(|threads| {
        let command = threads.spawn(|| commands::run(arguments.command, &terminal, main_thread));
        for job in jobs {
            if let Err(error) = job.call(()) {
                terminal.warn(error);
            }
        }
        command.join().unwrap_or(Ok(ExitCode::FAILURE))
    });
    terminal.finish(outcome.as_ref().err());
    outcome.unwrap_or(ExitCode::FAILURE)
}
