//! The `mesh` transport: unicast between every pair of participants (Shaw and Green, *The MR Toolkit
//! Peers Package and Experiment*, section 3).
//!
//! Every address in the address book is dialled until it answers. A participant introduces its
//! neighbours to each other, which completes the graph. With `mesh.introduce=false` it is instead
//! the hub of a star, and forwards between its neighbours.

mod message;
#[cfg(test)]
mod tests;

use madake_module::{Host, Result, Time};
use madake_transport::{
    ActivityTimer, AddressBook, ChannelFilter, OriginTable, Outbox, PacketSource, PeerAddress,
    ReceiveOutcome, RoutedPacket, TransportDriver, TransportParams, TransportProtocol,
    UnicastLinks,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{PeerId, udp::Address};
use message::{Hello, MeshMessage, VERSION};
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;
use tracing::debug;

const MAX_NEIGHBOURS: usize = 1024;
const HELLO_INTERVAL: Duration = Duration::from_secs(2);
/// A neighbour that is silent for this long is disconnected. The value is Shaw and Green's.
const NEIGHBOUR_TIMEOUT: Duration = Duration::from_secs(10);
/// The most peers in one `Introduction`, so that the message fits in a packet.
const MAX_INTRODUCED: usize = 32;
/// About this many neighbours answer a participant whose digest differs, however large the mesh.
const REPAIRING_NEIGHBOURS: usize = 4;

struct MeshNeighbour {
    peer: PeerId,
    filter: ChannelFilter,
    last_heard: Time,
    /// Whether the neighbour's last `Hello` had a members digest other than ours.
    digest_differs: bool,
}

struct MeshTransport {
    me: PeerId,
    /// Whether we forward between our neighbours instead of introducing them to each other.
    is_hub: bool,
    links: UnicastLinks,
    origins: OriginTable,
    book: AddressBook,
    /// The link's contacts that have never been our neighbours.
    unanswered_contacts: Vec<Address>,
    activity: ActivityTimer,
    /// The channels that the local participant subscribes to.
    channels: BTreeSet<ChannelId>,
    neighbours: BTreeMap<Address, MeshNeighbour>,
    /// An index of `neighbours` by peer id.
    addresses: BTreeMap<PeerId, Address>,
    /// The XOR of our own id and those of our neighbours.
    members_digest: u64,
    next_hello: Time,
    random: fastrand::Rng,
}

impl MeshTransport {
    fn new(params: TransportParams, is_hub: bool) -> Self {
        let TransportParams { now, me, .. } = params;
        Self {
            me,
            is_hub,
            links: UnicastLinks::new(&params, VERSION, HELLO_INTERVAL * 2),
            origins: OriginTable::new(me, params.first_sequence),
            book: AddressBook::new(me, MAX_NEIGHBOURS, &params.contacts, now),
            unanswered_contacts: params.contacts.clone(),
            activity: ActivityTimer::default(),
            channels: BTreeSet::new(),
            neighbours: BTreeMap::new(),
            addresses: BTreeMap::new(),
            members_digest: me.0,
            next_hello: now + HELLO_INTERVAL,
            random: fastrand::Rng::with_seed(me.0),
        }
    }

    fn filter(&self) -> ChannelFilter {
        if self.is_hub { ChannelFilter::All } else { ChannelFilter::of(&self.channels) }
    }

    fn hello(&self) -> MeshMessage<'static> {
        let members_digest = self.members_digest;
        MeshMessage::Hello(Hello { filter: self.filter(), members_digest, wants_reply: false })
    }

    /// The hello that dials `address`. A contact is asked for introductions even if we have neighbours,
    /// since those may be only guests of ours, who know nobody else.
    fn dial(&self, address: Address) -> MeshMessage<'static> {
        let is_contact = self.unanswered_contacts.contains(&address);
        let members_digest = if is_contact { self.me.0 } else { self.members_digest };
        MeshMessage::Hello(Hello { filter: self.filter(), members_digest, wants_reply: true })
    }

    fn handle_hello(&mut self, now: Time, from: PeerAddress, hello: Hello, out: &mut Outbox) {
        let is_new = self.addresses.get(&from.peer) != Some(&from.address);
        if is_new && !self.connect(now, from) {
            return;
        }
        let Some(neighbour) = self.neighbours.get_mut(&from.address) else { return };
        let digest_differs = hello.members_digest != self.members_digest;
        let digest_differs_twice = neighbour.digest_differs && digest_differs;
        neighbour.digest_differs = digest_differs;
        neighbour.filter = hello.filter;
        if hello.wants_reply {
            self.links.send(now, from.address, &self.hello(), out);
        }
        if self.is_hub {
            return;
        }
        let wants_introductions = hello.members_digest == from.peer.0;
        if is_new && wants_introductions {
            self.introduce_newcomer(now, from, out);
        } else if digest_differs_twice {
            self.repair_membership(now, from.address, out);
        }
    }

    /// Makes a peer a neighbour. Returns `false` if the peer is refused.
    fn connect(&mut self, now: Time, PeerAddress { peer, address }: PeerAddress) -> bool {
        // A peer that is reached at two addresses keeps the first for as long as that one works.
        let old_address = self.addresses.get(&peer).copied();
        let old_neighbour = old_address.and_then(|old| self.neighbours.get(&old));
        let old_address_works =
            old_neighbour.is_some_and(|old| now < old.last_heard + HELLO_INTERVAL);
        if old_address_works || self.neighbours.len() >= MAX_NEIGHBOURS {
            let reason = if old_address_works {
                "it is connected at another address"
            } else {
                "the mesh is full"
            };
            debug!(%peer, address = %SocketAddr::from(address), "refused a neighbour: {reason}");
            self.book.suppress_dials(now, address);
            return false;
        }
        if let Some(old_address) = old_address {
            self.disconnect(old_address, "it has moved to another address");
        }
        self.disconnect(address, "another peer has taken its address");
        let filter = ChannelFilter::All;
        let neighbour = MeshNeighbour { peer, filter, last_heard: now, digest_differs: false };
        self.neighbours.insert(address, neighbour);
        self.addresses.insert(peer, address);
        self.members_digest ^= peer.0;
        self.book.add(now, PeerAddress { peer, address });
        self.unanswered_contacts.retain(|contact| *contact != address);
        debug!(%peer, address = %SocketAddr::from(address), "a neighbour is up");
        true
    }

    /// Removes the neighbour at `address`, if there is one. `reason` is for the log.
    fn disconnect(&mut self, address: Address, reason: &str) {
        if let Some(MeshNeighbour { peer, .. }) = self.neighbours.remove(&address) {
            self.addresses.remove(&peer);
            self.members_digest ^= peer.0;
            debug!(%peer, address = %SocketAddr::from(address), "a neighbour is down: {reason}");
        }
    }

    /// Introduces a newcomer and all our other neighbours to each other. Both sides then dial at
    /// once, which also punches a hole through most kinds of NAT.
    fn introduce_newcomer(&mut self, now: Time, newcomer: PeerAddress, out: &mut Outbox) {
        let others = self.live_neighbours_except(now, newcomer.address);
        let introduction = MeshMessage::Introduction(vec![newcomer]);
        for other in &others {
            self.links.send(now, other.address, &introduction, out);
        }
        for chunk in others.chunks(MAX_INTRODUCED) {
            self.links.send(now, newcomer.address, &MeshMessage::Introduction(chunk.into()), out);
        }
    }

    /// Anti-entropy: may send a random sample of our neighbours to a neighbour whose digest keeps
    /// differing. This makes up for lost introductions, and heals a partition.
    fn repair_membership(&mut self, now: Time, to: Address, out: &mut Outbox) {
        if self.random.usize(..self.neighbours.len()) < REPAIRING_NEIGHBOURS {
            let others = self.live_neighbours_except(now, to);
            let sample = self.random.choose_multiple(others, MAX_INTRODUCED);
            self.links.send(now, to, &MeshMessage::Introduction(sample), out);
        }
    }

    /// The neighbours that were heard within two hello intervals, but for the one at `excluded`.
    fn live_neighbours_except(&self, now: Time, excluded: Address) -> Vec<PeerAddress> {
        let mut live = Vec::new();
        for (&address, neighbour) in &self.neighbours {
            if address != excluded && now < neighbour.last_heard + HELLO_INTERVAL * 2 {
                live.push(PeerAddress { peer: neighbour.peer, address });
            }
        }
        live
    }

    /// Sends `packet` to each neighbour that should have it. `from` is the neighbour that sent the
    /// packet, which is skipped, or `None` for a packet of our own.
    fn forward(
        &mut self,
        now: Time,
        from: Option<Address>,
        packet: RoutedPacket,
        out: &mut Outbox,
    ) {
        let mut send = |address: Address| {
            if Some(address) != from {
                self.links.send(now, address, &MeshMessage::Data(packet), out);
                out.forwarded += u64::from(from.is_some());
            }
        };
        match packet.to {
            Destination::Peer(peer) => {
                let direct = self.addresses.get(&peer).copied();
                if let Some(address) = direct.or(self.origins.next_hop(peer)) {
                    send(address);
                }
            }
            Destination::Channel(channel) => {
                for (address, neighbour) in &self.neighbours {
                    if neighbour.filter.includes(channel) {
                        send(*address);
                    }
                }
            }
        }
    }

    fn handle_message(
        &mut self,
        now: Time,
        from: PeerAddress,
        message: MeshMessage,
        out: &mut Outbox,
    ) {
        if let Some(neighbour) = self.neighbours.get_mut(&from.address) {
            neighbour.last_heard = now;
        }
        match message {
            MeshMessage::Data(packet) => {
                if !self.origins.admit(now, from.address, &packet) {
                    return;
                }
                if self.is_hub {
                    self.forward(now, Some(from.address), packet, out);
                }
                if packet.is_for(self.me, &self.channels) {
                    out.datagrams.push(Route::default(), packet.datagram);
                }
            }
            MeshMessage::Hello(hello) => self.handle_hello(now, from, hello, out),
            MeshMessage::Introduction(peers) => {
                for other in peers {
                    if !self.addresses.contains_key(&other.peer)
                        && self.book.add_missing(now, other)
                    {
                        let address = SocketAddr::from(other.address);
                        debug!(peer = %other.peer, %address, "dialling an introduced peer");
                        self.links.send(now, other.address, &self.dial(other.address), out);
                    }
                }
            }
            MeshMessage::Goodbye => {
                self.disconnect(from.address, "it said goodbye");
                self.book.remove(from.peer);
            }
        }
    }

    fn disconnect_silent_neighbours(&mut self, now: Time) {
        let neighbours = self.neighbours.iter();
        let silent = neighbours.filter(|(_, known)| known.last_heard + NEIGHBOUR_TIMEOUT <= now);
        let silent: Vec<_> = silent.map(|(address, _)| *address).collect();
        for address in silent {
            self.disconnect(address, "it timed out");
        }
    }
}

