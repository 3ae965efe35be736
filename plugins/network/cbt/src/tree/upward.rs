//! Finding a parent, keeping it, and losing it.

use super::{CbtNode, DOUBT, NodeState, SILENCE};
use crate::message::{CbtMessage, Incarnation, Offer, ParentUpdate};
use crate::position::{JoinRefusal, TreeLabel, TreePosition};
use crate::search::{ParentCandidate, ParentSearch, SearchAction};
use madake_module::Time;
use madake_transport::{ChannelFilter, Outbox, PeerAddress};
use madake_world::udp::Address;
use std::time::Duration;

const KEEP_ALIVE: Duration = Duration::from_millis(400);
/// While an answer is overdue.
const QUICK_KEEP_ALIVE: Duration = Duration::from_millis(100);
const MAX_LEADS: usize = 16;
/// How many of the book's addresses a search tries besides.
const LONG_SHOTS: usize = 8;
/// A node that has a parent moves only if that saves a quarter of its delay, and this much more.
const LEAST_GAIN: Duration = Duration::from_millis(5);

pub(super) struct Parent {
    pub(super) contact: PeerAddress,
    incarnation: Incarnation,
    label: TreeLabel,
    round_trip: Duration,
    last_answer: Time,
    last_asked: Time,
    /// As it was last told them.
    wants: ChannelFilter,
}

impl Parent {
    pub(super) fn is_in_doubt(&self, now: Time) -> bool {
        now > self.last_answer + DOUBT + self.round_trip
    }

    fn expiry(&self) -> Time {
        self.last_answer + SILENCE + self.round_trip * 2
    }

    fn next_keep_alive(&self) -> Time {
        let overdue = self.last_answer + KEEP_ALIVE + QUICK_KEEP_ALIVE + self.round_trip;
        overdue.clamp(self.last_asked + QUICK_KEEP_ALIVE, self.last_asked + KEEP_ALIVE)
    }
}

impl CbtNode {
    /// Somebody is at this position. If its tree is the greater, we go over to it with our branch.
    pub(super) fn compare_trees(
        &mut self,
        now: Time,
        address: Address,
        theirs: Option<TreePosition>,
    ) {
        let ours = self.position.map(TreePosition::core);
        let is_greater = |it: &TreePosition| Some(it.core()) > ours && self.may_join(now, *it);
        if !self.is_new() && theirs.filter(is_greater).is_some() {
            let round_trip = self.links.round_trip(address);
            self.search.get_or_insert_with(|| ParentSearch::new(now, round_trip)).ask(now, address);
        }
    }

    pub(super) fn handle_offer(&mut self, now: Time, from: PeerAddress, offer: Offer) {
        self.links.measure(now, from.address, offer.answers);
        let core = |position: Option<TreePosition>| {
            position.filter(|it| it.is_rooted).map(TreePosition::core)
        };
        if core(offer.position).is_some() && core(offer.position) == core(self.position(now)) {
            self.book.suppress_dials(now, from.address);
        }
        self.compare_trees(now, from.address, offer.position);
        if let Some(search) = &mut self.search {
            let round_trip = self.links.round_trip(from.address);
            search.handle_offer(now, from.address, from.peer, offer, round_trip);
        }
    }

    pub(super) fn handle_join_ack(
        &mut self,
        now: Time,
        from: PeerAddress,
        update: ParentUpdate,
        out: &mut Outbox,
    ) {
        let asked = self.search.as_ref().and_then(|search| search.requested(from.address));
        let is_as_asked = asked.is_some_and(|it| it.offer.incarnation == update.incarnation);
        if !is_as_asked || !self.may_join(now, update.position) {
            if !self.is_parent(from) {
                self.links.send(now, from.address, &CbtMessage::Quit(None), out);
                self.handle_refusal(now, from.address, None);
            }
            return;
        }
        self.quit_parent(now);
        self.children.remove(&from.address);
        self.draining.remove(&from.address);
        let round_trip = self.links.round_trip(from.address);
        self.state = NodeState::Child(Parent {
            contact: from,
            incarnation: update.incarnation,
            label: update.position.label,
            round_trip,
            last_answer: now,
            last_asked: now - KEEP_ALIVE,
            wants: self.wants(),
        });
        self.follow(now, from.address, update, out);
        (self.search, self.improve_at) = (None, None);
    }

    pub(super) fn handle_refusal(
        &mut self,
        now: Time,
        from: Address,
        refusal: Option<JoinRefusal>,
    ) {
        if let Some(search) = &mut self.search {
            search.handle_refusal(now, from, refusal);
        }
    }

    pub(super) fn handle_news(
        &mut self,
        now: Time,
        from: PeerAddress,
        answers: Option<Time>,
        update: ParentUpdate,
        out: &mut Outbox,
    ) {
        let NodeState::Child(parent) = &mut self.state else { return };
        if parent.contact != from || parent.incarnation != update.incarnation {
            return;
        }
        if let Some(sent) = answers {
            self.links.measure(now, from.address, sent);
            (parent.last_answer, parent.round_trip) = (now, self.links.round_trip(from.address));
        }
        if update.position.label.core > parent.label.core {
            // Not all at once, and not before those above have moved.
            let turn =
                Duration::from_millis(self.me.0 % 1000) + DOUBT * update.position.depth().into();
            self.improve_at = Some(now + DOUBT + turn);
        }
        if update.position.label >= parent.label {
            parent.label = update.position.label;
            self.follow(now, from.address, update, out);
        }
    }

