//! What a node records about its parent, its children and its draining edges, with their time-outs.

use crate::message::Incarnation;
use crate::position::TreeLabel;
use madake_module::Time;
use madake_transport::{ChannelFilter, PeerAddress};
use madake_world::PeerId;
use std::time::Duration;

/// After this much silence plus a round trip, a neighbour is suspected of having failed.
pub(crate) const SUSPECT_TIMEOUT: Duration = Duration::from_secs(1);
/// After this much silence plus two round trips, a parent or a child is dropped.
pub(crate) const NEIGHBOUR_TIMEOUT: Duration = Duration::from_millis(1400);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_millis(400);
/// The interval between keep-alives while the parent's answer is overdue.
const KEEP_ALIVE_RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Parent {
    pub(crate) id: PeerAddress,
    /// The parent's incarnation when we joined. Updates from any other incarnation are ignored.
    pub(crate) incarnation: Incarnation,
    /// The greatest label that the parent has advertised.
    pub(crate) label: TreeLabel,
    pub(crate) round_trip: Duration,
    /// When the parent last answered a keep-alive.
    pub(crate) last_answer: Time,
    pub(crate) last_keep_alive: Time,
    /// The subscriptions that we last reported to the parent.
    pub(crate) reported_filter: ChannelFilter,
}

impl Parent {
    pub(crate) fn is_suspect(&self, now: Time) -> bool {
        now > self.last_answer + SUSPECT_TIMEOUT + self.round_trip
    }

    /// When the parent times out, unless it answers first.
    pub(crate) fn expiry(&self) -> Time {
        self.last_answer + NEIGHBOUR_TIMEOUT + self.round_trip * 2
    }

    pub(crate) fn next_keep_alive(&self) -> Time {
        let answer_overdue =
            self.last_answer + KEEP_ALIVE_INTERVAL + KEEP_ALIVE_RETRY_INTERVAL + self.round_trip;
        let earliest = self.last_keep_alive + KEEP_ALIVE_RETRY_INTERVAL;
        answer_overdue.clamp(earliest, self.last_keep_alive + KEEP_ALIVE_INTERVAL)
    }

    /// Makes the next keep-alive due at once.
    pub(crate) fn hasten_keep_alive(&mut self, now: Time) {
        self.last_keep_alive = now - KEEP_ALIVE_INTERVAL;
    }
}

pub(crate) struct Child {
    pub(crate) peer: PeerId,
    /// The subscriptions of the child's whole subtree.
    pub(crate) filter: ChannelFilter,
    /// When the child times out, unless a keep-alive comes first.
    pub(crate) expiry: Time,
}

/// An edge to a former parent or child. It goes on carrying datagrams for a while, so that none is
/// lost while a node changes its place (make before break).
pub(crate) struct DrainingEdge {
    /// The channels that are still forwarded over the edge.
    pub(crate) filter: ChannelFilter,
    pub(crate) expiry: Time,
    /// When to repeat `Quit`, if the edge leads to a parent that we chose to leave.
    pub(crate) next_quit: Option<Time>,
}
