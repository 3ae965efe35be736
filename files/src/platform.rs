//! What differs between systems: who may read a file, locks, and replacing a file that is open.

#[cfg(not(windows))]
mod posix;
#[cfg(windows)]
#[expect(unsafe_code)]
mod windows;

#[cfg(not(windows))]
pub(crate) use posix::*;
#[cfg(windows)]
pub(crate) use windows::*;
