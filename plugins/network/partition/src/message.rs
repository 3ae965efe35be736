//! The messages between the participants and the coordinator.

use madake_world::PeerId;
use serde::{Deserialize, Serialize};

/// A report names no more neighbours than this, so that it fits in a datagram.
pub(crate) const MAX_NEIGHBOURS: usize = 48;

/// The order of the variants gives their tags on the wire, and must not change.
#[derive(Serialize, Deserialize)]
pub(crate) enum PartitionMessage {
    /// Broadcast by the coordinator each second.
    Heartbeat,
    /// From a participant to the coordinator.
    Report(LoadReport),
    /// From the coordinator to a participant: move to the relay with this address.
    Move(String),
}

/// A participant's measurements. The coordinator trusts none of them to be in range.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LoadReport {
    /// The address of the relay that the participant is connected to.
    pub(crate) relay: String,
    /// That relay's load, where 1 is full, if the relay publishes it.
    pub(crate) load: Option<f32>,
    /// The datagrams that the participant sends in a second.
    pub(crate) rate: f32,
    /// The longest mean round trip, in seconds, at which the participant has quality of service.
    pub(crate) threshold: f32,
    /// The participant's peers, each with the round trip to it in seconds, if that is measured.
    pub(crate) neighbours: Vec<(PeerId, Option<f32>)>,
}
