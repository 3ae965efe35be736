//! The kernel: a graph of modules, a tree of callbacks, a table of services, and a schedule.
//!
//! It knows nothing of 3D, peers or protocols, and has no operating system and no clock of its own:
//! a [`Platform`] supplies time and input, or a simulator sets the time.
//!
//! The owner of a [`Kernel`] alternates between turns ([`Kernel::run_due`]), in which modules run,
//! and starting or releasing modules. So no module is ever unloaded under a running call.

mod calls;
mod graph;
mod kernel;
mod lifecycle;
mod platform;
mod report;
mod schedule;
mod services;
mod state;
mod tree;
mod turn;

pub use kernel::Kernel;
pub use lifecycle::BundleIdentity;
pub use platform::Platform;
pub use report::Report;
