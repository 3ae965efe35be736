//! From a datagram to messages and events.

use super::Endpoint;
use crate::incoming::{Arrival, Incoming};
use crate::roster::Sender;
use crate::wire::{self, Frame, Header, Lane, VERSION, peer_of};
use madake_module::Time;
use madake_world::channels::{Envelope, Event};
use madake_world::{PeerId, transport::MAX_DATAGRAM};

/// What a consumer may leave unread before unreliable messages are dropped.
const MAX_UNREAD: usize = 16 << 20;

impl Endpoint {
    /// Returns the sender, if the datagram is fresh and authentic and its sender is believed.
    pub(crate) fn handle_datagram(&mut self, now: Time, datagram: &[u8]) -> Option<PeerId> {
        let header = postcard::take_from_bytes::<Header>(datagram).ok();
        let Some((header, sealed)) = header
            .filter(|(header, _)| header.version == VERSION && datagram.len() <= MAX_DATAGRAM)
        else {
            self.traffic.datagrams_dropped += 1;
            return None;
        };
        let Lane { channel, to } = header.lane;
        let is_wanted = header.lane == Lane::PRESENCE || self.inboxes.contains_key(&channel);
        if !is_wanted || to.is_some_and(|to| to != self.me.id) || peer_of(header.salt) == self.me.id
        {
            return None;
        }

        let mut scratch = std::mem::take(&mut self.scratch);
        sealed.clone_into(&mut scratch);
        let clear = &datagram[..datagram.len() - sealed.len()];
        let sender = match self.roster.open(now, &header, clear, &mut scratch) {
            Some((from, frames)) => {
                self.traffic.datagrams_received += 1;
                self.traffic.bytes_received += datagram.len() as u64;
                self.handle_frames(now, from, &header, frames).then_some(from)
            }
            None => {
                self.traffic.datagrams_dropped += 1;
                None
            }
        };
        self.scratch = scratch;
        sender
    }

    /// Returns whether the sender is believed.
    fn handle_frames(&mut self, now: Time, from: PeerId, header: &Header, frames: &[u8]) -> bool {
        if !self.handle_presence(now, from, header, frames) {
            return false;
        }
        let (lane, mut stamp) = (header.lane, Time::default());
        for frame in wire::frames(frames) {
            match frame {
                Frame::Stamp(time) => {
                    stamp = time;
                    self.roster.get_mut(from).into_iter().for_each(|s| s.clock.observe(time, now));
                }
                Frame::Message(bytes) => self.handle_message(from, lane, stamp, bytes),
                Frame::Segment(segment) => {
                    self.with_stream(now, from, lane, segment.number, |stream, mut deliver| {
                        stream.handle_segment(stamp, segment, &mut deliver);
                    });
                }
                Frame::Status { oldest, end } => self.handle_status(now, from, lane, oldest, end),
                Frame::Missing { source, first, count } if source == self.me.id => {
                    if let Some(stream) = self.outgoing.get_mut(&lane.back_to(from)) {
                        stream.handle_missing(now, first, count);
                        self.deadline = now;
                    }
                }
                Frame::Missing { source, first, count } => {
                    let stream = self.roster.get_mut(source).and_then(|s| s.streams.get_mut(&lane));
                    stream.into_iter().for_each(|s| s.overhear_request(now, first, count));
                }
                Frame::Received { end } if lane.to.is_some() => {
                    let stream = self.outgoing.get_mut(&lane.back_to(from));
                    stream.into_iter().for_each(|stream| stream.handle_received(end));
                }
                _ => {}
            }
        }
        true
    }

    /// The frames that are heard from anyone. Returns whether the sender is believed.
    fn handle_presence(&mut self, now: Time, from: PeerId, header: &Header, frames: &[u8]) -> bool {
        let Some(sender) = self.roster.get_mut(from) else { return false };
        let mut has_joined = sender.come_back();
        for frame in wire::frames(if header.lane == Lane::PRESENCE { frames } else { &[] }) {
            match frame {
                Frame::Challenge { to, nonce } if to == self.me.id => {
                    let answer = Frame::Answer { to: from, nonce, name: &self.me.name };
                    self.packer.push(Lane::PRESENCE, now, Some(answer));
                }
                Frame::Answer { to, nonce, name } if to == self.me.id => {
                    has_joined |= sender.handle_answer(nonce, name, header.counter);
                }
                Frame::Goodbye => {
                    sender.handle_goodbye(now);
                    self.deadline = now;
                }
                _ => {}
            }
        }
        if has_joined {
            self.events.push(Event::Joined(sender.peer.clone()));
        }
        if let Some(challenge) = sender.poll_challenge(now) {
            self.packer.push(Lane::PRESENCE, now, Some(challenge));
        }
        sender.is_present()
    }

    fn handle_message(&mut self, from: PeerId, lane: Lane, stamp: Time, bytes: &[u8]) {
        let inbox = self.inboxes.get_mut(&lane.channel).filter(|inbox| inbox.size() < MAX_UNREAD);
        if let (Some(inbox), Some(sender)) = (inbox, self.roster.get(from)) {
            let sent = sender.clock.to_ours(stamp);
            inbox.push(Envelope { from, stamp, sent, reliable: false }, bytes);
        }
    }

    fn handle_status(&mut self, now: Time, from: PeerId, lane: Lane, oldest: u64, end: u64) {
        let mut delivered = 0;
        self.with_stream(now, from, lane, end, |stream, mut deliver| {
            stream.handle_status(oldest, end, &mut deliver);
            delivered = stream.delivered_end();
        });
        if lane.to.is_some() {
            self.packer.push(lane.back_to(from), now, Some(Frame::Received { end: delivered }));
        }
    }

    /// Has `handle` work on a stream, and delivers what comes of it. A stream to everyone that we
    /// have not heard before is followed from `first_heard`.
    fn with_stream(
        &mut self,
        now: Time,
        from: PeerId,
        lane: Lane,
        first_heard: u64,
        handle: impl FnOnce(&mut Incoming, &mut dyn FnMut(Arrival)),
    ) {
        let (Some(Sender { streams, clock, .. }), Some(inbox)) =
            (self.roster.get_mut(from), self.inboxes.get_mut(&lane.channel))
        else {
            return;
        };
        let mut deliver = |arrival: Arrival| match arrival {
            Arrival::Message(stamp, bytes) => {
                let sent = clock.to_ours(stamp);
                inbox.push(Envelope { from, stamp, sent, reliable: true }, bytes);
            }
            Arrival::Gap => self.events.push(Event::Gap(from, lane.channel)),
        };
        let stream = streams.entry(lane).or_insert_with(|| {
            let mut stream = Incoming::default();
            if lane.to.is_none() {
                stream.handle_status(first_heard, first_heard, &mut deliver);
            }
            stream
        });
        handle(stream, &mut deliver);
        let ask_at = stream.poll_deadline(now, &mut self.random);
        self.deadline = self.deadline.min(ask_at.unwrap_or(self.deadline));
    }
}
