//! Carries a session by IP multicast. Each channel goes to one of a bounded pool of groups. A
//! datagram for one peer goes to the address that it last sent from, or else to everyone.

mod group_pool;

pub use group_pool::GroupPool;

use madake_module::{Host, Result, Time};
use madake_transport::{
    ActivityTimer, Outbox, PacketSource, TransportDriver, TransportParams, TransportProtocol,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{PeerId, udp::Address};
use std::collections::{BTreeSet, HashMap};

struct Multicast {
    pool: GroupPool,
    channels: BTreeSet<ChannelId>,
    routes: HashMap<PeerId, Address>,
    activity: ActivityTimer,
}

impl TransportProtocol for Multicast {
    const NEEDS_GROUPS: bool = true;

    fn open(params: TransportParams, _: &Host<TransportDriver<Self>>) -> Result<Self> {
        let (channels, routes, activity) = Default::default();
        Ok(Self { pool: GroupPool::of(params.environment), channels, routes, activity })
    }

    fn groups(&self) -> Vec<Address> {
        self.pool.groups().collect()
    }

    fn subscribe(&mut self, _: Time, channel: ChannelId, wanted: bool, out: &mut Outbox) {
        _ = if wanted { self.channels.insert(channel) } else { self.channels.remove(&channel) };
        out.groups = Some(self.channels.iter().map(|channel| self.pool.group(*channel)).collect());
    }

    fn confirm(&mut self, _: Time, peer: PeerId, route: Route, _: &mut Outbox) {
        self.routes.insert(peer, route.0);
    }

    fn forget(&mut self, _: Time, peer: PeerId) {
        self.routes.remove(&peer);
    }

    fn note_action(&mut self, now: Time, _: &mut Outbox) {
        self.activity.note(now);
    }

    fn send(&mut self, _: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        let address = match to {
            Destination::Channel(channel) => self.pool.group(channel),
            Destination::Peer(peer) => match self.routes.get(&peer) {
                Some(address) => *address,
                None => self.pool.group(ChannelId::PRESENCE),
            },
        };
        out.packets.push(address, datagram);
    }

    fn handle_packet(&mut self, _: Time, arrival: PacketSource, packet: &[u8], out: &mut Outbox) {
        out.datagrams.push(Route(arrival.source), packet);
    }

    fn status(&self, now: Time) -> Status {
        let role = Role { is_active: self.activity.is_active(now), is_forwarder: false };
        Status { path: "multicast".into(), role, ..Status::default() }
    }
}

madake_module::export_module!(TransportDriver<Multicast>);
