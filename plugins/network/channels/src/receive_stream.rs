//! The receiver's end of a reliable stream: reordering, reassembly and NACKs.
//!
//! While any segment is missing, the receiver works in rounds. It waits a random time and listens
//! for other receivers' NACKs, sends NACKs for whatever those do not cover, and then allows time
//! for the retransmissions.

use crate::{nack_backoff::NackBackoff, send_stream::MAX_SEGMENTS_PER_NACK, wire::Segment};
use madake_module::Time;
use madake_world::channels::{Envelope, MAX_RELIABLE};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

/// How many segments past a hole are buffered. Later ones are dropped, and NACKed in their turn.
const REORDER_WINDOW: u64 = 8192;
/// The most NACKs that one round sends, and the most NACKs of other receivers that it remembers.
const MAX_NACKS_PER_ROUND: usize = 256;

/// What a stream delivers to its consumer.
pub(crate) enum StreamOutput<'a> {
    Message(Envelope, &'a [u8]),
    /// Some messages will never come.
    Gap,
}

#[derive(Default)]
pub(crate) struct ReceiveStream {
    /// The number of the segment to deliver next.
    next: u64,
    /// Every segment before this number is known to have been sent.
    end: u64,
    out_of_order: BTreeMap<u64, (Envelope, Segment<Vec<u8>>)>,
    out_of_order_bytes: usize,
    /// The message being reassembled. `None` between messages, or if the message's start was
    /// missed.
    partial: Option<Vec<u8>>,
    /// The number of the first segment of `partial`.
    partial_from: u64,
    /// How many receivers the stream has, as its sender reports.
    pub(crate) receiver_count: u32,
    /// The cost of every segment that has arrived, duplicates too.
    pub(crate) received_bytes: u64,
    round: Option<NackRound>,
    /// How many NACK rounds have ended since a segment was last delivered.
    rounds_without_progress: u32,
}

struct NackRound {
    send_at: Time,
    /// The segments that other receivers have NACKed during this round.
    overheard: Vec<Range<u64>>,
}

impl ReceiveStream {
    /// A stream that is followed from the segment `first` on.
    pub(crate) fn starting_at(first: u64) -> Self {
        Self { next: first, end: first, ..Self::default() }
    }

    pub(crate) fn handle_segment(
        &mut self,
        envelope: Envelope,
        segment: Segment<&[u8]>,
        deliver: &mut impl FnMut(StreamOutput),
    ) {
        self.received_bytes += segment.cost() as u64;
        self.end = self.end.max(segment.number.saturating_add(1));
        match segment.number.checked_sub(self.next) {
            Some(0) => {
                self.assemble(envelope, segment, deliver);
                self.deliver_buffered(deliver);
            }
            Some(..REORDER_WINDOW) if !self.out_of_order.contains_key(&segment.number) => {
                let segment = segment.map(|bytes| bytes.to_vec());
                self.out_of_order_bytes += segment.cost();
                self.out_of_order.insert(segment.number, (envelope, segment));
            }
            _ => {}
        }
    }

    /// The sender has sent every segment before `end`, and has discarded those before `oldest`. If
    /// any of the discarded ones is missing here, the consumer gets a gap.
    pub(crate) fn handle_status(
        &mut self,
        oldest: u64,
        end: u64,
        deliver: &mut impl FnMut(StreamOutput),
    ) {
        self.end = self.end.max(end);
        if oldest > self.next {
            self.next = oldest;
            let passed = self.out_of_order.extract_if(..oldest, |_, _| true);
            self.out_of_order_bytes -=
                passed.map(|(_, (_, segment))| segment.cost()).sum::<usize>();
            self.partial = None;
            deliver(StreamOutput::Gap);
            self.deliver_buffered(deliver);
        }
    }

    /// NACK suppression: another receiver has NACKed these segments, and the retransmission will
    /// reach us too.
    pub(crate) fn suppress_nack(&mut self, first: u64, count: u64) {
        if let Some(round) =
            self.round.as_mut().filter(|round| round.overheard.len() < MAX_NACKS_PER_ROUND)
        {
            round.overheard.push(first..first.saturating_add(count.min(MAX_SEGMENTS_PER_NACK)));
        }
    }

    /// When to send NACKs, if any segment is missing. It starts a round if none is under way.
    pub(crate) fn poll_deadline(
        &mut self,
        now: Time,
        round_trip: Duration,
        random: &mut fastrand::Rng,
    ) -> Option<Time> {
        if self.next >= self.end {
            self.round = None;
        } else if self.round.is_none() {
            self.begin_round(now, self.backoff(round_trip), random);
        }
        self.round.as_ref().map(|round| round.send_at)
    }

