//! The send path: from queues and timers to datagrams. NACKs and retransmissions are sent here.

use super::Endpoint;
use crate::wire::Frame;
use crate::{liveness::HEARTBEAT_INTERVAL, send_stream::SendStream};
use madake_module::Time;
use madake_world::channels::{ChannelId, Event};
use madake_world::{Batch, transport::Destination};
use tracing::debug;

/// The most that all send streams together keep for retransmission. Past it, the largest stream
/// loses its oldest segments, so that one slow receiver cannot use up the others' share.
const MAX_HISTORY_BYTES: usize = 64 << 20;
/// The most that all receive streams together buffer for reordering and reassembly. Past it, the
/// largest streams lose their buffers, so that one sender cannot use up the others' share.
const MAX_BUFFERED_BYTES: usize = 64 << 20;

impl Endpoint {
    /// Runs the timers that are due, and appends the datagrams to send.
    pub(crate) fn poll_datagrams(&mut self, now: Time, into: &mut Batch<Destination>) {
        if self.deadline <= now {
            self.trim_buffers();
            let membership = self.poll_membership(now);
            let streams = [self.send_nacks(now), self.poll_streams(now)];
            self.deadline = streams.into_iter().flatten().fold(membership, Time::min);
        }
        let (count, size) = (into.len(), into.size());
        self.packer.finish(into);
        self.traffic.datagrams_sent += (into.len() - count) as u64;
        self.traffic.bytes_sent += (into.size() - size) as u64;
    }

    /// Sends the NACKs whose backoff has run out, and returns when the next are due.
    fn send_nacks(&mut self, now: Time) -> Option<Time> {
        let mut deadline = None;
        for sender in self.peer_table.polled_mut().filter(|sender| sender.liveness.is_verified()) {
            let source = sender.peer.id;
            let round_trip = sender.liveness.round_trip();
            for (flow, stream) in &mut sender.streams {
                for hole in stream.poll_nacks(now, round_trip, &mut self.random) {
                    let nack =
                        Frame::Nack { source, first: hole.start, count: hole.end - hole.start };
                    self.packer.push(flow.reply_to(source), now, nack);
                    self.traffic.requests_sent += 1;
                }
                let next = stream.poll_deadline(now, round_trip, &mut self.random);
                deadline = deadline.into_iter().chain(next).min();
            }
        }
        deadline
    }

    /// Sends each stream's retransmissions, new segments and status, as far as its pacer allows.
    /// Returns when a stream next has something to send.
    fn poll_streams(&mut self, now: Time) -> Option<Time> {
        let peer_count = self.peer_table.active_peers().count() as u32;
        for (flow, stream) in &mut self.send_streams {
            let start_frame = stream.start_frame(now);
            let mut send = |stamp, frame: Frame| {
                if let Some(start_frame) = start_frame {
                    self.packer.push(*flow, stamp, start_frame);
                }
                self.packer.push(*flow, stamp, frame);
            };
            if flow.to.is_some() {
                stream.review_bottleneck(now);
            }
            if let Some(status) = stream.poll_probe(now) {
                send(now, status);
            }
            while let Some(due) = stream.poll_segment(now, self.is_leaving) {
                self.traffic.repairs_sent += u64::from(due.is_retransmit);
                send(due.stamp, Frame::Segment(due.segment));
            }
            // A unicast stream's segments do not expire: they are kept until they are acknowledged.
            if flow.to.is_none() {
                stream.discard_expired(now);
            }
            // Once we have left a cell, we no longer hear the NACKs on its channels.
            let has_left = |cell| !self.inboxes.contains_key(&ChannelId::directory(cell));
            if flow.channel.cell().is_some_and(has_left) {
                stream.discard_sent();
            }
            let (receiver_count, heartbeat_interval) = match flow.to {
                Some(_) => (1, HEARTBEAT_INTERVAL),
                None => (peer_count, self.presence.heartbeat_interval()),
            };
            if let Some(status) = stream.poll_status(now, receiver_count, heartbeat_interval) {
                send(now, status);
            }
        }
        for (flow, stream) in self.send_streams.extract_if(.., |_, stream| stream.can_retire()) {
            self.retired_streams.insert(flow.channel, stream.queued_end());
        }
        self.trim_history(now);
        self.send_streams.values().filter_map(SendStream::poll_deadline).min()
    }

