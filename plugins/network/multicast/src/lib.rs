//! The `multicast` transport: sends each channel's datagrams to an IP multicast group.
//!
//! A datagram for one peer goes by unicast to the address of that peer's last authentic datagram,
//! or to the presence group if there is none yet. The transport adds no header of its own.

mod group_pool;

pub use group_pool::GroupPool;

use madake_module::{Host, Result, Time};
use madake_transport::{
    ActivityTimer, Outbox, PacketSource, TransportDriver, TransportParams, TransportProtocol,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{PeerId, udp::Address};
use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use tracing::debug;

struct MulticastTransport {
    pool: GroupPool,
    /// The channels that the local participant subscribes to.
    channels: BTreeSet<ChannelId>,
    /// The source address of each peer's last authentic datagram.
    peer_addresses: HashMap<PeerId, Address>,
    activity: ActivityTimer,
}

impl TransportProtocol for MulticastTransport {
    const NAME: &str = "multicast";
    const NEEDS_GROUPS: bool = true;

    fn open<M: 'static>(params: TransportParams, _: &Host<M>) -> Result<Self> {
        Ok(Self {
            pool: GroupPool::of(params.session_id),
            channels: BTreeSet::new(),
            peer_addresses: HashMap::new(),
            activity: ActivityTimer::default(),
        })
    }

    fn groups(&self) -> Vec<Address> {
        self.pool.groups().collect()
    }

    fn subscribe(&mut self, _: Time, channel: ChannelId, wanted: bool, out: &mut Outbox) {
        if wanted {
            self.channels.insert(channel);
        } else {
            self.channels.remove(&channel);
        }
        out.groups = Some(self.channels.iter().map(|channel| self.pool.group(*channel)).collect());
    }

    fn confirm(&mut self, _: Time, peer: PeerId, route: Route, _: &mut Outbox) {
        if self.peer_addresses.insert(peer, route.0).is_none() {
            debug!(%peer, address = %SocketAddr::from(route.0), "learnt a peer's address");
        }
    }

    fn forget(&mut self, _: Time, peer: PeerId) {
        self.peer_addresses.remove(&peer);
    }

    fn note_action(&mut self, now: Time, _: &mut Outbox) {
        self.activity.note_action(now);
    }

    fn send(&mut self, _: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        let address = match to {
            Destination::Channel(channel) => self.pool.group(channel),
            Destination::Peer(peer) => match self.peer_addresses.get(&peer) {
                Some(address) => *address,
                None => self.pool.group(ChannelId::PRESENCE),
            },
        };
        out.packets.push(address, datagram);
    }

    fn handle_packet(&mut self, _: Time, source: PacketSource, packet: &[u8], out: &mut Outbox) {
        out.datagrams.push(Route(source.address), packet);
    }

    fn status(&self, now: Time) -> Status {
        let role = Role { is_active: self.activity.is_active(now), is_forwarder: false };
        Status { path: "multicast".into(), role, ..Status::default() }
    }
}

madake_module::export_module!(TransportDriver<MulticastTransport>);