    /// The ranges of segments to NACK now.
    pub(crate) fn poll_nacks(
        &mut self,
        now: Time,
        round_trip: Duration,
        random: &mut fastrand::Rng,
    ) -> Vec<Range<u64>> {
        let Some(NackRound { mut overheard, .. }) =
            self.round.take_if(|round| round.send_at <= now)
        else {
            return Vec::new();
        };
        // The sender may be unable to hear the receiver whose NACKs suppress ours. So after two
        // rounds without progress, about one receiver in each round ignores suppression.
        self.rounds_without_progress = self.rounds_without_progress.saturating_add(1);
        if self.rounds_without_progress > 2 && random.u32(..self.receiver_count.max(1)) == 0 {
            overheard.clear();
        }
        let backoff = self.backoff(round_trip);
        self.begin_round(now + backoff.retransmit_timeout(), backoff, random);

        let horizon = self.end.min(self.next.saturating_add(REORDER_WINDOW));
        let held = self.out_of_order.keys().map(|number| *number..number.saturating_add(1));
        let mut covered: Vec<_> = held.chain(overheard).chain(Some(horizon..u64::MAX)).collect();
        covered.sort_by_key(|range| range.start);
        let mut holes = Vec::new();
        let mut from = self.next;
        for range in covered {
            let hole = from..range.start.min(from.saturating_add(MAX_SEGMENTS_PER_NACK));
            if !hole.is_empty() && holes.len() < MAX_NACKS_PER_ROUND {
                holes.push(hole);
            }
            from = from.max(range.end);
        }
        holes
    }

    /// The segment number to acknowledge. A half-assembled message does not count, so that the
    /// sender keeps what `release_buffers` may free.
    pub(crate) fn delivered_end(&self) -> u64 {
        if self.partial.is_some() { self.partial_from } else { self.next }
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.out_of_order_bytes + self.partial.as_ref().map_or(0, Vec::len)
    }

    /// Frees everything that has not been delivered, and rewinds so that it is NACKed again.
    pub(crate) fn release_buffers(&mut self) {
        if self.discard_buffers() {
            self.next = self.partial_from;
        }
    }

    /// Frees everything that has not been delivered, and returns whether half a message was lost.
    pub(crate) fn discard_buffers(&mut self) -> bool {
        self.out_of_order.clear();
        self.out_of_order_bytes = 0;
        self.partial.take().is_some()
    }

    fn backoff(&self, round_trip: Duration) -> NackBackoff {
        NackBackoff { round_trip, receiver_count: self.receiver_count }
    }

    fn begin_round(&mut self, from: Time, backoff: NackBackoff, random: &mut fastrand::Rng) {
        self.round =
            Some(NackRound { send_at: from + backoff.draw(random), overheard: Vec::new() });
    }

    fn deliver_buffered(&mut self, deliver: &mut impl FnMut(StreamOutput)) {
        while let Some((envelope, segment)) = self.out_of_order.remove(&self.next) {
            self.out_of_order_bytes -= segment.cost();
            self.assemble(envelope, segment.map(Vec::as_slice), deliver);
        }
    }

    fn assemble(
        &mut self,
        envelope: Envelope,
        segment: Segment<&[u8]>,
        deliver: &mut impl FnMut(StreamOutput),
    ) {
        (self.next, self.rounds_without_progress) = (self.next.saturating_add(1), 0);
        if segment.starts_message {
            (self.partial, self.partial_from) = (Some(Vec::new()), segment.number);
        }
        self.partial.take_if(|partial| partial.len() + segment.bytes.len() > MAX_RELIABLE);
        if let Some(partial) = &mut self.partial {
            partial.extend_from_slice(segment.bytes);
        }
        if let Some(message) = self.partial.take_if(|_| segment.ends_message) {
            deliver(StreamOutput::Message(envelope, &message));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::PeerId;

    #[test]
    fn a_half_assembled_message_is_released_and_can_be_retransmitted() {
        let now = Time::default();
        let mut stream = ReceiveStream::starting_at(7);
        let mut messages = Vec::new();
        let mut give = |stream: &mut ReceiveStream, number: u64| {
            let starts_message = number == 7;
            let ends_message = number == 8;
            let bytes = &b"half"[..];
            stream.handle_segment(
                Envelope { from: PeerId(1), stamp: now, arrived: now, is_reliable: true },
                Segment { number, starts_message, ends_message, waited_nanos: 0, bytes },
                &mut |arrival: StreamOutput| match arrival {
                    StreamOutput::Message(_, bytes) => messages.push(bytes.to_vec()),
                    StreamOutput::Gap => panic!("a gap"),
                },
            );
        };
        give(&mut stream, 7);
        assert_eq!(stream.delivered_end(), 7);
        stream.release_buffers();
        assert_eq!((stream.buffered_bytes(), stream.delivered_end()), (0, 7));
        give(&mut stream, 8);
        give(&mut stream, 7);
        assert_eq!(messages, [b"halfhalf"]);
    }
}
