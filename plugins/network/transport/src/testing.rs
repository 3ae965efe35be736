//! Support for the transports' unit tests: an in-memory network, and a forger of packets for fuzzing.

mod forger;
mod network;

pub use forger::PacketForger;
pub use network::{SECRET, SentPacket, TestNetwork, address, node_at, peer};
