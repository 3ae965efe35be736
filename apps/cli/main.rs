//! The `madake` command: arguments, the terminal and the authoring tools, around `madake_runtime`.

mod arguments;
mod commands;
mod compile;
mod desktop;
mod frontend;
mod home;
mod locking;
mod logging;
mod process;
mod project;
mod qr_code;
mod session_options;
mod signals;
mod terminal;
mod watch;

use madake_module::catch_panic;
use std::process::ExitCode;
use std::sync::mpsc;
use terminal::Terminal;

fn main() -> ExitCode {
    let arguments = match process::arguments() {
        Ok(words) => arguments::parse(words),
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    process::raise_descriptor_limit();
    let (main_thread, jobs) = mpsc::channel();
    let terminal = match Terminal::new(arguments.json, main_thread.clone()) {
        Ok(terminal) => terminal,
        Err(why) => {
            eprintln!("error: cannot use standard output and standard error: {why}");
            return ExitCode::FAILURE;
        }
    };
    let run = || {
        logging::start(&terminal)?;
        commands::run(arguments.command, &terminal)
    };
    // Window systems want the main thread, so the command runs on another.
    let outcome = std::thread::scope(|threads| {
        let command = threads.spawn(|| {
            // The panic's own message has been printed by the time that it is caught.
            let outcome = catch_panic(run).unwrap_or(Ok(ExitCode::FAILURE));
            let _ = main_thread.send(None);
            outcome
        });
        while let Ok(Some(job)) = jobs.recv() {
            if let Err(error) = job.call(()) {
                terminal.warn(error);
            }
        }
        command.join().unwrap_or(Ok(ExitCode::FAILURE))
    });
    terminal.finish(outcome.as_ref().err());
    outcome.unwrap_or(ExitCode::FAILURE)
}
