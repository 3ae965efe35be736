//! The sender's end of a reliable stream: segmentation, and retransmission in answer to NACKs.
//!
//! Receivers report only what they miss. So the sender keeps a history, and from time to time sends
//! a status that says how far the stream has come, which reveals the loss of the last segments.

use crate::bottleneck::{Arrival, Bottleneck};
use crate::pacer::Pacer;
use crate::wire::{Frame, MAX_SEGMENT_BYTES, Segment};
use madake_module::Time;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// How long after its first transmission a broadcast segment can be retransmitted.
const MAX_HISTORY_AGE: Duration = Duration::from_secs(30);
/// A status follows the last segment after this delay, and is then repeated with backoff.
const FIRST_STATUS_DELAY: Duration = Duration::from_millis(20);
/// The delay of the first status in a cell. It is longer, and the backoff steeper, because a
/// participant there hears many streams at once.
const FIRST_STATUS_DELAY_IN_CELL: Duration = Duration::from_millis(250);
/// For this long after it starts, a broadcast stream in a large session sends `StreamStart` with each frame.
const STREAM_START_PERIOD: Duration = Duration::from_secs(3);
/// After this many retransmissions a new segment is sent, so that no receiver can stall the others.
const MAX_RETRANSMITS_IN_A_ROW: u8 = 3;
/// A unicast stream with this many segments waiting measures its bottleneck.
const BULK_SEGMENTS: u64 = 16;
/// A NACK for more segments than this is cut short.
pub(crate) const MAX_SEGMENTS_PER_NACK: u64 = 1024;

struct StoredSegment {
    /// When the segment's message was queued.
    stamp: Time,
    /// When the segment was first sent, if it has been.
    sent: Option<Time>,
    last_retransmitted: Option<Time>,
    segment: Segment<Vec<u8>>,
}

/// A segment that is to be sent now.
pub(crate) struct DueSegment<'a> {
    /// When the segment's message was queued.
    pub(crate) stamp: Time,
    pub(crate) segment: Segment<&'a [u8]>,
    pub(crate) is_retransmit: bool,
}

#[derive(Clone, Copy)]
struct StatusTimer {
    due: Time,
    /// The wait that ends at `due`. Each wait is a multiple of the one before.
    interval: Duration,
}

#[derive(Clone, Copy)]
struct StreamOrigin {
    at: Time,
    first: u64,
}

#[derive(Default)]
pub(crate) struct SendStream {
    /// The segments that can be retransmitted, followed by those that have yet to be sent.
    history: VecDeque<StoredSegment>,
    history_bytes: usize,
    /// The number of the first segment in `history`.
    oldest: u64,
    /// The number of the first segment that has never been sent.
    end: u64,
    retransmit_queue: BTreeSet<u64>,
    retransmits_in_a_row: u8,
    /// When the next status is due. `None` if there is nothing to report.
    status: Option<StatusTimer>,
    pacer: Pacer,
    /// `None` but for a unicast stream that has lately had much to send.
    bottleneck: Option<Box<Bottleneck>>,
    /// When a broadcast stream in a large session started, and with which segment. `None` for other streams.
    origin: Option<StreamOrigin>,
    is_in_cell: bool,
}

impl SendStream {
    /// A stream whose first segment has the number `first`.
    pub(crate) fn starting_at(first: u64) -> Self {
        Self { oldest: first, end: first, ..Self::default() }
    }

    /// A broadcast stream on a cell's channel, whose first segment has the number `first`.
    pub(crate) fn in_cell(now: Time, first: u64) -> Self {
        let origin = Some(StreamOrigin { at: now, first });
        Self { origin, is_in_cell: true, ..Self::starting_at(first) }
    }

    /// A broadcast stream that starts in a crowd. A receiver that has the member list from a third party
    /// cannot tell that it is new, and would not ask for a first segment that it has missed.
    pub(crate) fn in_crowd(now: Time) -> Self {
        Self { origin: Some(StreamOrigin { at: now, first: 0 }), ..Self::default() }
    }

