//! The messages of the probing protocol. Each one's time of sending is its timestamp in `channels`.

use madake_module::Time;
use madake_world::PeerId;
use serde::{Deserialize, Serialize};

/// The order of the variants gives their tags on the wire, and must not change.
#[derive(Serialize, Deserialize)]
pub(crate) enum ProbeMessage {
    /// A probe to every peer at once. `number` counts the sender's beacons, to measure loss.
    Beacon {
        number: u32,
        echoes: Vec<Echo>,
    },
    Ping,
    /// Answers the ping whose timestamp was `asked`.
    Pong {
        asked: Time,
    },
}

/// Tells a peer when one of its beacons arrived.
#[derive(Serialize, Deserialize)]
pub(crate) struct Echo {
    pub(crate) peer: PeerId,
    /// The timestamp of the peer's beacon, on the peer's clock.
    pub(crate) stamp: Time,
    /// How long before this beacon was sent the peer's beacon arrived.
    pub(crate) held_micros: u32,
}
