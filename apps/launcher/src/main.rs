//! `madakew.exe`, which the Start menu, links and files start on Windows.
//!
//! Windows gives a console window to every program that can print to a terminal. This one cannot, and
//! runs the `madake.exe` beside it with a hidden console. It shows that program's error in a dialog.

#![windows_subsystem = "windows"]

#[cfg(windows)]
mod windows;

use std::process::ExitCode;

#[cfg(windows)]
fn main() -> ExitCode {
    windows::launch()
}

#[cfg(not(windows))]
fn main() -> ExitCode {
    eprintln!("error: this program is only for Windows; run madake");
    ExitCode::FAILURE
}
