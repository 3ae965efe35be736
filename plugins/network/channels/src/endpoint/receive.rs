//! The receive path: from a datagram to messages and events. NACKs and ACKs are handled here.

use super::{Endpoint, Inbox};
use crate::bottleneck::Arrival;
use crate::drops::DropReason;
use crate::peer_table::RemotePeer;
use crate::rate_limit::{DATAGRAM_COST, MAX_BURST, cost_of};
use crate::receive_stream::{ReceiveStream, StreamOutput};
use crate::wire::{self, Flow, Frame, Header, peer_id_of};
use madake_module::Time;
use madake_world::channels::{ChannelId, Envelope, Event};
use madake_world::{PeerId, transport::MAX_DATAGRAM};
use std::time::Duration;
use tracing::debug;

/// Unreliable messages are dropped while a channel's inbox holds this much.
const MAX_UNREAD_BYTES: usize = 16 << 20;
/// For this long after subscribing to a cell's channel, joining a stream midway is no gap.
const CELL_ENTRY_PERIOD: Duration = Duration::from_secs(3);

impl Endpoint {
    /// Returns the sender if it is verified and this is its newest datagram. Only then may the
    /// transport trust the route that the datagram came by.
    pub(crate) fn handle_datagram(&mut self, now: Time, datagram: &[u8]) -> Option<PeerId> {
        let parsed = postcard::take_from_bytes::<Header>(datagram).ok();
        let Some((header, sealed)) = parsed.filter(|_| datagram.len() <= MAX_DATAGRAM) else {
            self.note_dropped(DropReason::Malformed, None);
            return None;
        };
        let from = peer_id_of(header.salt);
        if !self.is_for_us(&header) {
            self.note_dropped(DropReason::NotForUs, Some(from));
            return None;
        }
        self.has_other_traffic |= !header.flow.channel.is_for_objects();
        let clear = &datagram[..datagram.len() - sealed.len()];
        if header.flow.channel == ChannelId::ACCESS {
            if let Err(reason) = self.handle_access_datagram(&header, clear, sealed) {
                self.note_dropped(reason, Some(from));
            }
            return None;
        }
        if self.peer_table.get(from).is_some_and(|sender| sender.rate_limit.exceeds(now, MAX_BURST))
        {
            self.note_dropped(DropReason::Flood, Some(from));
            return None;
        }
        let mut scratch = std::mem::take(&mut self.scratch);
        sealed.clone_into(&mut scratch);
        let frames = self.peer_table.open(now, &header, clear, &mut scratch);
        let outcome = frames.and_then(|frames| self.handle_frames(now, from, &header, frames));
        self.scratch = scratch;
        if let Err(reason) = outcome {
            self.note_dropped(reason, Some(from));
            return None;
        }
        self.traffic.datagrams_received += 1;
        self.traffic.bytes_received += datagram.len() as u64;
        self.peer_table.get(from)?.window.is_newest(header.counter).then_some(from)
    }

    fn note_dropped(&mut self, reason: DropReason, sender: Option<PeerId>) {
        if let DropReason::OtherVersion(version) = reason {
            self.other_version = Some(version);
        }
        self.traffic.datagrams_dropped += 1;
        self.drop_log.record(reason, sender);
    }

    /// Whether a datagram is somebody else's, and is addressed to us on a channel that we use. Any
    /// other is missing from our replay window, so an outsider could redirect it here as fresh.
    fn is_for_us(&self, Header { salt, flow, .. }: &Header) -> bool {
        let from = peer_id_of(*salt);
        let is_in_use = self.is_subscribed(flow.channel)
            || self.send_streams.contains_key(&flow.reply_to(from));
        from != self.me.id && flow.to.is_none_or(|to| to == self.me.id) && is_in_use
    }

