//! One node, with no I/O and no clock.
//!
//! This file has its state, and passes datagrams on. [`upward`] finds and keeps a parent,
//! [`downward`] takes and keeps children, and [`succession`] decides when to be the core.

mod downward;
mod succession;
mod upward;

use crate::message::{CbtMessage, Incarnation, VERSION};
use crate::position::{CoreClaim, CoreTerm, TreeLabel, TreePosition};
use crate::{CbtSettings, GatewayRank, search::ParentSearch};
use downward::Child;
use madake_module::{Host, Result, Time};
use madake_transport::{
    ActivityTimer, AddressBook, ChannelFilter, OriginTable, Outbox, PacketSource, PeerAddress,
    ReceiveOutcome, RoutedPacket, TransportDriver, TransportParams, TransportProtocol,
    UnicastLinks,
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

enum NodeState {
    Core,
    Child(Parent),
    /// Looking for a parent from this time on. With a position it is an orphan, and keeps its branch.
    Searching {
        since: Time,
        round_trip: Duration,
    },
}

/// Somebody who has just stopped being a neighbour.
struct DrainingEdge {
    wants: ChannelFilter,
    until: Time,
    /// When to tell a parent, again, that we have quit.
    next_quit: Option<Time>,
}

/// A node of a core-based tree.
pub struct CbtNode {
    me: PeerId,
    settings: CbtSettings,
    started: Time,
    links: UnicastLinks,
    origins: OriginTable,
    book: AddressBook,
    activity: ActivityTimer,
    channels: BTreeSet<ChannelId>,
    /// Of those whom we serve by other means than the tree.
    others_wants: ChannelFilter,

    state: NodeState,
    position: Option<TreePosition>,
    incarnation: Incarnation,
    /// With the parent, they are the forwarding cache.
    children: BTreeMap<Address, Child>,
    /// Those who asked to join before we were on the tree ourselves.
    waiting: BTreeMap<Address, Child>,
    draining: BTreeMap<Address, DrainingEdge>,

    search: Option<ParentSearch>,
    /// Where a search begins, newest first.
    search_seeds: VecDeque<Address>,
    /// When to look for a better parent.
    improve_at: Option<Time>,
    /// The labels that we last let fall. Only a later pulse shows that such a core is still there.
    abandoned_labels: VecDeque<TreeLabel>,
    /// The trees that we are part of by other means, and so do not join.
    covered: Vec<CoreClaim>,
    deadline: Option<Time>,
}

impl CbtNode {
    /// With no contacts it is the core. Otherwise it begins to join after `wait`.
    pub fn new(params: TransportParams, settings: CbtSettings, wait: Duration) -> Self {
        let TransportParams { now, me, ref contacts, .. } = params;
        let mut tree = Self {
            me,
            settings,
            started: now,
            links: UnicastLinks::new(&params, VERSION, DOUBT),
            origins: OriginTable::new(me),
            book: AddressBook::new(me, BOOK_SIZE, contacts, now + wait + DOUBT),
            activity: ActivityTimer::default(),
            channels: BTreeSet::new(),
            others_wants: ChannelFilter::NONE,
            state: NodeState::Searching { since: now + wait, round_trip: Duration::ZERO },
            position: None,
            incarnation: Incarnation::default(),
            children: BTreeMap::new(),
            waiting: BTreeMap::new(),
            draining: BTreeMap::new(),
            search: None,
            search_seeds: contacts.iter().copied().collect(),
            improve_at: None,
            abandoned_labels: VecDeque::new(),
            covered: Vec::new(),
            deadline: Some(now),
        };
        if contacts.is_empty() {
            tree.found(now, CoreTerm::HOST, &mut Outbox::default());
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
    ) -> ReceiveOutcome<RoutedPacket<'a>> {
        match self.links.receive(now, source, packet, out) {
            ReceiveOutcome::Message(peer, CbtMessage::Data(routed)) => {
                if self.origins.admit(now, source, &routed) {
                    return ReceiveOutcome::Message(peer, routed);
                }
            }
            ReceiveOutcome::Message(peer, message) => {
                self.handle_message(now, PeerAddress { peer, address: source }, message, out);
                self.poll(now, out);
            }
            ReceiveOutcome::Handled => {}
            ReceiveOutcome::Unreadable => return ReceiveOutcome::Unreadable,
        }
        ReceiveOutcome::Handled
    }

    /// Passes a parcel on along the tree, though not back to where it came from.
    pub fn relay(
        &mut self,
        now: Time,
        from: Option<Address>,
        routed: RoutedPacket,
        out: &mut Outbox,
    ) {
        let parent = self.parent().map(|parent| parent.contact.address);
        let way = |peer| self.origins.towards(peer).filter(|it| self.is_neighbour(*it)).or(parent);
        let (one, channel) = match routed.to {
            Destination::Peer(peer) if peer == self.me => return,
            Destination::Peer(peer) => (way(peer), None),
            Destination::Channel(channel) => (parent, Some(channel)),
        };
        let branches = channel.into_iter().flat_map(|channel| {
            let children = self.children.iter().map(|(address, child)| (address, &child.wants));
            let all =
                children.chain(self.draining.iter().map(|(address, it)| (address, &it.wants)));
            all.filter(move |(_, wants)| wants.includes(channel)).map(|(address, _)| *address)
        });
        for address in one.into_iter().chain(branches).filter(|it| Some(*it) != from) {
            self.links.send(now, address, &CbtMessage::Data(routed), out);
            out.forwarded += u64::from(from.is_some());
        }
    }

    /// Whose parcels have come, by any way.
    pub fn origins(&mut self) -> &mut OriginTable {
        &mut self.origins
    }

    /// Whether datagrams pass between us and this address.
    pub fn is_neighbour(&self, address: Address) -> bool {
        self.parent().is_some_and(|parent| parent.contact.address == address)
            || self.children.contains_key(&address)
            || self.draining.contains_key(&address)
    }

    /// Whether they pass between us and anybody.
    pub fn has_neighbours(&self) -> bool {
        self.parent().is_some() || !self.children.is_empty() || !self.draining.is_empty()
    }

    /// The channels that this participant takes.
    pub fn channels(&self) -> &BTreeSet<ChannelId> {
        &self.channels
    }

    /// None unless it is connected to a core.
    pub fn rank(&self, now: Time) -> Option<GatewayRank> {
        let TreeLabel { core, depth, .. } = self.position(now).filter(|it| it.is_rooted)?.label;
        Some(GatewayRank { core, depth, peer: self.me })
    }

    /// Somebody is heard without the tree. If the link named them, there is no need to join one.
    pub fn hear(&mut self, now: Time, contact: PeerAddress, out: &mut Outbox) {
        self.book.hear(now, contact);
        if self.is_new() && self.search.is_none() && self.search_seeds.contains(&contact.address) {
            self.found(now, CoreTerm::ALONE, out);
        }
        self.deadline = self.deadline.into_iter().chain(self.book.deadline()).min();
    }

    /// Says what those want whom we serve by other means, and which trees we are in through them.
    pub fn share_with(&mut self, now: Time, wants: ChannelFilter, covered: Vec<CoreClaim>) {
        self.covered = covered;
        if self.others_wants != wants {
            self.others_wants = wants;
            self.report_wants(now);
        }
    }

    fn parent(&self) -> Option<&Parent> {
        if let NodeState::Child(parent) = &self.state { Some(parent) } else { None }
    }

    /// Whether it has never been on a tree.
    fn is_new(&self) -> bool {
        self.position.is_none() && self.incarnation == Incarnation::default()
    }

    /// As it is to be told to others.
    fn position(&self, now: Time) -> Option<TreePosition> {
        let mut position = self.position?;
        match &self.state {
            NodeState::Core => {
                position.label.core_clock = now.since(self.started).div_duration_f64(PULSE) as u32;
            }
            NodeState::Child(parent) => position.is_rooted &= !parent.is_in_doubt(now),
            NodeState::Searching { .. } => position.is_rooted = false,
        }
        Some(position)
    }

    /// Of the whole branch.
    fn wants(&self) -> ChannelFilter {
        let below = self.children.values().map(|child| &child.wants);
        below
            .chain([&self.others_wants])
            .fold(ChannelFilter::of(&self.channels), ChannelFilter::with)
    }

    fn handle_message(
        &mut self,
        now: Time,
        from: PeerAddress,
        message: CbtMessage,
        out: &mut Outbox,
    ) {
        self.book.add(now, from);
        match message {
            CbtMessage::Data(_) => {}
            CbtMessage::Probe { sent, position } => {
                self.make_offer(now, from, sent, out);
                self.compare_trees(now, from.address, position);
            }
            CbtMessage::Offer(offer) => self.handle_offer(now, from, offer),
            CbtMessage::JoinRequest { incarnation, wants } => {
                self.handle_join_request(now, from, incarnation, wants, out);
            }
            CbtMessage::JoinAck(update) => self.handle_join_ack(now, from, update, out),
            CbtMessage::JoinNack(refusal) => self.handle_refusal(now, from.address, refusal),
            CbtMessage::KeepAlive { sent, wants, gossip } => {
                gossip.into_iter().for_each(|contact| self.book.add(now, contact));
                self.handle_keep_alive(now, from, sent, wants, out);
            }
            CbtMessage::ParentUpdate { answers, update } => {
                self.handle_news(now, from, answers, update, out)
            }
            CbtMessage::Quit(position) => {
                self.drop_child(now, from.address);
                self.compare_trees(now, from.address, position);
                // Two have taken over at once, and this is the one who must come back.
                if position
                    .is_some_and(|it| Some(it.core()) < self.position.map(TreePosition::core))
                {
                    self.probe(now, from.address, out);
                }
            }
            CbtMessage::NotYourParent if self.is_parent(from) => self.lose_parent(now, out),
            CbtMessage::FlushTree if self.is_parent(from) => self.flush(now, out),
            CbtMessage::NotYourParent | CbtMessage::FlushTree => {}
            CbtMessage::Goodbye => {
                if self.is_parent(from) {
                    self.lose_parent(now, out);
                }
                self.drop_child(now, from.address);
                self.draining.remove(&from.address);
                self.search_seeds.retain(|lead| *lead != from.address);
                self.book.remove(from.peer);
            }
        }
    }

    fn is_parent(&self, contact: PeerAddress) -> bool {
        self.parent().is_some_and(|parent| parent.contact == contact)
    }

    fn linger(
        &mut self,
        now: Time,
        address: Address,
        wants: ChannelFilter,
        next_quit: Option<Time>,
    ) {
        let until = now + LINGER + self.links.round_trip(address) * 4;
        self.draining.insert(address, DrainingEdge { wants, until, next_quit });
    }

    fn poll_former(&mut self, now: Time, out: &mut Outbox) -> Option<Time> {
        self.draining.retain(|_, draining| now < draining.until);
        let quit = CbtMessage::Quit(self.position(now));
        for (address, draining) in &mut self.draining {
            if draining.next_quit.is_some_and(|time| time <= now) {
                draining.next_quit = Some(now + QUIT_INTERVAL);
                self.links.send(now, *address, &quit, out);
            }
        }
        self.draining.values().flat_map(|it| it.next_quit.into_iter().chain([it.until])).min()
    }

    fn probe(&mut self, now: Time, address: Address, out: &mut Outbox) {
        let probe = CbtMessage::Probe { sent: now, position: self.position(now) };
        self.links.send(now, address, &probe, out);
    }
}

impl TransportProtocol for CbtNode {
    fn open(params: TransportParams, host: &Host<TransportDriver<Self>>) -> Result<Self> {
        Ok(Self::new(
            params,
            CbtSettings::with_children(8).with_user_overrides(host)?,
            Duration::ZERO,
        ))
    }

    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, _: &mut Outbox) {
        _ = if wanted { self.channels.insert(channel) } else { self.channels.remove(&channel) };
        self.report_wants(now);
    }

    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        let routed = self.origins.wrap(to, datagram);
        self.relay(now, None, routed, out);
    }

    fn handle_packet(&mut self, now: Time, arrival: PacketSource, packet: &[u8], out: &mut Outbox) {
        match self.receive(now, arrival.source, packet, out) {
            ReceiveOutcome::Message(_, routed) => {
                self.relay(now, Some(arrival.source), routed, out);
                if routed.is_for(self.me, &self.channels) {
                    out.datagrams.push(Route::default(), routed.datagram);
                }
            }
            ReceiveOutcome::Handled => {}
            ReceiveOutcome::Unreadable => out.datagrams.push(Route::default(), packet),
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
        for address in self.book.poll_dials(now, |peer| self.origins.last_heard(peer)) {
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
            self.links.send(now, address, &CbtMessage::Goodbye, out);
        }
    }
}
