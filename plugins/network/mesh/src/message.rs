//! The messages that mesh neighbours exchange over unicast links. Their order is the wire format.

use madake_transport::{ChannelFilter, PeerAddress, ProtocolVersion, RoutedPacket};
use serde::{Deserialize, Serialize};

pub(crate) const VERSION: ProtocolVersion = ProtocolVersion { protocol: b'm', number: 1 };

#[derive(Serialize, Deserialize)]
pub(crate) enum MeshMessage<'a> {
    Data(#[serde(borrow)] RoutedPacket<'a>),
    /// Makes the sender a neighbour of the receiver, and then serves as its keep-alive.
    Hello(Hello),
    /// Peer exchange: participants that the receiver should connect to.
    Introduction(Vec<PeerAddress>),
    /// The sender is leaving the session.
    Goodbye,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    /// The channels whose datagrams the sender wants.
    pub(crate) filter: ChannelFilter,
    /// The XOR of the ids of the sender and its neighbours. In a complete graph, all are equal.
    pub(crate) members_digest: u64,
    /// Whether the sender is dialling the receiver, and so needs a `Hello` in reply at once.
    pub(crate) wants_reply: bool,
}
