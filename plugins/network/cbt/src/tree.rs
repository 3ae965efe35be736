//! One node, with no I/O and no clock.
//!
//! This file has its state, and passes datagrams on. [`upward`] finds and keeps a parent,
//! [`downward`] takes and keeps children, and [`succession`] decides when to be the core.

mod downward;
mod succession;
mod upward;

use crate::message::{DIALECT, Incarnation, Message};
use crate::position::{Core, Label, Position, Term};
use crate::{Rank, Settings, search::Search};
use downward::Child;
use madake_module::{Host, Result, Time};
use madake_transport::{
    Activity, Arrival, Beginning, Book, Carrier, Contact, Links, Origins, Outbox, Parcel, Protocol,
    Received, Wants,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status, TreePlace};
use madake_world::{PeerId, udp::Address};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;
use upward::Parent;

const BOOK_SIZE: usize = 64;
const PULSE: Duration = Duration::from_millis(100);
/// After this much silence, and a few round trips, a neighbour is in doubt, and then given up.
const DOUBT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_millis(1400);
/// How long an edge goes on carrying datagrams after it has left the tree, so that a move loses none.
const LINGER: Duration = Duration::from_millis(1500);
const QUIT_INTERVAL: Duration = Duration::from_millis(250);

enum Standing {
    Core,
    Child(Parent),
    /// Looking for a parent from this time on. With a position it is an orphan, and keeps its branch.
    Adrift {
        since: Time,
        round_trip: Duration,
    },
}

/// Somebody who has just stopped being a neighbour.
struct Former {
    wants: Wants,
    until: Time,
    /// When to tell a parent, again, that we have quit.
    next_quit: Option<Time>,
}

/// A node of a core-based tree.
pub struct Tree {
    me: PeerId,
    settings: Settings,
    born: Time,
    links: Links,
    origins: Origins,
    book: Book,
    activity: Activity,
    channels: BTreeSet<ChannelId>,
    /// Of those whom we serve by other means than the tree.
    others_wants: Wants,

    standing: Standing,
    position: Option<Position>,
    incarnation: Incarnation,
    /// With the parent, they are the forwarding cache.
    children: BTreeMap<Address, Child>,
    /// Those who asked to join before we were on the tree ourselves.
    waiting: BTreeMap<Address, Child>,
    former: BTreeMap<Address, Former>,

    search: Option<Search>,
    /// Where a search begins, newest first.
    leads: VecDeque<Address>,
    /// When to look for a better parent.
    improve_at: Option<Time>,
    /// The labels that we last let fall. Only a later pulse shows that such a core is still there.
    forsaken: VecDeque<Label>,
    /// The trees that we are part of by other means, and so do not join.
    covered: Vec<Core>,
    deadline: Option<Time>,
}

impl Tree {
    /// With no contacts it is the core. Otherwise it begins to join after `wait`.
    pub fn new(beginning: Beginning, settings: Settings, wait: Duration) -> Self {
        let Beginning { now, me, ref contacts, .. } = beginning;
        let mut tree = Self {
            me,
            settings,
            born: now,
            links: Links::new(&beginning, DIALECT, DOUBT),
            origins: Origins::new(me),
            book: Book::new(me, BOOK_SIZE, contacts, now + wait + DOUBT),
            activity: Activity::default(),
            channels: BTreeSet::new(),
            others_wants: Wants::NONE,
            standing: Standing::Adrift { since: now + wait, round_trip: Duration::ZERO },
            position: None,
            incarnation: Incarnation::default(),
            children: BTreeMap::new(),
            waiting: BTreeMap::new(),
            former: BTreeMap::new(),
            search: None,
            leads: contacts.iter().copied().collect(),
            improve_at: None,
            forsaken: VecDeque::new(),
            covered: Vec::new(),
            deadline: Some(now),
        };
        if contacts.is_empty() {
            tree.found(now, Term::HOST, &mut Outbox::default());
        }
        tree
    }

