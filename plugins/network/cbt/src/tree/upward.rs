//! Finding a parent, keeping it, and losing it.

use super::{DOUBT, SILENCE, Standing, Tree};
use crate::message::{Incarnation, Message, News, Offer};
use crate::position::{Label, Position, Refusal};
use crate::search::{Candidate, Search, Step};
use madake_module::Time;
use madake_transport::{Contact, Outbox, Wants};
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
    pub(super) contact: Contact,
    incarnation: Incarnation,
    label: Label,
    round_trip: Duration,
    last_answer: Time,
    last_asked: Time,
    /// As it was last told them.
    wants: Wants,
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

impl Tree {
    /// Somebody is at this position. If its tree is the greater, we go over to it with our branch.
    pub(super) fn compare_trees(&mut self, now: Time, address: Address, theirs: Option<Position>) {
        let ours = self.position.map(Position::core);
        let is_greater = |it: &Position| Some(it.core()) > ours && self.may_join(now, *it);
        if !self.is_new() && theirs.filter(is_greater).is_some() {
            let round_trip = self.links.round_trip(address);
            self.search.get_or_insert_with(|| Search::new(now, round_trip)).ask(now, address);
        }
    }

    pub(super) fn handle_offer(&mut self, now: Time, from: Contact, offer: Offer) {
        self.links.measure(now, from.address, offer.answers);
        let core =
            |position: Option<Position>| position.filter(|it| it.is_rooted).map(Position::core);
        if core(offer.position).is_some() && core(offer.position) == core(self.position(now)) {
            self.book.excuse(now, from.address);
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
        from: Contact,
        news: News,
        out: &mut Outbox,
    ) {
        let asked = self.search.as_ref().and_then(|search| search.requested(from.address));
        let is_as_asked = asked.is_some_and(|it| it.offer.incarnation == news.incarnation);
        if !is_as_asked || !self.may_join(now, news.position) {
            if !self.is_parent(from) {
                self.links.send(now, from.address, &Message::Quit(None), out);
                self.handle_refusal(now, from.address, None);
            }
            return;
        }
        self.quit_parent(now);
        self.children.remove(&from.address);
        self.former.remove(&from.address);
        let round_trip = self.links.round_trip(from.address);
        self.standing = Standing::Child(Parent {
            contact: from,
            incarnation: news.incarnation,
            label: news.position.label,
            round_trip,
            last_answer: now,
            last_asked: now - KEEP_ALIVE,
            wants: self.wants(),
        });
        self.follow(now, from.address, news, out);
        (self.search, self.improve_at) = (None, None);
    }

    pub(super) fn handle_refusal(&mut self, now: Time, from: Address, refusal: Option<Refusal>) {
        if let Some(search) = &mut self.search {
            search.handle_refusal(now, from, refusal);
        }
    }

    pub(super) fn handle_news(
        &mut self,
        now: Time,
        from: Contact,
        answers: Option<Time>,
        news: News,
        out: &mut Outbox,
    ) {
        let Standing::Child(parent) = &mut self.standing else { return };
        if parent.contact != from || parent.incarnation != news.incarnation {
            return;
        }
        if let Some(sent) = answers {
            self.links.measure(now, from.address, sent);
            (parent.last_answer, parent.round_trip) = (now, self.links.round_trip(from.address));
        }
        if news.position.label.core > parent.label.core {
            // Not all at once, and not before those above have moved.
            let turn =
                Duration::from_millis(self.me.0 % 1000) + DOUBT * news.position.depth().into();
            self.improve_at = Some(now + DOUBT + turn);
        }
        if news.position.label >= parent.label {
            parent.label = news.position.label;
            self.follow(now, from.address, news, out);
        }
    }

    /// What the branch wants may have changed.
    pub(super) fn report_wants(&mut self, now: Time) {
        if self.parent().is_some_and(|parent| parent.wants != self.wants())
            && let Standing::Child(parent) = &mut self.standing
        {
            parent.last_asked = now - KEEP_ALIVE;
            self.deadline = Some(now);
        }
    }

    /// Leaves the parent, if there is one. The caller says what we are instead.
    pub(super) fn quit_parent(&mut self, now: Time) {
        if let Some(address) = self.parent().map(|parent| parent.contact.address) {
            self.linger(now, address, Wants::All, Some(now));
            self.add_lead(address);
        }
    }

    /// The branch stays as it is, and hears only that it should take no newcomers.
    pub(super) fn lose_parent(&mut self, now: Time, out: &mut Outbox) {
        let Some(Parent { contact, round_trip, .. }) = self.parent() else { return };
        let (address, round_trip) = (contact.address, *round_trip);
        self.linger(now, address, Wants::All, None);
        self.add_lead(address);
        if let Some(core) = self.position.and_then(|it| it.core_address) {
            self.add_lead(core);
        }
        (self.standing, self.search) = (Standing::Adrift { since: now, round_trip }, None);
        self.tell_children(now, out);
    }

    pub(super) fn poll_parent(&mut self, now: Time, out: &mut Outbox) -> Option<Time> {
        if self.parent()?.expiry() <= now {
            self.lose_parent(now, out);
        }
        if self.parent()?.next_keep_alive() <= now {
            let (wants, hearsay) = (self.wants(), self.book.sample(now, 1));
            let Standing::Child(parent) = &mut self.standing else { return None };
            (parent.last_asked, parent.wants) = (now, wants.clone());
            let keep_alive = Message::KeepAlive { sent: now, wants, hearsay };
            self.links.send(now, parent.contact.address, &keep_alive, out);
        }
        self.parent().map(|parent| parent.next_keep_alive().min(parent.expiry()))
    }

    pub(super) fn poll_search(&mut self, now: Time, out: &mut Outbox) -> Option<Time> {
        loop {
            let Some(mut search) = self.search.take().or_else(|| self.begin_search(now)) else {
                return match self.standing {
                    Standing::Adrift { since, .. } => Some(since),
                    _ => self.improve_at,
                };
            };
            let is_due = search.deadline <= now;
            let steps =
                if is_due { search.poll(now, |it| self.suits(now, it)) } else { Vec::new() };
            let mut has_failed = false;
            for step in steps {
                match step {
                    Step::Probe(address) => self.probe(now, address, out),
                    Step::Request(address, incarnation) => {
                        let request = Message::JoinRequest { incarnation, wants: self.wants() };
                        self.links.send(now, address, &request, out);
                    }
                    Step::GiveUp => has_failed = true,
                }
            }
            if !has_failed {
                return Some(self.search.insert(search).deadline);
            }
            self.handle_failure(now, &search, out);
        }
    }

    /// Whether a node is connected to a core, and cannot be below us.
    pub(super) fn is_alive_above(&self, now: Time, theirs: Position) -> bool {
        let is_ghost = |old: &Label| old.core == theirs.core() && old.pulse >= theirs.label.pulse;
        theirs.is_rooted
            && Some(theirs.label) > self.position(now).map(|ours| ours.label)
            && !self.forsaken.iter().any(is_ghost)
    }

    fn may_join(&self, now: Time, theirs: Position) -> bool {
        self.is_alive_above(now, theirs) && !self.covered.contains(&theirs.core())
    }

    pub(super) fn suits(&self, now: Time, candidate: &Candidate) -> bool {
        // A newcomer's contact may still be joining too. It then holds our request until it has.
        let Some(theirs) = candidate.offer.position else { return self.is_new() };
        let is_gain = |ours: Position| {
            theirs.core() > ours.core() || candidate.cost() + LEAST_GAIN < ours.delay / 4 * 3
        };
        let is_present_parent = self.parent().is_some_and(|it| it.contact.peer == candidate.peer);
        self.may_join(now, theirs)
            && (self.parent().is_none() || self.position.is_none_or(is_gain))
            && (!is_present_parent || candidate.offer.refusal.is_some())
    }

    fn begin_search(&mut self, now: Time) -> Option<Search> {
        let (round_trip, addresses) = match self.standing {
            Standing::Adrift { since, round_trip } if since <= now => {
                let last_heard = |peer| self.origins.last_heard(peer);
                let mut addresses = self.book.unheard_since(now - DOUBT, LONG_SHOTS, last_heard);
                addresses.extend(&self.leads);
                (round_trip, addresses)
            }
            _ => {
                self.improve_at.take_if(|time| *time <= now)?;
                (self.parent()?.round_trip, vec![self.position?.core_address?])
            }
        };
        let mut search = Search::new(now, round_trip);
        addresses.into_iter().for_each(|address| search.ask(now, address));
        Some(search)
    }

    fn follow(&mut self, now: Time, parent: Address, news: News, out: &mut Outbox) {
        for contact in news.hearsay {
            if contact.peer != self.me {
                self.book.add(now, contact);
                self.add_lead(contact.address);
            }
        }
        self.move_to(now, news.position.below(parent, self.links.round_trip(parent)), out);
    }

    fn add_lead(&mut self, address: Address) {
        self.leads.retain(|lead| *lead != address);
        self.leads.push_front(address);
        self.leads.truncate(MAX_LEADS);
    }
}
