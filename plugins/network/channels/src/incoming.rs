//! The receiver's end of a reliable stream.

use crate::wire::Segment;
use madake_module::Time;
use madake_world::channels::MAX_RELIABLE;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

/// How far past a hole segments are kept. Later ones are asked for again in their turn.
const WINDOW: u64 = 8192;
/// How many holes one request names.
const MAX_HOLES: usize = 32;
/// A random wait before asking lets a late segment come, and lets one receiver ask for all.
const PATIENCE_MS: Range<u64> = 2..20;
/// How long an answer to a request may take, whoever made it.
const RETRY: Duration = Duration::from_millis(100);

/// What a stream gives its reader.
pub(crate) enum Arrival<'a> {
    Message(Time, &'a [u8]),
    /// Some messages will never come.
    Gap,
}

#[derive(Default)]
pub(crate) struct Incoming {
    /// The number of the segment to deliver next.
    next: u64,
    /// The segments before this one are known to have been sent.
    end: u64,
    early: BTreeMap<u64, (Time, Segment<Vec<u8>>)>,
    /// The message being put together, unless its start was missed.
    partial: Option<Vec<u8>>,
    ask_at: Option<Time>,
}

impl Incoming {
    pub(crate) fn handle_segment(
        &mut self,
        stamp: Time,
        segment: Segment<&[u8]>,
        deliver: &mut impl FnMut(Arrival),
    ) {
        self.end = self.end.max(segment.number.saturating_add(1));
        match segment.number.checked_sub(self.next) {
            Some(0) => {
                self.assemble(stamp, segment, deliver);
                self.deliver_early(deliver);
            }
            Some(..WINDOW) => {
                self.early.insert(segment.number, (stamp, segment.map(|bytes| bytes.to_vec())));
            }
            _ => {}
        }
    }

    /// The sender has sent all before `end`, and no longer has those before `oldest`.
    pub(crate) fn handle_status(
        &mut self,
        oldest: u64,
        end: u64,
        deliver: &mut impl FnMut(Arrival),
    ) {
        self.end = self.end.max(end);
        if oldest > self.next {
            self.next = oldest;
            self.early = self.early.split_off(&oldest);
            self.partial = None;
            deliver(Arrival::Gap);
            self.deliver_early(deliver);
        }
    }

    /// Another receiver has asked for these, and the repair will reach us too.
    pub(crate) fn overhear_request(&mut self, now: Time, first: u64, count: u64) {
        if self.ask_at.is_some() && (first..first.saturating_add(count)).contains(&self.next) {
            self.ask_at = Some(now + RETRY);
        }
    }

    /// When to ask for repairs, if anything is missing.
    pub(crate) fn poll_deadline(&mut self, now: Time, random: &mut fastrand::Rng) -> Option<Time> {
        let soon = || now + Duration::from_millis(random.u64(PATIENCE_MS));
        self.ask_at = (self.next < self.end).then(|| self.ask_at.unwrap_or_else(soon));
        self.ask_at
    }

    /// The holes to ask for now.
    pub(crate) fn poll_holes(&mut self, now: Time, random: &mut fastrand::Rng) -> Vec<Range<u64>> {
        if self.ask_at.is_none_or(|due| due > now) {
            return Vec::new();
        }
        self.ask_at = Some(now + RETRY + Duration::from_millis(random.u64(PATIENCE_MS)));
        let horizon = self.end.min(self.next.saturating_add(WINDOW));
        let starts = [self.next].into_iter().chain(self.early.keys().map(|n| n.saturating_add(1)));
        let ends = self.early.keys().copied().chain([horizon]);
        let holes = starts.zip(ends).map(|(start, end)| start..end);
        holes.filter(|hole| !hole.is_empty()).take(MAX_HOLES).collect()
    }

    pub(crate) fn delivered_end(&self) -> u64 {
        self.next
    }

    /// Frees what is buffered. It can be asked for again.
    pub(crate) fn rest(&mut self) {
        self.early.clear();
    }

    fn deliver_early(&mut self, deliver: &mut impl FnMut(Arrival)) {
        while let Some((stamp, segment)) = self.early.remove(&self.next) {
            self.assemble(stamp, segment.map(Vec::as_slice), deliver);
        }
    }

    fn assemble(
        &mut self,
        stamp: Time,
        segment: Segment<&[u8]>,
        deliver: &mut impl FnMut(Arrival),
    ) {
        self.next = self.next.saturating_add(1);
        if segment.starts_message {
            self.partial = Some(Vec::new());
        }
        self.partial.take_if(|partial| partial.len() + segment.bytes.len() > MAX_RELIABLE);
        if let Some(partial) = &mut self.partial {
            partial.extend_from_slice(segment.bytes);
        }
        if let Some(message) = self.partial.take_if(|_| segment.ends_message) {
            deliver(Arrival::Message(stamp, &message));
        }
    }
}