    /// Deals with a packet, unless it holds a new parcel, which is for [`relay`](Self::relay).
    pub fn receive<'a>(
        &mut self,
        now: Time,
        source: Address,
        packet: &'a [u8],
        out: &mut Outbox,
    ) -> Received<Parcel<'a>> {
        match self.links.receive(now, source, packet, out) {
            Received::Message(peer, Message::Data(parcel)) => {
                if self.origins.admit(now, source, &parcel) {
                    return Received::Message(peer, parcel);
                }
            }
            Received::Message(peer, message) => {
                self.handle_message(now, Contact { peer, address: source }, message, out);
                self.poll(now, out);
            }
            Received::Handled => {}
            Received::Unreadable => return Received::Unreadable,
        }
        Received::Handled
    }

    /// Passes a parcel on along the tree, though not back to where it came from.
    pub fn relay(&mut self, now: Time, from: Option<Address>, parcel: Parcel, out: &mut Outbox) {
        let parent = self.parent().map(|parent| parent.contact.address);
        let way = |peer| self.origins.towards(peer).filter(|it| self.is_neighbour(*it)).or(parent);
        let (one, channel) = match parcel.to {
            Destination::Peer(peer) if peer == self.me => return,
            Destination::Peer(peer) => (way(peer), None),
            Destination::Channel(channel) => (parent, Some(channel)),
        };
        let branches = channel.into_iter().flat_map(|channel| {
            let children = self.children.iter().map(|(address, child)| (address, &child.wants));
            let all = children.chain(self.former.iter().map(|(address, it)| (address, &it.wants)));
            all.filter(move |(_, wants)| wants.includes(channel)).map(|(address, _)| *address)
        });
        for address in one.into_iter().chain(branches).filter(|it| Some(*it) != from) {
            self.links.send(now, address, &Message::Data(parcel), out);
            out.forwarded += u64::from(from.is_some());
        }
    }

    /// Whose parcels have come, by any way.
    pub fn origins(&mut self) -> &mut Origins {
        &mut self.origins
    }

    /// Whether datagrams pass between us and this address.
    pub fn is_neighbour(&self, address: Address) -> bool {
        self.parent().is_some_and(|parent| parent.contact.address == address)
            || self.children.contains_key(&address)
            || self.former.contains_key(&address)
    }

    /// Whether they pass between us and anybody.
    pub fn has_neighbours(&self) -> bool {
        self.parent().is_some() || !self.children.is_empty() || !self.former.is_empty()
    }

    /// The channels that this participant takes.
    pub fn channels(&self) -> &BTreeSet<ChannelId> {
        &self.channels
    }

    /// None unless it is connected to a core.
    pub fn rank(&self, now: Time) -> Option<Rank> {
        let Label { core, depth, .. } = self.position(now).filter(|it| it.is_rooted)?.label;
        Some(Rank { core, depth, peer: self.me })
    }

    /// Somebody is heard without the tree. If the link named them, there is no need to join one.
    pub fn hear(&mut self, now: Time, contact: Contact, out: &mut Outbox) {
        self.book.hear(now, contact);
        if self.is_new() && self.search.is_none() && self.leads.contains(&contact.address) {
            self.found(now, Term::ALONE, out);
        }
        self.deadline = self.deadline.into_iter().chain(self.book.deadline()).min();
    }

    /// Says what those want whom we serve by other means, and which trees we are in through them.
    pub fn share_with(&mut self, now: Time, wants: Wants, covered: Vec<Core>) {
        self.covered = covered;
        if self.others_wants != wants {
            self.others_wants = wants;
            self.report_wants(now);
        }
    }

    fn parent(&self) -> Option<&Parent> {
        if let Standing::Child(parent) = &self.standing { Some(parent) } else { None }
    }

    /// Whether it has never been on a tree.
    fn is_new(&self) -> bool {
        self.position.is_none() && self.incarnation == Incarnation::default()
    }

    /// As it is to be told to others.
    fn position(&self, now: Time) -> Option<Position> {
        let mut position = self.position?;
        match &self.standing {
            Standing::Core => {
                position.label.pulse = now.since(self.born).div_duration_f64(PULSE) as u32;
            }
            Standing::Child(parent) => position.is_rooted &= !parent.is_in_doubt(now),
            Standing::Adrift { .. } => position.is_rooted = false,
        }
        Some(position)
    }

    /// Of the whole branch.
    fn wants(&self) -> Wants {
        let below = self.children.values().map(|child| &child.wants);
        below.chain([&self.others_wants]).fold(Wants::of(&self.channels), Wants::with)
    }

    fn handle_message(&mut self, now: Time, from: Contact, message: Message, out: &mut Outbox) {
        self.book.add(now, from);
        match message {
            Message::Data(_) => {}
            Message::Probe { sent, position } => {
                self.make_offer(now, from, sent, out);
                self.compare_trees(now, from.address, position);
            }
            Message::Offer(offer) => self.handle_offer(now, from, offer),
            Message::JoinRequest { incarnation, wants } => {
                self.handle_join_request(now, from, incarnation, wants, out);
            }
            Message::JoinAck(news) => self.handle_join_ack(now, from, news, out),
            Message::JoinNack(refusal) => self.handle_refusal(now, from.address, refusal),
            Message::KeepAlive { sent, wants, hearsay } => {
                hearsay.into_iter().for_each(|contact| self.book.add(now, contact));
                self.handle_keep_alive(now, from, sent, wants, out);
            }
            Message::News { answers, news } => self.handle_news(now, from, answers, news, out),
            Message::Quit(position) => {
                self.drop_child(now, from.address);
                self.compare_trees(now, from.address, position);
                // Two have taken over at once, and this is the one who must come back.
                if position.is_some_and(|it| Some(it.core()) < self.position.map(Position::core)) {
                    self.probe(now, from.address, out);
                }
            }
            Message::NotYourParent if self.is_parent(from) => self.lose_parent(now, out),
            Message::FlushTree if self.is_parent(from) => self.flush(now, out),
            Message::NotYourParent | Message::FlushTree => {}
            Message::Goodbye => {
                if self.is_parent(from) {
                    self.lose_parent(now, out);
                }
                self.drop_child(now, from.address);
                self.former.remove(&from.address);
                self.leads.retain(|lead| *lead != from.address);
                self.book.remove(from.peer);
            }
        }
    }

    fn is_parent(&self, contact: Contact) -> bool {
        self.parent().is_some_and(|parent| parent.contact == contact)
    }

    fn linger(&mut self, now: Time, address: Address, wants: Wants, next_quit: Option<Time>) {
        let until = now + LINGER + self.links.round_trip(address) * 4;
        self.former.insert(address, Former { wants, until, next_quit });
    }

    fn poll_former(&mut self, now: Time, out: &mut Outbox) -> Option<Time> {
        self.former.retain(|_, former| now < former.until);
        let quit = Message::Quit(self.position(now));
        for (address, former) in &mut self.former {
            if former.next_quit.is_some_and(|time| time <= now) {
                former.next_quit = Some(now + QUIT_INTERVAL);
                self.links.send(now, *address, &quit, out);
            }
        }
        self.former.values().flat_map(|it| it.next_quit.into_iter().chain([it.until])).min()
    }

    fn probe(&mut self, now: Time, address: Address, out: &mut Outbox) {
        let probe = Message::Probe { sent: now, position: self.position(now) };
        self.links.send(now, address, &probe, out);
    }
}

