//! One participant's end of the protocol, with no I/O and no clock.
//!
//! Give the endpoint input with `send` and `handle_datagram`. Then call `poll_datagrams`, and call
//! that again at `poll_deadline`. Received data comes out of `take_messages` and `take_events`.
//!
//! This file holds the state. [`receive`] handles incoming frames and answers NACKs, [`transmit`]
//! sends segments and NACKs, [`membership`] verifies peers and times them out, and [`keys`] changes
//! the session key.

mod keys;
mod membership;
mod receive;
mod transmit;

use crate::drops::DropLog;
use crate::packer::Packer;
use crate::peer_table::{self, PeerTable};
use crate::presence::{Presence, SessionScale};
use crate::send_stream::SendStream;
use crate::wire::{Flow, Frame, Salt, peer_id_of};
use madake_crypto::SessionSecret;
use madake_module::{Result, Time};
use madake_world::channels::{
    ChannelId, Delivery, Envelope, Event, MAX_RELIABLE, MAX_UNRELIABLE, Peer, Traffic,
};
use madake_world::{Batch, PeerId};
use std::collections::BTreeMap;
use std::time::Duration;

/// The received messages of one subscribed channel, until its consumer takes them.
struct Inbox {
    subscribed_at: Time,
    messages: Batch<Envelope>,
}

pub(crate) struct Endpoint {
    me: Peer,
    /// The secret of the session's first key, which seals the access channel.
    first_secret: SessionSecret,
    /// The access channel's messages, each with the salt that its datagram claims.
    access_inbox: Vec<(Salt, Vec<u8>)>,
    peer_table: PeerTable,
    packer: Packer,
    send_streams: BTreeMap<Flow, SendStream>,
    /// For each cell channel whose idle broadcast stream was freed, the next segment number.
    retired_streams: BTreeMap<ChannelId, u64>,
    /// An inbox for each subscribed channel.
    inboxes: BTreeMap<ChannelId, Inbox>,
    events: Vec<Event>,
    /// Whether a datagram has come, since this was last taken, on a channel that is not for objects.
    has_other_traffic: bool,
    presence: Presence,
    /// Whether the goodbye is queued, after which segments are sent without pacing.
    is_leaving: bool,
    /// The latest other protocol version seen in an authentic datagram.
    other_version: Option<u8>,
    /// No timer is due before this time, so a busy turn need not look at every peer and stream.
    deadline: Time,
    random: fastrand::Rng,
    traffic: Traffic,
    drop_log: DropLog,
    /// A reused buffer for decrypting a datagram.
    scratch: Vec<u8>,
}

impl Endpoint {
    /// `secret` is that of the session's first key. `salt` must be new: this run's peer id and key derive
    /// from it.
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
            first_secret: secret.clone(),
            access_inbox: Vec::new(),
            packer: Packer::new(salt, &secret),
            peer_table: PeerTable::new(secret, scale.has_cells),
            retired_streams: BTreeMap::new(),
            send_streams: BTreeMap::new(),
            inboxes: BTreeMap::new(),
            events: Vec::new(),
            has_other_traffic: false,
            presence: Presence::new(now, scale),
            is_leaving: false,
            other_version: None,
            deadline: now,
            random: fastrand::Rng::with_seed(id.0),
            traffic: Traffic::default(),
            drop_log: DropLog::default(),
            scratch: Vec::new(),
        }
    }

    pub(crate) fn me(&self) -> &Peer {
        &self.me
    }

    pub(crate) fn peers(&self) -> impl Iterator<Item = Peer> {
        self.peer_table.active_peers().map(|remote| remote.peer.clone())
    }

    pub(crate) fn is_large(&self) -> bool {
        self.presence.is_large()
    }

    /// The time between our heartbeats, which grows in a crowd.
    pub(crate) fn heartbeat_interval(&self) -> Duration {
        self.presence.heartbeat_interval()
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
            for remote in self.peer_table.all_mut() {
                remote.streams.remove(&Flow::broadcast(channel));
                remote.streams_started_early = remote.streams_started_early.with(channel);
            }
        }
    }

    /// Queues a message, and fails only if it is too long. A reliable message to an unverified peer
    /// is discarded, and that peer sees a gap if it returns.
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
                *receiver.suspended_streams.entry(flow).or_default() += 1;
                return Ok(());
            }
        }
        let is_large = self.is_large();
        let stream = self.send_streams.entry(flow).or_insert_with(|| match (channel.cell(), to) {
            (Some(_), None) => {
                SendStream::in_cell(now, self.retired_streams.remove(&channel).unwrap_or(0))
            }
            (None, None) if is_large => SendStream::in_crowd(now),
            _ => SendStream::default(),
        });
        stream.push(now, message);
        Ok(())
    }

    /// The bytes of our reliable unicast stream to `peer` that it has not acknowledged.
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

    /// The participants that were evicted from the peer table. With cells, some of them were heard
    /// but never became peers, so no `PeerLeft` has named them.
    pub(crate) fn take_evicted(&mut self) -> Vec<PeerId> {
        std::mem::take(&mut self.peer_table.evicted)
    }

    pub(crate) fn take_has_other_traffic(&mut self) -> bool {
        std::mem::take(&mut self.has_other_traffic)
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
