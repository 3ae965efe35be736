//! From a datagram to messages and events.

use super::{Endpoint, Inbox};
use crate::incoming::{Arrival, Incoming};
use crate::roster::{Refusal, Sender};
use crate::wire::{self, Frame, Header, Lane, peer_of};
use madake_module::Time;
use madake_world::channels::{Envelope, Event};
use madake_world::{PeerId, transport::MAX_DATAGRAM};
use std::time::Duration;

/// What a consumer may leave unread before unreliable messages are dropped.
const MAX_UNREAD: usize = 16 << 20;
const ARRIVING: Duration = Duration::from_secs(3);

impl Endpoint {
    /// Returns the sender, if the datagram is authentic and its newest, and the sender is believed.
    pub(crate) fn handle_datagram(&mut self, now: Time, datagram: &[u8]) -> Option<PeerId> {
        let parsed = postcard::take_from_bytes::<Header>(datagram).ok();
        let Some((header, sealed)) =
            parsed.filter(|(header, _)| datagram.len() <= MAX_DATAGRAM && self.is_for_us(header))
        else {
            self.traffic.datagrams_dropped += 1;
            return None;
        };
        let from = peer_of(header.salt);
        let mut scratch = std::mem::take(&mut self.scratch);
        sealed.clone_into(&mut scratch);
        let clear = &datagram[..datagram.len() - sealed.len()];
        let is_believed = match self.roster.open(now, &header, clear, &mut scratch) {
            Ok(frames) => self.handle_frames(now, from, &header, frames),
            Err(Refusal::Unsound) => false,
            Err(Refusal::Version(version)) => {
                self.other_version = Some(version);
                false
            }
        };
        self.scratch = scratch;
        if is_believed {
            self.traffic.datagrams_received += 1;
            self.traffic.bytes_received += datagram.len() as u64;
        } else {
            self.traffic.datagrams_dropped += 1;
        }
        let is_newest = self.roster.get(from).is_some_and(|it| it.window.is_newest(header.counter));
        (is_believed && is_newest).then_some(from)
    }

    /// What was meant for others has never been seen here, so an outsider could pass it off as fresh.
    fn is_for_us(&self, Header { salt, lane, .. }: &Header) -> bool {
        let from = peer_of(*salt);
        let is_in_use = self.takes(lane.channel) || self.outgoing.contains_key(&lane.back_to(from));
        from != self.me.id && lane.to.is_none_or(|to| to == self.me.id) && is_in_use
    }