impl TransportProtocol for MeshTransport {
    const NAME: &str = "mesh";

    fn open<M: 'static>(params: TransportParams, host: &Host<M>) -> Result<Self> {
        let introduces = host.setting("mesh.introduce")?.unwrap_or(true);
        Ok(Self::new(params, !introduces))
    }

    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, _: &mut Outbox) {
        if wanted {
            self.channels.insert(channel);
        } else {
            self.channels.remove(&channel);
        }
        self.next_hello = now;
    }

    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        let packet = self.origins.wrap(to, datagram);
        self.forward(now, None, packet, out);
    }

    fn handle_packet(&mut self, now: Time, source: PacketSource, packet: &[u8], out: &mut Outbox) {
        let address = source.address;
        match self.links.receive(now, address, packet, out) {
            ReceiveOutcome::Message(peer, message) => {
                self.handle_message(now, PeerAddress { peer, address }, message, out);
            }
            ReceiveOutcome::Handled => {}
            ReceiveOutcome::Unreadable => out.datagrams.push(Route::default(), packet),
        }
    }

    fn set_address(&mut self, address: Address) {
        self.links.set_address(address);
    }

    fn note_action(&mut self, now: Time, _: &mut Outbox) {
        self.activity.note_action(now);
    }

    fn status(&self, now: Time) -> Status {
        let is_forwarder = self.is_hub && self.neighbours.len() > 1;
        Status {
            path: "mesh".into(),
            role: Role { is_active: self.activity.is_active(now), is_forwarder },
            neighbours: self.addresses.keys().copied().collect(),
            ..Status::default()
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.book.deadline().into_iter().chain([self.next_hello]).min()
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.next_hello <= now {
            self.next_hello = now + HELLO_INTERVAL;
            self.disconnect_silent_neighbours(now);
            let hello = self.hello();
            for address in self.neighbours.keys() {
                self.links.send(now, *address, &hello, out);
            }
        }
        let last_heard = |peer| Some(self.neighbours.get(self.addresses.get(&peer)?)?.last_heard);
        for address in self.book.poll_dials(now, last_heard) {
            self.links.send(now, address, &self.dial(address), out);
        }
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        for address in self.neighbours.keys() {
            self.links.send(now, *address, &MeshMessage::Goodbye, out);
        }
    }
}

madake_module::export_module!(TransportDriver<MeshTransport>);
