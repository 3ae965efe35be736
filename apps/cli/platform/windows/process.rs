//! What the program does to its own process.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode};

/// The command line as it was typed. Windows shows it to no other user but an administrator.
pub(crate) fn arguments() -> anyhow::Result<Vec<OsString>> {
    Ok(std::env::args_os().collect())
}

/// Runs the same program with other arguments, until that ends. A process cannot replace itself.
pub(crate) fn restart(words: &[OsString]) -> io::Result<ExitCode> {
    let status = Command::new(std::env::current_exe()?).args(words).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Windows has no such limit.
pub(crate) fn raise_descriptor_limit() {}

/// Has `leave` called when the console is closed. Windows ends the process as soon as its handler of that
/// event returns, or after five seconds; tokio's handler never returns. The last one registered is asked first.
pub(crate) fn on_console_closed(leave: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut closings = tokio::signal::windows::ctrl_close()?;
    std::thread::Builder::new().spawn(move || {
        pollster::block_on(closings.recv());
        leave();
    })?;
    Ok(())
}
