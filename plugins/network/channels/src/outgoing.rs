//! The sender's end of a reliable stream. Receivers say only what they miss, so the sender keeps
//! a bounded history, and says from time to time how far it has come.

use crate::wire::{Frame, MAX_SEGMENT, Segment};
use madake_module::Time;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

const MAX_HISTORY_BYTES: usize = 64 << 20;
const MAX_HISTORY_AGE: Duration = Duration::from_secs(30);
/// What a segment costs beyond its bytes, in memory and roughly on the wire.
const OVERHEAD: usize = 32;
/// The status follows the last segment soon, in case that was lost, and then ever more rarely.
const FIRST_STATUS: Duration = Duration::from_millis(20);
const LAST_STATUS: Duration = Duration::from_secs(1);

pub(crate) fn cost(segment: &Segment<impl AsRef<[u8]>>) -> usize {
    segment.bytes.as_ref().len() + OVERHEAD
}

#[derive(Default)]
pub(crate) struct Outgoing {
    history: VecDeque<(Time, Segment<Vec<u8>>)>,
    history_bytes: usize,
    /// The number of the first segment in `history`.
    oldest: u64,
    /// The number of the first segment that has never been sent.
    end: u64,
    repairs: BTreeSet<u64>,
    /// When the next status is due, and how long it will have been since the last.
    status: Option<(Time, Duration)>,
}

impl Outgoing {
    pub(crate) fn push(&mut self, now: Time, message: &[u8]) {
        let count = message.len().div_ceil(MAX_SEGMENT).max(1);
        let mut pieces = message.chunks(MAX_SEGMENT);
        for index in 0..count {
            let segment = Segment {
                number: self.queued_end(),
                starts_message: index == 0,
                ends_message: index + 1 == count,
                bytes: pieces.next().unwrap_or_default().to_vec(),
            };
            self.history_bytes += cost(&segment);
            self.history.push_back((now, segment));
        }
        while self.history_bytes > MAX_HISTORY_BYTES {
            self.forget_before(self.oldest + 1);
        }
    }

    pub(crate) fn handle_missing(&mut self, now: Time, first: u64, count: u64) {
        self.repairs.extend(first.max(self.oldest)..first.saturating_add(count).min(self.end));
        if first < self.oldest {
            self.status = Some((now, FIRST_STATUS));
        }
    }

    /// The only receiver has everything before `end`.
    pub(crate) fn handle_received(&mut self, end: u64) {
        self.forget_before(end.min(self.end));
        if end >= self.end {
            self.status = None;
        }
    }

    /// The only receiver has left. Should it come back, it is told of the gap.
    pub(crate) fn abandon(&mut self) {
        self.forget_before(self.queued_end());
        self.status = None;
    }

    pub(crate) fn has_segments(&self) -> bool {
        !self.repairs.is_empty() || self.end < self.queued_end()
    }

    /// The next segment to send, repairs first, with its stamp and whether it is a repair.
    pub(crate) fn poll_segment(&mut self, now: Time) -> Option<(Time, Segment<&[u8]>, bool)> {
        let number = self.repairs.pop_first().unwrap_or(self.end);
        let (stamp, segment) = self.history.get(usize::try_from(number - self.oldest).ok()?)?;
        let is_repair = number < self.end;
        if !is_repair {
            self.end += 1;
            self.status = Some((now + FIRST_STATUS, FIRST_STATUS));
        }
        Some((*stamp, segment.map(Vec::as_slice), is_repair))
    }

    pub(crate) fn poll_status(&mut self, now: Time) -> Option<Frame<'static>> {
        let (_, interval) = self.status.filter(|(due, _)| *due <= now)?;
        let interval = (interval * 2).min(LAST_STATUS);
        self.status = Some((now + interval, interval));
        let stale = self.history.partition_point(|(stamp, _)| now.since(*stamp) > MAX_HISTORY_AGE);
        self.forget_before(self.end.min(self.oldest + stale as u64));
        Some(Frame::Status { oldest: self.oldest, end: self.end })
    }

    pub(crate) fn status_due(&self) -> Option<Time> {
        self.status.map(|(due, _)| due)
    }

    fn queued_end(&self) -> u64 {
        self.oldest + self.history.len() as u64
    }

    fn forget_before(&mut self, number: u64) {
        while let Some((_, segment)) = self.history.pop_front_if(|(_, old)| old.number < number) {
            self.history_bytes -= cost(&segment);
            self.repairs.remove(&segment.number);
            self.oldest += 1;
        }
        self.end = self.end.max(self.oldest);
    }
}
