//! The `cbt` transport: application-layer multicast along a core-based tree (Hamza-Lup, *Dynamic
//! Shared State Maintenance in Distributed Virtual Environments*, 3.2). The core is the tree's root.
//!
//! [`CbtNode`] is one participant's node, with no I/O and no clock. The `auto` transport embeds one.
//! The node's logic is in layers, and each layer calls only those above it in this table:
//!
//! | File | Job |
//! |---|---|
//! | `node.rs` | The node's state, and the forwarding of datagrams |
//! | `children.rs` | Admitting, updating and dropping children |
//! | `parent.rs` | Attaching to a parent, keep-alives, and losing the parent |
//! | `succession.rs` | Becoming the core |
//! | `joining.rs` | Searching for a parent, and merging trees |
//! | `dispatch.rs` | Routing each packet and timer to its layer |

mod children;
mod dispatch;
mod joining;
mod message;
mod neighbours;
mod node;
mod parent;
mod position;
mod search;
mod settings;
mod succession;
#[cfg(test)]
mod tests;

pub use node::CbtNode;
pub use position::{BorderRank, CoreClaim};
pub use settings::CbtSettings;

madake_module::export_module!(madake_transport::TransportDriver<CbtNode>);
