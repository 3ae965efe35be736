//! Carries a session along a core-based tree (Hamza-Lup, *Dynamic Shared State Maintenance in
//! Distributed Virtual Environments*, 3.2).
//!
//! [`Tree`] is one node. `auto` builds on it.

mod message;
mod position;
mod search;
mod settings;
#[cfg(test)]
mod tests;
mod tree;

pub use position::{Core, Rank};
pub use settings::Settings;
pub use tree::Tree;

madake_module::export_module!(madake_transport::Carrier<Tree>);
