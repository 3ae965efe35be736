//! The services that the participant itself offers to every module.

pub(crate) mod bundles;
pub(crate) mod console;
pub(crate) mod link;
pub(crate) mod log;
pub(crate) mod registries;
pub(crate) mod relay_path;
pub(crate) mod revocable_sandbox;
mod store;