    /// What the branch wants may have changed.
    pub(super) fn report_wants(&mut self, now: Time) {
        if self.parent().is_some_and(|parent| parent.wants != self.wants())
            && let NodeState::Child(parent) = &mut self.state
        {
            parent.last_asked = now - KEEP_ALIVE;
            self.deadline = Some(now);
        }
    }

    /// Leaves the parent, if there is one. The caller says what we are instead.
    pub(super) fn quit_parent(&mut self, now: Time) {
        if let Some(address) = self.parent().map(|parent| parent.contact.address) {
            self.linger(now, address, ChannelFilter::All, Some(now));
            self.add_lead(address);
        }
    }

    /// The branch stays as it is, and hears only that it should take no newcomers.
    pub(super) fn lose_parent(&mut self, now: Time, out: &mut Outbox) {
        let Some(Parent { contact, round_trip, .. }) = self.parent() else { return };
        let (address, round_trip) = (contact.address, *round_trip);
        self.linger(now, address, ChannelFilter::All, None);
        self.add_lead(address);
        if let Some(core) = self.position.and_then(|it| it.core_address) {
            self.add_lead(core);
        }
        (self.state, self.search) = (NodeState::Searching { since: now, round_trip }, None);
        self.tell_children(now, out);
    }

    pub(super) fn poll_parent(&mut self, now: Time, out: &mut Outbox) -> Option<Time> {
        if self.parent()?.expiry() <= now {
            self.lose_parent(now, out);
        }
        if self.parent()?.next_keep_alive() <= now {
            let (wants, gossip) = (self.wants(), self.book.sample(now, 1));
            let NodeState::Child(parent) = &mut self.state else { return None };
            (parent.last_asked, parent.wants) = (now, wants.clone());
            let keep_alive = CbtMessage::KeepAlive { sent: now, wants, gossip };
            self.links.send(now, parent.contact.address, &keep_alive, out);
        }
        self.parent().map(|parent| parent.next_keep_alive().min(parent.expiry()))
    }

    pub(super) fn poll_search(&mut self, now: Time, out: &mut Outbox) -> Option<Time> {
        loop {
            let Some(mut search) = self.search.take().or_else(|| self.begin_search(now)) else {
                return match self.state {
                    NodeState::Searching { since, .. } => Some(since),
                    _ => self.improve_at,
                };
            };
            let is_due = search.deadline <= now;
            let steps =
                if is_due { search.poll(now, |it| self.suits(now, it)) } else { Vec::new() };
            let mut has_failed = false;
            for step in steps {
                match step {
                    SearchAction::Probe(address) => self.probe(now, address, out),
                    SearchAction::Request(address, incarnation) => {
                        let request = CbtMessage::JoinRequest { incarnation, wants: self.wants() };
                        self.links.send(now, address, &request, out);
                    }
                    SearchAction::GiveUp => has_failed = true,
                }
            }
            if !has_failed {
                return Some(self.search.insert(search).deadline);
            }
            self.handle_failure(now, &search, out);
        }
    }

    /// Whether a node is connected to a core, and cannot be below us.
    pub(super) fn is_alive_above(&self, now: Time, theirs: TreePosition) -> bool {
        let is_ghost = |old: &TreeLabel| {
            old.core == theirs.core() && old.core_clock >= theirs.label.core_clock
        };
        theirs.is_rooted
            && Some(theirs.label) > self.position(now).map(|ours| ours.label)
            && !self.abandoned_labels.iter().any(is_ghost)
    }

    fn may_join(&self, now: Time, theirs: TreePosition) -> bool {
        self.is_alive_above(now, theirs) && !self.covered.contains(&theirs.core())
    }

    pub(super) fn suits(&self, now: Time, candidate: &ParentCandidate) -> bool {
        // A newcomer's contact may still be joining too. It then holds our request until it has.
        let Some(theirs) = candidate.offer.position else { return self.is_new() };
        let is_gain = |ours: TreePosition| {
            theirs.core() > ours.core() || candidate.cost() + LEAST_GAIN < ours.delay / 4 * 3
        };
        let is_present_parent = self.parent().is_some_and(|it| it.contact.peer == candidate.peer);
        self.may_join(now, theirs)
            && (self.parent().is_none() || self.position.is_none_or(is_gain))
            && (!is_present_parent || candidate.offer.refusal.is_some())
    }

    fn begin_search(&mut self, now: Time) -> Option<ParentSearch> {
        let (round_trip, addresses) = match self.state {
            NodeState::Searching { since, round_trip } if since <= now => {
                let last_heard = |peer| self.origins.last_heard(peer);
                let mut addresses = self.book.unheard_since(now - DOUBT, LONG_SHOTS, last_heard);
                addresses.extend(&self.search_seeds);
                (round_trip, addresses)
            }
            _ => {
                self.improve_at.take_if(|time| *time <= now)?;
                (self.parent()?.round_trip, vec![self.position?.core_address?])
            }
        };
        let mut search = ParentSearch::new(now, round_trip);
        addresses.into_iter().for_each(|address| search.ask(now, address));
        Some(search)
    }

    fn follow(&mut self, now: Time, parent: Address, update: ParentUpdate, out: &mut Outbox) {
        for contact in update.gossip {
            if contact.peer != self.me {
                self.book.add(now, contact);
                self.add_lead(contact.address);
            }
        }
        self.move_to(now, update.position.below(parent, self.links.round_trip(parent)), out);
    }

    fn add_lead(&mut self, address: Address) {
        self.search_seeds.retain(|lead| *lead != address);
        self.search_seeds.push_front(address);
        self.search_seeds.truncate(MAX_LEADS);
    }
}
