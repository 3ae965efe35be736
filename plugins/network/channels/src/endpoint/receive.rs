//! From a datagram to messages and events.

use super::{Endpoint, Inbox};
use crate::peer_table::{DropReason, RemotePeer};
use crate::receive_stream::{ReceiveStream, StreamOutput};
use crate::wire::{self, Flow, Frame, Header, peer_id_of};
use madake_module::Time;
use madake_world::channels::{Envelope, Event};
use madake_world::{PeerId, transport::MAX_DATAGRAM};
use std::time::Duration;

/// What a consumer may leave unread before unreliable messages are dropped.
const MAX_UNREAD_BYTES: usize = 16 << 20;
const CELL_ENTRY_PERIOD: Duration = Duration::from_secs(3);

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
        let from = peer_id_of(header.salt);
        let mut scratch = std::mem::take(&mut self.scratch);
        sealed.clone_into(&mut scratch);
        let clear = &datagram[..datagram.len() - sealed.len()];
        let is_verified = match self.peer_table.open(now, &header, clear, &mut scratch) {
            Ok(frames) => self.handle_frames(now, from, &header, frames),
            Err(DropReason::Unsound) => false,
            Err(DropReason::Version(version)) => {
                self.other_version = Some(version);
                false
            }
        };
        self.scratch = scratch;
        if is_verified {
            self.traffic.datagrams_received += 1;
            self.traffic.bytes_received += datagram.len() as u64;
        } else {
            self.traffic.datagrams_dropped += 1;
        }
        let is_newest =
            self.peer_table.get(from).is_some_and(|it| it.window.is_newest(header.counter));
        (is_verified && is_newest).then_some(from)
    }

    /// What was meant for others has never been seen here, so an outsider could pass it off as fresh.
    fn is_for_us(&self, Header { salt, flow, .. }: &Header) -> bool {
        let from = peer_id_of(*salt);
        let is_in_use = self.is_subscribed(flow.channel)
            || self.send_streams.contains_key(&flow.reply_to(from));
        from != self.me.id && flow.to.is_none_or(|to| to == self.me.id) && is_in_use
    }

    /// Returns whether the sender is believed.
    fn handle_frames(&mut self, now: Time, from: PeerId, header: &Header, frames: &[u8]) -> bool {
        let (flow, mut stamp) = (header.flow, Time::default());
        let believes =
            |this: &Self| this.peer_table.get(from).is_some_and(|it| it.liveness.is_verified());
        let (mut is_verified, mut has_answered) = (believes(self), false);

        for frame in wire::frames(frames) {
            if let Frame::Timestamp(time) = frame {
                stamp = time;
            }
            match frame {
                Frame::Timestamp(_) if is_verified => {}
                Frame::Challenge { to, asked } => {
                    if to == self.me.id && !std::mem::replace(&mut has_answered, true) {
                        self.answer(now, header, asked);
                    }
                }
                Frame::Timestamp(_)
                | Frame::ChallengeResponse { .. }
                | Frame::Goodbye
                | Frame::Heartbeat { .. }
                | Frame::Vouch(_)
                | Frame::MemberListRequest(_)
                | Frame::Suspect(_) => {
                    self.handle_presence(now, header, stamp, frame);
                    is_verified = believes(self);
                }
                // Anyone's request will do: at worst it puts ours off for a while.
                Frame::Nack { source, first, count } if source != self.me.id => {
                    let stream =
                        self.peer_table.get_mut(source).and_then(|it| it.streams.get_mut(&flow));
                    stream.into_iter().for_each(|stream| stream.suppress_nack(first, count));
                }
                _ if !is_verified => {}
                Frame::Message(bytes) => {
                    let inbox = self.inboxes.get_mut(&flow.channel).map(|it| &mut it.messages);
                    let inbox = inbox.filter(|it| it.size() < MAX_UNREAD_BYTES);
                    let envelope = Envelope { from, stamp, arrived: now, is_reliable: false };
                    inbox.into_iter().for_each(|inbox| inbox.push(envelope, bytes));
                }
                Frame::Segment(segment) => {
                    let arrived = now - Duration::from_nanos(segment.waited_nanos);
                    let envelope = Envelope { from, stamp, arrived, is_reliable: true };
                    self.with_stream(now, from, flow, segment.number, |stream, mut deliver| {
                        stream.handle_segment(envelope, segment, &mut deliver);
                    });
                }
                Frame::StreamStart { at, first } => {
                    let begun = now - stamp.since(at);
                    if self.inboxes.get(&flow.channel).is_some_and(|it| it.subscribed_at <= begun)
                        && let Some(sender) = self.peer_table.get_mut(from)
                    {
                        sender
                            .streams
                            .entry(flow)
                            .or_insert_with(|| ReceiveStream::starting_at(first));
                    }
                }
                Frame::StreamStatus { oldest, end, receiver_count } => {
                    let delivered =
                        self.with_stream(now, from, flow, end, |stream, mut deliver| {
                            stream.receiver_count = receiver_count;
                            stream.handle_status(oldest, end, &mut deliver);
                        });
                    if let Some(end) = delivered.filter(|_| flow.to.is_some()) {
                        self.packer.push(flow.reply_to(from), now, Frame::Ack { end });
                    }
                }
                Frame::Nack { first, count, .. } => {
                    if let Some(stream) = self.send_streams.get_mut(&flow.reply_to(from)) {
                        stream.handle_nack(now, first, count);
                        self.deadline = now;
                    } else if let (None, Some(&end)) =
                        (flow.to, self.retired_streams.get(&flow.channel))
                    {
                        let receiver_count = self.peer_table.active_peers().count() as u32;
                        self.packer.push(
                            flow,
                            now,
                            Frame::StreamStatus { oldest: end, end, receiver_count },
                        );
                    }
                }
                Frame::Ack { end } if flow.to.is_some() => {
                    let stream = self.send_streams.get_mut(&flow.reply_to(from));
                    stream.into_iter().for_each(|stream| stream.handle_ack(end));
                }
                Frame::Ack { .. } | Frame::Extension { .. } => {}
            }
        }
        let due = self.peer_table.get(from).and_then(|it| it.liveness.poll_deadline());
        self.deadline = self.deadline.min(due.unwrap_or(self.deadline));
        is_verified
    }

    /// Has `handle` work on a stream, and delivers what comes of it. A stream to everyone that began
    /// before we listened is followed from `first_heard`. Returns how far it has been delivered.
    fn with_stream(
        &mut self,
        now: Time,
        from: PeerId,
        flow: Flow,
        first_heard: u64,
        handle: impl FnOnce(&mut ReceiveStream, &mut dyn FnMut(StreamOutput)),
    ) -> Option<u64> {
        let RemotePeer { streams, liveness, streams_started_early, .. } =
            self.peer_table.get_mut(from)?;
        let Inbox { subscribed_at, messages } = self.inboxes.get_mut(&flow.channel)?;
        let mut deliver = |arrival: StreamOutput| match arrival {
            StreamOutput::Message(envelope, bytes) => messages.push(envelope, bytes),
            StreamOutput::Gap => self.events.push(Event::Gap(from, flow.channel)),
        };
        let stream = streams.entry(flow).or_insert_with(|| {
            let mut stream = ReceiveStream::default();
            if flow.to.is_none() && streams_started_early.may_contain(flow.channel) {
                // Whoever has just come to a cell expects to have missed its past.
                let is_newcomer =
                    flow.channel.cell().is_some() && now < *subscribed_at + CELL_ENTRY_PERIOD;
                stream.handle_status(first_heard, first_heard, &mut |gap| {
                    if !is_newcomer {
                        deliver(gap)
                    }
                });
            }
            stream
        });
        handle(stream, &mut deliver);
        let send_at = stream.poll_deadline(now, liveness.round_trip(), &mut self.random);
        self.deadline = self.deadline.min(send_at.unwrap_or(self.deadline));
        Some(stream.delivered_end())
    }
}
