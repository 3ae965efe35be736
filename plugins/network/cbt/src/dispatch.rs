//! The entry points of a tree node, which pass each packet and timer to the layer that handles it.

use crate::message::CbtMessage;
use crate::node::CbtNode;
use crate::position::{CoreTerm, TreePosition};
use crate::settings::CbtSettings;
use crate::{children, joining, parent, succession};
use madake_module::{Host, Result, Time};
use madake_transport::{
    Outbox, PacketSource, PeerAddress, ReceiveOutcome, RoutedPacket, TransportParams,
    TransportProtocol,
};
use madake_world::transport::{ChannelId, Destination, Role, Route, Status, TreePlace};
use madake_world::{PeerId, udp::Address};
use std::time::Duration;

const DEFAULT_SETTINGS: CbtSettings = CbtSettings::with_children(8);

impl CbtNode {
    /// A node with no contacts is the host, and founds the tree. Any other starts to join after `wait`.
    pub fn new(params: TransportParams, settings: CbtSettings, wait: Duration) -> Self {
        let mut node = Self::detached(&params, settings, wait);
        if params.contacts.is_empty() {
            let reason = "we have no contacts, so we are the host";
            let out = &mut Outbox::default();
            succession::found_tree(&mut node, params.now, CoreTerm::HOST, reason, out);
        }
        node
    }

    /// Handles a packet from the network. A new routed packet is returned instead, for the caller
    /// to [`forward`](Self::forward) and deliver.
    pub fn receive<'a>(
        &mut self,
        now: Time,
        source: Address,
        packet: &'a [u8],
        out: &mut Outbox,
    ) -> ReceiveOutcome<RoutedPacket<'a>> {
        match self.links.receive(now, source, packet, out) {
            ReceiveOutcome::Message(peer, CbtMessage::Data(routed)) => {
                if self.origins.admit(now, source, &routed) {
                    return ReceiveOutcome::Message(peer, routed);
                }
            }
            ReceiveOutcome::Message(peer, message) => {
                self.handle_control(now, PeerAddress { peer, address: source }, message, out);
                self.poll(now, out);
            }
            ReceiveOutcome::Handled => {}
            ReceiveOutcome::Unreadable => return ReceiveOutcome::Unreadable,
        }
        ReceiveOutcome::Handled
    }

    /// Records that a peer is heard by multicast, without the tree. A new node that hears one of
    /// its contacts this way need not join a tree, and founds one of its own.
    pub fn note_heard_on_lan(&mut self, now: Time, peer: PeerAddress, out: &mut Outbox) {
        self.book.note_heard(now, peer);
        if self.is_new() && self.search.is_none() && self.search_seeds.contains(&peer.address) {
            let reason = "a contact is heard by multicast, so we join no other tree";
            succession::found_tree(self, now, CoreTerm::ALONE, reason, out);
        }
        self.deadline = self.deadline.into_iter().chain(self.book.deadline()).min();
    }

    /// Leaves the tree because a border node of higher rank serves our LAN. The subtree is flushed, and
    /// the node goes on as a tree of one.
    pub fn withdraw(&mut self, now: Time, out: &mut Outbox) {
        succession::withdraw(self, now, "we left ours, since another border serves our LAN", out);
    }

    /// Handles any message but `Data`.
    fn handle_control(
        &mut self,
        now: Time,
        from: PeerAddress,
        message: CbtMessage,
        out: &mut Outbox,
    ) {
        self.book.add(now, from);
        match message {
            CbtMessage::Data(_) => {}
            CbtMessage::Probe { sent, position } => {
                children::send_offer(self, now, from, sent, out);
                joining::merge_if_greater(self, now, from.address, position);
            }
            CbtMessage::Offer(offer) => joining::handle_offer(self, now, from, offer),
            CbtMessage::JoinRequest { incarnation, filter } => {
                children::handle_join_request(self, now, from, incarnation, filter, out);
            }
            CbtMessage::JoinAck(update) => joining::handle_join_ack(self, now, from, update, out),
            CbtMessage::JoinNack(refusal) => {
                joining::handle_join_nack(self, now, from.address, refusal);
            }
            CbtMessage::KeepAlive { sent, filter, gossip } => {
                for other in gossip {
                    self.book.add(now, other);
                }
                children::handle_keep_alive(self, now, from, sent, filter, out);
            }
            CbtMessage::Update { echo, update } => {
                parent::handle_update(self, now, from, echo, update, out);
            }
            CbtMessage::Quit(position) => {
                children::remove(self, now, from.address, "it quit");
                joining::merge_if_greater(self, now, from.address, position);
                // If two nodes took over at once, a probe shows the lesser one the tree to rejoin.
                let our_core = self.position.map(TreePosition::core);
                if position.is_some_and(|theirs| Some(theirs.core()) < our_core) {
                    self.send_probe(now, from.address, out);
                }
            }
            CbtMessage::NotYourParent if self.is_parent(from) => {
                parent::lose(self, now, "it has dropped us", out);
            }
            CbtMessage::FlushTree if self.is_parent(from) => {
                succession::handle_flush_tree(self, now, out);
            }
            CbtMessage::NotYourParent | CbtMessage::FlushTree => {}
            CbtMessage::Goodbye => {
                if self.is_parent(from) {
                    parent::lose(self, now, "it said goodbye", out);
                }
                children::remove(self, now, from.address, "it said goodbye");
                self.draining.remove(&from.address);
                self.search_seeds.retain(|seed| *seed != from.address);
                self.book.remove(from.peer);
            }
        }
    }
}