    /// Returns whether the sender is believed.
    fn handle_frames(&mut self, now: Time, from: PeerId, header: &Header, frames: &[u8]) -> bool {
        let (lane, mut stamp) = (header.lane, Time::default());
        let believes =
            |this: &Self| this.roster.get(from).is_some_and(|it| it.liveness.is_believed());
        let (mut is_believed, mut has_answered) = (believes(self), false);

        for frame in wire::frames(frames) {
            if let Frame::Stamp(time) = frame {
                stamp = time;
            }
            match frame {
                Frame::Stamp(_) if is_believed => {}
                Frame::Challenge { to, asked } => {
                    if to == self.me.id && !std::mem::replace(&mut has_answered, true) {
                        self.answer(now, header, asked);
                    }
                }
                Frame::Stamp(_)
                | Frame::Answer { .. }
                | Frame::Goodbye
                | Frame::Beat { .. }
                | Frame::Vouch(_)
                | Frame::CallRoll(_)
                | Frame::Absent(_) => {
                    self.handle_presence(now, header, stamp, frame);
                    is_believed = believes(self);
                }
                // Anyone's request will do: at worst it puts ours off for a while.
                Frame::Missing { source, first, count } if source != self.me.id => {
                    let stream =
                        self.roster.get_mut(source).and_then(|it| it.streams.get_mut(&lane));
                    stream.into_iter().for_each(|stream| stream.overhear_request(first, count));
                }
                _ if !is_believed => {}
                Frame::Message(bytes) => {
                    let inbox = self.inboxes.get_mut(&lane.channel).map(|it| &mut it.messages);
                    let inbox = inbox.filter(|it| it.size() < MAX_UNREAD);
                    let envelope = Envelope { from, stamp, arrived: now, is_reliable: false };
                    inbox.into_iter().for_each(|inbox| inbox.push(envelope, bytes));
                }
                Frame::Segment(segment) => {
                    let arrived = now - Duration::from_nanos(segment.waited_nanos);
                    let envelope = Envelope { from, stamp, arrived, is_reliable: true };
                    self.with_stream(now, from, lane, segment.number, |stream, mut deliver| {
                        stream.handle_segment(envelope, segment, &mut deliver);
                    });
                }
                Frame::Begun { at, first } => {
                    let begun = now - stamp.since(at);
                    if self.inboxes.get(&lane.channel).is_some_and(|it| it.subscribed_at <= begun)
                        && let Some(sender) = self.roster.get_mut(from)
                    {
                        sender.streams.entry(lane).or_insert_with(|| Incoming::from(first));
                    }
                }
                Frame::Status { oldest, end, audience } => {
                    let delivered =
                        self.with_stream(now, from, lane, end, |stream, mut deliver| {
                            stream.audience = audience;
                            stream.handle_status(oldest, end, &mut deliver);
                        });
                    if let Some(end) = delivered.filter(|_| lane.to.is_some()) {
                        self.packer.push(lane.back_to(from), now, Frame::Received { end });
                    }
                }
                Frame::Missing { first, count, .. } => {
                    if let Some(stream) = self.outgoing.get_mut(&lane.back_to(from)) {
                        stream.handle_missing(now, first, count);
                        self.deadline = now;
                    } else if let (None, Some(&end)) = (lane.to, self.retired.get(&lane.channel)) {
                        let audience = self.roster.staying().count() as u32;
                        self.packer.push(lane, now, Frame::Status { oldest: end, end, audience });
                    }
                }
                Frame::Received { end } if lane.to.is_some() => {
                    let stream = self.outgoing.get_mut(&lane.back_to(from));
                    stream.into_iter().for_each(|stream| stream.handle_received(end));
                }
                Frame::Received { .. } | Frame::Extension { .. } => {}
            }
        }
        let due = self.roster.get(from).and_then(|it| it.liveness.poll_deadline());
        self.deadline = self.deadline.min(due.unwrap_or(self.deadline));
        is_believed
    }

    /// Has `handle` work on a stream, and delivers what comes of it. A stream to everyone that began
    /// before we listened is followed from `first_heard`. Returns how far it has been delivered.
    fn with_stream(
        &mut self,
        now: Time,
        from: PeerId,
        lane: Lane,
        first_heard: u64,
        handle: impl FnOnce(&mut Incoming, &mut dyn FnMut(Arrival)),
    ) -> Option<u64> {
        let Sender { streams, liveness, begun_early, .. } = self.roster.get_mut(from)?;
        let Inbox { subscribed_at, messages } = self.inboxes.get_mut(&lane.channel)?;
        let mut deliver = |arrival: Arrival| match arrival {
            Arrival::Message(envelope, bytes) => messages.push(envelope, bytes),
            Arrival::Gap => self.events.push(Event::Gap(from, lane.channel)),
        };
        let stream = streams.entry(lane).or_insert_with(|| {
            let mut stream = Incoming::default();
            if lane.to.is_none() && begun_early.may_hold(lane.channel) {
                // Whoever has just come to a cell expects to have missed its past.
                let is_newcomer = lane.channel.cell().is_some() && now < *subscribed_at + ARRIVING;
                stream.handle_status(first_heard, first_heard, &mut |gap| {
                    if !is_newcomer {
                        deliver(gap)
                    }
                });
            }
            stream
        });
        handle(stream, &mut deliver);
        let ask_at = stream.poll_deadline(now, liveness.round_trip(), &mut self.random);
        self.deadline = self.deadline.min(ask_at.unwrap_or(self.deadline));
        Some(stream.delivered_end())
    }
}
