//! Core election. A node becomes the core by being the first active node, by succeeding a lost
//! core, or by founding a tree when it can join none.
//!
//! Rival claims need no vote: when two trees meet, every node moves to the one with the greater claim.

use crate::node::{CbtNode, NodeState};
use crate::position::{CoreClaim, CoreTerm, TreePosition};
use crate::search::ParentSearch;
use crate::{children, parent};
use madake_module::Time;
use madake_transport::Outbox;
use std::time::Duration;
use tracing::debug;

/// How long an orphan of the core holds back its claim for a sibling that was nearer the core. That
/// sibling may notice the loss this much later, and is given one round of searching to claim first.
const SIBLING_GRACE: Duration = Duration::from_millis(500);
const MAX_ABANDONED_LABELS: usize = 8;

/// Makes the node the core of a new tree, with the node's own limits. `reason` is for the log.
pub(crate) fn found_tree(
    node: &mut CbtNode,
    now: Time,
    term: CoreTerm,
    reason: &str,
    out: &mut Outbox,
) {
    let claim = CoreClaim { term, has_acted: false, peer: node.me, limits: node.settings.limits };
    become_core(node, now, claim, reason, out);
}

/// Leaves the tree, flushes the subtree, and founds a tree of one node. `reason` is for the log.
pub(crate) fn withdraw(node: &mut CbtNode, now: Time, reason: &str, out: &mut Outbox) {
    parent::quit(node, now);
    abandon_position(node, now, out);
    found_tree(node, now, CoreTerm::ALONE, reason, out);
}

/// Whether this node is the tree's first active node, and so should take over as the core. A node
/// more than halfway to a limit does not, because the re-rooted tree could break that limit.
pub(crate) fn should_take_over(node: &CbtNode, now: Time) -> bool {
    let Some(position) = node.advertised_position(now) else { return false };
    if position.core().has_acted || !node.activity.is_active(now) {
        return false;
    }
    let limits = position.core().limits;
    let is_central = position.delay <= limits.delay / 2 && position.depth() <= limits.depth / 2;
    // The former parent will join as a child.
    let has_room = node.parent().is_none() || node.children.len() < node.settings.max_children;
    position.is_rooted && is_central && has_room
}

/// Makes this active node the core of its tree, in the same term.
pub(crate) fn take_over(node: &mut CbtNode, now: Time, out: &mut Outbox) {
    if let Some(position) = node.position {
        parent::quit(node, now);
        let claim = CoreClaim { has_acted: true, peer: node.me, ..position.core() };
        become_core(node, now, claim, "we are the first active node", out);
    }
}

/// Handles our parent's `FlushTree`: passes it down, and searches for a place with no subtree.
pub(crate) fn handle_flush_tree(node: &mut CbtNode, now: Time, out: &mut Outbox) {
    children::flush(node, now, "our parent flushed us", out);
    parent::lose(node, now, "it flushed its subtree", out);
    abandon_position(node, now, out);
}

/// The claim with which this orphan should succeed its lost core, given a `search` that found no
/// parent. Only a child of the core succeeds it, and only if no node that answered can reach it.
pub(crate) fn successor_claim(
    node: &CbtNode,
    now: Time,
    orphaned_at: Time,
    search: &ParentSearch,
) -> Option<CoreClaim> {
    let ours = node.position.filter(|position| position.depth() == 1)?;
    let others = || {
        let candidates = search.candidates();
        candidates.filter_map(|(_, other)| Some((other.peer, other.offer.position?)))
    };
    // A node that hears nobody has more likely lost its own connection than the core.
    let is_isolated = others().next().is_none() && node.children.is_empty();
    let is_core_alive = others().any(|(_, theirs)| node.is_feasible_parent(now, theirs));
    let has_nearer_sibling = others().any(|(peer, theirs)| {
        let is_sibling = theirs.core() == ours.core() && theirs.depth() == 1;
        is_sibling && (theirs.delay, peer) < (ours.delay, node.me)
    });
    let must_wait = has_nearer_sibling && search.started < orphaned_at + SIBLING_GRACE;
    if is_isolated || is_core_alive || must_wait {
        return None;
    }
    Some(CoreClaim { term: ours.core().term.next(), peer: node.me, ..ours.core() })
}

/// Makes the node the core under `claim`, with its subtree. `reason` is for the log.
pub(crate) fn become_core(
    node: &mut CbtNode,
    now: Time,
    claim: CoreClaim,
    reason: &str,
    out: &mut Outbox,
) {
    debug!(term = ?claim.term, "became the core of a tree: {reason}");
    node.state = NodeState::Core;
    node.search = None;
    node.next_optimisation = None;
    children::move_subtree(node, now, TreePosition::of_core(claim), out);
    node.deadline = Some(now);
}

/// Flushes the subtree and starts a new incarnation with no position. This is the only way in which
/// a node's label may decrease.
fn abandon_position(node: &mut CbtNode, now: Time, out: &mut Outbox) {
    children::flush(node, now, "we are leaving the tree", out);
    if let Some(position) = node.position.take() {
        node.incarnation.0 = node.incarnation.0.wrapping_add(1);
        node.abandoned_labels.push_front(position.label);
        node.abandoned_labels.truncate(MAX_ABANDONED_LABELS);
    }
}
