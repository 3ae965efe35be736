//! What Linux and macOS share.

pub(crate) mod process;
pub(crate) mod streams;
