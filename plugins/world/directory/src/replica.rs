//! One participant's replica of one cell's directory, with no I/O and no clock.
//!
//! Changes are broadcast reliably. [`anti_entropy`] detects that some were missed, [`snapshot`]
//! fetches them, and [`ownership`] makes sure that every object has an owner. This file routes
//! input to those three, which share a [`ReplicaState`].

mod anti_entropy;
mod ownership;
mod snapshot;
mod state;

use crate::entry::{Claim, DirectoryEntry, SavedState};
use crate::{message::DirectoryMessage, table::EntryTable};
use anti_entropy::AntiEntropy;
use madake_module::{Result, Time};
use madake_world::channels::{self, ChannelId, Delivery};
use madake_world::directory::{Description, Edit, Event, Grip, ObjectId, Version};
use madake_world::roles::{Rights, Role};
use madake_world::{Lag, PeerId, cells::Cell};
use ownership::OwnershipTracker;
use snapshot::SnapshotSync;
use state::ReplicaState;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

pub(crate) struct Replica {
    state: ReplicaState,
    snapshot: SnapshotSync,
    anti_entropy: AntiEntropy,
    ownership: OwnershipTracker,
}

impl Replica {
    /// `present` includes `me`. `join_timeout` is how long to wait for a peer that has the cell.
    pub(crate) fn new(
        me: PeerId,
        cell: Cell,
        present: BTreeSet<PeerId>,
        now: Time,
        join_timeout: Duration,
    ) -> Self {
        let state = ReplicaState {
            me,
            table: EntryTable::new(cell),
            present,
            role: Role::Editor,
            demoted: Vec::new(),
            is_large: false,
            join_deadline: Some(now + join_timeout),
            messages: Vec::new(),
            events: Vec::new(),
        };
        Self {
            state,
            snapshot: SnapshotSync::default(),
            anti_entropy: AntiEntropy::new(me, cell, now),
            ownership: OwnershipTracker::new(),
        }
    }

    pub(crate) fn table(&self) -> &EntryTable {
        &self.state.table
    }

    /// Whether we have the cell's present state, or have found nobody to ask for it.
    pub(crate) fn has_joined(&self) -> bool {
        self.state.has_joined()
    }

    /// The entry of an object that is live in this cell.
    pub(crate) fn entry(&self, id: ObjectId) -> Result<&DirectoryEntry> {
        self.state.entry(id)
    }

    pub(crate) fn add(&mut self, id: ObjectId, description: Description) -> Result<()> {
        let entry = DirectoryEntry {
            is_personal: description.belongs_to.is_some(),
            description: Some(description),
            claim: Claim::default().taken_by(self.state.me, Grip::None),
            ..DirectoryEntry::default()
        };
        self.state.publish(id, entry)
    }

    pub(crate) fn upgrade(&mut self, id: ObjectId, description: Description) -> Result<()> {
        self.entry(id)?;
        let description = Some(description);
        self.state.publish(id, DirectoryEntry { description, ..self.state.empty_change(id) })
    }

    pub(crate) fn remove(&mut self, id: ObjectId) -> Result<()> {
        let entry = self.entry(id)?;
        let tombstone = entry.clone().tombstone(Some(self.state.me));
        let change = DirectoryEntry { relocation: entry.relocation, ..tombstone };
        self.state.publish(id, change)
    }

    /// Locks or unlocks an object. The claim is sent too, since an entry without one counts as unchanged.
    pub(crate) fn set_locked(&mut self, id: ObjectId, is_locked: bool) -> Result<()> {
        let entry = self.entry(id)?;
        let lock_changes =
            entry.lock_changes.saturating_add(u64::from(entry.is_locked() != is_locked));
        let change = DirectoryEntry { lock_changes, claim: entry.claim, ..entry.forwarding_stub() };
        self.state.publish(id, change)
    }

