//! The `madake` command: arguments, the terminal and the authoring tools, around `madake_runtime`.

mod arguments;
mod commands;
mod compile;
mod frontend;
mod home;
mod installed;
mod locking;
mod logging;
mod platform;
mod project;
mod qr_code;
mod session_options;
mod shorthand;
mod signals;
mod start_window;
mod terminal;
mod watch;

use madake_module::catch_panic;
use madake_runtime::Interrupted;
use platform::process;
use std::process::ExitCode;
use std::sync::mpsc;
use terminal::Terminal;

/// What the process does when its command has ended.
enum Ending {
    Exit(ExitCode),
    /// A process can open windows only once, so it starts again with these arguments.
    Restart(Vec<String>),
}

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
        match arguments.command {
            Some(mut command) => {
                if let arguments::Command::Host { hosting, .. } = &mut command {
                    hosting.offers_series = arguments.from_start_window;
                }
                commands::run(command, &terminal).map(Ending::Exit)
            }
            None => Ok(match start_window::run(&terminal)? {
                Some(words) => {
                    Ending::Restart([vec!["--from-start-window".into()], words].concat())
                }
                None => Ending::Exit(ExitCode::SUCCESS),
            }),
        }
    };
    // Window systems want the main thread, so the command runs on another.
    let outcome = std::thread::scope(|threads| {
        let command = threads.spawn(|| {
            // The panic's own message has been printed by the time that it is caught.
            let outcome = catch_panic(run).unwrap_or(Ok(Ending::Exit(ExitCode::FAILURE)));
            let _ = main_thread.send(None);
            outcome
        });
        while let Ok(Some(job)) = jobs.recv() {
            if let Err(error) = job.call(()) {
                terminal.warn(error);
            }
        }
        command.join().unwrap_or(Ok(Ending::Exit(ExitCode::FAILURE)))
    });
    terminal.finish(outcome.as_ref().err());
    let words = match outcome {
        Ok(Ending::Exit(code)) => return code,
        Ok(Ending::Restart(words)) => words,
        Err(error) if arguments.from_start_window && !error.is::<Interrupted>() => Vec::new(),
        Err(_) => return ExitCode::FAILURE,
    };
    let words = arguments.json.then(|| "--json".into()).into_iter().chain(words);
    process::restart(&Vec::from_iter(words.map(Into::into))).unwrap_or_else(|why| {
        eprintln!("error: cannot start Madake again: {why}");
        ExitCode::FAILURE
    })
}
