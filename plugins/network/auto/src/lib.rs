//! Carries a session by multicast where that is heard, and along a core-based tree elsewhere.
//!
//! Everybody begins as `multicast` does, and joins a tree only to reach somebody who is not heard.
//! Whoever has neighbours in one is a gateway, and forwards between them and its own network.

mod lan;
#[cfg(test)]
mod tests;

use lan::{About, Lan};
use madake_carrier::{
    Arrival, Beginning, Carrier, Contact, Outbox, Parcel, Protocol, Received, Wants,
};
use madake_cbt::{Settings, Tree};
use madake_module::{Host, Result, Time, abi::RNone};
use madake_multicast::Pool;
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{PeerId, udp::Address};
use std::collections::BTreeMap;
use std::time::Duration;

/// How long a newcomer listens for its contacts before it calls them.
const LISTENING: Duration = Duration::from_secs(1);
/// How long a peer that was heard by multicast is taken to be on our network.
const NEARNESS: Duration = Duration::from_secs(3);
/// More than in `cbt`: a host may be the only one whom those behind NAT can reach.
const SETTINGS: Settings = Settings::with_children(32);

struct Auto {
    me: PeerId,
    pool: Pool,
    tree: Tree,
    lan: Lan,
    /// Who has been heard by multicast: where from, and when last.
    near: BTreeMap<PeerId, (Address, Time)>,
    /// When anybody was.
    last_near: Option<Time>,
}

impl Auto {
    fn new(beginning: Beginning, settings: Settings) -> Self {
        let pool = Pool::of(beginning.environment);
        let wait = if beginning.address.ip().is_ipv4() { LISTENING } else { Duration::ZERO };
        Self {
            me: beginning.me,
            pool,
            lan: Lan::new(&beginning, pool.group(ChannelId::PRESENCE)),
            tree: Tree::new(beginning, settings, wait),
            near: BTreeMap::new(),
            last_near: None,
        }
    }

    fn has_company(&self, now: Time) -> bool {
        self.lan.has_mates() || self.last_near.is_some_and(|time| now < time + NEARNESS)
    }

    /// A gateway cannot know what is wanted above it in the tree, so it hears every group.
    fn choose_groups(&self, out: &mut Outbox) {
        out.groups = Some(if self.tree.has_neighbours() {
            self.pool.groups().collect()
        } else {
            self.tree.channels().iter().map(|channel| self.pool.group(*channel)).collect()
        });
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
    fn pass_on(&mut self, now: Time, from: Option<Address>, parcel: Parcel, out: &mut Outbox) {
        let on_lan = match parcel.to {
            Destination::Channel(channel) => Some(self.pool.group(channel)),
            Destination::Peer(peer) if peer == self.me => return,
            Destination::Peer(peer) => {
                self.tree.origins().towards(peer).filter(|way| !self.tree.is_neighbour(*way))
            }
        };
        let on_lan = on_lan.filter(|_| self.lan.has_mates());
        if let Some(address) = on_lan {
            self.lan.send(address, parcel, out);
            out.forwarded += u64::from(from.is_some());
        }
        if on_lan.is_none() || matches!(parcel.to, Destination::Channel(_)) {
            self.tree.relay(now, from, parcel, out);
        }
    }

    fn deliver(&self, route: Route, parcel: Parcel, out: &mut Outbox) {
        if parcel.is_for(self.me, self.tree.channels()) {
            out.datagrams.push(route, parcel.datagram);
        }
    }
}

impl Protocol for Auto {
    fn open(beginning: Beginning, host: &Host<Carrier<Self>>) -> Result<Self> {
        Ok(Self::new(beginning, SETTINGS.or_users(host)?))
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
            Destination::Peer(peer) => match self.near.get(&peer) {
                Some((address, heard)) if now < *heard + NEARNESS => {
                    return out.packets.push(*address, datagram);
                }
                _ => {}
            },
            Destination::Channel(_) if self.lan.has_mates() => {}
            // A lone participant at the far end of a tree does not flood its own network.
            Destination::Channel(_) if self.tree.has_neighbours() && !self.has_company(now) => {}
            Destination::Channel(channel) => out.packets.push(self.pool.group(channel), datagram),
        }
        let parcel = self.tree.origins().wrap(to, datagram);
        self.pass_on(now, None, parcel, out);
    }

    fn handle_packet(&mut self, now: Time, arrival: Arrival, packet: &[u8], out: &mut Outbox) {
        let Arrival { source, by_multicast } = arrival;
        // Only a peer's own multicast shows that it is near.
        let route = if by_multicast { Route(source) } else { Route::default() };
        match self.lan.receive(now, packet, out) {
            Received::Message(sender, (parcel, is_proved)) => {
                if is_proved {
                    if !self.tree.origins().admit(now, source, &parcel) {
                        return;
                    }
                    self.tree.relay(now, Some(source), parcel, out);
                }
                let route = if sender == parcel.origin { route } else { Route::default() };
                self.deliver(route, parcel, out);
            }
            Received::Handled => self.note_lan_change(now, out),
            Received::Unreadable => match self.tree.receive(now, source, packet, out) {
                Received::Message(_, parcel) => {
                    self.pass_on(now, Some(source), parcel, out);
                    self.deliver(Route::default(), parcel, out);
                }
                Received::Handled => self.note_tree_change(now, out),
                Received::Unreadable => out.datagrams.push(route, packet),
            },
        }
    }

    fn confirm(&mut self, now: Time, peer: PeerId, route: Route, out: &mut Outbox) {
        if route != Route::default() {
            self.near.insert(peer, (route.0, now));
            self.last_near = Some(now);
            self.tree.hear(now, Contact { peer, address: route.0 }, out);
        }
    }

    fn forget(&mut self, now: Time, peer: PeerId) {
        self.near.remove(&peer);
        self.tree.forget(now, peer);
    }

    fn note_action(&mut self, now: Time, out: &mut Outbox) {
        self.tree.note_action(now, out);
    }

    fn status(&self, now: Time) -> Status {
        let status = self.tree.status(now);
        if !self.tree.has_neighbours() {
            return Status { path: "multicast".into(), place: RNone, ..status };
        }
        if !self.lan.has_mates() {
            return status;
        }
        let role = Role { is_forwarder: true, ..status.role };
        Status { path: "multicast+tree".into(), role, ..status }
    }

    fn deadline(&self) -> Option<Time> {
        self.tree.deadline().into_iter().chain(self.lan.deadline()).min()
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        self.tree.poll(now, out);
        self.note_tree_change(now, out);
        let about = || About { rank: self.tree.rank(now), wants: Wants::of(self.tree.channels()) };
        self.lan.poll(now, about, out);
        self.note_lan_change(now, out);
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        self.tree.leave(now, out);
    }
}

madake_module::export_module!(Carrier<Auto>);
