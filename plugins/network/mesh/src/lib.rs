//! Carries a session by unicast between every pair of participants (Shaw and Green, *The MR Toolkit
//! Peers Package and Experiment*, section 3).
//!
//! Whoever is in the book is solicited until it answers. A participant that introduces its
//! neighbours to each other completes the graph; one that does not is a hub, and forwards for them.

#[cfg(test)]
mod tests;

use madake_module::{Host, Result, Time};
use madake_transport::{
    Activity, Arrival, Beginning, Book, Carrier, Contact, Dialect, Links, Origins, Outbox, Parcel,
    Protocol, Received, Wants,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status};
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const DIALECT: Dialect = Dialect { letter: b'm', version: 1 };
const MAX_NEIGHBOURS: usize = 1024;
const ROUND: Duration = Duration::from_secs(2);
/// The paper's time-out.
const IDLE: Duration = Duration::from_secs(10);
/// So many fit in a packet.
const MAX_INTRODUCED: usize = 32;

#[derive(Serialize, Deserialize)]
enum Message<'a> {
    Data(#[serde(borrow)] Parcel<'a>),
    Hello(Hello),
    Introduction(Vec<Contact>),
    Goodbye,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    wants: Wants,
    /// The sender and its neighbours, folded together. In a complete graph all have the same.
    company: u64,
    /// Whether the sender has yet to hear from the receiver.
    is_calling: bool,
}

struct Neighbour {
    peer: PeerId,
    wants: Wants,
    last_heard: Time,
    /// Whether its last hello named another company than ours.
    is_out_of_step: bool,
}

struct Mesh {
    me: PeerId,
    is_hub: bool,
    links: Links,
    origins: Origins,
    book: Book,
    activity: Activity,
    channels: BTreeSet<ChannelId>,
    neighbours: BTreeMap<Address, Neighbour>,
    addresses: BTreeMap<PeerId, Address>,
    company: u64,
    next_round: Time,
    random: fastrand::Rng,
}

impl Mesh {
    fn new(beginning: Beginning, is_hub: bool) -> Self {
        let Beginning { now, me, .. } = beginning;
        Self {
            me,
            is_hub,
            links: Links::new(&beginning, DIALECT, ROUND * 2),
            origins: Origins::new(me),
            book: Book::new(me, MAX_NEIGHBOURS, &beginning.contacts, now),
            activity: Activity::default(),
            channels: BTreeSet::new(),
            neighbours: BTreeMap::new(),
            addresses: BTreeMap::new(),
            company: me.0,
            next_round: now + ROUND,
            random: fastrand::Rng::with_seed(me.0),
        }
    }

