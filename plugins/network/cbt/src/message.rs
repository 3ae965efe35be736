//! What neighbours, and those who would be, say to each other.

use crate::position::{JoinRefusal, TreePosition};
use madake_module::Time;
use madake_transport::{ChannelFilter, PeerAddress, ProtocolVersion, RoutedPacket};
use serde::{Deserialize, Serialize};

pub(crate) const VERSION: ProtocolVersion = ProtocolVersion { letter: b't', version: 1 };

/// Counts the times that a node has let its label fall. A child is one only for the incarnation
/// that it asked, so a late message cannot join it to the node as it is now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Incarnation(pub(crate) u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum CbtMessage<'a> {
    Data(#[serde(borrow)] RoutedPacket<'a>),
    /// Measures the delay to a node, and compares trees with it.
    Probe {
        sent: Time,
        position: Option<TreePosition>,
    },
    Offer(Offer),
    JoinRequest {
        incarnation: Incarnation,
        wants: ChannelFilter,
    },
    JoinAck(ParentUpdate),
    /// With no reason, the node is not what it was when it made its offer.
    JoinNack(Option<JoinRefusal>),
    /// From a child, with what its whole branch wants.
    KeepAlive {
        sent: Time,
        wants: ChannelFilter,
        gossip: Vec<PeerAddress>,
    },
    /// From a parent: the answer to a keep-alive, or a change that should not wait for one.
    ParentUpdate {
        answers: Option<Time>,
        update: ParentUpdate,
    },
    /// The answer to a keep-alive from somebody who has been dropped.
    NotYourParent,
    /// From a child that has gone to this position.
    Quit(Option<TreePosition>),
    /// From a parent that can no longer be one. Each node below looks for a place by itself.
    FlushTree,
    Goodbye,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    /// When the probe was sent.
    pub(crate) answers: Time,
    pub(crate) incarnation: Incarnation,
    /// None if the node is on no tree yet.
    pub(crate) position: Option<TreePosition>,
    pub(crate) refusal: Option<JoinRefusal>,
    /// Some of them, if it has no room for more.
    pub(crate) children: Vec<PeerAddress>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ParentUpdate {
    pub(crate) incarnation: Incarnation,
    pub(crate) position: TreePosition,
    /// Whom to turn to if the parent goes.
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
        let (peer, sent, incarnation) = (PeerId(300), Time::from_nanos(500), Incarnation(6));
        let limits = TreeLimits { depth: 7, delay: Duration::from_millis(8) };
        let core = CoreClaim { term: CoreTerm::HOST.next(), has_acted: true, peer, limits };
        let position = TreePosition::of_core(core).below(address(1), Duration::from_millis(10));
        let gossip = vec![PeerAddress { peer, address: address(2) }];
        let update = ParentUpdate { incarnation, position, gossip: gossip.clone() };
        let (position, children) = (Some(position), gossip.clone());
        let offer = Offer {
            answers: sent,
            incarnation,
            position,
            refusal: Some(JoinRefusal::Full),
            children,
        };
        let messages = [
            (
                "data",
                CbtMessage::Data(OriginTable::new(peer).wrap(Destination::Peer(peer), b"bytes")),
            ),
            ("probe", CbtMessage::Probe { sent, position }),
            ("offer", CbtMessage::Offer(offer)),
            ("join-request", CbtMessage::JoinRequest { incarnation, wants: ChannelFilter::All }),
            ("join-ack", CbtMessage::JoinAck(update.clone())),
            ("too-deep", CbtMessage::JoinNack(Some(JoinRefusal::TooDeep))),
            ("too-far", CbtMessage::JoinNack(Some(JoinRefusal::TooFar))),
            ("keep-alive", CbtMessage::KeepAlive { sent, wants: ChannelFilter::All, gossip }),
            ("news", CbtMessage::ParentUpdate { answers: Some(sent), update }),
            ("not-your-parent", CbtMessage::NotYourParent),
            ("quit", CbtMessage::Quit(position)),
            ("flush-tree", CbtMessage::FlushTree),
            ("goodbye", CbtMessage::Goodbye),
        ];
        madake_fuzz::pin_serialised("src/message.pinned", &messages);
    }
}
