//! Carries a session along a core-based tree (Hamza-Lup, *Dynamic Shared State Maintenance in
//! Distributed Virtual Environments*, 3.2).
//!
//! [`CbtNode`] is one node. `auto` builds on it.

mod message;
mod position;
mod search;
mod settings;
#[cfg(test)]
mod tests;
mod tree;

pub use position::{CoreClaim, GatewayRank};
pub use settings::CbtSettings;
pub use tree::CbtNode;

madake_module::export_module!(madake_transport::TransportDriver<CbtNode>);
