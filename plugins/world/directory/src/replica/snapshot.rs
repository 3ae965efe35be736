//! Snapshots. Whenever changes may have been missed, because a peer is new to us or its stream has
//! a gap, we send that peer a summary and it sends what differs, a page at a time.
//!
//! No question is repeated for being slow: its answer comes, or else a gap, which is a reason to ask.

use super::Replica;
use crate::message::DirectoryMessage;
use madake_module::Time;
use madake_world::directory::{Event, ObjectId};
use madake_world::{PeerId, cells::Cell, channels::Delivery};
use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

const FIRST_ID: ObjectId = ObjectId(0);
/// How long a peer may go without sending any of its answer before the next one is asked.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(5);
/// After this many peers have been slow, we join with what we have.
const MAX_TIMEOUTS: usize = 2;
/// More than so many at once are a crowd.
const MAX_GREETED_AT_ONCE: usize = 16;
const PAGE_BYTES: usize = 256 << 10;
/// A peer that asks faster than it receives waits, and costs us no more than this and a page.
const MAX_BACKLOG: usize = 1 << 20;

#[derive(Default)]
pub(super) struct SnapshotSync {
    /// One at a time, so that later peers need not repeat what the first has sent.
    to_ask: VecDeque<(PeerId, ObjectId)>,
    /// Those who are new to us.
    to_greet: Vec<PeerId>,
    asking: Option<(PeerId, Time)>,
    silences: usize,
    /// Until we have joined: when to stop waiting for somebody to turn up.
    alone_at: Option<Time>,
    /// What others have asked of us.
    questions: BTreeMap<PeerId, (Vec<u64>, ObjectId)>,
}

impl SnapshotSync {
    pub(super) fn until(alone_at: Time) -> Self {
        Self { alone_at: Some(alone_at), ..Self::default() }
    }

    pub(super) fn has_joined(&self) -> bool {
        self.alone_at.is_none()
    }

    pub(super) fn ask_for_all(&mut self, peer: PeerId) {
        match self.to_ask.iter_mut().find(|(queued, _)| *queued == peer) {
            Some((_, first)) => *first = FIRST_ID,
            None => self.to_ask.push_back((peer, FIRST_ID)),
        }
    }

    pub(super) fn greet(&mut self, peer: PeerId) {
        self.to_greet.push(peer);
    }

    pub(super) fn is_waiting_for(&self, peer: PeerId) -> bool {
        self.asking.is_some_and(|(asked, _)| asked == peer)
    }

    pub(super) fn note_progress(&mut self, now: Time, peer: PeerId) {
        if let Some((_, deadline)) = self.asking.as_mut().filter(|(asked, _)| *asked == peer) {
            *deadline = now + SNAPSHOT_TIMEOUT;
        }
    }

    pub(super) fn handle_more(&mut self, peer: PeerId, next: ObjectId) {
        self.stop_waiting_for(peer);
        let place = self.to_ask.iter().position(|(queued, _)| *queued == peer);
        let queued = place.and_then(|place| self.to_ask.remove(place));
        self.to_ask.push_front((peer, queued.map_or(next, |(_, first)| first.min(next))));
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.asking.map(|(_, deadline)| deadline).or(self.alone_at)
    }

    pub(super) fn stop_waiting_for(&mut self, peer: PeerId) {
        self.asking.take_if(|(asked, _)| *asked == peer);
    }
}

impl Replica {
    pub(super) fn handle_question(&mut self, peer: PeerId, bucket_hashes: &[u64], first: ObjectId) {
        let bucket_hashes =
            bucket_hashes.iter().copied().take(self.table.bucket_hashes().len()).collect();
        let questions = &mut self.snapshot.questions;
        let first = questions.get(&peer).map_or(first, |(_, earlier)| first.min(*earlier));
        questions.insert(peer, (bucket_hashes, first));
    }

    pub(crate) fn has_pending_requests(&self) -> bool {
        !self.snapshot.questions.is_empty()
    }

    pub(super) fn handle_answered(&mut self, peer: PeerId, has_joined: bool) {
        self.snapshot.stop_waiting_for(peer);
        if has_joined {
            self.join();
        }
    }

    /// Returns a peer that is no longer waited for.
    pub(super) fn ask(&mut self, now: Time) -> Option<PeerId> {
        self.greet(now);
        let (state, cell) = (&mut self.snapshot, self.table.cell);
        let slow = state.asking.take_if(|(_, deadline)| *deadline <= now).map(|(peer, _)| peer);
        state.silences += usize::from(slow.is_some());
        while state.asking.is_none()
            && let Some((peer, first)) = state.to_ask.pop_front()
        {
            // In a cell, some who speak are too far away to be present.
            if self.present.contains(&peer) || cell != Cell::WHOLE {
                state.asking = Some((peer, now + SNAPSHOT_TIMEOUT));
                let question =
                    DirectoryMessage::SnapshotRequest(self.table.bucket_hashes().into(), first);
                self.messages.push((Delivery::ReliableTo(peer), question.encode(cell)));
            }
        }
        let is_alone = state.asking.is_none() && state.alone_at.is_some_and(|time| time <= now);
        if is_alone || state.silences >= MAX_TIMEOUTS {
            self.join();
        }
        slow
    }

    pub(super) fn answer(&mut self, backlog: impl Fn(PeerId) -> usize) {
        let has_joined = self.snapshot.has_joined();
        let ready = self.snapshot.questions.extract_if(.., |peer, _| backlog(*peer) < MAX_BACKLOG);
        for (peer, (bucket_hashes, first)) in ready {
            let (mut end, mut bytes) = (DirectoryMessage::SnapshotEnd { has_joined }, 0);
            for (id, entry) in self.table.changes_for(&bucket_hashes, first) {
                if bytes >= PAGE_BYTES {
                    end = DirectoryMessage::SnapshotPageEnd(id);
                    break;
                }
                let part = DirectoryMessage::SnapshotEntry(id, Cow::Borrowed(entry))
                    .encode(self.table.cell);
                bytes += part.len();
                self.messages.push((Delivery::ReliableTo(peer), part));
            }
            self.messages.push((Delivery::ReliableTo(peer), end.encode(self.table.cell)));
        }
    }

    /// In a crowd a newcomer asks a few, and the others only compare.
    fn greet(&mut self, now: Time) {
        let state = &mut self.snapshot;
        let mut strangers = std::mem::take(&mut state.to_greet);
        if self.is_large || strangers.len() > MAX_GREETED_AT_ONCE {
            let few = MAX_TIMEOUTS.saturating_sub(state.to_ask.len());
            let few = if state.has_joined() { 0 } else { few };
            if strangers.len() > few {
                strangers.truncate(few);
                self.compare_later(now);
            }
        }
        strangers.into_iter().for_each(|peer| self.snapshot.ask_for_all(peer));
    }

    pub(super) fn join(&mut self) {
        if self.snapshot.alone_at.take().is_some() {
            self.events.push(Event::Joined);
        }
    }
}
