//! One round of looking for a parent.
//!
//! A candidate's cost is its delay to the core plus ours to it. No node costs less than its parent,
//! so probing the children of the cheapest full node, again and again, finds the cheapest with room.

use crate::message::{Incarnation, Offer};
use crate::position::{JoinRefusal, TreePosition};
use madake_module::Time;
use madake_world::{PeerId, udp::Address};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

const RETRY: Duration = Duration::from_millis(100);
const MAX_REQUESTS: u8 = 5;
/// A round ends when nothing has happened for this long, and a few round trips.
const PATIENCE: Duration = Duration::from_millis(400);
/// What a busy machine may add to an answer.
const SLACK: Duration = Duration::from_millis(20);
/// What a hop costs besides its delay, so that noise does not make a tree deep.
const HOP: Duration = Duration::from_millis(1);
/// After opening so many full nodes, any with room will do; and after so many more, none is found.
const THOROUGH: u32 = 16;
const EXHAUSTIVE: u32 = 128;

pub(crate) struct ParentCandidate {
    pub(crate) peer: PeerId,
    pub(crate) offer: Offer,
    pub(crate) round_trip: Duration,
    is_spent: bool,
}

impl ParentCandidate {
    pub(crate) fn cost(&self) -> Duration {
        let above =
            |it: TreePosition| it.delay.min(Duration::from_secs(3600)) + HOP * it.depth().into();
        self.offer.position.map_or(Duration::ZERO, above) + self.round_trip / 2
    }
}

struct PendingProbe {
    first: Time,
    again: Time,
}

struct Request {
    to: Address,
    sent: u8,
    again: Time,
}

pub(crate) enum SearchAction {
    Probe(Address),
    Request(Address, Incarnation),
    GiveUp,
}

pub(crate) struct ParentSearch {
    unanswered: BTreeMap<Address, PendingProbe>,
    candidates: BTreeMap<Address, ParentCandidate>,
    request: Option<Request>,
    opened: u32,
    pub(crate) began: Time,
    ends: Time,
    pub(crate) deadline: Time,
}

impl ParentSearch {
    /// `round_trip` is what to expect.
    pub(crate) fn new(now: Time, round_trip: Duration) -> Self {
        let (unanswered, candidates, request, opened) = Default::default();
        let ends = now + PATIENCE + round_trip * 3;
        Self { unanswered, candidates, request, opened, began: now, ends, deadline: now }
    }

    pub(crate) fn ask(&mut self, now: Time, address: Address) {
        if !self.candidates.contains_key(&address) {
            self.unanswered.entry(address).or_insert(PendingProbe { first: now, again: now });
            self.deadline = now;
        }
    }

    pub(crate) fn handle_offer(
        &mut self,
        now: Time,
        from: Address,
        peer: PeerId,
        offer: Offer,
        round_trip: Duration,
    ) {
        self.unanswered.remove(&from);
        let core_address = offer.position.and_then(|it| it.core_address);
        let known = self.candidates.get(&from);
        if known.is_none() {
            self.ends = self.ends.max(now + PATIENCE + round_trip * 3);
        }
        // The node that is being asked is held to the offer that it made first.
        if known.is_none_or(|it| !it.is_spent) && self.requested(from).is_none() {
            self.candidates
                .insert(from, ParentCandidate { peer, offer, round_trip, is_spent: false });
        }
        if let Some(core) = core_address {
            self.ask(now, core);
        }
        self.deadline = now;
    }

    pub(crate) fn handle_refusal(
        &mut self,
        now: Time,
        from: Address,
        refusal: Option<JoinRefusal>,
    ) {
        if self.request.take_if(|request| request.to == from).is_some() {
            // A new offer names the children of a node that has filled up meanwhile.
            if refusal.is_some() && self.opened < EXHAUSTIVE {
                self.opened += 1;
                self.candidates.remove(&from);
                self.ask(now, from);
                self.ends = self.ends.max(now + PATIENCE);
            } else if let Some(candidate) = self.candidates.get_mut(&from) {
                candidate.is_spent = true;
            }
            self.deadline = now;
        }
    }

    /// The candidate at this address, if we are asking it to take us.
    pub(crate) fn requested(&self, address: Address) -> Option<&ParentCandidate> {
        self.request.as_ref().filter(|it| it.to == address).and(self.candidates.get(&address))
    }

    pub(crate) fn candidates(&self) -> impl Iterator<Item = (Address, &ParentCandidate)> {
        self.candidates.iter().map(|(address, candidate)| (*address, candidate))
    }

    /// What to do now. Only candidates that `suit` are chosen from.
    pub(crate) fn poll(
        &mut self,
        now: Time,
        suit: impl Fn(&ParentCandidate) -> bool,
    ) -> Vec<SearchAction> {
        let mut undecided_until = None;
        loop {
            if let Some(steps) = self.poll_request(now) {
                return steps;
            }
            let Some((address, cost)) = self.cheapest(&suit) else { break };
            // A link and a probe take two round trips, so whoever has not answered by now costs more.
            let last_asked = self.unanswered.values().map(|question| question.first).max();
            undecided_until = last_asked.map(|it| it + cost * 4 + SLACK).filter(|it| now < *it);
            if undecided_until.is_some() {
                break;
            }
            self.choose(now, address);
        }
        if undecided_until.is_none() && self.ends <= now {
            return vec![SearchAction::GiveUp];
        }
        let due = self.unanswered.iter_mut().filter(|(_, question)| question.again <= now);
        let probes = due.map(|(address, question)| {
            question.again = now + RETRY.max(now.since(question.first) / 2);
            SearchAction::Probe(*address)
        });
        let probes = probes.collect();
        let retries = self.unanswered.values().map(|question| question.again);
        self.deadline = retries.fold(undecided_until.unwrap_or(self.ends), Time::min);
        probes
    }

    /// None if no request is under way.
    fn poll_request(&mut self, now: Time) -> Option<Vec<SearchAction>> {
        let request = self.request.as_mut()?;
        let candidate = self.candidates.get_mut(&request.to)?;
        let mut steps = Vec::new();
        if request.again <= now {
            if request.sent == MAX_REQUESTS {
                (candidate.is_spent, self.request) = (true, None);
                return None;
            }
            (request.sent, request.again) = (request.sent + 1, now + RETRY + candidate.round_trip);
            steps.push(SearchAction::Request(request.to, candidate.offer.incarnation));
        }
        self.deadline = request.again;
        Some(steps)
    }

    fn cheapest(&self, suit: impl Fn(&ParentCandidate) -> bool) -> Option<(Address, Duration)> {
        let order = |(_, it): &(_, &ParentCandidate)| {
            let is_passed_over = self.opened >= THOROUGH && it.offer.refusal.is_some();
            (Reverse(it.offer.position.map(TreePosition::core)), is_passed_over, it.cost())
        };
        let fit = self.candidates().filter(|(_, it)| !it.is_spent && suit(it));
        fit.min_by_key(order).map(|(address, it)| (address, it.cost()))
    }

    fn choose(&mut self, now: Time, address: Address) {
        let Some(candidate) = self.candidates.get_mut(&address) else { return };
        if candidate.offer.refusal.is_none() {
            self.request = Some(Request { to: address, sent: 0, again: now });
            return;
        }
        candidate.is_spent = true;
        if self.opened < EXHAUSTIVE && !candidate.offer.children.is_empty() {
            self.opened += 1;
            self.ends = self.ends.max(now + PATIENCE + candidate.round_trip * 3);
            let children = std::mem::take(&mut candidate.offer.children);
            children.iter().for_each(|child| self.ask(now, child.address));
        }
    }
}
