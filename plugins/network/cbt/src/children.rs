//! The parent's side of a tree edge: making offers, admitting children, updating and dropping them.

use crate::message::{CbtMessage, Incarnation, JoinOffer, ParentUpdate};
use crate::neighbours::{Child, NEIGHBOUR_TIMEOUT};
use crate::node::{CbtNode, NodeState};
use crate::position::{JoinRefusal, TreePosition};
use madake_module::Time;
use madake_transport::{ChannelFilter, Outbox, PeerAddress};
use madake_world::{PeerId, udp::Address};
use std::net::SocketAddr;
use tracing::debug;

/// The most children that a full node names in an offer.
const MAX_CHILDREN_IN_OFFER: usize = 24;
/// A `JoinAck` gossips up to this many address book entries, and as many children.
const GOSSIP_IN_JOIN_ACK: usize = 8;

/// Answers the probe that the node `to` sent at the time `echo`.
pub(crate) fn send_offer(
    node: &mut CbtNode,
    now: Time,
    to: PeerAddress,
    echo: Time,
    out: &mut Outbox,
) {
    let refusal = refusal_for(node, to.peer);
    let named = if refusal == Some(JoinRefusal::Full) { MAX_CHILDREN_IN_OFFER } else { 0 };
    let offer = JoinOffer {
        echo,
        incarnation: node.incarnation,
        position: node.advertised_position(now),
        refusal,
        children: sample(node, now, named),
    };
    node.links.send(now, to.address, &CbtMessage::Offer(offer), out);
}

pub(crate) fn handle_join_request(
    node: &mut CbtNode,
    now: Time,
    from: PeerAddress,
    incarnation: Incarnation,
    filter: ChannelFilter,
    out: &mut Outbox,
) {
    let child = Child { peer: from.peer, filter, expiry: child_expiry(node, now, from.address) };
    if incarnation != node.incarnation || node.is_parent(from) {
        node.links.send(now, from.address, &CbtMessage::JoinNack(None), out);
    } else if node.position.is_some() {
        answer_join(node, now, from.address, child, out);
    } else {
        node.pending_children.insert(from.address, child);
        // A node that is waiting to start its own search starts now, since a child depends on it.
        if let NodeState::Searching { since, .. } = &mut node.state {
            *since = now.min(*since);
        }
    }
}

pub(crate) fn handle_keep_alive(
    node: &mut CbtNode,
    now: Time,
    from: PeerAddress,
    sent: Time,
    filter: ChannelFilter,
    out: &mut Outbox,
) {
    let expiry = child_expiry(node, now, from.address);
    let child = node.children.get_mut(&from.address).filter(|child| child.peer == from.peer);
    let Some(child) = child else {
        node.links.send(now, from.address, &CbtMessage::NotYourParent, out);
        return;
    };
    child.expiry = expiry;
    if child.filter != filter {
        child.filter = filter;
        node.report_filter_if_changed(now);
    }
    if let Some(update) = make_update(node, now, 1) {
        node.links.send(now, from.address, &CbtMessage::Update { echo: Some(sent), update }, out);
    }
}

/// Moves the node to `position`, whose label must be no less than the present one. The subtree
/// follows, or is flushed if the position is past the tree's limits.
pub(crate) fn move_subtree(
    node: &mut CbtNode,
    now: Time,
    position: TreePosition,
    out: &mut Outbox,
) {
    let old = node.position.replace(position);
    let needs_update = old.is_none_or(|old| {
        old.core() != position.core()
            || old.depth() != position.depth()
            || old.is_rooted != position.is_rooted
    });
    if position.exceeded_limit().is_some() {
        flush(node, now, "we are past the tree's limit of depth or delay", out);
    } else if needs_update {
        send_triggered_update(node, now, out);
    }
    for (address, child) in std::mem::take(&mut node.pending_children) {
        answer_join(node, now, address, child, out);
    }
}

/// Tells every child of a change in our position, without waiting for its next keep-alive.
pub(crate) fn send_triggered_update(node: &mut CbtNode, now: Time, out: &mut Outbox) {
    let Some(update) = make_update(node, now, 0) else { return };
    let message = CbtMessage::Update { echo: None, update };
    for address in node.children.keys() {
        node.links.send(now, *address, &message, out);
    }
}

