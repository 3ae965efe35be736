//! The cells that this participant holds, each with its [`Replica`], and the objects that move
//! between them. A session without a grid is one cell, which is always held.
//!
//! No server stores the world. So a cell that goes out of range is retained until another
//! participant has it, and a participant that quits hands its cells off to a successor.

use crate::entry::{DirectoryEntry, Relocation, SavedState};
use crate::{hash::stable_hash, message::DirectoryMessage, replica::Replica};
use madake_module::{Result, Time};
use madake_world::cells::{Cell, Grid};
use madake_world::channels::{self, ChannelId, Delivery, Envelope};
use madake_world::directory::{Description, Event, ObjectId, Term, Version};
use madake_world::{Lag, PeerId, link::Listing};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tracing::debug;

/// When a cell comes into range, how long to wait for a participant that has its present state.
const CELL_JOIN_TIMEOUT: Duration = Duration::from_millis(1200);
/// A cell that goes out of range is retained for at least this long, so that our last changes to it
/// can be retransmitted.
const MIN_RETENTION: Duration = Duration::from_secs(2);
/// With more retained cells than this, the oldest are dropped, starting with those that no user has
/// edited.
const MAX_RETAINED_CELLS: usize = 256;
/// With this many cells held, no peer's message makes us hold another, since each may cost a
/// socket. It leaves room for a handoff, which may be worth more than the cells that we retain.
const MAX_HELD_CELLS: usize = 2 * MAX_RETAINED_CELLS;
/// Entries that would take a handoff past this size are left out of it.
const MAX_HANDOFF_BYTES: usize = 1 << 20;
const REMOVED: &str = "the object has been removed";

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
    /// The objects that the session's bundle lists, by cell. Every new replica starts with these.
    listed: BTreeMap<Cell, Vec<(ObjectId, DirectoryEntry)>>,
    held: BTreeMap<Cell, HeldCell>,
    locations: BTreeMap<ObjectId, ObjectLocation>,
    /// The present peers, and ourselves.
    present: BTreeSet<PeerId>,
    /// The join timeout for the first cells in range. `None` once the session has been joined.
    first_join_timeout: Option<Duration>,
    /// How many objects we have added. Their ids derive from this count.
    added: u64,
    /// Snapshot requests for cells that we do not hold, each of which gets an empty snapshot.
    requests_for_unheld_cells: Vec<(PeerId, Cell)>,
    /// How many changes from peers were refused. Only the log uses this.
    refused_changes: u64,
    events: Vec<Event>,
}