    /// Enforces [`MAX_HISTORY_BYTES`].
    fn trim_history(&mut self, now: Time) {
        let streams = &mut self.send_streams;
        while streams.values().map(SendStream::history_bytes).sum::<usize>() > MAX_HISTORY_BYTES
            && let Some((flow, largest)) =
                streams.iter_mut().max_by_key(|(_, stream)| stream.history_bytes())
        {
            debug!(channel = flow.channel.0, "gave up repairing old segments: the history is full");
            largest.discard_oldest(now);
        }
    }

    /// Enforces [`MAX_BUFFERED_BYTES`]. A stream that loses half a message reports a gap.
    fn trim_buffers(&mut self) {
        let streams = self.peer_table.polled_mut().flat_map(|sender| {
            let from = sender.peer.id;
            sender.streams.iter_mut().map(move |(flow, stream)| (from, flow.channel, stream))
        });
        let mut buffering: Vec<_> =
            streams.filter(|(.., stream)| stream.buffered_bytes() > 0).collect();
        buffering.sort_by_key(|(.., stream)| stream.buffered_bytes());
        let mut total = 0;
        for (from, channel, stream) in buffering {
            total += stream.buffered_bytes();
            if total > MAX_BUFFERED_BYTES && stream.discard_buffers() {
                debug!(peer = %from, channel = channel.0, "gave up on a message: the reassembly buffers are full");
                self.events.push(Event::Gap(from, channel));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Flow, Segment};
    use crate::{presence::SessionScale, receive_stream::StreamOutput};
    use madake_crypto::SessionSecret;
    use madake_world::PeerId;
    use madake_world::channels::{Delivery, Envelope, MAX_RELIABLE};

    const NOW: Time = Time::from_nanos(0);

    fn alone() -> Endpoint {
        Endpoint::new(SessionSecret::new(&[1; 32], None), [1; 16], "", SessionScale::default(), NOW)
    }

    #[test]
    fn history_is_kept_up_to_its_limit() {
        let mut endpoint = alone();
        let message = vec![0; MAX_RELIABLE];
        let [below, above] = [30, 1].map(|count| {
            for _ in 0..count {
                endpoint.send(NOW, ChannelId(8), Delivery::Reliable, &message).unwrap();
            }
            endpoint.poll_streams(NOW);
            endpoint.send_streams.values().map(SendStream::history_bytes).sum::<usize>()
        });
        assert!((63 << 20..=64 << 20).contains(&below) && above < below, "{below}, {above}");
    }

    #[test]
    fn past_the_reassembly_limit_the_largest_stream_has_a_gap() {
        let mut endpoint = alone();
        let longest = vec![0; MAX_RELIABLE];
        let envelope = Envelope { from: PeerId(0), stamp: NOW, arrived: NOW, is_reliable: true };
        let mut begin = |channel: u64, bytes: &[u8]| {
            let sender = endpoint.peer_table.get_or_insert(NOW, [0; 16]).unwrap();
            let stream = sender.streams.entry(Flow::broadcast(ChannelId(channel))).or_default();
            let starts_message = true;
            let ends_message = false;
            let first = Segment { number: 0, starts_message, ends_message, waited_nanos: 0, bytes };
            stream.handle_segment(envelope, first, &mut |_: StreamOutput| ());
            endpoint.trim_buffers();
            endpoint.take_events()
        };
        assert!((0..32).all(|channel| begin(channel, &longest).is_empty()));
        assert_eq!(begin(32, &[0]), [Event::Gap(PeerId(0), ChannelId(31))]);
    }
}
