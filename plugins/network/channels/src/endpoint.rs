//! One participant's end of the protocol, with no I/O and no clock.
//!
//! Give it input with `send` and `handle_datagram`. Then call `poll_datagrams`, and call it again
//! at `poll_deadline`. What has come is in `take_messages` and `take_events`.

mod membership;
mod receive;
mod transmit;

use crate::packer::Packer;
use crate::peer_table::{self, PeerTable};
use crate::seal::SessionSecret;
use crate::send_stream::SendStream;
use crate::wire::{Flow, Frame, Salt, peer_id_of};
use madake_module::{Result, Time};
use madake_world::channels::{
    ChannelId, Delivery, Envelope, Event, MAX_RELIABLE, MAX_UNRELIABLE, Peer, Traffic,
};
use madake_world::{Batch, PeerId};
use membership::Presence;
use std::collections::BTreeMap;
use std::time::Duration;

/// How large a session is, or is to count as.
#[derive(Clone, Copy)]
pub(crate) struct SessionScale {
    pub(crate) has_cells: bool,
    /// Above so many, the participants are a crowd.
    pub(crate) crowd: usize,
}

impl Default for SessionScale {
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
    peer_table: PeerTable,
    packer: Packer,
    send_streams: BTreeMap<Flow, SendStream>,
    /// How far our streams had come in the cells where they have been idle for long.
    retired_streams: BTreeMap<ChannelId, u64>,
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
    pub(crate) fn new(
        secret: SessionSecret,
        salt: Salt,
        name: &str,
        scale: SessionScale,
        now: Time,
    ) -> Self {
        let id = peer_id_of(salt);
        Self {
            me: Peer { id, name: peer_table::truncate_name(name).into() },
            packer: Packer::new(salt, secret.sender_key(salt)),
            peer_table: PeerTable::new(secret, scale.has_cells),
            retired_streams: BTreeMap::new(),
            send_streams: BTreeMap::new(),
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
        self.peer_table.active_peers().map(|sender| sender.peer.clone())
    }

    pub(crate) fn is_large(&self) -> bool {
        self.presence.is_large()
    }

    /// Between two of our beats.
    pub(crate) fn heartbeat_interval(&self) -> Duration {
        self.presence.interval()
    }

    fn is_subscribed(&self, channel: ChannelId) -> bool {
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
            for sender in self.peer_table.all_mut() {
                sender.streams.remove(&Flow::broadcast(channel));
                sender.streams_started_early = sender.streams_started_early.with(channel);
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
        let flow = Flow { channel, to };
        if let Delivery::Unreliable | Delivery::UnreliableTo(_) = delivery {
            self.packer.push(flow, now, Frame::Message(message));
            return Ok(());
        }
        self.deadline = now;
        if let Some(peer) = to {
            let Some(receiver) = self.peer_table.get_mut(peer) else { return Ok(()) };
            if !receiver.liveness.is_verified() {
                let stream = receiver.abandoned.entry(flow).or_default();
                stream.push(now, message);
                stream.abandon();
                return Ok(());
            }
        }
        let stream = self.send_streams.entry(flow).or_insert_with(|| match (channel.cell(), to) {
            (Some(_), None) => {
                SendStream::in_cell(now, self.retired_streams.remove(&channel).unwrap_or(0))
            }
            _ => SendStream::default(),
        });
        stream.push(now, message);
        Ok(())
    }

    pub(crate) fn backlog(&self, channel: ChannelId, peer: PeerId) -> usize {
        self.send_streams
            .get(&Flow { channel, to: Some(peer) })
            .map_or(0, SendStream::history_bytes)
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
    pub(crate) fn take_evicted(&mut self) -> Vec<PeerId> {
        std::mem::take(&mut self.peer_table.evicted)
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
