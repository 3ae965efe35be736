//! Becoming the core: by being the first to act, as the heir of one that has gone, or for want of
//! any other. Rival claims need no vote, since everybody goes over to the greater when they meet.

use super::{CbtNode, NodeState};
use crate::position::{CoreClaim, CoreTerm, TreePosition};
use crate::search::{ParentCandidate, ParentSearch};
use madake_module::Time;
use madake_transport::Outbox;
use std::time::Duration;

/// A sibling that was nearer the core may miss it this much later, and is given a round to claim first.
const DEFERENCE: Duration = Duration::from_millis(500);
/// How long a node looks for a parent before it starts a tree of its own.
const GIVING_UP: Duration = Duration::from_millis(1500);
const MAX_FORSAKEN: usize = 8;

impl CbtNode {
    /// Leaves the tree, with its branch in pieces, and goes on as a tree of one.
    pub fn withdraw(&mut self, now: Time, out: &mut Outbox) {
        self.quit_parent(now);
        self.let_label_fall(now, out);
        self.found(now, CoreTerm::ALONE, out);
    }

    pub(super) fn found(&mut self, now: Time, term: CoreTerm, out: &mut Outbox) {
        let core =
            CoreClaim { term, has_acted: false, peer: self.me, limits: self.settings.limits };
        self.claim(now, core, out);
    }

    /// The first active node takes over, unless the tree would then break its limits.
    pub(super) fn should_take_over(&self, now: Time) -> bool {
        let is_vacant = |it: &TreePosition| !it.core().has_acted && self.activity.is_active(now);
        self.position(now).filter(is_vacant).is_some_and(|position| {
            let limits = position.core().limits;
            let is_central =
                position.delay <= limits.delay / 2 && position.depth() <= limits.depth / 2;
            let has_room = self.parent().is_none() || self.children.len() < self.settings.children;
            position.is_rooted && is_central && has_room
        })
    }

    pub(super) fn take_over(&mut self, now: Time, out: &mut Outbox) {
        if let Some(position) = self.position {
            self.quit_parent(now);
            self.claim(now, CoreClaim { has_acted: true, peer: self.me, ..position.core() }, out);
        }
    }

    /// Our parent has sent FlushTree.
    pub(super) fn flush(&mut self, now: Time, out: &mut Outbox) {
        self.flush_children(now, out);
        self.lose_parent(now, out);
        self.let_label_fall(now, out);
    }

    /// A round of looking has found no parent.
    pub(super) fn handle_failure(&mut self, now: Time, search: &ParentSearch, out: &mut Outbox) {
        match self.state {
            NodeState::Child(_) => return,
            NodeState::Core => return self.explain(now, search, out),
            NodeState::Searching { since, .. } => match self.inheritance(now, since, search) {
                Some(core) => self.claim(now, core, out),
                None if now < since + GIVING_UP => return,
                None => {
                    self.explain(now, search, out);
                    self.withdraw(now, out);
                }
            },
        }
        self.book.resume_dials();
        search.candidates().for_each(|(address, _)| self.probe(now, address, out));
    }

    /// A child of the core succeeds it if others answer, and none of them has a way to it.
    fn inheritance(&self, now: Time, since: Time, search: &ParentSearch) -> Option<CoreClaim> {
        let ours = self.position.filter(|position| position.depth() == 1)?;
        let others =
            || search.candidates().filter_map(|(_, it)| Some((it.peer, it.offer.position?)));
        let is_cut_off = others().next().is_none() && self.children.is_empty();
        let is_core_alive = others().any(|(_, theirs)| self.is_alive_above(now, theirs));
        let has_elder = others().any(|(peer, theirs)| {
            (theirs.core(), theirs.depth()) == (ours.core(), 1)
                && (theirs.delay, peer) < (ours.delay, self.me)
        });
        let must_wait = has_elder && search.began < since + DEFERENCE;
        let term = ours.core().term.next();
        (!is_cut_off && !is_core_alive && !must_wait).then_some(CoreClaim {
            term,
            peer: self.me,
            ..ours.core()
        })
    }

    fn claim(&mut self, now: Time, core: CoreClaim, out: &mut Outbox) {
        (self.state, self.search, self.improve_at) = (NodeState::Core, None, None);
        self.move_to(now, TreePosition::of_core(core), out);
        self.deadline = Some(now);
    }

    fn let_label_fall(&mut self, now: Time, out: &mut Outbox) {
        self.flush_children(now, out);
        if let Some(position) = self.position.take() {
            self.incarnation.0 = self.incarnation.0.wrapping_add(1);
            self.abandoned_labels.push_front(position.label);
            self.abandoned_labels.truncate(MAX_FORSAKEN);
        }
    }

    fn explain(&self, now: Time, search: &ParentSearch, out: &mut Outbox) {
        let reason =
            |(_, it): (_, &ParentCandidate)| it.offer.refusal.filter(|_| self.suits(now, it));
        if let Some(refusal) = search.candidates().filter_map(reason).max() {
            let why = refusal.explain();
            out.warnings.push(format!(
                "there is no place for you in the session's tree yet, and Madake keeps trying. The participants in reach {why}"
            ));
        }
    }
}
