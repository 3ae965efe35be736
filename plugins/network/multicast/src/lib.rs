//! Carries a session by IP multicast. Each channel goes to one of a small pool of groups, and a
//! datagram for one peer goes to the address that it last sent from.

use madake_module::abi::{RSlice, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_world::transport::{
    Carriage, ChannelId, Destination, Route, Transport, TransportProvider,
};
use madake_world::udp::{Address, SocketId, Udp};
use madake_world::{Batch, PeerId};
use std::collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry};
use std::net::{Ipv4Addr, SocketAddr};

/// One port for all sessions, so that one firewall rule serves.
const PORT: u16 = 23253;
/// 239.192.0.0/14, the scope for use within an organisation (RFC 2365).
const SCOPE: Ipv4Addr = Ipv4Addr::new(239, 192, 0, 0);
const SCOPE_SIZE: u32 = 1 << 18;
/// Switches and network cards track only so many groups.
const POOL_SIZE: u32 = 16;

/// A session's groups. Two sessions may draw the same pool; neither can open the other's datagrams.
#[derive(Clone, Copy, Default)]
struct Pool {
    first: u32,
}

impl Pool {
    fn of(environment: [u8; 16]) -> Self {
        let drawn = u128::from_be_bytes(environment) as u32 % SCOPE_SIZE;
        Self { first: SCOPE.to_bits() + drawn - drawn % POOL_SIZE }
    }

    fn slot(channel: ChannelId) -> u32 {
        (channel.0 % u64::from(POOL_SIZE)) as u32
    }

    fn group(self, channel: ChannelId) -> Address {
        SocketAddr::from((Ipv4Addr::from_bits(self.first + Self::slot(channel)), PORT)).into()
    }
}

struct Membership {
    socket: SocketId,
    channels: BTreeSet<ChannelId>,
}

struct Multicast {
    udp: Udp,
    node: NodeId,
    socket: SocketId,
    address: Address,
    pool: Pool,
    memberships: BTreeMap<u32, Membership>,
    routes: HashMap<PeerId, Address>,
    arrived: Batch<Address>,
}

impl Module for Multicast {
    fn start(host: Host<Self>) -> Result<Self> {
        let udp: Udp = host.service()?;
        // It has nothing of its own to do: its consumers pull through `receive`.
        let node = host.add_callback("arrivals", Place::Root, |_| Ok(()))?;
        host.offer::<Transport>()?;
        let socket = udp.bind(node)?;
        let (pool, memberships, routes, arrived) = Default::default();
        let address = udp.address(socket)?;
        Ok(Self { udp, node, socket, address, pool, memberships, routes, arrived })
    }
}

impl TransportProvider for Multicast {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.node)
    }

    fn open(&mut self, carriage: Carriage) -> Result<()> {
        self.pool = Pool::of(carriage.environment);
        Ok(())
    }

    fn contacts(&mut self) -> Result<RVec<RString>> {
        Ok(vec![SocketAddr::from(self.address).to_string().into()].into())
    }

    fn groups(&mut self) -> Result<RVec<Address>> {
        Ok((0..POOL_SIZE).map(|slot| self.pool.group(ChannelId(slot.into()))).collect())
    }

    fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()> {
        match (self.memberships.entry(Pool::slot(channel)), wanted) {
            (Entry::Vacant(_), false) => {}
            (Entry::Vacant(slot), true) => {
                let socket = self.udp.join(self.pool.group(channel), self.node)?;
                slot.insert(Membership { socket, channels: [channel].into() });
            }
            (Entry::Occupied(mut slot), true) => _ = slot.get_mut().channels.insert(channel),
            (Entry::Occupied(mut slot), false) => {
                slot.get_mut().channels.remove(&channel);
                if slot.get().channels.is_empty() {
                    self.udp.close(slot.remove().socket)?;
                }
            }
        }
        Ok(())
    }

    fn confirm(&mut self, peer: PeerId, route: Route) -> Result<()> {
        self.routes.insert(peer, route.0);
        Ok(())
    }

    fn forget(&mut self, peer: PeerId) -> Result<()> {
        self.routes.remove(&peer);
        Ok(())
    }

    fn send(&mut self, to: Destination, datagram: RSlice<'_, u8>) -> Result<()> {
        let address = match to {
            Destination::Channel(channel) => Some(self.pool.group(channel)),
            Destination::Peer(peer) => self.routes.get(&peer).copied(),
        };
        address.map_or(Ok(()), |address| self.udp.send(self.socket, address, datagram))
    }

    fn receive(&mut self, into: &mut Batch<Route>) -> Result<()> {
        for socket in self.memberships.values().map(|member| member.socket).chain([self.socket]) {
            self.udp.receive(socket, &mut self.arrived)?;
        }
        for (source, datagram) in self.arrived.iter().filter(|(from, _)| *from != self.address) {
            into.push(Route(source), datagram);
        }
        self.arrived.clear();
        Ok(())
    }
}

impl Drop for Multicast {
    fn drop(&mut self) {
        for socket in self.memberships.values().map(|member| member.socket).chain([self.socket]) {
            // If `udp` has stopped, its sockets went with it.
            let _ = self.udp.close(socket);
        }
    }
}

madake_module::export_module!(Multicast);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_group_is_in_the_organisation_local_scope() {
        let group = |environment, channel| {
            SocketAddr::from(Pool::of(environment).group(ChannelId(channel))).ip().to_string()
        };
        assert_eq!(group([0; 16], 16), "239.192.0.0");
        assert_eq!(group([255; 16], u64::MAX), "239.195.255.255");
    }
}
