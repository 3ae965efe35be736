//! One participant's end of the protocol, with no I/O and no clock.
//!
//! Give it input with `send` and `handle_datagram`. Then call `poll_datagrams`, and call it again
//! at `poll_deadline`. What has come is in `take_messages` and `take_events`.

mod presence;
mod receive;
mod transmit;

use crate::outgoing::Outgoing;
use crate::packer::Packer;
use crate::roster::{self, Roster};
use crate::seal::Secret;
use crate::wire::{Frame, Lane, Salt, peer_of};
use madake_module::{Result, Time};
use madake_world::channels::{
    ChannelId, Delivery, Envelope, Event, MAX_RELIABLE, MAX_UNRELIABLE, Peer, Traffic,
};
use madake_world::{Batch, PeerId};
use presence::Presence;
use std::collections::BTreeMap;
use std::time::Duration;

/// How large a session is, or is to count as.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    pub(crate) has_cells: bool,
    /// Above so many, the participants are a crowd.
    pub(crate) crowd: usize,
}

impl Default for Scale {
    fn default() -> Self {
        Self { has_cells: false, crowd: 50 }
    }
}

struct Inbox {
    subscribed_at: Time,
    messages: Batch<Envelope>,
}

pub(crate) struct Endpoint {
    me: Peer,
    roster: Roster,
    packer: Packer,
    outgoing: BTreeMap<Lane, Outgoing>,
    /// How far our streams had come in the cells where they have been idle for long.
    retired: BTreeMap<ChannelId, u64>,
    /// One for each channel that is subscribed to.
    inboxes: BTreeMap<ChannelId, Inbox>,
    events: Vec<Event>,
    presence: Presence,
    is_leaving: bool,
    /// The last other format that a holder of the link was heard to use.
    other_version: Option<u8>,
    /// No timer is due before this, so a busy turn need not look at every peer and stream.
    deadline: Time,
    random: fastrand::Rng,
    traffic: Traffic,
    scratch: Vec<u8>,
}

impl Endpoint {
    /// `salt` must be random: the run's id and key derive from it.
    pub(crate) fn new(secret: Secret, salt: Salt, name: &str, scale: Scale, now: Time) -> Self {
        let id = peer_of(salt);
        Self {
            me: Peer { id, name: roster::shorten(name).into() },
            packer: Packer::new(salt, secret.sender_key(salt)),
            roster: Roster::new(secret, scale.has_cells),
            retired: BTreeMap::new(),
            outgoing: BTreeMap::new(),
            inboxes: BTreeMap::new(),
            events: Vec::new(),
            presence: Presence::new(now, scale.has_cells, scale.crowd),
            is_leaving: false,
            other_version: None,
            deadline: now,
            random: fastrand::Rng::with_seed(id.0),
            traffic: Traffic::default(),
            scratch: Vec::new(),
        }
    }

    pub(crate) fn me(&self) -> &Peer {
        &self.me
    }

    pub(crate) fn peers(&self) -> impl Iterator<Item = Peer> {
        self.roster.staying().map(|sender| sender.peer.clone())
    }

    pub(crate) fn is_large(&self) -> bool {
        self.presence.is_large()
    }

    /// Between two of our beats.
    pub(crate) fn beat_interval(&self) -> Duration {
        self.presence.interval()
    }

    fn takes(&self, channel: ChannelId) -> bool {
        channel == ChannelId::PRESENCE || self.inboxes.contains_key(&channel)
    }

    pub(crate) fn traffic(&self) -> Traffic {
        self.traffic
    }

    pub(crate) fn subscribe(&mut self, now: Time, channel: ChannelId, wanted: bool) {
        self.presence.note_subscription(channel, wanted);
        if wanted {
            let empty = Inbox { subscribed_at: now, messages: Batch::default() };
            self.inboxes.entry(channel).or_insert(empty);
        } else {
            self.inboxes.remove(&channel);
            for sender in self.roster.all_mut() {
                sender.streams.remove(&Lane::to_all(channel));
                sender.begun_early = sender.begun_early.with(channel);
            }
        }
    }

    pub(crate) fn send(
        &mut self,
        now: Time,
        channel: ChannelId,
        delivery: Delivery,
        message: &[u8],
    ) -> Result<()> {
        let (to, limit) = match delivery {
            Delivery::Unreliable => (None, MAX_UNRELIABLE),
            Delivery::UnreliableTo(peer) => (Some(peer), MAX_UNRELIABLE),
            Delivery::Reliable => (None, MAX_RELIABLE),
            Delivery::ReliableTo(peer) => (Some(peer), MAX_RELIABLE),
        };
        if message.len() > limit {
            return Err(format!("a message of {} bytes is over {limit}", message.len()).into());
        }
        let lane = Lane { channel, to };
        if let Delivery::Unreliable | Delivery::UnreliableTo(_) = delivery {
            self.packer.push(lane, now, Frame::Message(message));
            return Ok(());
        }
        self.deadline = now;
        if let Some(peer) = to {
            let Some(receiver) = self.roster.get_mut(peer) else { return Ok(()) };
            if !receiver.liveness.is_believed() {
                let stream = receiver.abandoned.entry(lane).or_default();
                stream.push(now, message);
                stream.abandon();
                return Ok(());
            }
        }
        let stream = self.outgoing.entry(lane).or_insert_with(|| match (channel.cell(), to) {
            (Some(_), None) => Outgoing::in_cell(now, self.retired.remove(&channel).unwrap_or(0)),
            _ => Outgoing::default(),
        });
        stream.push(now, message);
        Ok(())
    }

    pub(crate) fn backlog(&self, channel: ChannelId, peer: PeerId) -> usize {
        self.outgoing.get(&Lane { channel, to: Some(peer) }).map_or(0, Outgoing::history_bytes)
    }

    pub(crate) fn other_version(&self) -> Option<u8> {
        self.other_version
    }

    pub(crate) fn poll_deadline(&self) -> Time {
        self.deadline
    }

    pub(crate) fn take_messages(&mut self, channel: ChannelId, into: &mut Batch<Envelope>) {
        if let Some(inbox) = self.inboxes.get_mut(&channel) {
            into.append(&mut inbox.messages);
        }
    }

    /// Those of whom nothing is known any more. Among cells, some were heard but never were peers.
    pub(crate) fn take_forgotten(&mut self) -> Vec<PeerId> {
        std::mem::take(&mut self.roster.forgotten)
    }

    pub(crate) fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        let gaps = self.events.iter().filter(|event| matches!(event, Event::Gap(..)));
        self.traffic.gaps += gaps.count() as u64;
        std::mem::take(&mut self.events)
    }
}
