//! One participant's copy of a cell's directory, with no I/O and no clock.
//!
//! Changes go reliably to everyone. [`comparing`] finds that some were missed, [`catching_up`]
//! fetches them, and [`succession`] sees that every object has an owner.

mod anti_entropy;
mod ownership;
mod snapshot;

use crate::entry::{Claim, DirectoryEntry, SavedState};
use crate::{message::DirectoryMessage, table::EntryTable};
use anti_entropy::AntiEntropy;
use madake_module::{Result, Time};
use madake_world::channels::{self, ChannelId, Delivery};
use madake_world::directory::{Description, Event, Grip, ObjectId, Version};
use madake_world::{Lag, PeerId, cells::Cell};
use ownership::OwnershipTracker;
use snapshot::SnapshotSync;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

pub(crate) struct Replica {
    me: PeerId,
    pub(crate) table: EntryTable,
    /// Ourselves included.
    present: BTreeSet<PeerId>,
    /// As the channels have it.
    pub(crate) is_large: bool,
    snapshot: SnapshotSync,
    pub(crate) anti_entropy: AntiEntropy,
    ownership: OwnershipTracker,
    messages: Vec<(Delivery, Vec<u8>)>,
    events: Vec<Event>,
}

impl Replica {
    /// `patience` is how long to wait for somebody to turn up.
    pub(crate) fn new(
        me: PeerId,
        cell: Cell,
        present: BTreeSet<PeerId>,
        now: Time,
        join_timeout: Duration,
    ) -> Self {
        let (ownership, messages, events) = Default::default();
        Self {
            me,
            table: EntryTable::new(cell),
            present,
            is_large: false,
            snapshot: SnapshotSync::until(now + join_timeout),
            anti_entropy: AntiEntropy::new(me, cell, now),
            ownership,
            messages,
            events,
        }
    }

    pub(crate) fn has_joined(&self) -> bool {
        self.snapshot.has_joined()
    }

    pub(crate) fn entry(&self, id: ObjectId) -> Result<&DirectoryEntry> {
        let entry = self.table.get(id).filter(|entry| entry.is_live());
        entry.ok_or_else(|| "the object has been removed".into())
    }

    pub(crate) fn add(&mut self, id: ObjectId, description: Description) -> Result<()> {
        let claim = Claim::default().taken_by(self.me, Grip::None);
        let (is_personal, description) = (description.belongs_to.is_some(), Some(description));
        self.change(
            id,
            DirectoryEntry { description, claim, is_personal, ..DirectoryEntry::default() },
        )
    }

    pub(crate) fn upgrade(&mut self, id: ObjectId, description: Description) -> Result<()> {
        self.entry(id)?;
        self.change(id, DirectoryEntry { description: Some(description), ..self.blank(id) })
    }

    pub(crate) fn remove(&mut self, id: ObjectId) -> Result<()> {
        self.entry(id)?;
        self.change(id, DirectoryEntry { removed: true, ..self.blank(id) })
    }

    /// Does nothing if the object has just passed to somebody else.
    pub(crate) fn save(&mut self, now: Time, id: ObjectId, lag: Lag, state: &[u8]) -> Result<()> {
        let Some(entry) = self.entry(id).ok().filter(|entry| entry.claim.owner == Some(self.me))
        else {
            return Ok(());
        };
        // Of two saves in one instant, the second must win.
        let last = entry.version().filter(|last| last.author == self.me);
        let stamp = last.map_or(now, |last| now.max(last.stamp + Duration::from_nanos(1)));
        let version = Version { term: entry.claim.term, author: self.me, stamp };
        let saved = Some(SavedState { version, time: now, lag, state: state.into() });
        // A claim must not arrive without the state that came with it: its receiver may be cut off
        // next, and adopt the object.
        let bare = DirectoryEntry { claim: entry.claim, ..entry.forwarding_stub() };
        let alone = DirectoryMessage::Change(id, Cow::Borrowed(&bare)).encode(self.table.cell);
        let earlier = self.messages.len();
        self.change(id, DirectoryEntry { saved, ..bare })?;
        if earlier > 0 && self.messages[earlier - 1].1 == alone {
            self.messages.remove(earlier - 1);
        }
        self.events.pop_if(|event| *event == Event::Saved(id));
        Ok(())
    }

