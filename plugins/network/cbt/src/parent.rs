//! The child's side of a tree edge: attaching to a parent, keep-alives, and leaving or losing it.

use crate::children;
use crate::message::{CbtMessage, ParentUpdate};
use crate::neighbours::{Parent, SUSPECT_TIMEOUT};
use crate::node::{CbtNode, NodeState};
use madake_module::Time;
use madake_transport::{ChannelFilter, Outbox, PeerAddress};
use madake_world::udp::Address;
use std::net::SocketAddr;
use std::time::Duration;
use tracing::debug;

/// Makes `id`, which has sent `update` in a `JoinAck`, our parent in place of any other.
pub(crate) fn attach(
    node: &mut CbtNode,
    now: Time,
    id: PeerAddress,
    update: ParentUpdate,
    out: &mut Outbox,
) {
    debug!(
        peer = %id.peer,
        address = %SocketAddr::from(id.address),
        core = %update.position.core().peer,
        parent_depth = update.position.depth(),
        "joined the tree under a parent"
    );
    quit(node, now);
    node.children.remove(&id.address);
    node.draining.remove(&id.address);
    let mut parent = Parent {
        id,
        incarnation: update.incarnation,
        label: update.position.label,
        round_trip: node.links.round_trip(id.address),
        last_answer: now,
        last_keep_alive: now,
        reported_filter: node.subtree_filter(),
    };
    parent.hasten_keep_alive(now);
    node.state = NodeState::Attached(parent);
    apply_update(node, now, id.address, update, out);
    node.search = None;
    node.next_optimisation = None;
}

pub(crate) fn handle_update(
    node: &mut CbtNode,
    now: Time,
    from: PeerAddress,
    echo: Option<Time>,
    update: ParentUpdate,
    out: &mut Outbox,
) {
    let NodeState::Attached(parent) = &mut node.state else { return };
    if parent.id != from || parent.incarnation != update.incarnation {
        return;
    }
    if let Some(sent) = echo {
        node.links.sample_round_trip(now, from.address, sent);
        parent.last_answer = now;
        parent.round_trip = node.links.round_trip(from.address);
    }
    if update.position.core() > parent.label.core {
        debug!(core = %update.position.core().peer, "the tree has a new core");
        // A new core may offer a shorter path. The searches are staggered: by depth, so that
        // ancestors move first, and by peer id, so that siblings do not all move at once.
        let jitter = Duration::from_millis(node.me.0 % 1000);
        let stagger = jitter + SUSPECT_TIMEOUT * update.position.depth().into();
        node.next_optimisation = Some(now + SUSPECT_TIMEOUT + stagger);
    }
    if update.position.label >= parent.label {
        parent.label = update.position.label;
        apply_update(node, now, from.address, update, out);
    }
}

/// Starts to drain the edge to our parent, if we have one, and to send it `Quit`. The caller must
/// then set the node's state.
pub(crate) fn quit(node: &mut CbtNode, now: Time) {
    if let Some(address) = node.parent_address() {
        node.drain_edge(now, address, ChannelFilter::All, Some(now));
        node.add_search_seed(address);
    }
}

/// Makes the node an orphan, which searches for a new parent. Its subtree stays attached, and is
/// told only that it has no path to the core, so that no joiner chooses it. `reason` is for the log.
pub(crate) fn lose(node: &mut CbtNode, now: Time, reason: &str, out: &mut Outbox) {
    let Some(&Parent { id, round_trip, .. }) = node.parent() else { return };
    debug!(peer = %id.peer, "lost the parent: {reason}");
    node.drain_edge(now, id.address, ChannelFilter::All, None);
    node.add_search_seed(id.address);
    if let Some(core_address) = node.position.and_then(|position| position.core_address) {
        node.add_search_seed(core_address);
    }
    node.state = NodeState::Searching { since: now, round_trip };
    node.search = None;
    children::send_triggered_update(node, now, out);
}

/// Times the parent out, or sends it a keep-alive if one is due. Returns the next deadline.
pub(crate) fn poll(node: &mut CbtNode, now: Time, out: &mut Outbox) -> Option<Time> {
    if node.parent()?.expiry() <= now {
        lose(node, now, "it timed out", out);
    }
    if node.parent()?.next_keep_alive() <= now {
        let filter = node.subtree_filter();
        let gossip = node.book.sample(now, 1);
        let NodeState::Attached(parent) = &mut node.state else { return None };
        parent.last_keep_alive = now;
        parent.reported_filter = filter.clone();
        let keep_alive = CbtMessage::KeepAlive { sent: now, filter, gossip };
        node.links.send(now, parent.id.address, &keep_alive, out);
    }
    node.parent().map(|parent| parent.next_keep_alive().min(parent.expiry()))
}

/// Records the parent's gossip, and moves the node to the position below the parent's.
fn apply_update(
    node: &mut CbtNode,
    now: Time,
    parent_address: Address,
    update: ParentUpdate,
    out: &mut Outbox,
) {
    for other in update.gossip {
        if other.peer != node.me {
            node.book.add(now, other);
            node.add_search_seed(other.address);
        }
    }
    let round_trip = node.links.round_trip(parent_address);
    let position = update.position.child_position(parent_address, round_trip);
    children::move_subtree(node, now, position, out);
}