    /// The `StreamStart` frame that must precede each of the stream's frames, while the stream is
    /// new.
    pub(crate) fn start_frame(&self, now: Time) -> Option<Frame<'static>> {
        let StreamOrigin { at, first } = self.origin?;
        (now < at + STREAM_START_PERIOD).then_some(Frame::StreamStart { at, first })
    }

    /// Gives up retransmitting what has been sent. The final status ends any NACKs for it.
    pub(crate) fn discard_sent(&mut self) {
        self.discard_before(self.end);
    }

    /// Whether the stream is in a cell and has nothing left to send or retransmit, so it can be
    /// freed.
    pub(crate) fn can_retire(&self) -> bool {
        self.is_in_cell && self.history.is_empty() && self.status.is_none()
    }

    /// Splits a message into segments, and queues them.
    pub(crate) fn push(&mut self, now: Time, message: &[u8]) {
        let count = message.len().div_ceil(MAX_SEGMENT_BYTES).max(1);
        let mut pieces = message.chunks(MAX_SEGMENT_BYTES);
        for index in 0..count {
            let segment = Segment {
                number: self.queued_end(),
                starts_message: index == 0,
                ends_message: index + 1 == count,
                waited_nanos: 0,
                bytes: pieces.next().unwrap_or_default().to_vec(),
            };
            self.history_bytes += segment.cost();
            self.history.push_back(StoredSegment {
                stamp: now,
                sent: None,
                last_retransmitted: None,
                segment,
            });
        }
    }

    /// Answers a NACK: queues the segments for retransmission, and reports any that were discarded.
    pub(crate) fn handle_nack(&mut self, now: Time, first: u64, count: u64) {
        let before = self.retransmit_queue.len();
        let end = first.saturating_add(count.min(MAX_SEGMENTS_PER_NACK));
        for number in first.max(self.oldest)..end.min(self.end) {
            if !self.is_repair_in_flight(number) {
                self.retransmit_queue.insert(number);
            }
        }
        self.pacer.note_nacked(self.retransmit_queue.len() - before);
        if first < self.oldest {
            self.schedule_status(now);
        }
    }

    /// A receiver repeats its NACKs while the repairs queue. To answer each would fill a slow line
    /// with duplicates.
    fn is_repair_in_flight(&self, number: u64) -> bool {
        let Some(bottleneck) = &self.bottleneck else { return false };
        let stored = &self.history[(number - self.oldest) as usize];
        stored.last_retransmitted.is_some_and(|time| bottleneck.may_be_in_flight(time))
    }

    /// The unicast stream's receiver has acknowledged every segment before `end`.
    pub(crate) fn handle_ack(&mut self, end: u64) {
        self.discard_before(end.min(self.end));
        if end >= self.end {
            self.status = None;
        }
        if let Some(bottleneck) = self.bottleneck.as_mut().filter(|_| self.history.is_empty()) {
            bottleneck.note_idle();
            self.history.shrink_to_fit();
        }
    }

    pub(crate) fn handle_arrival(&mut self, now: Time, arrival: Arrival) {
        if let Some(bottleneck) = &mut self.bottleneck {
            bottleneck.handle_arrival(now, arrival);
        }
    }

    /// Restarts the status backoff from its shortest wait.
    pub(crate) fn schedule_status(&mut self, now: Time) {
        let wait = if self.is_in_cell { FIRST_STATUS_DELAY_IN_CELL } else { FIRST_STATUS_DELAY };
        let due = self.status.map_or(now + wait, |timer| timer.due.min(now + wait));
        self.status = Some(StatusTimer { due, interval: wait });
    }

    pub(crate) fn history_bytes(&self) -> usize {
        self.history_bytes
    }

    /// Discards the oldest eighth of the history, sent or not. A receiver that lacks it gets a gap.
    pub(crate) fn discard_oldest(&mut self, now: Time) {
        self.discard_before(self.oldest + self.history.len().div_ceil(8) as u64);
        self.schedule_status(now);
    }

    pub(crate) fn discard_expired(&mut self, now: Time) {
        let is_stale = |stored: &StoredSegment| {
            stored.sent.is_some_and(|sent| now.since(sent) > MAX_HISTORY_AGE)
        };
        self.discard_before(self.oldest + self.history.partition_point(is_stale) as u64);
    }

    /// The next segment to send or retransmit, if the pacer allows one. `ignore_pacing` is for a
    /// process that is leaving and will have no later turn.
    pub(crate) fn poll_segment(
        &mut self,
        now: Time,
        ignore_pacing: bool,
    ) -> Option<DueSegment<'_>> {
        let has_room = self.bottleneck.as_ref().is_none_or(|path| path.resume_at() <= now);
        if !self.has_segments() || !(ignore_pacing || has_room && self.pacer.allows(now)) {
            return None;
        }
        let is_new_segment_due =
            self.end < self.queued_end() && self.retransmits_in_a_row >= MAX_RETRANSMITS_IN_A_ROW;
        let retransmit = if is_new_segment_due { None } else { self.retransmit_queue.pop_first() };
        let number = retransmit.unwrap_or(self.end);
        if retransmit.is_some() {
            self.retransmits_in_a_row = self.retransmits_in_a_row.saturating_add(1);
        } else {
            (self.end, self.retransmits_in_a_row) = (self.end + 1, 0);
        }
        if retransmit.is_none() || self.bottleneck.is_some() {
            self.schedule_status(now);
        }
        let StoredSegment { stamp, sent, last_retransmitted, segment } =
            self.history.get_mut(usize::try_from(number - self.oldest).ok()?)?;
        sent.get_or_insert(now);
        *last_retransmitted = retransmit.map(|_| now);
        segment.waited_nanos = now.since(*stamp).as_nanos().try_into().unwrap_or(u64::MAX);
        self.pacer.spend(now, segment.cost());
        if let Some(bottleneck) = &mut self.bottleneck {
            bottleneck.note_segment(now, segment.cost());
        }
        Some(DueSegment {
            stamp: *stamp,
            segment: segment.map(Vec::as_slice),
            is_retransmit: retransmit.is_some(),
        })
    }

    /// For a unicast stream: starts to measure the bottleneck when much is waiting, and drops an old estimate.
    pub(crate) fn review_bottleneck(&mut self, now: Time) {
        self.bottleneck.take_if(|bottleneck| bottleneck.is_stale(now));
        if self.bottleneck.is_none() && self.queued_end() - self.end >= BULK_SEGMENTS {
            self.bottleneck = Some(Box::new(Bottleneck::new(now)));
        }
    }

    /// A status to send before the segments, which finds the bottleneck's queue empty.
    pub(crate) fn poll_probe(&mut self, now: Time) -> Option<Frame<'static>> {
        let is_wanted = self.has_segments() && self.bottleneck.as_ref()?.wants_probe(now);
        is_wanted.then(|| self.status_frame(now, 1))
    }

    /// The status frame, if one is due. The backoff is capped at two heartbeat intervals, or at
    /// eight in a cell.
    pub(crate) fn poll_status(
        &mut self,
        now: Time,
        receiver_count: u32,
        heartbeat_interval: Duration,
    ) -> Option<Frame<'static>> {
        self.pacer.has_many_receivers = receiver_count > 1;
        let StatusTimer { interval, .. } = self.status.filter(|timer| timer.due <= now)?;
        let growth = if self.is_in_cell { 8 } else { 2 };
        let interval = (interval * growth).min(heartbeat_interval * growth);
        let is_last = self.is_in_cell && self.history.is_empty();
        self.status = (!is_last).then_some(StatusTimer { due: now + interval, interval });
        Some(self.status_frame(now, receiver_count))
    }

    fn status_frame(&mut self, now: Time, receiver_count: u32) -> Frame<'static> {
        if let Some(bottleneck) = &mut self.bottleneck {
            bottleneck.note_status(now);
        }
        Frame::StreamStatus { oldest: self.oldest, end: self.end, receiver_count }
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let has_room_at = self.bottleneck.as_ref().map(|bottleneck| bottleneck.resume_at());
        let resume_at = self.has_segments().then(|| {
            has_room_at.filter(|at| self.pacer.allows(*at)).unwrap_or(self.pacer.resume_at())
        });
        self.status.map(|timer| timer.due).into_iter().chain(resume_at).min()
    }

    fn has_segments(&self) -> bool {
        !self.retransmit_queue.is_empty() || self.end < self.queued_end()
    }

    /// The number that the next queued segment will get.
    pub(crate) fn queued_end(&self) -> u64 {
        self.oldest + self.history.len() as u64
    }

    fn discard_before(&mut self, number: u64) {
        while let Some(StoredSegment { segment, .. }) =
            self.history.pop_front_if(|stored| stored.segment.number < number)
        {
            self.history_bytes -= segment.cost();
            self.retransmit_queue.remove(&segment.number);
            self.oldest += 1;
        }
        self.end = self.end.max(self.oldest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_can_be_retransmitted_for_thirty_seconds() {
        let start = Time::default();
        let mut stream = SendStream::default();
        stream.push(start, b"once");
        assert!(stream.poll_segment(start, false).is_some());
        let is_repaired = [30_000, 30_001].map(|milliseconds| {
            let now = start + Duration::from_millis(milliseconds);
            stream.discard_expired(now);
            stream.handle_nack(now, 0, 1);
            stream.poll_segment(now, false).is_some()
        });
        assert_eq!(is_repaired, [true, false]);
    }
}
