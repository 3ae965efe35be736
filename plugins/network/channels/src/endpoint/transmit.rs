//! From queues and timers to datagrams.

use super::Endpoint;
use crate::wire::Frame;
use crate::{liveness::HEARTBEAT_INTERVAL, send_stream::SendStream};
use madake_module::Time;
use madake_world::channels::{ChannelId, Event};
use madake_world::{Batch, transport::Destination};

/// What all streams together may keep for repairs, and for putting messages in order. Past these
/// the greediest stream pays, so one member cannot take the others' share.
const MAX_HISTORY_BYTES: usize = 64 << 20;
const MAX_BUFFERED_BYTES: usize = 64 << 20;

impl Endpoint {
    /// Does what is due, and appends the datagrams to send.
    pub(crate) fn poll_datagrams(&mut self, now: Time, into: &mut Batch<Destination>) {
        if self.deadline <= now {
            self.trim_buffers();
            let next = [self.poll_presence(now), self.poll_nacks(now), self.poll_streams(now)];
            self.deadline = next.into_iter().flatten().min().unwrap_or(now + HEARTBEAT_INTERVAL);
        }
        let (count, size) = (into.len(), into.size());
        self.packer.finish(into);
        self.traffic.datagrams_sent += (into.len() - count) as u64;
        self.traffic.bytes_sent += (into.size() - size) as u64;
    }

    /// Asks the others for repairs.
    fn poll_nacks(&mut self, now: Time) -> Option<Time> {
        let mut deadline = None;
        for sender in self.peer_table.polled_mut().filter(|sender| sender.liveness.is_verified()) {
            let (source, round_trip) = (sender.peer.id, sender.liveness.round_trip());
            for (flow, stream) in &mut sender.streams {
                for hole in stream.poll_nacks(now, round_trip, &mut self.random) {
                    let request =
                        Frame::Nack { source, first: hole.start, count: hole.end - hole.start };
                    self.packer.push(flow.reply_to(source), now, request);
                    self.traffic.requests_sent += 1;
                }
                let next = stream.poll_deadline(now, round_trip, &mut self.random);
                deadline = deadline.into_iter().chain(next).min();
            }
        }
        deadline
    }

    /// Sends what each stream's pace allows, and its status.
    fn poll_streams(&mut self, now: Time) -> Option<Time> {
        let (everyone, beat) =
            (self.peer_table.active_peers().count() as u32, self.presence.interval());
        for (flow, stream) in &mut self.send_streams {
            let start_frame = stream.start_frame(now);
            while let Some((stamp, segment, is_retransmit)) =
                stream.poll_segment(now, self.is_leaving)
            {
                self.traffic.repairs_sent += u64::from(is_retransmit);
                start_frame.into_iter().for_each(|it| self.packer.push(*flow, stamp, it));
                self.packer.push(*flow, stamp, Frame::Segment(segment));
            }
            // A single receiver confirms what it has, so its segments are kept until it does.
            if flow.to.is_none() {
                stream.discard_expired(now);
            }
            let (receiver_count, beat) =
                flow.to.map_or((everyone, beat), |_| (1, HEARTBEAT_INTERVAL));
            let has_left = |cell| !self.inboxes.contains_key(&ChannelId::directory(cell));
            if flow.channel.cell().is_some_and(has_left) {
                stream.discard_sent();
            }
            if let Some(status) = stream.poll_status(now, receiver_count, beat) {
                start_frame
                    .into_iter()
                    .chain([status])
                    .for_each(|it| self.packer.push(*flow, now, it));
            }
        }
        let idle = self.send_streams.extract_if(.., |_, stream| stream.can_retire());
        self.retired_streams.extend(idle.map(|(flow, stream)| (flow.channel, stream.queued_end())));
        while self.send_streams.values().map(SendStream::history_bytes).sum::<usize>()
            > MAX_HISTORY_BYTES
        {
            self.send_streams
                .values_mut()
                .max_by_key(|stream| stream.history_bytes())?
                .discard_oldest(now);
        }
        self.send_streams.values().filter_map(SendStream::poll_deadline).min()
    }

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
                self.events.push(Event::Gap(from, channel));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Flow, Segment};
    use crate::{endpoint::SessionScale, receive_stream::StreamOutput, seal::SessionSecret};
    use madake_world::PeerId;
    use madake_world::channels::{Delivery, Envelope, MAX_RELIABLE};

    const NOW: Time = Time::from_nanos(0);

    fn alone() -> Endpoint {
        Endpoint::new(SessionSecret::new(&[1; 32], None), [1; 16], "", SessionScale::default(), NOW)
    }

    #[test]
    fn history_is_kept_up_to_its_limit() {
        let (mut endpoint, message) = (alone(), vec![0; MAX_RELIABLE]);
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
        let (mut endpoint, longest) = (alone(), vec![0; MAX_RELIABLE]);
        let envelope = Envelope { from: PeerId(0), stamp: NOW, arrived: NOW, is_reliable: true };
        let mut begin = |channel: u64, bytes: &[u8]| {
            let sender = endpoint.peer_table.get_or_insert(NOW, [0; 16]).unwrap();
            let stream = sender.streams.entry(Flow::broadcast(ChannelId(channel))).or_default();
            let (starts_message, ends_message) = (true, false);
            let first = Segment { number: 0, starts_message, ends_message, waited_nanos: 0, bytes };
            stream.handle_segment(envelope, first, &mut |_: StreamOutput| ());
            endpoint.trim_buffers();
            endpoint.take_events()
        };
        assert!((0..32).all(|channel| begin(channel, &longest).is_empty()));
        assert_eq!(begin(32, &[0]), [Event::Gap(PeerId(0), ChannelId(31))]);
    }
}
