//! The `auto` transport: IP multicast where that works, and a core-based tree elsewhere.
//!
//! Every participant starts as `multicast` does, and joins a tree only to reach a peer that it does
//! not hear. A participant with tree neighbours is a border node, and forwards between them and its LAN.

mod lan;
mod lan_packet;
mod multicast_peers;
#[cfg(test)]
mod tests;

use lan::{LanEvent, LanProtocol};
use lan_packet::BeaconInfo;
use madake_cbt::{CbtNode, CbtSettings};
use madake_module::{Host, Result, Time, abi::RNone};
use madake_multicast::GroupPool;
use madake_transport::{
    ChannelFilter, Outbox, PacketSource, PeerAddress, ReceiveOutcome, RoutedPacket,
    TransportDriver, TransportParams, TransportProtocol,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{Fidelity, PeerId, cells::Cell, udp::Address};
use multicast_peers::MulticastPeers;
use std::collections::BTreeSet;
use std::time::Duration;
use tracing::debug;

/// How long a newcomer listens for its contacts' multicast before it joins their tree by unicast.
const MULTICAST_WAIT: Duration = Duration::from_secs(1);
/// The fan-out is higher than in `cbt`, because the host may be the only participant that guests
/// behind NAT can reach.
const DEFAULT_SETTINGS: CbtSettings = CbtSettings::with_children(32);

struct AutoTransport {
    me: PeerId,
    pool: GroupPool,
    /// Our tree node. Where multicast reaches everybody, each participant is a tree of one.
    tree: CbtNode,
    lan: LanProtocol,
    multicast_peers: MulticastPeers,
}

impl AutoTransport {
    fn new(params: TransportParams, settings: CbtSettings) -> Self {
        let pool = GroupPool::of(params.session_id);
        let lan = LanProtocol::new(&params, pool.group(ChannelId::PRESENCE));
        let wait = if lan.is_enabled() {
            MULTICAST_WAIT
        } else {
            debug!("using only the tree: the world has cells, or the interface is IPv6");
            Duration::ZERO
        };
        Self {
            me: params.me,
            pool,
            tree: CbtNode::new(params, settings, wait),
            lan,
            multicast_peers: MulticastPeers::default(),
        }
    }

    /// Chooses the multicast groups to be a member of. A border node joins the whole pool, because it
    /// cannot know what the rest of the tree subscribes to.
    fn update_groups(&self, out: &mut Outbox) {
        out.groups = Some(if !self.lan.is_enabled() {
            BTreeSet::new()
        } else if self.tree.has_neighbours() {
            self.pool.groups().collect()
        } else {
            self.tree.channels().iter().map(|channel| self.pool.group(*channel)).collect()
        });
    }

    /// Stops using multicast, permanently. The peers on our LAN then fall silent, so the address
    /// book dials them and the tree takes over.
    fn disable_multicast(&mut self, now: Time, out: &mut Outbox) {
        self.lan.disable();
        self.multicast_peers = MulticastPeers::default();
        self.update_groups(out);
        self.sync_tree_with_lan(now, out);
    }

    /// Whether to multicast our datagrams with no header, as `multicast` does. With LAN peers, a
    /// routing header is needed. A tree node that hears nobody on its LAN does not flood that LAN.
    fn uses_bare_multicast(&self, now: Time) -> bool {
        let is_alone_on_lan = self.tree.has_neighbours() && self.multicast_peers.is_empty(now);
        self.lan.is_enabled() && !self.lan.has_peers() && !is_alone_on_lan
    }

    /// Where a bare datagram for `channel` goes: to the channel's group, or straight to our only peer.
    /// Unicast costs the system less, and Wi-Fi sends it faster and retransmits it.
    fn bare_address_of(&self, now: Time, channel: ChannelId) -> Address {
        // Every participant subscribes to this channel, and none is discovered through it.
        let is_for_everyone = channel == ChannelId::objects(Cell::WHOLE, Fidelity::Low);
        let only_peer = self.multicast_peers.address_of_only_peer(now).filter(|_| is_for_everyone);
        only_peer.unwrap_or_else(|| self.pool.group(channel))
    }

    /// Makes us a border node while we have tree neighbours.
    fn update_border_role(&mut self, now: Time, out: &mut Outbox) {
        let is_border = self.tree.has_neighbours();
        if !self.lan.set_border(now, is_border) {
            return;
        }
        if is_border {
            debug!("we have tree neighbours, so we forward between them and any peers on our LAN");
        } else {
            debug!("we have no tree neighbours left, so we are no longer a border");
        }
        self.update_groups(out);
    }

    /// Tells the tree node what our LAN subscribes to and which trees the LAN reaches. Leaves the
    /// tree if the LAN has a better border node to it, since one border node is enough.
    fn sync_tree_with_lan(&mut self, now: Time, out: &mut Outbox) {
        self.tree.set_lan_state(now, self.lan.peers_filter(), self.lan.reachable_trees(now));
        if self.tree.rank(now).is_some_and(|ours| self.lan.has_better_border(now, ours)) {
            self.tree.withdraw(now, out);
        }
    }

    /// Sends `packet` onto the LAN and along the tree, as its destination needs. `from` is the tree
    /// neighbour that sent the packet, or `None` for a packet of our own.
    fn forward(
        &mut self,
        now: Time,
        from: Option<Address>,
        packet: RoutedPacket,
        out: &mut Outbox,
    ) {
        let lan_address = match packet.to {
            Destination::Channel(channel) => Some(self.pool.group(channel)),
            Destination::Peer(peer) if peer == self.me => return,
            Destination::Peer(peer) => {
                self.tree.origins().next_hop(peer).filter(|hop| !self.tree.is_neighbour(*hop))
            }
        };
        let lan_address = lan_address.filter(|_| self.lan.has_peers());
        if let Some(address) = lan_address {
            self.lan.send_data(address, packet, out);
            out.forwarded += u64::from(from.is_some());
        }
        if lan_address.is_none() || matches!(packet.to, Destination::Channel(_)) {
            self.tree.forward(now, from, packet, out);
        }
    }

    /// Hands the datagram in `packet` to the local consumer, if it is for us.
    fn deliver(&self, route: Route, packet: RoutedPacket, out: &mut Outbox) {
        if packet.is_for(self.me, self.tree.channels()) {
            out.datagrams.push(route, packet.datagram);
        }
    }
}

impl TransportProtocol for AutoTransport {
    const NAME: &str = "auto";

    fn open<M: 'static>(params: TransportParams, host: &Host<M>) -> Result<Self> {
        Ok(Self::new(params, DEFAULT_SETTINGS.with_user_overrides(host)?))
    }

    fn groups(&self) -> Vec<Address> {
        self.pool.groups().collect()
    }

    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, out: &mut Outbox) {
        self.tree.subscribe(now, channel, wanted, out);
        self.lan.trigger_beacon(now);
        self.update_groups(out);
    }

    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        match to {
            Destination::Peer(peer) => {
                if let Some(address) = self.multicast_peers.address_of(now, peer) {
                    out.packets.push(address, datagram);
                    return;
                }
                // In a crowd, the peer may be on our LAN without having been heard yet.
                let has_no_route = self.tree.origins().next_hop(peer).is_none();
                if has_no_route
                    && self.multicast_peers.is_crowded()
                    && self.uses_bare_multicast(now)
                {
                    out.packets.push(self.pool.group(ChannelId::PRESENCE), datagram);
                }
            }
            Destination::Channel(channel) => {
                if self.uses_bare_multicast(now) {
                    out.packets.push(self.bare_address_of(now, channel), datagram);
                }
            }
        }
        let packet = self.tree.origins().wrap(to, datagram);
        self.forward(now, None, packet, out);
    }

    fn handle_packet(&mut self, now: Time, source: PacketSource, bytes: &[u8], out: &mut Outbox) {
        let PacketSource { address, by_multicast } = source;
        // A datagram gets a route only if it came by its origin's own multicast. `confirm` takes a
        // route as proof that the origin is on our LAN.
        let route = if by_multicast { Route(address) } else { Route::default() };
        match self.lan.receive(now, address, bytes, out) {
            Some(LanEvent::Data { sender, packet, is_fresh }) => {
                if is_fresh {
                    if !self.tree.origins().admit(now, address, &packet) {
                        return;
                    }
                    self.tree.forward(now, Some(address), packet, out);
                }
                let route = if sender == packet.origin { route } else { Route::default() };
                self.deliver(route, packet, out);
            }
            Some(LanEvent::HeardList(from, list)) => {
                if let Some(unheard) = self.multicast_peers.detect_isolation(self.me, from, &list) {
                    debug!(
                        peer = %from,
                        %unheard,
                        "gave up multicast: a peer hears another that we do not, as with Wi-Fi client isolation"
                    );
                    self.disable_multicast(now, out);
                }
            }
            Some(LanEvent::Beacon) => self.sync_tree_with_lan(now, out),
            Some(LanEvent::Ignored) => {}
            None => match self.tree.receive(now, address, bytes, out) {
                ReceiveOutcome::Message(_, packet) => {
                    self.forward(now, Some(address), packet, out);
                    self.deliver(Route::default(), packet, out);
                }
                ReceiveOutcome::Handled => self.update_border_role(now, out),
                // Any other packet may be a bare datagram, which the consumer authenticates.
                ReceiveOutcome::Unreadable => out.datagrams.push(route, bytes),
            },
        }
    }

    fn confirm(&mut self, now: Time, peer: PeerId, route: Route, out: &mut Outbox) {
        let is_on_lan = route != Route::default() && self.lan.is_enabled();
        self.multicast_peers.note_heard(now, peer, is_on_lan.then_some(route.0));
        self.lan.population = self.multicast_peers.count();
        if is_on_lan {
            self.tree.note_heard_on_lan(now, PeerAddress { peer, address: route.0 }, out);
        }
    }

    fn forget(&mut self, now: Time, peer: PeerId) {
        self.multicast_peers.forget(peer);
        self.tree.forget(now, peer);
    }

    fn note_beat(&mut self, interval: Duration) {
        self.multicast_peers.set_heartbeat_interval(interval);
        self.tree.note_beat(interval);
    }

    fn set_address(&mut self, address: Address) {
        self.tree.set_address(address);
        self.lan.address = address;
    }

    fn note_action(&mut self, now: Time, out: &mut Outbox) {
        self.tree.note_action(now, out);
    }

    fn status(&self, now: Time) -> Status {
        let status = self.tree.status(now);
        if self.lan.is_enabled() && !self.tree.has_neighbours() {
            return Status { path: "multicast".into(), place: RNone, ..status };
        }
        if !self.lan.has_peers() {
            return status;
        }
        let role = Role { is_forwarder: true, ..status.role };
        Status { path: "multicast+tree".into(), role, ..status }
    }

    fn deadline(&self) -> Option<Time> {
        let deadlines =
            [self.tree.deadline(), self.lan.deadline(), self.multicast_peers.deadline()];
        deadlines.into_iter().flatten().min()
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        self.tree.poll(now, out);
        self.update_border_role(now, out);
        let beacon_info = || {
            let filter = if self.tree.has_neighbours() {
                ChannelFilter::All
            } else {
                ChannelFilter::of(self.tree.channels())
            };
            BeaconInfo { rank: self.tree.rank(now), filter }
        };
        self.lan.poll(now, beacon_info, out);
        if let Some(list) = self.multicast_peers.poll_heard_list(now) {
            self.lan.send_heard_list(list, out);
        }
        self.sync_tree_with_lan(now, out);
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        self.tree.leave(now, out);
    }
}

madake_module::export_module!(TransportDriver<AutoTransport>);
