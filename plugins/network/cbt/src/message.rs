//! The messages that tree nodes exchange over unicast links. Their order is the wire format.

use crate::position::{JoinRefusal, TreePosition};
use madake_module::Time;
use madake_transport::{ChannelFilter, PeerAddress, ProtocolVersion, RoutedPacket};
use serde::{Deserialize, Serialize};

pub(crate) const VERSION: ProtocolVersion = ProtocolVersion { protocol: b't', number: 1 };

/// Counts the times that a node has given up its position, which lets its label decrease. A join
/// holds for one incarnation of the parent, so a delayed message cannot attach a child to a later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Incarnation(pub(crate) u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum CbtMessage<'a> {
    Data(#[serde(borrow)] RoutedPacket<'a>),
    /// Asks for an `Offer`. The exchange measures the round trip, and shows whether the two nodes
    /// are in different trees.
    Probe {
        sent: Time,
        position: Option<TreePosition>,
    },
    /// Answers a `Probe`.
    Offer(JoinOffer),
    /// Asks to become a child of the receiver, in the incarnation that made the offer.
    JoinRequest {
        incarnation: Incarnation,
        filter: ChannelFilter,
    },
    /// Accepts a `JoinRequest`.
    JoinAck(ParentUpdate),
    /// Refuses a `JoinRequest`. With no reason, the offer is stale: the sender has changed since.
    JoinNack(Option<JoinRefusal>),
    /// A child's heartbeat to its parent, with the subscriptions of the child's whole subtree.
    KeepAlive {
        sent: Time,
        filter: ChannelFilter,
        gossip: Vec<PeerAddress>,
    },
    /// A parent's answer to a `KeepAlive`, or a triggered update about a change that cannot wait.
    Update {
        /// The `sent` of the keep-alive that this answers.
        echo: Option<Time>,
        update: ParentUpdate,
    },
    /// Answers a `KeepAlive` from a node that is no longer the sender's child.
    NotYourParent,
    /// Tells a former parent that its child has left, and gives the child's new position.
    Quit(Option<TreePosition>),
    /// A parent dissolves its subtree. Each node of the subtree searches for a place on its own.
    FlushTree,
    /// The sender is leaving the session.
    Goodbye,
}

/// A node's description of itself as a possible parent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JoinOffer {
    /// The `sent` of the probe that this offer answers.
    pub(crate) echo: Time,
    pub(crate) incarnation: Incarnation,
    /// `None` if the node is not in a tree yet.
    pub(crate) position: Option<TreePosition>,
    /// Why the node would refuse a join, or `None` if it would accept one.
    pub(crate) refusal: Option<JoinRefusal>,
    /// If the node is full, some of its children, for the joiner to probe next.
    pub(crate) children: Vec<PeerAddress>,
}

/// What a parent tells its children about itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ParentUpdate {
    pub(crate) incarnation: Incarnation,
    pub(crate) position: TreePosition,
    /// Other participants, whom a child probes if it loses this parent.
    pub(crate) gossip: Vec<PeerAddress>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::position::{CoreClaim, CoreTerm, TreeLimits};
    use madake_transport::{OriginTable, testing::address};
    use madake_world::{PeerId, transport::Destination};
    use std::time::Duration;

    #[test]
    fn messages_are_as_released() {
        let peer = PeerId(300);
        let sent = Time::from_nanos(500);
        let incarnation = Incarnation(6);
        let limits = TreeLimits { depth: 7, delay: Duration::from_millis(8) };
        let core = CoreClaim { term: CoreTerm::HOST.next(), has_acted: true, peer, limits };
        let round_trip = Duration::from_millis(10);
        let position = TreePosition::of_core(core).child_position(address(1), round_trip);
        let gossip = vec![PeerAddress { peer, address: address(2) }];
        let update = ParentUpdate { incarnation, position, gossip: gossip.clone() };
        let position = Some(position);
        let refusal = Some(JoinRefusal::Full);
        let offer =
            JoinOffer { echo: sent, incarnation, position, refusal, children: gossip.clone() };
        let packet = OriginTable::new(peer, 0).wrap(Destination::Peer(peer), b"bytes");
        let messages = [
            ("data", CbtMessage::Data(packet)),
            ("probe", CbtMessage::Probe { sent, position }),
            ("offer", CbtMessage::Offer(offer)),
            ("join-request", CbtMessage::JoinRequest { incarnation, filter: ChannelFilter::All }),
            ("join-ack", CbtMessage::JoinAck(update.clone())),
            ("too-deep", CbtMessage::JoinNack(Some(JoinRefusal::TooDeep))),
            ("too-far", CbtMessage::JoinNack(Some(JoinRefusal::TooFar))),
            ("keep-alive", CbtMessage::KeepAlive { sent, filter: ChannelFilter::All, gossip }),
            ("news", CbtMessage::Update { echo: Some(sent), update }),
            ("not-your-parent", CbtMessage::NotYourParent),
            ("quit", CbtMessage::Quit(position)),
            ("flush-tree", CbtMessage::FlushTree),
            ("goodbye", CbtMessage::Goodbye),
        ];
        madake_fuzz::pin_serialised("src/message.pinned", &messages);
    }
}
