//! The sender's end of a reliable stream. Receivers say only what they miss, so the sender keeps
//! a history, and says from time to time how far it has come.

use crate::pacer::Pacer;
use crate::wire::{Frame, MAX_SEGMENT_BYTES, Segment};
use madake_module::Time;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// How long after its first sending a segment for everyone can be repaired.
const MAX_HISTORY_AGE: Duration = Duration::from_secs(30);
/// The status follows the last segment soon, in case that was lost, and then ever more rarely.
const FIRST_STATUS_DELAY: Duration = Duration::from_millis(20);
/// In a cell many are heard at once, so it is later and thins out sooner.
const FIRST_STATUS_DELAY_IN_CELL: Duration = Duration::from_millis(250);
/// For so long, a stream in a cell says when it began.
const STREAM_START_PERIOD: Duration = Duration::from_secs(3);
/// After this many repairs comes a new segment, so that no receiver can hold up the others.
const MAX_RETRANSMITS_IN_A_ROW: u8 = 3;
/// The most segments that one request is good for.
pub(crate) const MAX_SEGMENTS_PER_NACK: u64 = 1024;

struct StoredSegment {
    stamp: Time,
    /// When it first left, if it has.
    sent: Option<Time>,
    segment: Segment<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct SendStream {
    history: VecDeque<StoredSegment>,
    history_bytes: usize,
    /// The number of the first segment in `history`.
    oldest: u64,
    /// The number of the first segment that has never been sent.
    end: u64,
    retransmit_queue: BTreeSet<u64>,
    retransmits_in_a_row: u8,
    /// When the next status is due, and how long it will have been since the last.
    status: Option<(Time, Duration)>,
    pacer: Pacer,
    /// In a cell: when it began, and with which segment.
    beginning: Option<(Time, u64)>,
}

impl SendStream {
    /// One to everyone in a cell, whose first segment has this number.
    pub(crate) fn in_cell(now: Time, first: u64) -> Self {
        Self { oldest: first, end: first, beginning: Some((now, first)), ..Self::default() }
    }

    fn is_in_cell(&self) -> bool {
        self.beginning.is_some()
    }

    /// What is to go before each of its frames.
    pub(crate) fn start_frame(&self, now: Time) -> Option<Frame<'static>> {
        let (at, first) = self.beginning.filter(|(at, _)| now < *at + STREAM_START_PERIOD)?;
        Some(Frame::StreamStart { at, first })
    }

    /// We would hear no more requests. The last status ends those that are being made.
    pub(crate) fn discard_sent(&mut self) {
        self.discard_before(self.end);
    }

    /// Whether it is in a cell, and has nothing more to say or repair.
    pub(crate) fn can_retire(&self) -> bool {
        self.is_in_cell() && self.history.is_empty() && self.status.is_none()
    }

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
            self.history.push_back(StoredSegment { stamp: now, sent: None, segment });
        }
    }

    pub(crate) fn handle_nack(&mut self, now: Time, first: u64, count: u64) {
        let (before, end) =
            (self.retransmit_queue.len(), first.saturating_add(count.min(MAX_SEGMENTS_PER_NACK)));
        self.retransmit_queue.extend(first.max(self.oldest)..end.min(self.end));
        self.pacer.note_nacked(self.retransmit_queue.len() - before);
        if first < self.oldest {
            self.schedule_status(now);
        }
    }

    /// The only receiver has everything before `end`.
    pub(crate) fn handle_ack(&mut self, end: u64) {
        self.discard_before(end.min(self.end));
        if end >= self.end {
            self.status = None;
        }
    }

    /// The only receiver has left. Should it come back, `report_soon` tells it of the gap.
    pub(crate) fn abandon(&mut self) {
        self.discard_before(self.queued_end());
        self.status = None;
    }

    pub(crate) fn schedule_status(&mut self, now: Time) {
        let wait = if self.is_in_cell() { FIRST_STATUS_DELAY_IN_CELL } else { FIRST_STATUS_DELAY };
        self.status = Some((self.status.map_or(now + wait, |(due, _)| due.min(now + wait)), wait));
    }

    pub(crate) fn history_bytes(&self) -> usize {
        self.history_bytes
    }

    /// Forgets the oldest eighth, sent or not. Whoever lacks it is told of a gap.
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

    /// The next segment to send, with its stamp and whether it is a repair. `in_haste` is for the
    /// last words of a process that will have no later turn.
    pub(crate) fn poll_segment(
        &mut self,
        now: Time,
        ignore_pacing: bool,
    ) -> Option<(Time, Segment<&[u8]>, bool)> {
        if !self.has_segments() || !(ignore_pacing || self.pacer.allows(now)) {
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
            self.schedule_status(now);
        }
        let StoredSegment { stamp, sent, segment } =
            self.history.get_mut(usize::try_from(number - self.oldest).ok()?)?;
        sent.get_or_insert(now);
        segment.waited_nanos = now.since(*stamp).as_nanos().try_into().unwrap_or(u64::MAX);
        self.pacer.spend(now, segment.cost());
        Some((*stamp, segment.map(Vec::as_slice), retransmit.is_some()))
    }

    /// In the end it comes once in a few of our beats, which are `beat` apart.
    pub(crate) fn poll_status(
        &mut self,
        now: Time,
        receiver_count: u32,
        heartbeat_interval: Duration,
    ) -> Option<Frame<'static>> {
        self.pacer.has_many_receivers = receiver_count > 1;
        let (_, interval) = self.status.filter(|(due, _)| *due <= now)?;
        let growth = if self.is_in_cell() { 8 } else { 2 };
        let interval = (interval * growth).min(heartbeat_interval * growth);
        let is_last = self.is_in_cell() && self.history.is_empty();
        self.status = (!is_last).then_some((now + interval, interval));
        Some(Frame::StreamStatus { oldest: self.oldest, end: self.end, receiver_count })
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let resume_at = self.has_segments().then(|| self.pacer.resume_at());
        self.status.map(|(due, _)| due).into_iter().chain(resume_at).min()
    }

    fn has_segments(&self) -> bool {
        !self.retransmit_queue.is_empty() || self.end < self.queued_end()
    }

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
        let (start, mut stream) = (Time::default(), SendStream::default());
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
