//! Joining a tree: when a node searches for a parent, which candidates it accepts, and what it does
//! when a search fails. Two trees that meet merge through the same search.

use crate::message::{CbtMessage, JoinOffer, ParentUpdate};
use crate::neighbours::SUSPECT_TIMEOUT;
use crate::node::{CbtNode, NodeState};
use crate::position::{JoinRefusal, TreePosition};
use crate::search::{ParentCandidate, ParentSearch, SearchAction};
use crate::{parent, succession};
use madake_module::Time;
use madake_transport::{Outbox, PeerAddress};
use madake_world::udp::Address;
use std::net::SocketAddr;
use std::time::Duration;
use tracing::debug;

/// How many silent peers from the address book a search probes, besides its seeds.
const SILENT_PEERS_PROBED: usize = 8;
/// Hysteresis: a node changes its parent only to save a quarter of its delay, and this much more.
const MIN_DELAY_GAIN: Duration = Duration::from_millis(5);
/// How long a node searches for a parent before it founds a tree of its own.
const JOIN_TIMEOUT: Duration = Duration::from_millis(1500);

/// Starts to join the tree of the node at `address`, taking our subtree along, if that node's
/// position shows a greater core claim than ours.
pub(crate) fn merge_if_greater(
    node: &mut CbtNode,
    now: Time,
    address: Address,
    theirs: Option<TreePosition>,
) {
    let Some(theirs) = theirs else { return };
    let is_greater = Some(theirs.core()) > node.position.map(TreePosition::core);
    if !node.is_new() && is_greater && node.may_join(now, theirs) {
        let round_trip = node.links.round_trip(address);
        let search = node.search.get_or_insert_with(|| ParentSearch::new(now, round_trip));
        search.probe(now, address);
    }
}

pub(crate) fn handle_offer(node: &mut CbtNode, now: Time, from: PeerAddress, offer: JoinOffer) {
    node.links.sample_round_trip(now, from.address, offer.echo);
    let rooted_core = |position: Option<TreePosition>| {
        position.filter(|position| position.is_rooted).map(TreePosition::core)
    };
    let their_core = rooted_core(offer.position);
    if their_core.is_some() && their_core == rooted_core(node.advertised_position(now)) {
        node.book.suppress_dials(now, from.address);
    }
    merge_if_greater(node, now, from.address, offer.position);
    if let Some(search) = &mut node.search {
        search.handle_offer(now, from, offer, node.links.round_trip(from.address));
    }
}

/// Attaches to the sender if we are still asking it, and it is still a feasible parent. Otherwise
/// declines with `Quit`.
pub(crate) fn handle_join_ack(
    node: &mut CbtNode,
    now: Time,
    from: PeerAddress,
    update: ParentUpdate,
    out: &mut Outbox,
) {
    let requested = node.search.as_ref().and_then(|search| search.requested(from.address));
    let is_expected =
        requested.is_some_and(|candidate| candidate.offer.incarnation == update.incarnation);
    if is_expected && node.may_join(now, update.position) {
        parent::attach(node, now, from, update, out);
    } else if !node.is_parent(from) {
        node.links.send(now, from.address, &CbtMessage::Quit(None), out);
        handle_join_nack(node, now, from.address, None);
    }
}

pub(crate) fn handle_join_nack(
    node: &mut CbtNode,
    now: Time,
    from: Address,
    refusal: Option<JoinRefusal>,
) {
    if let Some(search) = &mut node.search {
        search.handle_refusal(now, from, refusal);
    }
}

