//! One round of best-first search for a parent.
//!
//! A candidate's cost is its delay to the core plus our delay to the candidate. No node costs less
//! than its parent. So repeatedly expanding the cheapest full node, by probing its children, finds
//! the cheapest node that has room.

use crate::message::{Incarnation, JoinOffer};
use crate::position::{JoinRefusal, TreePosition};
use madake_module::Time;
use madake_transport::PeerAddress;
use madake_world::{PeerId, udp::Address};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

/// The least time between two transmissions of a probe or of a join request.
const RETRANSMIT_INTERVAL: Duration = Duration::from_millis(100);
/// A candidate is given up after this many unanswered join requests.
const MAX_JOIN_ATTEMPTS: u8 = 5;
/// A search fails when it has made no progress for this long, plus three round trips.
const PROGRESS_TIMEOUT: Duration = Duration::from_millis(400);
/// The time that a busy machine may take to answer a probe.
const PROCESSING_ALLOWANCE: Duration = Duration::from_millis(20);
/// The cost of each hop besides its delay, so that noise in the delays does not make a tree deep.
const HOP_PENALTY: Duration = Duration::from_millis(1);
/// The cap on the delay that a candidate advertises, so that arithmetic on costs cannot overflow.
const MAX_ADVERTISED_DELAY: Duration = Duration::from_secs(3600);
/// After this many expansions, a search prefers any candidate with room to a cheaper full one.
const GREEDY_AFTER_EXPANSIONS: u32 = 16;
/// After this many expansions, a search expands no more nodes.
const MAX_EXPANSIONS: u32 = 128;

/// A node that has answered a probe.
pub(crate) struct ParentCandidate {
    pub(crate) peer: PeerId,
    pub(crate) offer: JoinOffer,
    round_trip: Duration,
    /// Whether the candidate has been expanded or has failed to accept us, and so is not chosen again.
    is_exhausted: bool,
}

impl ParentCandidate {
    /// Our one-way delay to the core with this candidate as our parent, plus the hop penalties.
    pub(crate) fn cost(&self) -> Duration {
        let cost_to_core = self.offer.position.map_or(Duration::ZERO, |position| {
            position.delay.min(MAX_ADVERTISED_DELAY) + HOP_PENALTY * position.depth().into()
        });
        cost_to_core + self.round_trip / 2
    }
}

struct PendingProbe {
    first_sent: Time,
    next_send: Time,
}

struct PendingJoin {
    to: Address,
    attempts: u8,
    next_send: Time,
}

/// What a search asks its node to do.
pub(crate) enum SearchAction {
    Probe(Address),
    RequestJoin(Address, Incarnation),
    /// The search has failed.
    GiveUp,
}

pub(crate) struct ParentSearch {
    probes: BTreeMap<Address, PendingProbe>,
    candidates: BTreeMap<Address, ParentCandidate>,
    /// The one join request that is under way.
    join: Option<PendingJoin>,
    /// How many full or refusing nodes have been asked for their children.
    expansions: u32,
    pub(crate) started: Time,
    /// When the search fails, unless it makes progress first.
    expiry: Time,
    /// When to call `poll` next.
    pub(crate) deadline: Time,
}

impl ParentSearch {
    /// A search with nothing to probe yet, whose time-out allows for `expected_round_trip`.
    pub(crate) fn new(now: Time, expected_round_trip: Duration) -> Self {
        Self {
            probes: BTreeMap::new(),
            candidates: BTreeMap::new(),
            join: None,
            expansions: 0,
            started: now,
            expiry: now + PROGRESS_TIMEOUT + expected_round_trip * 3,
            deadline: now,
        }
    }

    /// Starts to probe `address`, unless it has answered already.
    pub(crate) fn probe(&mut self, now: Time, address: Address) {
        if !self.candidates.contains_key(&address) {
            self.probes.entry(address).or_insert(PendingProbe { first_sent: now, next_send: now });
            self.deadline = now;
        }
    }

    pub(crate) fn handle_offer(
        &mut self,
        now: Time,
        from: PeerAddress,
        offer: JoinOffer,
        round_trip: Duration,
    ) {
        let PeerAddress { peer, address } = from;
        self.probes.remove(&address);
        let core_address = offer.position.and_then(|position| position.core_address);
        if !self.candidates.contains_key(&address) {
            self.extend_expiry(now, round_trip);
        }
        let is_exhausted = self.candidates.get(&address).is_some_and(|known| known.is_exhausted);
        // While a join request is under way, the offer that led to the request is kept.
        if !is_exhausted && self.requested(address).is_none() {
            let candidate = ParentCandidate { peer, offer, round_trip, is_exhausted: false };
            self.candidates.insert(address, candidate);
        }
        if let Some(core_address) = core_address {
            self.probe(now, core_address);
        }
        self.deadline = now;
    }