    pub(crate) fn handle_peer(&mut self, now: Time, event: &channels::Event) {
        let is_whole = self.table.cell == Cell::WHOLE;
        match event {
            channels::Event::PeerJoined(peer) => {
                self.present.insert(peer.id);
                self.ownership.note_arrival(peer.id);
                if is_whole {
                    self.snapshot.greet(peer.id);
                } else if self.present.len() == 2 {
                    // We may have been cut off.
                    self.anti_entropy.hail(now);
                }
            }
            channels::Event::PeerLeft(peer, _) => {
                self.present.remove(&peer.id);
                self.ownership.note_departure(peer.id);
                self.snapshot.stop_waiting_for(peer.id);
                // Some may have heard last words that others missed.
                self.compare_later(now);
            }
            channels::Event::Gap(peer, channel) => {
                let is_of_answer =
                    *channel == ChannelId::DIRECTORY && self.snapshot.is_waiting_for(*peer);
                if is_of_answer || *channel == ChannelId::directory(self.table.cell) {
                    self.snapshot.ask_for_all(*peer);
                }
            }
        }
    }

    /// The entries in messages are for [`take_in`](Self::take_in).
    pub(crate) fn handle_message(&mut self, now: Time, from: PeerId, message: &DirectoryMessage) {
        match message {
            DirectoryMessage::RootHash(theirs) => self.handle_comparison(now, from, *theirs),
            DirectoryMessage::SnapshotRequest(bucket_hashes, first) => {
                self.handle_question(from, bucket_hashes, *first)
            }
            DirectoryMessage::SnapshotEntry(..) => self.snapshot.note_progress(now, from),
            DirectoryMessage::SnapshotPageEnd(next) => self.snapshot.handle_more(from, *next),
            DirectoryMessage::SnapshotEnd { has_joined } => self.handle_answered(from, *has_joined),
            DirectoryMessage::Change(..) | DirectoryMessage::Handoff(..) => {}
        }
    }

    /// Does what is due. Call it after any `handle_*`, and at `poll_deadline`. `backlog` tells how
    /// many bytes of ours a peer has yet to receive. Returns a peer that is slow to answer.
    pub(crate) fn handle_time(
        &mut self,
        now: Time,
        backlog: impl Fn(PeerId) -> usize,
    ) -> Option<PeerId> {
        let slow = self.ask(now);
        self.answer(backlog);
        self.compare(now);
        if self.snapshot.has_joined() {
            self.settle_ownership(now);
        }
        slow
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let ownership = self.ownership.deadline().filter(|_| self.snapshot.has_joined());
        [self.snapshot.deadline(), self.anti_entropy.deadline(), ownership]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(Delivery, Vec<u8>)> {
        std::mem::take(&mut self.messages)
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Merges what the others know already.
    pub(crate) fn merge_remote(
        &mut self,
        now: Time,
        id: ObjectId,
        change: DirectoryEntry,
    ) -> Result<()> {
        let claim = self.table.get(id).map(|entry| entry.claim);
        self.table.merge(id, change, &mut self.events)?;
        if self.table.get(id).map(|entry| entry.claim) != claim {
            self.review_claim(now, id);
        }
        Ok(())
    }

    pub(crate) fn send(&mut self, delivery: Delivery, message: &DirectoryMessage) {
        self.messages.push((delivery, message.encode(self.table.cell)));
    }

    /// A change that says nothing yet. Like every other, it says where the object is, since it may
    /// overtake the news that the object has come back to this cell.
    fn blank(&self, id: ObjectId) -> DirectoryEntry {
        self.table.get(id).map(DirectoryEntry::forwarding_stub).unwrap_or_default()
    }

    fn change(&mut self, id: ObjectId, change: DirectoryEntry) -> Result<()> {
        let message = DirectoryMessage::Change(id, Cow::Borrowed(&change)).encode(self.table.cell);
        self.table.merge(id, change, &mut self.events)?;
        self.messages.push((Delivery::Reliable, message));
        Ok(())
    }
}
