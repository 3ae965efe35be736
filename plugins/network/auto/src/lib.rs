//! Carries a session by multicast where that is heard, and along a core-based tree elsewhere.
//!
//! Everybody begins as `multicast` does, and joins a tree only to reach somebody who is not heard.
//! Whoever has neighbours in one is a gateway, and forwards between them and its own network.

mod lan;
mod multicast_peers;
#[cfg(test)]
mod tests;

use lan::{BeaconInfo, LanEvent, LanProtocol};
use madake_cbt::{CbtNode, CbtSettings};
use madake_module::{Host, Result, Time, abi::RNone};
use madake_multicast::GroupPool;
use madake_transport::{
    ChannelFilter, Outbox, PacketSource, PeerAddress, ReceiveOutcome, RoutedPacket,
    TransportDriver, TransportParams, TransportProtocol,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{PeerId, udp::Address};
use multicast_peers::MulticastPeers;
use std::collections::BTreeSet;
use std::time::Duration;

/// How long a newcomer listens for its contacts before it calls them.
const MULTICAST_WAIT: Duration = Duration::from_secs(1);
/// More than in `cbt`: a host may be the only one whom those behind NAT can reach.
const SETTINGS: CbtSettings = CbtSettings::with_children(32);

struct AutoTransport {
    me: PeerId,
    pool: GroupPool,
    tree: CbtNode,
    lan: LanProtocol,
    near: MulticastPeers,
}

impl AutoTransport {
    fn new(params: TransportParams, settings: CbtSettings) -> Self {
        let (me, pool) = (params.me, GroupPool::of(params.environment));
        let lan = LanProtocol::new(&params, pool.group(ChannelId::PRESENCE));
        let wait = if lan.is_open() { MULTICAST_WAIT } else { Duration::ZERO };
        Self { me, pool, tree: CbtNode::new(params, settings, wait), lan, near: Default::default() }
    }

    /// A gateway cannot know what is wanted above it in the tree, so it takes everything.
    fn choose_groups(&self, out: &mut Outbox) {
        out.groups = Some(if !self.lan.is_open() {
            BTreeSet::new()
        } else if self.tree.has_neighbours() {
            self.pool.groups().collect()
        } else {
            self.tree.channels().iter().map(|channel| self.pool.group(*channel)).collect()
        });
    }

    /// For good. Our neighbours are then missed, and so called, like any that are out of earshot.
    fn give_up_multicast(&mut self, now: Time, out: &mut Outbox) {
        self.lan.close();
        self.near = MulticastPeers::default();
        self.choose_groups(out);
        self.note_lan_change(now, out);
    }

    /// A lone participant at the far end of a tree does not flood its own network.
    fn sends_bare(&self, now: Time) -> bool {
        let is_lone = self.tree.has_neighbours() && self.near.is_empty(now);
        self.lan.is_open() && !self.lan.has_peers() && !is_lone
    }

    fn note_tree_change(&mut self, now: Time, out: &mut Outbox) {
        if self.lan.set_gateway(now, self.tree.has_neighbours()) {
            self.choose_groups(out);
        }
    }

    /// One gateway to a tree is enough for a network.
    fn note_lan_change(&mut self, now: Time, out: &mut Outbox) {
        self.tree.share_with(now, self.lan.wants(), self.lan.cores(now));
        if self.tree.rank(now).is_some_and(|ours| self.lan.outranks(now, ours)) {
            self.tree.withdraw(now, out);
        }
    }

    /// Sends on one of our own, or one from the tree.
    fn pass_on(
        &mut self,
        now: Time,
        from: Option<Address>,
        routed: RoutedPacket,
        out: &mut Outbox,
    ) {
        let on_lan = match routed.to {
            Destination::Channel(channel) => Some(self.pool.group(channel)),
            Destination::Peer(peer) if peer == self.me => return,
            Destination::Peer(peer) => {
                self.tree.origins().towards(peer).filter(|way| !self.tree.is_neighbour(*way))
            }
        };
        let on_lan = on_lan.filter(|_| self.lan.has_peers());
        if let Some(address) = on_lan {
            self.lan.send(address, routed, out);
            out.forwarded += u64::from(from.is_some());
        }
        if on_lan.is_none() || matches!(routed.to, Destination::Channel(_)) {
            self.tree.relay(now, from, routed, out);
        }
    }

    fn deliver(&self, route: Route, routed: RoutedPacket, out: &mut Outbox) {
        if routed.is_for(self.me, self.tree.channels()) {
            out.datagrams.push(route, routed.datagram);
        }
    }
}

impl TransportProtocol for AutoTransport {
    fn open(params: TransportParams, host: &Host<TransportDriver<Self>>) -> Result<Self> {
        Ok(Self::new(params, SETTINGS.with_user_overrides(host)?))
    }

    fn groups(&self) -> Vec<Address> {
        self.pool.groups().collect()
    }

    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, out: &mut Outbox) {
        self.tree.subscribe(now, channel, wanted, out);
        self.lan.announce(now);
        self.choose_groups(out);
    }

    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        match to {
            Destination::Peer(peer) => {
                if let Some(address) = self.near.address_of(now, peer) {
                    return out.packets.push(address, datagram);
                }
                let is_unheard = self.tree.origins().towards(peer).is_none();
                if is_unheard && self.near.is_crowded() && self.sends_bare(now) {
                    out.packets.push(self.pool.group(ChannelId::PRESENCE), datagram);
                }
            }
            Destination::Channel(channel) if self.sends_bare(now) => {
                out.packets.push(self.pool.group(channel), datagram);
            }
            Destination::Channel(_) => {}
        }
        let routed = self.tree.origins().wrap(to, datagram);
        self.pass_on(now, None, routed, out);
    }

    fn handle_packet(&mut self, now: Time, arrival: PacketSource, packet: &[u8], out: &mut Outbox) {
        let PacketSource { source, by_multicast } = arrival;
        // Only a peer's own multicast shows that it is near.
        let route = if by_multicast { Route(source) } else { Route::default() };
        match self.lan.receive(now, source, packet, out) {
            Some(LanEvent::RoutedPacket { sender, routed, is_proved }) => {
                if is_proved {
                    if !self.tree.origins().admit(now, source, &routed) {
                        return;
                    }
                    self.tree.relay(now, Some(source), routed, out);
                }
                let route = if sender == routed.origin { route } else { Route::default() };
                self.deliver(route, routed, out);
            }
            Some(LanEvent::HeardList(from, list)) => {
                if self.near.shows_a_gap(self.me, from, &list) {
                    self.give_up_multicast(now, out);
                }
            }
            Some(LanEvent::Beacon) => self.note_lan_change(now, out),
            Some(LanEvent::Nothing) => {}
            None => match self.tree.receive(now, source, packet, out) {
                ReceiveOutcome::Message(_, routed) => {
                    self.pass_on(now, Some(source), routed, out);
                    self.deliver(Route::default(), routed, out);
                }
                ReceiveOutcome::Handled => self.note_tree_change(now, out),
                ReceiveOutcome::Unreadable => out.datagrams.push(route, packet),
            },
        }
    }

    fn confirm(&mut self, now: Time, peer: PeerId, route: Route, out: &mut Outbox) {
        let address = (route != Route::default() && self.lan.is_open()).then_some(route.0);
        self.near.hear(now, peer, address);
        if let Some(address) = address {
            self.tree.hear(now, PeerAddress { peer, address }, out);
        }
    }

    fn forget(&mut self, now: Time, peer: PeerId) {
        self.near.forget(peer);
        self.tree.forget(now, peer);
    }

    fn note_beat(&mut self, beat: Duration) {
        self.near.note_beat(beat);
        self.tree.note_beat(beat);
    }

    fn note_action(&mut self, now: Time, out: &mut Outbox) {
        self.tree.note_action(now, out);
    }

    fn status(&self, now: Time) -> Status {
        let status = self.tree.status(now);
        if self.lan.is_open() && !self.tree.has_neighbours() {
            return Status { path: "multicast".into(), place: RNone, ..status };
        }
        if !self.lan.has_peers() {
            return status;
        }
        let role = Role { is_forwarder: true, ..status.role };
        Status { path: "multicast+tree".into(), role, ..status }
    }

    fn deadline(&self) -> Option<Time> {
        [self.tree.deadline(), self.lan.deadline(), self.near.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        self.tree.poll(now, out);
        self.note_tree_change(now, out);
        let info = || {
            let is_gateway = self.tree.has_neighbours();
            let wants = if is_gateway {
                ChannelFilter::All
            } else {
                ChannelFilter::of(self.tree.channels())
            };
            BeaconInfo { rank: self.tree.rank(now), wants }
        };
        self.lan.poll(now, info, out);
        if let Some(list) = self.near.poll_roll(now) {
            self.lan.call_roll(list, out);
        }
        self.note_lan_change(now, out);
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        self.tree.leave(now, out);
    }
}

madake_module::export_module!(TransportDriver<AutoTransport>);
