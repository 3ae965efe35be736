//! The services that the program itself offers to every module.

pub(crate) mod bundles;
pub(crate) mod console;
pub(crate) mod gate;
pub(crate) mod link;
mod saving;
