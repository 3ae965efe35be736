//! The cells that this participant holds, each with its [`Replica`], and the objects that move
//! between them. A session without a grid is one cell, which is always held.
//!
//! No server stores the world. So a cell that goes out of range is retained until another
//! participant has it, and its entries stay [known](crate::known_entries) after that.

mod handing_off;
mod holding;
mod keeping;

use crate::entry::{DirectoryEntry, Relocation, SavedState};
use crate::handoff::{HandoffReceiver, HandoffSender};
use crate::{hash::stable_hash, message::DirectoryMessage, replica::Replica};
use crate::{known_entries::KnownEntries, local_edits::LocalEdits};
use madake_module::{Result, Time};
use madake_world::cells::{Cell, Grid};
use madake_world::channels::{self, ChannelId, Delivery, Envelope};
use madake_world::directory::{Description, DistantObject, Event, ObjectId, Term, Version};
use madake_world::{Lag, PeerId, bundles::Reference, link::Listing, store::Journal};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tracing::debug;

const REMOVED: &str = "the object has been removed";
/// A cell that goes out of range is retained for at least this long, so that our last changes to it
/// can be retransmitted.
const MIN_RETENTION: Duration = Duration::from_secs(2);

struct HeldCell {
    replica: Replica,
    /// When the cell went out of range. `None` while it is in range.
    left_range_at: Option<Time>,
}

/// The held cell that contains an object now, and whether consumers can see the object.
#[derive(Clone, Copy)]
struct ObjectLocation {
    cell: Cell,
    /// Whether consumers have had an `Added` event for the object, and no `Removed` since.
    is_visible: bool,
}

pub(crate) struct CellReplicas {
    me: PeerId,
    grid: Option<Grid>,
    /// How many objects the session's bundle lists.
    listed_count: u64,
    /// What every new replica starts with. Without cells it is empty, since the one replica has it all.
    known: KnownEntries,
    held: BTreeMap<Cell, HeldCell>,
    locations: BTreeMap<ObjectId, ObjectLocation>,
    /// The present peers, and ourselves.
    present: BTreeSet<PeerId>,
    /// The join timeout for the first cells in range. `None` once the session has been joined.
    first_join_timeout: Option<Duration>,
    /// How many objects we have added. Their ids derive from this count.
    added: u64,
    edits: LocalEdits,
    sender: HandoffSender,
    receiver: HandoffReceiver,
    /// Whether this participant has bundles of a reference that others could not get without it.
    pub(crate) can_hand_off: Box<dyn Fn(&Reference) -> bool>,
    /// The entries that have changed since the last update of the store.
    unkept: BTreeSet<ObjectId>,
    /// Whether there is a store to update.
    is_kept: bool,
    next_write: Option<Time>,
    /// Whether any update of the store has held a user's work.
    has_work: bool,
    /// Whether a peer has left since the last update of the store.
    has_lost_peer: bool,
    /// When to retain some cells again. `None` without cells.
    next_revisit: Option<Time>,
    last_revisited: Cell,
    /// The messages to single peers that belong to no replica.
    unicasts: Vec<(Delivery, Vec<u8>)>,
    /// How many changes from peers were refused. Only the log uses this.
    refused_changes: u64,
    events: Vec<Event>,
}