impl Protocol for Tree {
    fn open(beginning: Beginning, host: &Host<Carrier<Self>>) -> Result<Self> {
        Ok(Self::new(beginning, Settings::with_children(8).or_users(host)?, Duration::ZERO))
    }

    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, _: &mut Outbox) {
        _ = if wanted { self.channels.insert(channel) } else { self.channels.remove(&channel) };
        self.report_wants(now);
    }

    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        let parcel = self.origins.wrap(to, datagram);
        self.relay(now, None, parcel, out);
    }

    fn handle_packet(&mut self, now: Time, arrival: Arrival, packet: &[u8], out: &mut Outbox) {
        match self.receive(now, arrival.source, packet, out) {
            Received::Message(_, parcel) => {
                self.relay(now, Some(arrival.source), parcel, out);
                if parcel.is_for(self.me, &self.channels) {
                    out.datagrams.push(Route::default(), parcel.datagram);
                }
            }
            Received::Handled => {}
            Received::Unreadable => out.datagrams.push(Route::default(), packet),
        }
    }

    fn forget(&mut self, now: Time, peer: PeerId) {
        self.book.note_departure(now, peer, self.origins.last_heard(peer));
    }

    fn note_beat(&mut self, beat: Duration) {
        self.book.note_beat(beat);
    }

    fn note_action(&mut self, now: Time, out: &mut Outbox) {
        self.activity.note(now);
        if self.should_take_over(now) {
            self.poll(now, out);
        }
    }

    fn status(&self, now: Time) -> Status {
        let place = self.position.map(|position| TreePlace {
            core: position.core().peer,
            parent: self.parent().map(|parent| parent.contact.peer).into(),
            depth: position.depth().into(),
            delay: position.delay.as_secs_f64(),
        });
        let (is_active, is_forwarder) = (self.activity.is_active(now), !self.children.is_empty());
        Status {
            path: "tree".into(),
            role: Role { is_active, is_forwarder },
            place: place.into(),
            neighbours: self.children.values().map(|child| child.peer).collect(),
            ..Status::default()
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.should_take_over(now) {
            self.take_over(now, out);
        }
        for address in self.book.poll_calls(now, |peer| self.origins.last_heard(peer)) {
            self.probe(now, address, out);
        }
        let deadlines = [
            self.poll_children(now),
            self.poll_parent(now, out),
            self.poll_search(now, out),
            self.poll_former(now, out),
            self.book.deadline(),
        ];
        self.deadline = deadlines.into_iter().flatten().min();
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        let parent = self.parent().map(|parent| parent.contact.address);
        for address in self.children.keys().copied().chain(parent) {
            self.links.send(now, address, &Message::Goodbye, out);
        }
    }
}