    /// Publishes an object's state. It does nothing if the object has just passed to another owner, or
    /// must, because we have been made a viewer.
    pub(crate) fn save(
        &mut self,
        now: Time,
        id: ObjectId,
        lag: Lag,
        state: &[u8],
        is_edit: bool,
    ) -> Result<()> {
        let me = self.state.me;
        let Some(entry) = self.entry(id).ok().filter(|entry| entry.claim.owner == Some(me)) else {
            return Ok(());
        };
        if self.state.expect_permission(id).is_err() {
            return Ok(());
        }
        // Of two saves in one instant, the second must win.
        let last = entry.version().filter(|last| last.author == me);
        let stamp = last.map_or(now, |last| now.max(last.stamp + Duration::from_nanos(1)));
        let version = Version { term: entry.claim.term, author: me, stamp };
        let edits = entry.saved.as_ref().map(|saved| saved.edits.clone()).unwrap_or_default();
        let mut saved = SavedState { version, time: now, lag, edits, state: state.into() };
        if is_edit && !entry.is_personal {
            saved.record_edit(Edit { author: me, actions: version.term.actions });
        }
        // If the claim has just been queued by itself, this change replaces that message. A claim
        // must not arrive without its state: the receiver may be cut off next, and adopt the object.
        let claim_only = DirectoryEntry { claim: entry.claim, ..entry.forwarding_stub() };
        let claim_message =
            DirectoryMessage::Change(id, Cow::Borrowed(&claim_only)).encode(self.table().cell);
        let queued = self.state.messages.len();
        self.state.publish(id, DirectoryEntry { saved: Some(saved), ..claim_only })?;
        if queued > 0 && self.state.messages[queued - 1].1 == claim_message {
            self.state.messages.remove(queued - 1);
        }
        // `Event::Saved` is only for other participants' saves.
        self.state.events.pop_if(|event| *event == Event::Saved(id));
        Ok(())
    }

    pub(crate) fn claim(&mut self, id: ObjectId, grip: Grip) -> Result<()> {
        ownership::claim(&mut self.state, id, grip)
    }

    pub(crate) fn take_over(&mut self, id: ObjectId) -> Result<()> {
        ownership::take_over(&mut self.state, id)
    }

    pub(crate) fn offer(&mut self, id: ObjectId, peer: PeerId, lapse: Time) -> Result<()> {
        self.ownership.offer(&mut self.state, id, peer, lapse)
    }

    pub(crate) fn set_running(&mut self, now: Time, id: ObjectId, is_running: bool) {
        self.ownership.set_running(&mut self.state, now, id, is_running);
    }

    /// Forgets, without giving it up, an object that has left this cell. Returns whether it ran here.
    pub(crate) fn stop_running(&mut self, id: ObjectId) -> bool {
        self.ownership.stop_running(id)
    }

    pub(crate) fn set_rights(&mut self, now: Time, rights: &Rights) {
        self.state.role = rights.role;
        self.state.demoted = rights.demoted.to_vec();
        self.ownership.review_rights(&mut self.state, now);
    }

    /// Has anti-entropy soon look for changes that have been missed.
    pub(crate) fn schedule_round(&mut self, now: Time) {
        self.anti_entropy.schedule_round(&self.state, now);
    }

    pub(crate) fn request_snapshot(&mut self, peer: PeerId) {
        self.snapshot.request_all(peer);
    }

    /// Notes that the cell has come back into range.
    pub(crate) fn enter_range(&mut self) {
        self.anti_entropy.enter_range();
    }

    /// Notes that the cell is out of range, and that we may be the only one who has its entries.
    pub(crate) fn leave_range(&mut self, now: Time) {
        self.anti_entropy.leave_range(now);
    }

    /// Whether the cell is out of range, and another participant is known to have all its entries.
    pub(crate) fn is_held_by_another(&self) -> bool {
        self.anti_entropy.is_held_by_another()
    }

    /// Whether a snapshot request is waiting for its sender's backlog to fall.
    pub(crate) fn has_pending_requests(&self) -> bool {
        self.snapshot.has_pending_requests()
    }