    pub(crate) fn handle_refusal(
        &mut self,
        now: Time,
        from: Address,
        refusal: Option<JoinRefusal>,
    ) {
        if self.join.take_if(|join| join.to == from).is_none() {
            return;
        }
        if refusal.is_some() && self.expansions < MAX_EXPANSIONS {
            // The node has filled up since its offer. A new offer will name its children.
            self.expansions += 1;
            self.candidates.remove(&from);
            self.probe(now, from);
            self.extend_expiry(now, Duration::ZERO);
        } else if let Some(candidate) = self.candidates.get_mut(&from) {
            candidate.is_exhausted = true;
        }
        self.deadline = now;
    }

    /// The candidate at `address`, if a join request to it is under way.
    pub(crate) fn requested(&self, address: Address) -> Option<&ParentCandidate> {
        self.join.as_ref().filter(|join| join.to == address).and(self.candidates.get(&address))
    }

    pub(crate) fn candidates(&self) -> impl Iterator<Item = (Address, &ParentCandidate)> {
        self.candidates.iter().map(|(address, candidate)| (*address, candidate))
    }

    /// The addresses that have been probed and have not answered.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = Address> {
        self.probes.keys().copied()
    }

    /// Advances the search, choosing only among the candidates for which `is_acceptable` holds.
    pub(crate) fn poll(
        &mut self,
        now: Time,
        is_acceptable: impl Fn(&ParentCandidate) -> bool,
    ) -> Vec<SearchAction> {
        let mut undecided_until = None;
        loop {
            if let Some(actions) = self.poll_join(now) {
                return actions;
            }
            let Some((address, cost)) = self.best_candidate(&is_acceptable) else { break };
            // A handshake and a probe take two round trips, or four one-way delays. So a node that
            // has not answered within four times the best cost cannot be cheaper.
            let last_probed = self.probes.values().map(|probe| probe.first_sent).max();
            let cheaper_answers_by = last_probed.map(|time| time + cost * 4 + PROCESSING_ALLOWANCE);
            undecided_until = cheaper_answers_by.filter(|time| now < *time);
            if undecided_until.is_some() {
                break;
            }
            self.join_or_expand(now, address);
        }
        if undecided_until.is_none() && self.expiry <= now {
            return vec![SearchAction::GiveUp];
        }
        let mut actions = Vec::new();
        self.deadline = undecided_until.unwrap_or(self.expiry);
        for (address, probe) in &mut self.probes {
            if probe.next_send <= now {
                probe.next_send = now + RETRANSMIT_INTERVAL.max(now.since(probe.first_sent) / 2);
                actions.push(SearchAction::Probe(*address));
            }
            self.deadline = self.deadline.min(probe.next_send);
        }
        actions
    }

    /// Sends or retransmits the join request. Returns `None` if no request is under way any more.
    fn poll_join(&mut self, now: Time) -> Option<Vec<SearchAction>> {
        let join = self.join.as_mut()?;
        let candidate = self.candidates.get_mut(&join.to)?;
        let mut actions = Vec::new();
        if join.next_send <= now {
            if join.attempts == MAX_JOIN_ATTEMPTS {
                candidate.is_exhausted = true;
                self.join = None;
                return None;
            }
            join.attempts += 1;
            join.next_send = now + RETRANSMIT_INTERVAL + candidate.round_trip;
            actions.push(SearchAction::RequestJoin(join.to, candidate.offer.incarnation));
        }
        self.deadline = join.next_send;
        Some(actions)
    }

    /// The address and the cost of the cheapest candidate in the tree with the greatest core claim.
    fn best_candidate(
        &self,
        is_acceptable: impl Fn(&ParentCandidate) -> bool,
    ) -> Option<(Address, Duration)> {
        let is_greedy = self.expansions >= GREEDY_AFTER_EXPANSIONS;
        let (address, best) = self
            .candidates()
            .filter(|(_, candidate)| !candidate.is_exhausted && is_acceptable(candidate))
            .min_by_key(|(_, candidate)| {
                let core = candidate.offer.position.map(TreePosition::core);
                let is_deferred = is_greedy && candidate.offer.refusal.is_some();
                (Reverse(core), is_deferred, candidate.cost())
            })?;
        Some((address, best.cost()))
    }

    /// Asks to join the candidate at `address` if it has room, and otherwise probes its children.
    fn join_or_expand(&mut self, now: Time, address: Address) {
        let Some(candidate) = self.candidates.get_mut(&address) else { return };
        if candidate.offer.refusal.is_none() {
            self.join = Some(PendingJoin { to: address, attempts: 0, next_send: now });
            return;
        }
        candidate.is_exhausted = true;
        if self.expansions < MAX_EXPANSIONS && !candidate.offer.children.is_empty() {
            let children = std::mem::take(&mut candidate.offer.children);
            let round_trip = candidate.round_trip;
            self.expansions += 1;
            self.extend_expiry(now, round_trip);
            for child in children {
                self.probe(now, child.address);
            }
        }
    }

    fn extend_expiry(&mut self, now: Time, round_trip: Duration) {
        self.expiry = self.expiry.max(now + PROGRESS_TIMEOUT + round_trip * 3);
    }
}