    /// Handles the frames of an authentic datagram, and fails if its sender is still unverified.
    fn handle_frames(
        &mut self,
        now: Time,
        from: PeerId,
        header: &Header,
        frames: &[u8],
    ) -> Result<(), DropReason> {
        let flow = header.flow;
        let mut stamp = Time::default();
        let mut is_verified = self.peer_table.is_verified(from);
        let mut has_answered_challenge = false;
        let mut cost = DATAGRAM_COST;

        for frame in wire::frames(frames) {
            cost += cost_of(&frame);
            if let Frame::Timestamp(time) = frame {
                stamp = time;
            }
            match frame {
                Frame::Timestamp(_) if is_verified => {}
                Frame::Challenge { to, asked } => {
                    if to == self.me.id && !has_answered_challenge {
                        has_answered_challenge = true;
                        self.answer_challenge(now, header, asked);
                    }
                }
                Frame::Timestamp(_)
                | Frame::ChallengeResponse { .. }
                | Frame::Goodbye
                | Frame::Heartbeat { .. }
                | Frame::Vouch(_)
                | Frame::MemberListRequest(_)
                | Frame::Suspect(_) => {
                    self.handle_membership_frame(now, header, stamp, frame);
                    is_verified = self.peer_table.is_verified(from);
                }
                // NACK suppression. Even an unverified sender's NACK counts: at worst it delays ours.
                Frame::Nack { source, first, count } if source != self.me.id => {
                    if let Some(source) = self.peer_table.get_mut(source)
                        && let Some(stream) = source.streams.get_mut(&flow)
                    {
                        stream.suppress_nack(first, count);
                    }
                }
                _ if !is_verified => {}
                Frame::Message(bytes) => {
                    if let Some(Inbox { messages, .. }) = self.inboxes.get_mut(&flow.channel)
                        && messages.size() < MAX_UNREAD_BYTES
                    {
                        let envelope = Envelope { from, stamp, arrived: now, is_reliable: false };
                        messages.push(envelope, bytes);
                    }
                }
                Frame::Segment(segment) => {
                    let arrived = now - Duration::from_nanos(segment.waited_nanos);
                    let envelope = Envelope { from, stamp, arrived, is_reliable: true };
                    self.with_stream(now, from, flow, segment.number, |stream, mut deliver| {
                        stream.handle_segment(envelope, segment, &mut deliver);
                    });
                }
                Frame::StreamStart { at, first } => {
                    let started = now - stamp.since(at);
                    if let Some(inbox) = self.inboxes.get(&flow.channel)
                        && inbox.subscribed_at <= started
                        && let Some(sender) = self.peer_table.get_mut(from)
                    {
                        let stream = sender.streams.entry(flow);
                        stream.or_insert_with(|| ReceiveStream::starting_at(first));
                    }
                }
                Frame::StreamStatus { oldest, end, receiver_count } => {
                    let mut received_bytes = 0;
                    let delivered =
                        self.with_stream(now, from, flow, end, |stream, mut deliver| {
                            received_bytes = stream.received_bytes;
                            stream.receiver_count = receiver_count;
                            stream.handle_status(oldest, end, &mut deliver);
                        });
                    if let Some(end) = delivered.filter(|_| flow.to.is_some()) {
                        self.packer.push(flow.reply_to(from), now, Frame::Ack { end });
                        let arrival = Frame::StatusArrival { sent: stamp, received_bytes };
                        self.packer.push(flow.reply_to(from), now, arrival);
                    }
                }
                Frame::Nack { first, count, .. } => self.answer_nack(now, from, flow, first, count),
                Frame::Ack { end } if flow.to.is_some() => {
                    if let Some(stream) = self.send_streams.get_mut(&flow.reply_to(from)) {
                        stream.handle_ack(end);
                    }
                }
                Frame::StatusArrival { sent, received_bytes } if flow.to.is_some() => {
                    if let Some(stream) = self.send_streams.get_mut(&flow.reply_to(from)) {
                        stream
                            .handle_arrival(now, Arrival { sent, arrived: stamp, received_bytes });
                    }
                }
                Frame::Ack { .. } | Frame::StatusArrival { .. } | Frame::Extension { .. } => {}
            }
        }
        if let Some(sender) = self.peer_table.get_mut(from) {
            // A participant's only peer takes no time from anybody else.
            if self.presence.member_count > 1 {
                sender.rate_limit.charge(now, cost);
            }
            if let Some(due) = sender.liveness.poll_deadline() {
                self.deadline = self.deadline.min(due);
            }
        }
        if is_verified { Ok(()) } else { Err(DropReason::SenderUnverified) }
    }

    /// Answers a NACK of our own stream by queueing retransmissions. If the stream has been
    /// retired, the answer is a status that says that the segments are gone.
    fn answer_nack(&mut self, now: Time, from: PeerId, flow: Flow, first: u64, count: u64) {
        if let Some(stream) = self.send_streams.get_mut(&flow.reply_to(from)) {
            stream.handle_nack(now, first, count);
            self.deadline = now;
        } else if flow.to.is_none()
            && let Some(&end) = self.retired_streams.get(&flow.channel)
        {
            let receiver_count = self.peer_table.active_peers().count() as u32;
            self.packer.push(flow, now, Frame::StreamStatus { oldest: end, end, receiver_count });
        }
    }

    /// Runs `handle` on a peer's receive stream, and delivers the messages and gaps that result.
    /// A broadcast stream that started before we listened is joined at segment `first_heard`.
    /// Returns the segment number up to which the stream has been delivered.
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
        let mut deliver = |output: StreamOutput| match output {
            StreamOutput::Message(envelope, bytes) => messages.push(envelope, bytes),
            StreamOutput::Gap => {
                debug!(peer = %from, channel = flow.channel.0, "gave up repairing a stream: its messages are from before we listened, or their sender no longer has them");
                self.events.push(Event::Gap(from, flow.channel));
            }
        };
        let stream = streams.entry(flow).or_insert_with(|| {
            if flow.to.is_some() || !streams_started_early.may_contain(flow.channel) {
                return ReceiveStream::default();
            }
            // A consumer that has just entered a cell expects to have missed the cell's past.
            let is_newcomer =
                flow.channel.cell().is_some() && now < *subscribed_at + CELL_ENTRY_PERIOD;
            if first_heard > 0 && !is_newcomer {
                deliver(StreamOutput::Gap);
            }
            ReceiveStream::starting_at(first_heard)
        });
        handle(stream, &mut deliver);
        if let Some(nack_at) = stream.poll_deadline(now, liveness.round_trip(), &mut self.random) {
            self.deadline = self.deadline.min(nack_at);
        }
        Some(stream.delivered_end())
    }
}
