//! Carries a session by multicast where that is heard, and along a core-based tree elsewhere.
//!
//! Everybody begins as `multicast` does, and joins a tree only to reach somebody who is not heard.
//! Whoever has neighbours in one is a gateway, and forwards between them and its own network.

mod lan;
mod neighbourhood;
#[cfg(test)]
mod tests;

use lan::{About, Heard, Lan};
use madake_cbt::{Settings, Tree};
use madake_module::{Host, Result, Time, abi::RNone};
use madake_multicast::Pool;
use madake_transport::{
    Arrival, Beginning, Carrier, Contact, Outbox, Parcel, Protocol, Received, Wants,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{PeerId, udp::Address};
use neighbourhood::Neighbourhood;
use std::collections::BTreeSet;
use std::time::Duration;

/// How long a newcomer listens for its contacts before it calls them.
const LISTENING: Duration = Duration::from_secs(1);
/// More than in `cbt`: a host may be the only one whom those behind NAT can reach.
const SETTINGS: Settings = Settings::with_children(32);

struct Auto {
    me: PeerId,
    pool: Pool,
    tree: Tree,
    lan: Lan,
    near: Neighbourhood,
}

impl Auto {
    fn new(beginning: Beginning, settings: Settings) -> Self {
        let (me, pool) = (beginning.me, Pool::of(beginning.environment));
        let lan = Lan::new(&beginning, pool.group(ChannelId::PRESENCE));
        let wait = if lan.is_open() { LISTENING } else { Duration::ZERO };
        Self { me, pool, tree: Tree::new(beginning, settings, wait), lan, near: Default::default() }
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
        self.near = Neighbourhood::default();
        self.choose_groups(out);
        self.note_lan_change(now, out);
    }

    /// A lone participant at the far end of a tree does not flood its own network.
    fn sends_bare(&self, now: Time) -> bool {
        let is_lone = self.tree.has_neighbours() && self.near.is_empty(now);
        self.lan.is_open() && !self.lan.has_mates() && !is_lone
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
        let parcel = self.tree.origins().wrap(to, datagram);
        self.pass_on(now, None, parcel, out);
    }

    fn handle_packet(&mut self, now: Time, arrival: Arrival, packet: &[u8], out: &mut Outbox) {
        let Arrival { source, by_multicast } = arrival;
        // Only a peer's own multicast shows that it is near.
        let route = if by_multicast { Route(source) } else { Route::default() };
        match self.lan.receive(now, source, packet, out) {
            Some(Heard::Parcel { sender, parcel, is_proved }) => {
                if is_proved {
                    if !self.tree.origins().admit(now, source, &parcel) {
                        return;
                    }
                    self.tree.relay(now, Some(source), parcel, out);
                }
                let route = if sender == parcel.origin { route } else { Route::default() };
                self.deliver(route, parcel, out);
            }
            Some(Heard::Roll(from, roll)) => {
                if self.near.shows_a_gap(self.me, from, &roll) {
                    self.give_up_multicast(now, out);
                }
            }
            Some(Heard::Beacon) => self.note_lan_change(now, out),
            Some(Heard::Nothing) => {}
            None => match self.tree.receive(now, source, packet, out) {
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
        let address = (route != Route::default() && self.lan.is_open()).then_some(route.0);
        self.near.hear(now, peer, address);
        if let Some(address) = address {
            self.tree.hear(now, Contact { peer, address }, out);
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
        if !self.lan.has_mates() {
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
        let about = || {
            let is_gateway = self.tree.has_neighbours();
            let wants = if is_gateway { Wants::All } else { Wants::of(self.tree.channels()) };
            About { rank: self.tree.rank(now), wants }
        };
        self.lan.poll(now, about, out);
        if let Some(roll) = self.near.poll_roll(now) {
            self.lan.call_roll(roll, out);
        }
        self.note_lan_change(now, out);
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        self.tree.leave(now, out);
    }
}

madake_module::export_module!(Carrier<Auto>);
