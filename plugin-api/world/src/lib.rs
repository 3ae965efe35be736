//! The service interfaces between the modules of a shared 3D session. Each Rust module of this
//! crate declares one area.
//!
//! Every service method runs on the kernel's thread, and must not block. A slow request takes a
//! `Reply`, and is answered later.
//!
//! Calls go down the stack, and data is pulled up, so that no service is re-entered. A provider has
//! a `node` in the kernel's callback tree, which runs when there is new data. Consumers attach
//! their callbacks after that node, and fetch the data from there.
//!
//! Where a service may have several consumers, `events` returns the same events to each of them
//! during one run of `node`. So call `events` only from a callback that is attached after `node`,
//! and is not woken in any other way.

mod batch;
mod lag;
mod model_piece;

pub mod asa;
pub mod blobs;
pub mod bundles;
pub mod cells;
pub mod channels;
pub mod chat;
pub mod console;
pub mod controls;
pub mod counters;
pub mod directory;
pub mod discovery;
pub mod editing;
pub mod environment;
pub mod link;
pub mod models;
pub mod relays;
pub mod roles;
pub mod sandbox;
pub mod scans;
pub mod scene;
pub mod sounds;
pub mod store;
pub mod tracker;
pub mod tracking;
pub mod transport;
pub mod udp;
pub mod units;
pub mod viewer;
pub mod voice;

pub use batch::Batch;
pub use lag::Lag;
pub use madake_object::{
    Align, Axes, Colour, Fidelity, MAX_PARTS, MAX_POLYLINE_POINTS, MAX_WEIGHTS, Motion, Part,
    PeerId, Pose, Rendering, ScanAdjustment, ScanView,
};
pub use model_piece::ModelPiece;