    pub(crate) fn handle_peer(&mut self, now: Time, event: &channels::Event) {
        match event {
            channels::Event::PeerJoined(peer) => {
                self.state.present.insert(peer.id);
                self.ownership.handle_peer_joined(peer.id);
                if self.state.is_whole() {
                    self.snapshot.handle_peer_joined(peer.id);
                } else if self.state.present.len() == 2 {
                    // We were alone, so we may have been cut off and have missed changes.
                    self.anti_entropy.solicit(now);
                }
            }
            channels::Event::PeerLeft(peer, _) => {
                self.state.present.remove(&peer.id);
                self.ownership.handle_peer_left(peer.id);
                self.snapshot.stop_waiting_for(peer.id);
                // The peer's final changes may have reached only some of us.
                self.anti_entropy.schedule_round(&self.state, now);
            }
            channels::Event::Gap(peer, channel) => {
                let is_in_snapshot =
                    *channel == ChannelId::DIRECTORY && self.snapshot.is_waiting_for(*peer);
                if is_in_snapshot || *channel == ChannelId::directory(self.table().cell) {
                    self.snapshot.request_all(*peer);
                }
            }
        }
    }

    /// Handles a message's effect on the protocols. If the message holds an entry, the caller must
    /// also pass that to [`merge_remote`](Self::merge_remote).
    pub(crate) fn handle_message(&mut self, now: Time, from: PeerId, message: &DirectoryMessage) {
        match message {
            DirectoryMessage::RootHash(theirs) => {
                if theirs.has_changes && theirs.root_hash != self.table().root_hash() {
                    self.snapshot.request_all(from);
                }
                self.anti_entropy.handle_root_hash(&mut self.state, now, from, *theirs);
            }
            DirectoryMessage::SnapshotRequest(bucket_hashes, first) => {
                self.snapshot.handle_request(from, bucket_hashes, *first);
            }
            DirectoryMessage::SnapshotEntry(..) => self.snapshot.note_progress(now, from),
            DirectoryMessage::SnapshotPageEnd(next) => self.snapshot.handle_page_end(from, *next),
            DirectoryMessage::SnapshotEnd { has_joined } => {
                self.snapshot.handle_end(&mut self.state, from, *has_joined);
            }
            DirectoryMessage::Change(..)
            | DirectoryMessage::HandoffEntry(..)
            | DirectoryMessage::Handoff(..) => {}
        }
    }

    /// Runs the timers. Call this after any `handle_*`, and at `poll_deadline`. `backlog` gives the
    /// bytes that a peer has yet to acknowledge. Returns a peer whose snapshot has timed out.
    pub(crate) fn handle_time(
        &mut self,
        now: Time,
        is_large: bool,
        backlog: impl Fn(PeerId) -> usize,
    ) -> Option<PeerId> {
        self.state.is_large = is_large;
        let has_skipped_peers = self.snapshot.queue_new_peers(&self.state);
        if has_skipped_peers {
            self.anti_entropy.schedule_round(&self.state, now);
        }
        let timed_out = self.snapshot.send_request(&mut self.state, now);
        self.snapshot.answer_requests(&mut self.state, backlog);
        self.anti_entropy.handle_time(&mut self.state, now);
        if self.has_joined() {
            self.ownership.handle_time(&mut self.state, now);
        }
        timed_out
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let snapshot = self.snapshot.deadline().or(self.state.join_deadline);
        let ownership = self.ownership.deadline().filter(|_| self.has_joined());
        [snapshot, self.anti_entropy.deadline(), ownership].into_iter().flatten().min()
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(Delivery, Vec<u8>)> {
        std::mem::take(&mut self.state.messages)
    }

    /// Takes the id of a lasting entry that has changed.
    pub(crate) fn poll_changed(&mut self) -> Option<ObjectId> {
        self.state.table.changed.pop()
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.state.events)
    }

    /// Merges a change that the other participants have already, so it is not broadcast.
    pub(crate) fn merge_remote(
        &mut self,
        now: Time,
        id: ObjectId,
        change: DirectoryEntry,
    ) -> Result<()> {
        let claim = self.table().get(id).map(|entry| entry.claim);
        self.state.table.merge(id, change, &mut self.state.events)?;
        if self.table().get(id).map(|entry| entry.claim) != claim {
            self.ownership.review_claim(&mut self.state, now, id);
        }
        Ok(())
    }

    pub(crate) fn send(&mut self, delivery: Delivery, message: &DirectoryMessage) {
        self.state.send(delivery, message);
    }
}