impl TransportProtocol for CbtNode {
    const NAME: &str = "cbt";

    fn open<M: 'static>(params: TransportParams, host: &Host<M>) -> Result<Self> {
        Ok(Self::new(params, DEFAULT_SETTINGS.with_user_overrides(host)?, Duration::ZERO))
    }

    fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool, _: &mut Outbox) {
        if wanted {
            self.channels.insert(channel);
        } else {
            self.channels.remove(&channel);
        }
        self.report_filter_if_changed(now);
    }

    fn send(&mut self, now: Time, to: Destination, datagram: &[u8], out: &mut Outbox) {
        let routed = self.origins.wrap(to, datagram);
        self.forward(now, None, routed, out);
    }

    fn handle_packet(&mut self, now: Time, source: PacketSource, packet: &[u8], out: &mut Outbox) {
        match self.receive(now, source.address, packet, out) {
            ReceiveOutcome::Message(_, routed) => {
                self.forward(now, Some(source.address), routed, out);
                if routed.is_for(self.me, &self.channels) {
                    out.datagrams.push(Route::default(), routed.datagram);
                }
            }
            ReceiveOutcome::Handled => {}
            ReceiveOutcome::Unreadable => out.datagrams.push(Route::default(), packet),
        }
    }

    fn forget(&mut self, now: Time, peer: PeerId) {
        self.book.note_departure(now, peer, self.origins.last_heard(peer));
    }

    fn set_address(&mut self, address: Address) {
        self.links.set_address(address);
    }

    fn note_beat(&mut self, interval: Duration) {
        self.book.set_heartbeat_interval(interval);
    }

    fn note_action(&mut self, now: Time, out: &mut Outbox) {
        self.activity.note_action(now);
        if succession::should_take_over(self, now) {
            self.poll(now, out);
        }
    }

    fn status(&self, now: Time) -> Status {
        let place = self.position.map(|position| TreePlace {
            core: position.core().peer,
            parent: self.parent().map(|parent| parent.id.peer).into(),
            depth: position.depth().into(),
            delay: position.delay.as_secs_f64(),
        });
        let is_active = self.activity.is_active(now);
        Status {
            path: "tree".into(),
            role: Role { is_active, is_forwarder: !self.children.is_empty() },
            place: place.into(),
            neighbours: self.children.values().map(|child| child.peer).collect(),
            ..Status::default()
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if succession::should_take_over(self, now) {
            succession::take_over(self, now, out);
        }
        for address in self.book.poll_dials(now, |peer| self.origins.last_heard(peer)) {
            self.send_probe(now, address, out);
        }
        let deadlines = [
            children::poll(self, now),
            parent::poll(self, now, out),
            joining::poll(self, now, out),
            self.poll_draining(now, out),
            self.book.deadline(),
        ];
        self.deadline = deadlines.into_iter().flatten().min();
    }

    fn leave(&mut self, now: Time, out: &mut Outbox) {
        for address in self.children.keys().copied().chain(self.parent_address()) {
            self.links.send(now, address, &CbtMessage::Goodbye, out);
        }
    }
}