impl CellReplicas {
    /// Listed objects are numbered from 1, so that everyone who opens the bundle has the same ids.
    /// `journals` is `None` if the session is not being kept.
    pub(crate) fn new(
        me: PeerId,
        grid: Option<Grid>,
        listings: impl IntoIterator<Item = Listing>,
        journals: Option<Vec<Journal>>,
        now: Time,
        join_timeout: Duration,
    ) -> Result<Self> {
        let mut this = Self {
            me,
            grid,
            listed_count: 0,
            known: KnownEntries::default(),
            held: BTreeMap::new(),
            locations: BTreeMap::new(),
            present: [me].into(),
            first_join_timeout: Some(join_timeout),
            added: 0,
            edits: LocalEdits::default(),
            sender: HandoffSender::default(),
            receiver: HandoffReceiver::default(),
            can_hand_off: Box::new(|_| false),
            unkept: BTreeSet::new(),
            is_kept: journals.is_some(),
            next_write: journals.is_some().then_some(now),
            has_work: false,
            has_lost_peer: false,
            next_revisit: None,
            last_revisited: Cell::WHOLE,
            unicasts: Vec::new(),
            refused_changes: 0,
            events: Vec::new(),
        };
        let version = Version { term: Term::default(), author: PeerId(0), stamp: Time::default() };
        for (id, Listing { description, state, is_locked }) in (1..).map(ObjectId).zip(listings) {
            let cell = this.initial_cell(&description);
            let state = Vec::from(state);
            let saved = (!state.is_empty()).then_some(SavedState {
                version,
                time: now,
                lag: Lag::default(),
                edits: Vec::new(),
                state,
            });
            let entry = DirectoryEntry {
                description: Some(description),
                saved,
                lock_changes: is_locked.into(),
                ..DirectoryEntry::default()
            };
            entry.check()?;
            this.known.merge(id, &[cell], entry);
            this.listed_count = id.0;
        }
        for journal in journals.into_iter().flatten() {
            this.restore(now, journal);
        }
        if grid.is_some() {
            this.retain_kept_cells(now)?;
        } else {
            this.hold_cell(now, Cell::WHOLE, None)?;
            this.known = KnownEntries::default();
        }
        Ok(this)
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = Cell> {
        self.held.keys().copied()
    }

    /// An object's entry, if the object is visible to consumers.
    pub(crate) fn entry(&self, id: ObjectId) -> Option<&DirectoryEntry> {
        let location = self.locations.get(&id).filter(|location| location.is_visible)?;
        self.held.get(&location.cell)?.replica.entry(id).ok()
    }

    /// An object's entry even if it is a tombstone or out of range, with the cells that it has been in.
    fn latest_entry(&self, id: ObjectId) -> Option<(&[Cell], &DirectoryEntry)> {
        match self.held.get(&Cell::WHOLE) {
            Some(whole) => Some((&[Cell::WHOLE], whole.replica.table().get(id)?)),
            None => self.known.get(id).map(|known| (known.cells.as_slice(), &known.entry)),
        }
    }

    pub(crate) fn distant_objects(&self) -> impl Iterator<Item = DistantObject> {
        self.known.iter().filter(|(id, _)| self.entry(*id).is_none()).filter_map(|(id, known)| {
            let saved = known.entry.saved.as_ref();
            Some(DistantObject {
                id,
                cell: known.cell(),
                description: known.entry.description.clone()?,
                state: saved.map(|saved| saved.state.clone()).unwrap_or_default().into(),
                is_locked: known.entry.is_locked(),
            })
        })
    }

    pub(crate) fn take_overruled_state(&mut self, id: ObjectId) -> Option<Vec<u8>> {
        self.edits.overruled.remove(&id)
    }

    pub(crate) fn is_unshared(&self, id: ObjectId) -> bool {
        self.edits.is_unshared(id)
    }

    pub(crate) fn cell_of(&self, id: ObjectId) -> Result<Cell> {
        Ok(self.locations.get(&id).ok_or(REMOVED)?.cell)
    }

    /// Runs `work` on the replica of an object's cell.
    pub(crate) fn with_replica_of<T>(
        &mut self,
        id: ObjectId,
        work: impl FnOnce(&mut Replica) -> Result<T>,
    ) -> Result<T> {
        self.with_replica(self.cell_of(id)?, work).ok_or(REMOVED)?
    }

    /// Runs `work`, which is a change that the local user has made, on the replica of an object's cell.
    pub(crate) fn edit(
        &mut self,
        now: Time,
        id: ObjectId,
        work: impl FnOnce(&mut Replica) -> Result<()>,
    ) -> Result<()> {
        self.with_replica_of(id, work)?;
        self.note_unshared(now, id);
        Ok(())
    }

    fn note_unshared(&mut self, now: Time, id: ObjectId) {
        if self.latest_entry(id).is_some_and(|(_, entry)| entry.is_lasting()) {
            self.edits.note_unshared(id);
            self.sender.schedule(now);
        }
    }

    pub(crate) fn add(&mut self, now: Time, description: Description) -> Result<ObjectId> {
        let cell = self.initial_cell(&description);
        self.add_in(now, cell, description, &[])
    }

    /// Adds an object that has a state already, which has taken it to `cell`.
    pub(crate) fn add_in(
        &mut self,
        now: Time,
        cell: Cell,
        description: Description,
        state: &[u8],
    ) -> Result<ObjectId> {
        self.added += 1;
        let id = ObjectId(stable_hash(&(self.me, self.added)));
        self.retain_cell(now, cell)?;
        self.with_replica(cell, |replica| replica.add(id, description)).ok_or(REMOVED)??;
        self.note_unshared(now, id);
        if !state.is_empty() {
            self.save(now, id, Lag::default(), state, true)?;
        }
        if self.entry(id).is_none() {
            // The object is out of range, so give it up for others to run.
            self.set_running(now, id, false);
        }
        Ok(id)
    }

    pub(crate) fn set_running(&mut self, now: Time, id: ObjectId, is_running: bool) {
        if let Ok(cell) = self.cell_of(id) {
            self.with_replica(cell, |replica| replica.set_running(now, id, is_running));
        }
    }

    /// Publishes an object's state. It does nothing if the object has just been removed.
    pub(crate) fn save(
        &mut self,
        now: Time,
        id: ObjectId,
        lag: Lag,
        state: &[u8],
        is_edit: bool,
    ) -> Result<()> {
        let Ok(cell) = self.cell_of(id) else { return Ok(()) };
        self.with_replica(cell, |replica| replica.save(now, id, lag, state, is_edit))
            .transpose()?;
        let last_edit = || self.latest_entry(id)?.1.saved.as_ref()?.edits.last();
        if is_edit && last_edit().is_some_and(|edit| edit.author == self.me) {
            self.edits.last_edited_here.insert(id);
            self.note_unshared(now, id);
        }
        Ok(())
    }

    /// Moves an object of ours to another cell. Both cells get the whole entry, so that for a
    /// participant that holds both, the object never disappears.
    pub(crate) fn relocate(&mut self, now: Time, id: ObjectId, cell: Cell) -> Result<()> {
        let old = self.cell_of(id)?;
        let entry = self.with_replica_of(id, |replica| replica.entry(id).cloned())?;
        if old == cell || self.grid.is_none() || entry.claim.owner != Some(self.me) {
            return Ok(());
        }
        if entry.claim.offered_to.is_some() {
            return Err("it is being handed over".into());
        }
        let moves = entry.relocation.map_or(0, |relocation| relocation.moves).saturating_add(1);
        let entry = DirectoryEntry { relocation: Some(Relocation { moves, cell }), ..entry };
        self.retain_cell(now, cell)?;
        self.merge(now, old, id, entry.clone())?;
        for cell in [old, cell] {
            let change = DirectoryMessage::Change(id, Cow::Borrowed(&entry));
            self.with_replica(cell, |replica| replica.send(Delivery::Reliable, &change));
        }
        Ok(())
    }

    pub(crate) fn handle_peer(&mut self, now: Time, event: &channels::Event) {
        match event {
            channels::Event::PeerJoined(peer) => {
                self.present.insert(peer.id);
                self.sender.handle_peer_joined(peer.id);
                if self.edits.has_unshared() {
                    self.sender.schedule(now);
                }
                if self.present.len() == 2 {
                    self.write_soon(now);
                }
            }
            channels::Event::PeerLeft(peer, _) => {
                self.present.remove(&peer.id);
                self.sender.handle_peer_left(now, peer.id);
                self.receiver.handle_peer_left(peer.id);
                self.has_lost_peer = true;
                if self.present.len() == 1 {
                    self.write_soon(now);
                }
            }
            channels::Event::Gap(..) => {}
        }
        for held in self.held.values_mut() {
            held.replica.handle_peer(now, event);
        }
    }

    pub(crate) fn handle_message(&mut self, now: Time, envelope: Envelope, bytes: &[u8]) {
        let Some((cell, message)) = DirectoryMessage::decode(bytes) else { return };
        let from = envelope.from;
        if let DirectoryMessage::Handoff(number, message) = message {
            return self.handle_handoff(now, from, number, message);
        }
        let is_handoff = matches!(message, DirectoryMessage::HandoffEntry(..));
        if is_handoff
            && self.grid.is_some()
            && cell.coordinates().is_some()
            && self.has_room_for(cell)
        {
            // Retaining a cell fails only if its entries are past a limit.
            let _ = self.retain_cell(now, cell);
        }
        if self.with_replica(cell, |replica| replica.handle_message(now, from, &message)).is_none()
        {
            if let DirectoryMessage::SnapshotRequest(..) = message {
                let end = DirectoryMessage::SnapshotEnd { has_joined: false };
                self.unicasts.push((Delivery::ReliableTo(from), end.encode(cell)));
            }
            return;
        }
        let is_snapshot = matches!(message, DirectoryMessage::SnapshotEntry(..));
        let (DirectoryMessage::Change(id, change)
        | DirectoryMessage::SnapshotEntry(id, change)
        | DirectoryMessage::HandoffEntry(id, change)) = message
        else {
            return;
        };
        let mut change = change.into_owned();
        if let Some(saved) = &mut change.saved {
            // Convert to our clock by keeping the state's age at the time of sending.
            saved.time = envelope.arrived - envelope.stamp.since(saved.time);
            self.review_edit(id, saved);
        }
        // Whoever broadcasts a removal to us has been hearing our changes too.
        if change.removed && (is_snapshot || is_handoff) {
            self.review_removal(id);
        }
        let is_said_to_be_here = is_snapshot && !change.has_left(cell);
        // The sender checked the same limits, so a refusal is rare unless the sender is faulty.
        if let Err(error) = self.merge(now, cell, id, change) {
            self.refused_changes += 1;
            if self.refused_changes.is_power_of_two() {
                debug!(peer = %from, object = %id, %error, count = self.refused_changes, "refused a change");
            }
        } else if is_handoff {
            self.receiver.count_entry(from);
        }
        // If we know that the object has left the cell, correct the snapshot's sender.
        if is_said_to_be_here
            && let Some(HeldCell { replica, .. }) = self.held.get_mut(&cell)
            && let Some(stub) = replica.table().get(id).filter(|entry| entry.has_left(cell))
        {
            let correction = DirectoryMessage::Change(id, Cow::Owned(stub.clone()));
            replica.send(Delivery::ReliableTo(from), &correction);
        }
    }

    /// Reports the loss of the local user's edit, if a peer's state is about to cause one.
    fn review_edit(&mut self, id: ObjectId, theirs: &SavedState) {
        if self.edits.last_edited_here.contains(&id)
            && let Some(ours) = self.latest_entry(id).and_then(|(_, entry)| entry.saved.clone())
            && self.edits.review(id, &ours, theirs)
        {
            self.events.push(Event::Overruled(id));
        }
    }

    /// Sets an object's state aside before a peer's tombstone erases it, if the peer may have missed
    /// some of the local user's work.
    fn review_removal(&mut self, id: ObjectId) {
        if let Some(entry) = self.entry(id).filter(|_| self.edits.has_unshared()) {
            let state = entry.saved.as_ref().map(|saved| saved.state.clone()).unwrap_or_default();
            self.edits.overruled.entry(id).or_insert(state);
        }
    }

    /// Runs the timers. Call this after any other input, and at `poll_deadline`. `backlog` gives
    /// the bytes that a peer has yet to acknowledge. In a session without cells, returns a peer
    /// whose snapshot has timed out.
    pub(crate) fn handle_time(
        &mut self,
        now: Time,
        is_large: bool,
        backlog: impl Fn(PeerId) -> usize,
    ) -> Option<PeerId> {
        let mut timed_out = None;
        let mut next = self.cells().next();
        while let Some(cell) = next {
            timed_out = timed_out
                .or(self
                    .with_replica(cell, |replica| replica.handle_time(now, is_large, &backlog))?);
            next = self.held.range(cell..).nth(1).map(|(cell, _)| *cell);
        }
        self.release_cells(now);
        self.handle_revisit_time(now);
        self.handle_handoff_time(now);
        let mut in_range =
            self.held.values().filter(|held| held.left_range_at.is_none()).peekable();
        if self.first_join_timeout.is_some()
            && in_range.peek().is_some()
            && in_range.all(|held| held.replica.has_joined())
        {
            self.first_join_timeout = None;
            self.events.push(Event::Joined);
        }
        timed_out.filter(|_| self.grid.is_none())
    }

    /// Whether a snapshot request is waiting for its sender's backlog to fall.
    pub(crate) fn has_pending_requests(&self) -> bool {
        self.held.values().any(|held| held.replica.has_pending_requests())
    }

    pub(crate) fn poll_deadline(&self, now: Time) -> Option<Time> {
        let deadlines = self.held.values().flat_map(|HeldCell { replica, left_range_at }| {
            [
                replica.poll_deadline(),
                left_range_at.map(|time| time + MIN_RETENTION).filter(|time| *time > now),
            ]
        });
        let others =
            [self.sender.deadline(), self.receiver.deadline(), self.next_write, self.next_revisit];
        deadlines.chain(others).flatten().min()
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(ChannelId, Delivery, Vec<u8>)> {
        let of_cells = self.held.iter_mut().flat_map(|(cell, held)| {
            held.replica.take_messages().into_iter().map(|(delivery, bytes)| match delivery {
                Delivery::ReliableTo(_) => (ChannelId::DIRECTORY, delivery, bytes),
                _ => (ChannelId::directory(*cell), delivery, bytes),
            })
        });
        let unicasts = self
            .unicasts
            .drain(..)
            .map(|(delivery, bytes)| (ChannelId::DIRECTORY, delivery, bytes));
        of_cells.chain(unicasts).collect()
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    fn initial_cell(&self, description: &Description) -> Cell {
        self.grid.map_or(Cell::WHOLE, |grid| grid.cell_at(description.pose.position))
    }

    /// Merges a change that was sent about `cell`, and moves the object between replicas if the
    /// change relocates it.
    fn merge(&mut self, now: Time, cell: Cell, id: ObjectId, change: DirectoryEntry) -> Result<()> {
        let old = self.locations.get(&id).map_or(cell, |location| location.cell);
        if old == cell && !change.has_left(cell) {
            return self
                .with_replica(cell, |replica| replica.merge_remote(now, id, change))
                .unwrap_or(Ok(()));
        }
        let mut merged = self
            .held
            .get(&old)
            .and_then(|held| held.replica.table().get(id).cloned())
            .unwrap_or_default();
        let version = merged.version();
        let was_running = self.with_replica(old, |replica| replica.stop_running(id));
        merged.merge(change);
        if merged.is_lasting() && self.grid.is_some() && merged.check().is_ok() {
            // If we do not hold the object's new cell, the replicas keep only a stub of this.
            self.known.merge(id, &[cell], merged.clone());
        }
        let new = merged.relocation.map_or(old, |relocation| relocation.cell);
        let is_saved_anew = merged.version() != version;
        let is_ours = merged.claim.owner == Some(self.me);
        if new != old && new.coordinates().is_some() && is_ours && self.has_room_for(new) {
            // We claimed the object as it left. Hold its new cell, so that we can give it up there.
            self.retain_cell(now, new)?;
        }
        // Merge into the new cell first, so that the object is always live in some cell.
        for cell in [new, old, cell] {
            self.with_replica(cell, |replica| replica.merge_remote(now, id, merged.clone()))
                .transpose()?;
        }
        if was_running == Some(true) {
            self.with_replica(new, |replica| replica.set_running(now, id, true));
        }
        if self.entry(id).is_some() {
            if is_saved_anew {
                self.events.push(Event::Saved(id));
            }
            self.events.push(Event::Moved(id));
        }
        Ok(())
    }

    /// Runs `work` on a cell's replica, if we hold the cell, and passes on the replica's events.
    fn with_replica<T>(&mut self, cell: Cell, work: impl FnOnce(&mut Replica) -> T) -> Option<T> {
        let replica = &mut self.held.get_mut(&cell)?.replica;
        let outcome = work(replica);
        while let Some(id) = replica.poll_changed() {
            self.unkept.insert(id);
            if let Some(entry) = replica.table().get(id).filter(|_| self.grid.is_some()) {
                self.known.merge(id, &[cell], entry.clone());
            }
        }
        for event in replica.take_events() {
            match event {
                Event::Joined => self.update_visibility_in(cell),
                Event::Added(id) => {
                    let location = self.locations.entry(id);
                    location.or_insert(ObjectLocation { cell, is_visible: false }).cell = cell;
                    self.update_visibility(id);
                }
                Event::Removed(id) => {
                    if let Some(held) = self.held.get_mut(&cell) {
                        held.replica.stop_running(id);
                    }
                    // An object that has moved on has its location in the new cell already.
                    if let Some(location) = self.locations.get(&id).copied()
                        && location.cell == cell
                    {
                        self.locations.remove(&id);
                        if location.is_visible {
                            self.events.push(event);
                        }
                    }
                }
                Event::Upgraded(id)
                | Event::Claimed(id)
                | Event::Saved(id)
                | Event::Moved(id)
                | Event::LockChanged(id)
                | Event::Overruled(id) => {
                    if self.entry(id).is_some() {
                        self.events.push(event);
                    }
                }
            }
        }
        Some(outcome)
    }

    fn update_visibility_in(&mut self, cell: Cell) {
        let live = self.held.get(&cell).into_iter().flat_map(|held| held.replica.table().live());
        for id in Vec::from_iter(live) {
            self.update_visibility(id);
        }
    }

    /// Shows an object to consumers or hides it. An object in a cell that has just come into range
    /// stays hidden until we have the cell's present state.
    fn update_visibility(&mut self, id: ObjectId) {
        let Some(location) = self.locations.get_mut(&id) else { return };
        let Some(HeldCell { replica, left_range_at }) = self.held.get(&location.cell) else {
            return;
        };
        let Ok(entry) = replica.entry(id) else { return };
        let is_ours = entry.claim.owner == Some(self.me);
        let is_current =
            replica.has_joined() || location.is_visible || is_ours || self.grid.is_none();
        let is_visible = left_range_at.is_none() && is_current || is_ours && entry.is_personal;
        if location.is_visible != is_visible {
            location.is_visible = is_visible;
            self.events.push(if is_visible { Event::Added(id) } else { Event::Removed(id) });
        }
    }
}