impl CellReplicas {
    /// Listed objects are numbered from 1, so that everyone who opens the bundle has the same ids.
    pub(crate) fn new(
        me: PeerId,
        grid: Option<Grid>,
        listings: impl IntoIterator<Item = Listing>,
        now: Time,
        join_timeout: Duration,
    ) -> Result<Self> {
        let mut this = Self {
            me,
            grid,
            listed: BTreeMap::new(),
            held: BTreeMap::new(),
            locations: BTreeMap::new(),
            present: [me].into(),
            first_join_timeout: Some(join_timeout),
            added: 0,
            requests_for_unheld_cells: Vec::new(),
            refused_changes: 0,
            events: Vec::new(),
        };
        let version = Version { term: Term::default(), author: PeerId(0), stamp: Time::default() };
        for (id, Listing { description, state }) in (1..).map(ObjectId).zip(listings) {
            let cell = this.initial_cell(&description);
            let state = Vec::from(state);
            let saved = (!state.is_empty()).then_some(SavedState {
                version,
                time: now,
                lag: Lag::default(),
                state,
            });
            let entry = DirectoryEntry {
                description: Some(description),
                saved,
                ..DirectoryEntry::default()
            };
            entry.check()?;
            this.listed.entry(cell).or_default().push((id, entry));
        }
        if grid.is_none() {
            this.hold_cell(now, Cell::WHOLE)?;
            this.listed.clear();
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

    pub(crate) fn add(&mut self, now: Time, description: Description) -> Result<ObjectId> {
        self.added += 1;
        let id = ObjectId(stable_hash(&(self.me, self.added)));
        let cell = self.initial_cell(&description);
        self.retain_cell(now, cell)?;
        self.with_replica(cell, |replica| replica.add(id, description)).ok_or(REMOVED)??;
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
    pub(crate) fn save(&mut self, now: Time, id: ObjectId, lag: Lag, state: &[u8]) -> Result<()> {
        let save = |replica: &mut Replica| replica.save(now, id, lag, state);
        self.cell_of(id).ok().and_then(|cell| self.with_replica(cell, save)).unwrap_or(Ok(()))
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

    /// Sets the cells that are in range. Any other cell that we hold becomes retained.
    pub(crate) fn set_range(&mut self, now: Time, cells: &[Cell]) -> Result<()> {
        if self.grid.is_none() {
            return Ok(());
        }
        let range = BTreeSet::from_iter(cells.iter().copied());
        for &cell in &range {
            if self.held.get(&cell).is_none_or(|held| held.left_range_at.is_some()) {
                debug!(cell = ?cell.coordinates().unwrap_or_default(), "a cell came into range");
            }
            self.hold_cell(now, cell)?;
        }
        for cell in Vec::from_iter(self.cells()) {
            let Some(HeldCell { replica, left_range_at }) = self.held.get_mut(&cell) else {
                continue;
            };
            match (range.contains(&cell), *left_range_at) {
                (true, Some(_)) => {
                    replica.enter_range();
                    *left_range_at = None;
                }
                (false, None) => {
                    debug!(cell = ?cell.coordinates().unwrap_or_default(), "a cell went out of range, so its objects and participants are no longer seen");
                    replica.leave_range(now);
                    *left_range_at = Some(now);
                }
                _ => continue,
            }
            self.update_visibility_in(cell);
        }
        Ok(())
    }

    pub(crate) fn handle_peer(&mut self, now: Time, event: &channels::Event) {
        match event {
            channels::Event::PeerJoined(peer) => {
                self.present.insert(peer.id);
            }
            channels::Event::PeerLeft(peer, _) => {
                self.present.remove(&peer.id);
            }
            channels::Event::Gap(..) => {}
        }
        for held in self.held.values_mut() {
            held.replica.handle_peer(now, event);
        }
    }

    pub(crate) fn handle_message(&mut self, now: Time, envelope: Envelope, bytes: &[u8]) {
        let Some((cell, message)) = DirectoryMessage::decode(bytes) else { return };
        if matches!(message, DirectoryMessage::Handoff(..))
            && self.grid.is_some()
            && cell.coordinates().is_some()
            && self.has_room_for(cell)
        {
            // Retaining a cell fails only if its listed objects are past a limit.
            let _ = self.retain_cell(now, cell);
        }
        let from = envelope.from;
        if self.with_replica(cell, |replica| replica.handle_message(now, from, &message)).is_none()
        {
            if let DirectoryMessage::SnapshotRequest(..) = message {
                self.requests_for_unheld_cells.push((from, cell));
            }
            return;
        }
        let is_snapshot = matches!(message, DirectoryMessage::SnapshotEntry(..));
        let (DirectoryMessage::Change(id, change)
        | DirectoryMessage::SnapshotEntry(id, change)
        | DirectoryMessage::Handoff(id, change)) = message
        else {
            return;
        };
        let mut change = change.into_owned();
        if let Some(saved) = &mut change.saved {
            // Convert to our clock by keeping the state's age at the time of sending.
            saved.time = envelope.arrived - envelope.stamp.since(saved.time);
        }
        let is_said_to_be_here = is_snapshot && !change.has_left(cell);
        // The sender checked the same limits, so a refusal is rare unless the sender is faulty.
        if let Err(error) = self.merge(now, cell, id, change) {
            self.refused_changes += 1;
            if self.refused_changes.is_power_of_two() {
                debug!(peer = %from, object = %id, %error, count = self.refused_changes, "refused a change");
            }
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
        deadlines.flatten().min()
    }

    /// The handoff for when we leave a session with cells: the successor, which is the peer with
    /// the lowest id, and the messages for it. Cells that users have edited come first.
    pub(crate) fn handoff(&self) -> Option<(PeerId, Vec<Vec<u8>>)> {
        let successor = self.present.iter().find(|peer| **peer != self.me);
        let successor = successor.filter(|_| self.grid.is_some())?;
        let mut held = Vec::from_iter(&self.held);
        held.sort_by_cached_key(|(_, held)| {
            (!held.replica.table().has_user_edits(), held.left_range_at.is_none())
        });
        let mut messages = Vec::new();
        let mut room = MAX_HANDOFF_BYTES;
        for (cell, held) in held {
            for (id, entry) in
                held.replica.table().changes().filter(|(_, entry)| !entry.is_personal)
            {
                let message = DirectoryMessage::Handoff(id, Cow::Borrowed(entry)).encode(*cell);
                if message.len() <= room {
                    room -= message.len();
                    messages.push(message);
                }
            }
        }
        Some((*successor, messages))
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(ChannelId, Delivery, Vec<u8>)> {
        let of_cells = self.held.iter_mut().flat_map(|(cell, held)| {
            held.replica.take_messages().into_iter().map(|(delivery, bytes)| match delivery {
                Delivery::ReliableTo(_) => (ChannelId::DIRECTORY, delivery, bytes),
                _ => (ChannelId::directory(*cell), delivery, bytes),
            })
        });
        let empty_snapshots = self.requests_for_unheld_cells.drain(..).map(|(peer, cell)| {
            let end = DirectoryMessage::SnapshotEnd { has_joined: false }.encode(cell);
            (ChannelId::DIRECTORY, Delivery::ReliableTo(peer), end)
        });
        of_cells.chain(empty_snapshots).collect()
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    fn initial_cell(&self, description: &Description) -> Cell {
        self.grid.map_or(Cell::WHOLE, |grid| grid.cell_at(description.pose.position))
    }

    fn has_room_for(&self, cell: Cell) -> bool {
        self.held.len() < MAX_HELD_CELLS || self.held.contains_key(&cell)
    }

    /// Creates a cell's replica, as one that is in range, unless the cell is held already.
    fn hold_cell(&mut self, now: Time, cell: Cell) -> Result<()> {
        if self.held.contains_key(&cell) {
            return Ok(());
        }
        let join_timeout = self.first_join_timeout.unwrap_or(CELL_JOIN_TIMEOUT);
        let replica = Replica::new(self.me, cell, self.present.clone(), now, join_timeout);
        self.held.insert(cell, HeldCell { replica, left_range_at: None });
        let listed = self.listed.get(&cell).cloned().unwrap_or_default();
        for (id, entry) in listed {
            self.merge(now, cell, id, entry)?;
        }
        Ok(())
    }

    /// Makes sure that a cell is held before an entry is put in it. A cell that is in range stays
    /// so, and any other starts its retention anew.
    fn retain_cell(&mut self, now: Time, cell: Cell) -> Result<()> {
        if self.held.get(&cell).is_some_and(|held| held.left_range_at.is_none()) {
            return Ok(());
        }
        self.hold_cell(now, cell)?;
        if let Some(HeldCell { replica, left_range_at }) = self.held.get_mut(&cell) {
            replica.leave_range(now);
            *left_range_at = Some(now);
        }
        Ok(())
    }

    /// Drops the retained cells that another participant has, that hold nothing lasting, or that
    /// are too many.
    fn release_cells(&mut self, now: Time) {
        let far = self.held.iter().filter_map(|(cell, held)| Some((held.left_range_at?, *cell)));
        let mut far =
            Vec::from_iter(far.filter(|(left_range_at, _)| now >= *left_range_at + MIN_RETENTION));
        let excess = far.len().saturating_sub(MAX_RETAINED_CELLS);
        if excess > 0 {
            far.sort_by_cached_key(|(left_range_at, cell)| {
                (self.held[cell].replica.table().has_user_edits(), *left_range_at)
            });
        }
        for (nth, (_, cell)) in far.into_iter().enumerate() {
            let replica = &self.held[&cell].replica;
            let is_needless = nth < excess
                || replica.is_held_by_another()
                || !replica.table().has_lasting_changes();
            if is_needless && replica.table().live().all(|id| self.entry(id).is_none()) {
                for id in replica.table().live() {
                    self.locations.remove(&id);
                }
                if nth < excess {
                    debug!(cell = ?cell.coordinates().unwrap_or_default(), "dropped a cell because too many are retained");
                }
                self.held.remove(&cell);
            }
        }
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
                Event::Upgraded(id) | Event::Claimed(id) | Event::Saved(id) | Event::Moved(id) => {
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
