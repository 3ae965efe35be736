//! The interfaces between the modules of a shared 3D session, one module of this crate for each.
//!
//! Calls go down the stack. Data comes up without a call: a provider has a `node` in the callback
//! tree, and its consumers attach their callbacks after it and pull. So no service is re-entered.
//! Where there may be several consumers, `events` gives each of them what the provider's present
//! run has brought: read it in a callback that is attached there and is not woken otherwise.

mod batch;
mod lag;

pub mod asa;
pub mod blobs;
pub mod bundles;
pub mod cells;
pub mod channels;
pub mod console;
pub mod counters;
pub mod directory;
pub mod discovery;
pub mod environment;
pub mod link;
pub mod models;
pub mod relays;
pub mod sandbox;
pub mod scene;
pub mod tracker;
pub mod tracking;
pub mod transport;
pub mod udp;
pub mod units;
pub mod viewer;

pub use batch::Batch;
pub use lag::Lag;
pub use madake_object::{
    Align, Axes, Colour, Fidelity, MAX_PARTS, MAX_WEIGHTS, Motion, Part, PeerId, Pose,
};
