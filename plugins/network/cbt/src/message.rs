//! What neighbours, and those who would be, say to each other.

use crate::position::{Position, Refusal};
use madake_module::Time;
use madake_transport::{Contact, Dialect, Parcel, Wants};
use serde::{Deserialize, Serialize};

pub(crate) const DIALECT: Dialect = Dialect { letter: b't', version: 1 };

/// Counts the times that a node has let its label fall. A child is one only for the incarnation
/// that it asked, so a late message cannot join it to the node as it is now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Incarnation(pub(crate) u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message<'a> {
    Data(#[serde(borrow)] Parcel<'a>),
    /// Measures the delay to a node, and compares trees with it.
    Probe {
        sent: Time,
        position: Option<Position>,
    },
    Offer(Offer),
    JoinRequest {
        incarnation: Incarnation,
        wants: Wants,
    },
    JoinAck(News),
    /// With no reason, the node is not what it was when it made its offer.
    JoinNack(Option<Refusal>),
    /// From a child, with what its whole branch wants.
    KeepAlive {
        sent: Time,
        wants: Wants,
        hearsay: Vec<Contact>,
    },
    /// From a parent: the answer to a keep-alive, or a change that should not wait for one.
    News {
        answers: Option<Time>,
        news: News,
    },
    /// The answer to a keep-alive from somebody who has been dropped.
    NotYourParent,
    /// From a child that has gone to this position.
    Quit(Option<Position>),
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
    pub(crate) position: Option<Position>,
    pub(crate) refusal: Option<Refusal>,
    /// Some of them, if it has no room for more.
    pub(crate) children: Vec<Contact>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct News {
    pub(crate) incarnation: Incarnation,
    pub(crate) position: Position,
    /// Whom to turn to if the parent goes.
    pub(crate) hearsay: Vec<Contact>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::position::{Core, Limits, Term};
    use madake_transport::{Origins, pretend::address};
    use madake_world::{PeerId, transport::Destination};
    use std::time::Duration;

    #[test]
    fn messages_are_as_released() {
        let (peer, sent, incarnation) = (PeerId(300), Time::from_nanos(500), Incarnation(6));
        let limits = Limits { depth: 7, delay: Duration::from_millis(8) };
        let core = Core { term: Term::HOST.next(), has_acted: true, peer, limits };
        let position = Position::of_core(core).below(address(1), Duration::from_millis(10));
        let hearsay = vec![Contact { peer, address: address(2) }];
        let news = News { incarnation, position, hearsay: hearsay.clone() };
        let (position, children) = (Some(position), hearsay.clone());
        let offer =
            Offer { answers: sent, incarnation, position, refusal: Some(Refusal::Full), children };
        let messages = [
            ("data", Message::Data(Origins::new(peer).wrap(Destination::Peer(peer), b"bytes"))),
            ("probe", Message::Probe { sent, position }),
            ("offer", Message::Offer(offer)),
            ("join-request", Message::JoinRequest { incarnation, wants: Wants::All }),
            ("join-ack", Message::JoinAck(news.clone())),
            ("too-deep", Message::JoinNack(Some(Refusal::TooDeep))),
            ("too-far", Message::JoinNack(Some(Refusal::TooFar))),
            ("keep-alive", Message::KeepAlive { sent, wants: Wants::All, hearsay }),
            ("news", Message::News { answers: Some(sent), news }),
            ("not-your-parent", Message::NotYourParent),
            ("quit", Message::Quit(position)),
            ("flush-tree", Message::FlushTree),
            ("goodbye", Message::Goodbye),
        ];
        madake_fuzz::pin_serialised("src/message.pinned", &messages);
    }
}
