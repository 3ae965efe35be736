//! Runs `madake.exe` with this process's arguments.

use std::io::{self, BufRead, BufReader};
use std::os::windows::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

const CREATE_NO_WINDOW: u32 = 0x0800_0000;

pub(crate) fn launch() -> ExitCode {
    let error = match run() {
        Ok(None) => return ExitCode::SUCCESS,
        Ok(Some(error)) => error,
        Err(why) => format!("cannot run madake.exe: {why}; install Madake again"),
    };
    rfd::MessageDialog::new()
        .set_level(rfd::MessageLevel::Error)
        .set_title("Madake")
        .set_description(error)
        .show();
    ExitCode::FAILURE
}

/// Waits until the program has ended, and returns its last error if it has failed.
fn run() -> io::Result<Option<String>> {
    let mut madake = Command::new(std::env::current_exe()?.with_file_name("madake.exe"))
        .args(std::env::args_os().skip(1))
        .env("MADAKE_NO_TERMINAL", "1")
        .creation_flags(CREATE_NO_WINDOW)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let lines = madake.stderr.take().into_iter().flat_map(|log| BufReader::new(log).split(b'\n'));
    let errors = lines.map_while(Result::ok).filter_map(|line| {
        Some(String::from_utf8_lossy(line.strip_prefix(b"error: ")?).into_owned())
    });
    let last_error = errors.last();
    let status = madake.wait()?;
    Ok((!status.success()).then(|| last_error.unwrap_or(format!("Madake has stopped ({status})"))))
}