    fn hello(&self, is_calling: bool) -> Message<'static> {
        let wants = if self.is_hub { Wants::All } else { Wants::of(&self.channels) };
        Message::Hello(Hello { wants, company: self.company, is_calling })
    }

    fn handle_hello(&mut self, now: Time, from: Contact, hello: Hello, out: &mut Outbox) {
        let is_new = self.addresses.get(&from.peer) != Some(&from.address);
        if is_new && !self.connect(now, from) {
            return;
        }
        let Some(neighbour) = self.neighbours.get_mut(&from.address) else { return };
        let was_out_of_step = neighbour.is_out_of_step;
        (neighbour.wants, neighbour.is_out_of_step) = (hello.wants, hello.company != self.company);
        let is_still_out_of_step = was_out_of_step && neighbour.is_out_of_step;
        if hello.is_calling {
            self.links.send(now, from.address, &self.hello(false), out);
        }
        let knows_nobody = hello.company == from.peer.0;
        if !self.is_hub && is_new && knows_nobody {
            self.introduce_newcomer(now, from, out);
        } else if !self.is_hub && is_still_out_of_step {
            self.introduce_some(now, from.address, out);
        }
    }

    fn connect(&mut self, now: Time, Contact { peer, address }: Contact) -> bool {
        // One run at two addresses keeps the first while that works.
        let is_heard =
            |it: &Address| self.neighbours.get(it).is_some_and(|it| now < it.last_heard + ROUND);
        let known = self.addresses.get(&peer).copied();
        if known.as_ref().is_some_and(is_heard) || self.neighbours.len() >= MAX_NEIGHBOURS {
            self.book.excuse(now, address);
            return false;
        }
        known.into_iter().chain([address]).for_each(|old| self.disconnect(old));
        let neighbour =
            Neighbour { peer, wants: Wants::All, last_heard: now, is_out_of_step: false };
        self.neighbours.insert(address, neighbour);
        self.addresses.insert(peer, address);
        self.company ^= peer.0;
        self.book.add(now, Contact { peer, address });
        true
    }

    fn disconnect(&mut self, address: Address) {
        if let Some(Neighbour { peer, .. }) = self.neighbours.remove(&address) {
            self.addresses.remove(&peer);
            self.company ^= peer.0;
        }
    }

    /// Both sides then solicit at once, which also opens a way through most kinds of NAT.
    fn introduce_newcomer(&mut self, now: Time, newcomer: Contact, out: &mut Outbox) {
        let (others, news) =
            (self.others(now, newcomer.address), Message::Introduction(vec![newcomer]));
        others.iter().for_each(|other| self.links.send(now, other.address, &news, out));
        for some in others.chunks(MAX_INTRODUCED) {
            self.links.send(now, newcomer.address, &Message::Introduction(some.into()), out);
        }
    }

    /// Makes up for lost introductions, and joins the parts of a session that was cut in two.
    fn introduce_some(&mut self, now: Time, to: Address, out: &mut Outbox) {
        // A few neighbours are enough to do it, however many there are.
        if self.random.usize(..self.neighbours.len()) < 4 {
            let others = self.others(now, to);
            let some = self.random.choose_multiple(others, MAX_INTRODUCED);
            self.links.send(now, to, &Message::Introduction(some), out);
        }
    }

    fn others(&self, now: Time, but: Address) -> Vec<Contact> {
        let heard = self.neighbours.iter().filter(|(_, it)| now < it.last_heard + ROUND * 2);
        let contacts = heard.map(|(address, it)| Contact { peer: it.peer, address: *address });
        contacts.filter(|contact| contact.address != but).collect()
    }

    fn relay(&mut self, now: Time, from: Option<Address>, parcel: Parcel, out: &mut Outbox) {
        let mut send = |address: Address| {
            if Some(address) != from {
                self.links.send(now, address, &Message::Data(parcel), out);
                out.forwarded += u64::from(from.is_some());
            }
        };
        match parcel.to {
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

    fn handle_message(&mut self, now: Time, from: Contact, message: Message, out: &mut Outbox) {
        if let Some(neighbour) = self.neighbours.get_mut(&from.address) {
            neighbour.last_heard = now;
        }
        match message {
            Message::Data(parcel) if self.origins.admit(now, from.address, &parcel) => {
                if self.is_hub {
                    self.relay(now, Some(from.address), parcel, out);
                }
                if parcel.is_for(self.me, &self.channels) {
                    out.datagrams.push(Route::default(), parcel.datagram);
                }
            }
            Message::Data(_) => {}
            Message::Hello(hello) => self.handle_hello(now, from, hello, out),
            Message::Introduction(contacts) => {
                for contact in contacts {
                    if !self.addresses.contains_key(&contact.peer)
                        && self.book.add_missing(now, contact)
                    {
                        self.links.send(now, contact.address, &self.hello(true), out);
                    }
                }
            }
            Message::Goodbye => {
                self.disconnect(from.address);
                self.book.remove(from.peer);
            }
        }
    }
}

impl Protocol for Mesh {
    fn open(beginning: Beginning, host: &Host<Carrier<Self>>) -> Result<Self> {
        Ok(Self::new(beginning, !host.setting("mesh.introduce")?.unwrap_or(true)))
    }

    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, _: &mut Outbox) {
        _ = if wanted { self.channels.insert(channel) } else { self.channels.remove(&channel) };
        self.next_round = now;
    }

    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        let parcel = self.origins.wrap(to, datagram);
        self.relay(now, None, parcel, out);
    }

    fn handle_packet(&mut self, now: Time, arrival: Arrival, packet: &[u8], out: &mut Outbox) {
        let address = arrival.source;
        match self.links.receive(now, address, packet, out) {
            Received::Message(peer, it) => {
                self.handle_message(now, Contact { peer, address }, it, out)
            }
            Received::Handled => {}
            Received::Unreadable => out.datagrams.push(Route::default(), packet),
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
            self.next_round = now + ROUND;
            let idle = self.neighbours.iter().filter(|(_, it)| it.last_heard + IDLE <= now);
            let idle: Vec<_> = idle.map(|(address, _)| *address).collect();
            idle.into_iter().for_each(|address| self.disconnect(address));
            let hello = self.hello(false);
            self.neighbours.keys().for_each(|address| self.links.send(now, *address, &hello, out));
        }
        let last_heard = |peer| Some(self.neighbours.get(self.addresses.get(&peer)?)?.last_heard);
        for address in self.book.poll_calls(now, last_heard) {
            self.links.send(now, address, &self.hello(true), out);
        }
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        self.neighbours.keys().for_each(|it| self.links.send(now, *it, &Message::Goodbye, out));
    }
}

madake_module::export_module!(Carrier<Mesh>);
