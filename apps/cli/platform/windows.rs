//! The command line on Windows.

pub(crate) mod desktop;
pub(crate) mod process;
pub(crate) mod streams;
