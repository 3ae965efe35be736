//! Chooses between the relay and the transport for each datagram. It does no I/O.
//!
//! Each participant tells the relay whom it hears directly, and the relay tells the others. So a datagram
//! bypasses the relay only where its receiver has said that the direct path works.

use madake_gateway::{Call, ConnectionId};
use madake_module::Time;
use madake_world::PeerId;
use madake_world::transport::{ChannelId, Destination};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

/// A peer is no longer heard directly after this many heartbeat intervals of silence on the transport.
const SILENT_HEARTBEATS: f64 = 2.5;

/// The ways that one datagram takes.
#[derive(Debug, PartialEq)]
pub(crate) struct RouteChoice {
    pub(crate) relay: bool,
    pub(crate) direct: bool,
}

pub(crate) struct RelayRoutes {
    subscriptions: BTreeSet<ChannelId>,
    /// When the transport last brought a datagram of each peer that it still brings.
    heard_directly: HashMap<PeerId, Time>,
    /// The relay's connections that do not hear us directly.
    in_need: HashMap<ConnectionId, PeerId>,
    pub(crate) heartbeat_interval: Duration,
}

impl RelayRoutes {
    pub(crate) fn new() -> Self {
        Self {
            subscriptions: BTreeSet::new(),
            heard_directly: HashMap::new(),
            in_need: HashMap::new(),
            heartbeat_interval: Duration::from_secs(1),
        }
    }

    /// All that the relay must be told on a new connection.
    pub(crate) fn opening_calls(&self) -> Vec<Call> {
        let subscriptions =
            self.subscriptions.iter().map(|channel| Call::Subscribe(*channel, true));
        let direct = self.heard_directly.keys().map(|peer| Call::HearDirectly(*peer, true));
        subscriptions.chain(direct).chain([Call::WatchMembers]).collect()
    }

    pub(crate) fn subscribe(&mut self, channel: ChannelId, is_wanted: bool) -> Call {
        if is_wanted {
            self.subscriptions.insert(channel);
        } else {
            self.subscriptions.remove(&channel);
        }
        Call::Subscribe(channel, is_wanted)
    }

    pub(crate) fn confirm_direct(&mut self, now: Time, peer: PeerId) -> Option<Call> {
        self.heard_directly.insert(peer, now).is_none().then_some(Call::HearDirectly(peer, true))
    }

    /// Gives the peers that have fallen silent on the transport back to the relay.
    pub(crate) fn expire(&mut self, now: Time) -> Vec<Call> {
        let timeout = self.heartbeat_interval.mul_f64(SILENT_HEARTBEATS);
        let silent = self.heard_directly.extract_if(|_, heard| now.since(*heard) > timeout);
        silent.map(|(peer, _)| Call::HearDirectly(peer, false)).collect()
    }

    pub(crate) fn handle_members(&mut self, changes: Vec<(ConnectionId, Option<PeerId>)>) {
        /// A relay is not trusted to keep to its own limit.
        const MAX_MEMBERS: usize = 16_384;
        for (connection, peer) in changes {
            match peer {
                Some(peer) if self.in_need.len() < MAX_MEMBERS => {
                    self.in_need.insert(connection, peer)
                }
                _ => self.in_need.remove(&connection),
            };
        }
    }

    pub(crate) fn handle_disconnection(&mut self) {
        self.in_need.clear();
    }

    pub(crate) fn ways(&self, to: Destination) -> RouteChoice {
        match to {
            Destination::Channel(channel) => RouteChoice {
                relay: channel == ChannelId::PRESENCE || !self.in_need.is_empty(),
                direct: true,
            },
            Destination::Peer(peer) => {
                let is_in_need = self.in_need.values().any(|other| *other == peer);
                // The transport knows no route to a peer that it has not heard, even if that peer hears us.
                let is_heard = self.heard_directly.contains_key(&peer);
                RouteChoice { relay: is_in_need || !is_heard, direct: !is_in_need || is_heard }
            }
        }
    }

    /// How many peers are heard directly, and how many connections need the relay to hear us.
    pub(crate) fn counts(&self) -> [usize; 2] {
        [self.heard_directly.len(), self.in_need.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_relay_is_bypassed_only_for_a_receiver_that_hears_us() {
        let (peer, connection) = (PeerId(7), ConnectionId(1));
        let ways = |routes: &RelayRoutes| {
            [Destination::Peer(peer), Destination::Channel(ChannelId(4))]
                .map(|to| routes.ways(to))
                .map(|ways| (ways.relay, ways.direct))
        };
        let mut routes = RelayRoutes::new();
        routes.handle_members(vec![(connection, Some(peer))]);
        assert_eq!(ways(&routes), [(true, false), (true, true)]);
        assert_eq!(
            routes.confirm_direct(Time::default(), peer),
            Some(Call::HearDirectly(peer, true))
        );
        assert_eq!(ways(&routes), [(true, true), (true, true)]);
        routes.handle_members(vec![(connection, None)]);
        assert_eq!(ways(&routes), [(false, true), (false, true)]);
        assert!(routes.ways(Destination::Channel(ChannelId::PRESENCE)).relay);

        assert_eq!(routes.expire(Time::default() + Duration::from_secs(2)), []);
        assert_eq!(
            routes.expire(Time::default() + Duration::from_secs(3)),
            [Call::HearDirectly(peer, false)]
        );
        assert_eq!(ways(&routes), [(true, true), (false, true)]);
    }
}
