//! The kernel, compiled for a target that has no operating system.

pub use madake_kernel::{Kernel, Platform};