/// Starts a search if one is due, and advances the search under way. Returns the next deadline.
pub(crate) fn poll(node: &mut CbtNode, now: Time, out: &mut Outbox) -> Option<Time> {
    loop {
        let Some(mut search) = node.search.take().or_else(|| start_search_if_due(node, now)) else {
            return match node.state {
                NodeState::Searching { since, .. } => Some(since),
                _ => node.next_optimisation,
            };
        };
        let actions = if search.deadline <= now {
            search.poll(now, |candidate| is_acceptable(node, now, candidate))
        } else {
            Vec::new()
        };
        let mut has_failed = false;
        for action in actions {
            match action {
                SearchAction::Probe(address) => node.send_probe(now, address, out),
                SearchAction::RequestJoin(address, incarnation) => {
                    let filter = node.subtree_filter();
                    let request = CbtMessage::JoinRequest { incarnation, filter };
                    node.links.send(now, address, &request, out);
                }
                SearchAction::GiveUp => has_failed = true,
            }
        }
        if !has_failed {
            return Some(node.search.insert(search).deadline);
        }
        handle_failed_search(node, now, &search, out);
    }
}

/// Whether a search may choose `candidate`: to join it, or to probe its children if it is full.
fn is_acceptable(node: &CbtNode, now: Time, candidate: &ParentCandidate) -> bool {
    // A newcomer's contact may still be joining too, and then holds our request until it has joined.
    let Some(theirs) = candidate.offer.position else { return node.is_new() };
    if !node.may_join(now, theirs) {
        return false;
    }
    let Some(parent) = node.parent() else { return true };
    let is_better = node.position.is_none_or(|ours| {
        theirs.core() > ours.core() || candidate.cost() + MIN_DELAY_GAIN < ours.delay / 4 * 3
    });
    is_better && (parent.id.peer != candidate.peer || candidate.offer.refusal.is_some())
}

fn start_search_if_due(node: &mut CbtNode, now: Time) -> Option<ParentSearch> {
    let (round_trip, addresses) = match node.state {
        NodeState::Searching { since, round_trip } if since <= now => {
            let last_heard = |peer| node.origins.last_heard(peer);
            let mut addresses =
                node.book.unheard_since(now - SUSPECT_TIMEOUT, SILENT_PEERS_PROBED, last_heard);
            addresses.extend(&node.search_seeds);
            (round_trip, addresses)
        }
        // An attached node looks for a better parent from the core downwards.
        _ => {
            node.next_optimisation.take_if(|time| *time <= now)?;
            (node.parent()?.round_trip, vec![node.position?.core_address?])
        }
    };
    let mut search = ParentSearch::new(now, round_trip);
    for address in addresses {
        search.probe(now, address);
    }
    Some(search)
}

/// After a search has found no parent, an orphan succeeds its core, searches again, or founds a
/// tree of its own. A node that has a parent keeps it.
fn handle_failed_search(node: &mut CbtNode, now: Time, search: &ParentSearch, out: &mut Outbox) {
    match node.state {
        NodeState::Attached(_) => return,
        NodeState::Core => return warn_if_refused(node, now, search, out),
        NodeState::Searching { since, .. } => {
            debug!(
                answered = search.candidates().count(),
                unanswered = ?Vec::from_iter(search.unanswered().map(SocketAddr::from)),
                "a search found no parent"
            );
            match succession::successor_claim(node, now, since, search) {
                Some(claim) => {
                    succession::become_core(node, now, claim, "the former core is lost", out);
                }
                None if now < since + JOIN_TIMEOUT => return,
                None => {
                    warn_if_refused(node, now, search, out);
                    succession::withdraw(node, now, "no parent was found in time", out);
                }
            }
        }
    }
    // The node is now the core of another tree, which the nodes that answered should compare with.
    node.book.resume_dials();
    for (address, _) in search.candidates() {
        node.send_probe(now, address, out);
    }
}

/// Tells the user which setting to raise, if acceptable parents refused us because of a limit.
fn warn_if_refused(node: &CbtNode, now: Time, search: &ParentSearch, out: &mut Outbox) {
    let candidates = search.candidates().map(|(_, candidate)| candidate);
    let acceptable = candidates.filter(|candidate| is_acceptable(node, now, candidate));
    if let Some(refusal) = acceptable.filter_map(|candidate| candidate.offer.refusal).max() {
        let why = refusal.warning_clause();
        out.warnings.push(format!(
            "there is no place for you in the session's tree yet, and Madake keeps trying. The participants in reach {why}"
        ));
    }
}
