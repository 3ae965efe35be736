//! Carries a session by unicast between every pair of participants (Shaw and Green, *The MR Toolkit
//! Peers Package and Experiment*, section 3).
//!
//! Whoever is in the book is solicited until it answers. A participant that introduces its
//! neighbours to each other completes the graph; one that does not is a hub, and forwards for them.

#[cfg(test)]
mod tests;

use madake_module::{Host, Result, Time};
use madake_transport::{
    ActivityTimer, AddressBook, ChannelFilter, OriginTable, Outbox, PacketSource, PeerAddress,
    ProtocolVersion, ReceiveOutcome, RoutedPacket, TransportDriver, TransportParams,
    TransportProtocol, UnicastLinks,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const VERSION: ProtocolVersion = ProtocolVersion { letter: b'm', version: 1 };
const MAX_NEIGHBOURS: usize = 1024;
const HELLO_INTERVAL: Duration = Duration::from_secs(2);
/// The paper's time-out.
const NEIGHBOUR_TIMEOUT: Duration = Duration::from_secs(10);
/// So many fit in a packet.
const MAX_INTRODUCED: usize = 32;

#[derive(Serialize, Deserialize)]
enum MeshMessage<'a> {
    Data(#[serde(borrow)] RoutedPacket<'a>),
    Hello(Hello),
    Introduction(Vec<PeerAddress>),
    Goodbye,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    wants: ChannelFilter,
    /// The sender and its neighbours, folded together. In a complete graph all have the same.
    members_digest: u64,
    /// Whether the sender has yet to hear from the receiver.
    is_calling: bool,
}

struct MeshNeighbour {
    peer: PeerId,
    wants: ChannelFilter,
    last_heard: Time,
    /// Whether its last hello named another company than ours.
    is_out_of_step: bool,
}

struct MeshTransport {
    me: PeerId,
    is_hub: bool,
    links: UnicastLinks,
    origins: OriginTable,
    book: AddressBook,
    activity: ActivityTimer,
    channels: BTreeSet<ChannelId>,
    neighbours: BTreeMap<Address, MeshNeighbour>,
    addresses: BTreeMap<PeerId, Address>,
    members_digest: u64,
    next_round: Time,
    random: fastrand::Rng,
}

impl MeshTransport {
    fn new(params: TransportParams, is_hub: bool) -> Self {
        let TransportParams { now, me, .. } = params;
        Self {
            me,
            is_hub,
            links: UnicastLinks::new(&params, VERSION, HELLO_INTERVAL * 2),
            origins: OriginTable::new(me),
            book: AddressBook::new(me, MAX_NEIGHBOURS, &params.contacts, now),
            activity: ActivityTimer::default(),
            channels: BTreeSet::new(),
            neighbours: BTreeMap::new(),
            addresses: BTreeMap::new(),
            members_digest: me.0,
            next_round: now + HELLO_INTERVAL,
            random: fastrand::Rng::with_seed(me.0),
        }
    }

    fn hello(&self, is_calling: bool) -> MeshMessage<'static> {
        let wants =
            if self.is_hub { ChannelFilter::All } else { ChannelFilter::of(&self.channels) };
        MeshMessage::Hello(Hello { wants, members_digest: self.members_digest, is_calling })
    }

    fn handle_hello(&mut self, now: Time, from: PeerAddress, hello: Hello, out: &mut Outbox) {
        let is_new = self.addresses.get(&from.peer) != Some(&from.address);
        if is_new && !self.connect(now, from) {
            return;
        }
        let Some(neighbour) = self.neighbours.get_mut(&from.address) else { return };
        let was_out_of_step = neighbour.is_out_of_step;
        (neighbour.wants, neighbour.is_out_of_step) =
            (hello.wants, hello.members_digest != self.members_digest);
        let is_still_out_of_step = was_out_of_step && neighbour.is_out_of_step;
        if hello.is_calling {
            self.links.send(now, from.address, &self.hello(false), out);
        }
        let knows_nobody = hello.members_digest == from.peer.0;
        if !self.is_hub && is_new && knows_nobody {
            self.introduce_newcomer(now, from, out);
        } else if !self.is_hub && is_still_out_of_step {
            self.introduce_some(now, from.address, out);
        }
    }

    fn connect(&mut self, now: Time, PeerAddress { peer, address }: PeerAddress) -> bool {
        // One run at two addresses keeps the first while that works.
        let is_heard = |it: &Address| {
            self.neighbours.get(it).is_some_and(|it| now < it.last_heard + HELLO_INTERVAL)
        };
        let known = self.addresses.get(&peer).copied();
        if known.as_ref().is_some_and(is_heard) || self.neighbours.len() >= MAX_NEIGHBOURS {
            self.book.suppress_dials(now, address);
            return false;
        }
        known.into_iter().chain([address]).for_each(|old| self.disconnect(old));
        let neighbour = MeshNeighbour {
            peer,
            wants: ChannelFilter::All,
            last_heard: now,
            is_out_of_step: false,
        };
        self.neighbours.insert(address, neighbour);
        self.addresses.insert(peer, address);
        self.members_digest ^= peer.0;
        self.book.add(now, PeerAddress { peer, address });
        true
    }

    fn disconnect(&mut self, address: Address) {
        if let Some(MeshNeighbour { peer, .. }) = self.neighbours.remove(&address) {
            self.addresses.remove(&peer);
            self.members_digest ^= peer.0;
        }
    }

    /// Both sides then solicit at once, which also opens a way through most kinds of NAT.
    fn introduce_newcomer(&mut self, now: Time, newcomer: PeerAddress, out: &mut Outbox) {
        let (others, news) =
            (self.others(now, newcomer.address), MeshMessage::Introduction(vec![newcomer]));
        others.iter().for_each(|other| self.links.send(now, other.address, &news, out));
        for some in others.chunks(MAX_INTRODUCED) {
            self.links.send(now, newcomer.address, &MeshMessage::Introduction(some.into()), out);
        }
    }

    /// Makes up for lost introductions, and joins the parts of a session that was cut in two.
    fn introduce_some(&mut self, now: Time, to: Address, out: &mut Outbox) {
        // A few neighbours are enough to do it, however many there are.
        if self.random.usize(..self.neighbours.len()) < 4 {
            let others = self.others(now, to);
            let some = self.random.choose_multiple(others, MAX_INTRODUCED);
            self.links.send(now, to, &MeshMessage::Introduction(some), out);
        }
    }

    fn others(&self, now: Time, but: Address) -> Vec<PeerAddress> {
        let heard =
            self.neighbours.iter().filter(|(_, it)| now < it.last_heard + HELLO_INTERVAL * 2);
        let contacts = heard.map(|(address, it)| PeerAddress { peer: it.peer, address: *address });
        contacts.filter(|contact| contact.address != but).collect()
    }

    fn relay(&mut self, now: Time, from: Option<Address>, routed: RoutedPacket, out: &mut Outbox) {
        let mut send = |address: Address| {
            if Some(address) != from {
                self.links.send(now, address, &MeshMessage::Data(routed), out);
                out.forwarded += u64::from(from.is_some());
            }
        };
        match routed.to {
            Destination::Peer(peer) => {
                let direct = self.addresses.get(&peer).copied();
                if let Some(address) = direct.or(self.origins.towards(peer)) {
                    send(address);
                }
            }
            Destination::Channel(channel) => {
                let wanting = self.neighbours.iter().filter(|(_, it)| it.wants.includes(channel));
                wanting.for_each(|(address, _)| send(*address));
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
            MeshMessage::Data(routed) if self.origins.admit(now, from.address, &routed) => {
                if self.is_hub {
                    self.relay(now, Some(from.address), routed, out);
                }
                if routed.is_for(self.me, &self.channels) {
                    out.datagrams.push(Route::default(), routed.datagram);
                }
            }
            MeshMessage::Data(_) => {}
            MeshMessage::Hello(hello) => self.handle_hello(now, from, hello, out),
            MeshMessage::Introduction(contacts) => {
                for contact in contacts {
                    if !self.addresses.contains_key(&contact.peer)
                        && self.book.add_missing(now, contact)
                    {
                        self.links.send(now, contact.address, &self.hello(true), out);
                    }
                }
            }
            MeshMessage::Goodbye => {
                self.disconnect(from.address);
                self.book.remove(from.peer);
            }
        }
    }
}

impl TransportProtocol for MeshTransport {
    fn open(params: TransportParams, host: &Host<TransportDriver<Self>>) -> Result<Self> {
        Ok(Self::new(params, !host.setting("mesh.introduce")?.unwrap_or(true)))
    }

    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, _: &mut Outbox) {
        _ = if wanted { self.channels.insert(channel) } else { self.channels.remove(&channel) };
        self.next_round = now;
    }

    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        let routed = self.origins.wrap(to, datagram);
        self.relay(now, None, routed, out);
    }

    fn handle_packet(&mut self, now: Time, arrival: PacketSource, packet: &[u8], out: &mut Outbox) {
        let address = arrival.source;
        match self.links.receive(now, address, packet, out) {
            ReceiveOutcome::Message(peer, it) => {
                self.handle_message(now, PeerAddress { peer, address }, it, out)
            }
            ReceiveOutcome::Handled => {}
            ReceiveOutcome::Unreadable => out.datagrams.push(Route::default(), packet),
        }
    }

    fn note_action(&mut self, now: Time, _: &mut Outbox) {
        self.activity.note(now);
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
        self.book.deadline().into_iter().chain([self.next_round]).min()
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.next_round <= now {
            self.next_round = now + HELLO_INTERVAL;
            let idle =
                self.neighbours.iter().filter(|(_, it)| it.last_heard + NEIGHBOUR_TIMEOUT <= now);
            let idle: Vec<_> = idle.map(|(address, _)| *address).collect();
            idle.into_iter().for_each(|address| self.disconnect(address));
            let hello = self.hello(false);
            self.neighbours.keys().for_each(|address| self.links.send(now, *address, &hello, out));
        }
        let last_heard = |peer| Some(self.neighbours.get(self.addresses.get(&peer)?)?.last_heard);
        for address in self.book.poll_dials(now, last_heard) {
            self.links.send(now, address, &self.hello(true), out);
        }
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        self.neighbours.keys().for_each(|it| self.links.send(now, *it, &MeshMessage::Goodbye, out));
    }
}

madake_module::export_module!(TransportDriver<MeshTransport>);
