//! The parts of the Polaris module that depend on the operating system: locking a serial port, and
//! making a pseudo-terminal.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::{lock, pseudo_terminal};
#[cfg(windows)]
pub(crate) use windows::{lock, pseudo_terminal};
