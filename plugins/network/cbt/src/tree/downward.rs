//! Taking children, keeping them, and letting them go.

use super::{CbtNode, NodeState, SILENCE};
use crate::message::{CbtMessage, Incarnation, Offer, ParentUpdate};
use crate::position::{JoinRefusal, TreePosition};
use madake_module::Time;
use madake_transport::{ChannelFilter, Outbox, PeerAddress};
use madake_world::{PeerId, udp::Address};

/// How many children an offer names, and how many children and others a newcomer is told of.
const MAX_NAMED: usize = 24;
const TOLD_AT_FIRST: usize = 8;

pub(super) struct Child {
    pub(super) peer: PeerId,
    pub(super) wants: ChannelFilter,
    expires: Time,
}

impl CbtNode {
    pub(super) fn make_offer(
        &mut self,
        now: Time,
        to: PeerAddress,
        answers: Time,
        out: &mut Outbox,
    ) {
        let refusal = self.refusal_of(to.peer);
        let named = if refusal == Some(JoinRefusal::Full) { MAX_NAMED } else { 0 };
        let (position, children) = (self.position(now), self.some_children(now, named));
        let offer = Offer { answers, incarnation: self.incarnation, position, refusal, children };
        self.links.send(now, to.address, &CbtMessage::Offer(offer), out);
    }

    pub(super) fn handle_join_request(
        &mut self,
        now: Time,
        from: PeerAddress,
        incarnation: Incarnation,
        wants: ChannelFilter,
        out: &mut Outbox,
    ) {
        let child = Child { peer: from.peer, wants, expires: self.expiry(now, from.address) };
        if incarnation != self.incarnation || self.is_parent(from) {
            self.links.send(now, from.address, &CbtMessage::JoinNack(None), out);
        } else if self.position.is_some() {
            self.admit(now, from.address, child, out);
        } else {
            self.waiting.insert(from.address, child);
            // Its request is a reason to send ours.
            if let NodeState::Searching { since, .. } = &mut self.state {
                *since = now.min(*since);
            }
        }
    }

    pub(super) fn handle_keep_alive(
        &mut self,
        now: Time,
        from: PeerAddress,
        sent: Time,
        wants: ChannelFilter,
        out: &mut Outbox,
    ) {
        let expires = self.expiry(now, from.address);
        let Some(child) = self.children.get_mut(&from.address).filter(|it| it.peer == from.peer)
        else {
            return self.links.send(now, from.address, &CbtMessage::NotYourParent, out);
        };
        child.expires = expires;
        if child.wants != wants {
            child.wants = wants;
            self.report_wants(now);
        }
        if let Some(update) = self.update(now, 1) {
            self.links.send(
                now,
                from.address,
                &CbtMessage::ParentUpdate { answers: Some(sent), update },
                out,
            );
        }
    }

    /// Moves to a position whose label is no less than the present one, and lets the branch follow.
    pub(super) fn move_to(&mut self, now: Time, position: TreePosition, out: &mut Outbox) {
        let outline = |it: TreePosition| (it.core(), it.depth(), it.is_rooted);
        let is_news = self.position.replace(position).map(outline) != Some(outline(position));
        if position.exceeded_limit().is_some() {
            self.flush_children(now, out);
        } else if is_news {
            self.tell_children(now, out);
        }
        for (address, child) in std::mem::take(&mut self.waiting) {
            self.admit(now, address, child, out);
        }
    }

    pub(super) fn tell_children(&mut self, now: Time, out: &mut Outbox) {
        if let Some(update) = self.update(now, 0) {
            let message = CbtMessage::ParentUpdate { answers: None, update };
            self.children.keys().for_each(|child| self.links.send(now, *child, &message, out));
        }
    }

    pub(super) fn flush_children(&mut self, now: Time, out: &mut Outbox) {
        for (address, child) in std::mem::take(&mut self.children) {
            self.links.send(now, address, &CbtMessage::FlushTree, out);
            self.linger(now, address, child.wants, None);
        }
    }

    pub(super) fn drop_child(&mut self, now: Time, address: Address) {
        self.waiting.remove(&address);
        if let Some(child) = self.children.remove(&address) {
            self.linger(now, address, child.wants, None);
            self.report_wants(now);
        }
    }

    pub(super) fn poll_children(&mut self, now: Time) -> Option<Time> {
        self.waiting.retain(|_, child| now < child.expires);
        let silent = self.children.iter().filter(|(_, child)| child.expires <= now);
        let silent: Vec<_> = silent.map(|(address, _)| *address).collect();
        silent.into_iter().for_each(|address| self.drop_child(now, address));
        self.children.values().map(|child| child.expires).min()
    }

    fn admit(&mut self, now: Time, address: Address, child: Child, out: &mut Outbox) {
        let answer = match (self.refusal_of(child.peer), self.update(now, TOLD_AT_FIRST)) {
            (None, Some(update)) => {
                // Its NAT may have given it another address.
                self.children.retain(|_, known| known.peer != child.peer);
                self.children.insert(address, child);
                self.draining.remove(&address);
                self.report_wants(now);
                CbtMessage::JoinAck(update)
            }
            (refusal, _) => CbtMessage::JoinNack(refusal),
        };
        self.links.send(now, address, &answer, out);
    }

    fn refusal_of(&self, peer: PeerId) -> Option<JoinRefusal> {
        let others = self.children.values().filter(|child| child.peer != peer);
        let is_full = others.count() >= self.settings.children;
        self.position
            .and_then(TreePosition::exceeded_limit)
            .or(is_full.then_some(JoinRefusal::Full))
    }

    /// With our parent, and so many of our children and of the others that we know.
    fn update(&mut self, now: Time, count: usize) -> Option<ParentUpdate> {
        let mut gossip = self.book.sample(now, count);
        gossip.extend(self.some_children(now, count));
        gossip.extend(self.parent().map(|parent| parent.contact));
        Some(ParentUpdate { incarnation: self.incarnation, position: self.position(now)?, gossip })
    }

    /// Each time from another one on, so that all are named in the end.
    fn some_children(&self, now: Time, count: usize) -> Vec<PeerAddress> {
        let first = now.since(self.started).as_micros() as usize % self.children.len().max(1);
        let children =
            self.children.iter().cycle().skip(first).take(count.min(self.children.len()));
        children
            .map(|(address, child)| PeerAddress { peer: child.peer, address: *address })
            .collect()
    }

    fn expiry(&self, now: Time, child: Address) -> Time {
        now + SILENCE + self.links.round_trip(child) * 2
    }
}
