//! All of the command line that depends on the operating system.

#[cfg(target_os = "linux")]
pub(crate) mod linux;
#[cfg(target_os = "macos")]
pub(crate) mod macos;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub(crate) use linux as desktop;
#[cfg(target_os = "macos")]
pub(crate) use macos as desktop;
#[cfg(unix)]
pub(crate) use unix::{process, streams};
#[cfg(windows)]
pub(crate) use windows::{desktop, process, streams};
