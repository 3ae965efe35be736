//! The kernel on an operating system: it opens the shared libraries of approved modules, and waits for
//! sockets and timers with tokio.
//!
//! A [`NativeKernel`] loads only a [`Plan`] of [`Candidate`]s, and a candidate can be made only of an
//! approved manifest. So code that loads a module without the trust decision does not compile.

mod candidate;
mod error;
mod kernel;
mod libraries;
mod plan;
mod platform;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

pub use candidate::{Candidate, describe_library, library_for_this_machine};
pub use error::{LoadError, LoadFailure, TARGET};
pub use kernel::NativeKernel;
pub use plan::Plan;
pub use system::{LOADABLE_TARGETS, glibc_version};