/// Drops every child with `FlushTree`. `reason` is for the log.
pub(crate) fn flush(node: &mut CbtNode, now: Time, reason: &str, out: &mut Outbox) {
    for (address, child) in std::mem::take(&mut node.children) {
        debug!(peer = %child.peer, "flushed a child: {reason}");
        node.links.send(now, address, &CbtMessage::FlushTree, out);
        node.drain_edge(now, address, child.filter, None);
    }
}

/// Drops the child or the pending join request at `address`, if any. `reason` is for the log.
pub(crate) fn remove(node: &mut CbtNode, now: Time, address: Address, reason: &str) {
    node.pending_children.remove(&address);
    if let Some(child) = node.children.remove(&address) {
        debug!(peer = %child.peer, "dropped a child: {reason}");
        node.drain_edge(now, address, child.filter, None);
        node.report_filter_if_changed(now);
    }
}

/// Drops the children that have timed out. Returns when the next one would.
pub(crate) fn poll(node: &mut CbtNode, now: Time) -> Option<Time> {
    node.pending_children.retain(|_, child| now < child.expiry);
    let expired = node.children.iter().filter(|(_, child)| child.expiry <= now);
    let expired: Vec<_> = expired.map(|(address, _)| *address).collect();
    for address in expired {
        remove(node, now, address, "it timed out");
    }
    node.children.values().map(|child| child.expiry).min()
}

/// Admits `child` with a `JoinAck`, or refuses it with a `JoinNack`.
fn answer_join(node: &mut CbtNode, now: Time, address: Address, child: Child, out: &mut Outbox) {
    let peer = child.peer;
    let answer = match (refusal_for(node, peer), make_update(node, now, GOSSIP_IN_JOIN_ACK)) {
        (None, Some(update)) => {
            debug!(%peer, address = %SocketAddr::from(address), "accepted a child");
            // The peer may be a child already, at an address that its NAT has since changed.
            node.children.retain(|_, known| known.peer != peer);
            node.children.insert(address, child);
            node.draining.remove(&address);
            node.report_filter_if_changed(now);
            CbtMessage::JoinAck(update)
        }
        (refusal, _) => {
            debug!(%peer, ?refusal, "refused a child");
            CbtMessage::JoinNack(refusal)
        }
    };
    node.links.send(now, address, &answer, out);
}

/// Why `peer` cannot be our child, or `None` if it can.
fn refusal_for(node: &CbtNode, peer: PeerId) -> Option<JoinRefusal> {
    let other_children = node.children.values().filter(|child| child.peer != peer);
    let is_full = other_children.count() >= node.settings.max_children;
    node.position.and_then(TreePosition::exceeded_limit).or(is_full.then_some(JoinRefusal::Full))
}

/// An update for our children, or `None` if we have no position. Its gossip is our parent, and up
/// to `gossip_count` each of address book entries and of children.
fn make_update(node: &mut CbtNode, now: Time, gossip_count: usize) -> Option<ParentUpdate> {
    let mut gossip = node.book.sample(now, gossip_count);
    gossip.extend(sample(node, now, gossip_count));
    gossip.extend(node.parent().map(|parent| parent.id));
    let position = node.advertised_position(now)?;
    Some(ParentUpdate { incarnation: node.incarnation, position, gossip })
}

/// Up to `count` children. The first one varies with the time, so that all get named eventually.
fn sample(node: &CbtNode, now: Time, count: usize) -> Vec<PeerAddress> {
    let first = now.since(node.started).as_micros() as usize % node.children.len().max(1);
    let children = node.children.iter().cycle().skip(first).take(count.min(node.children.len()));
    children.map(|(&address, child)| PeerAddress { peer: child.peer, address }).collect()
}

/// When the child at `address` times out, if it is heard now and never again.
fn child_expiry(node: &CbtNode, now: Time, address: Address) -> Time {
    now + NEIGHBOUR_TIMEOUT + node.links.round_trip(address) * 2
}
