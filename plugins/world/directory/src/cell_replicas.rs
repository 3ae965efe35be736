//! The cells that this participant holds, each with its [`Replica`], and the objects that cross
//! between them. A small session is one cell, held for good.
//!
//! A cell that goes out of range is kept until somebody else has it, for no server remembers it.

use crate::entry::{DirectoryEntry, Relocation, SavedState};
use crate::{message::DirectoryMessage, replica::Replica, table::stable_hash};
use madake_module::{Result, Time};
use madake_world::cells::{Cell, Grid};
use madake_world::channels::{self, ChannelId, Delivery, Envelope};
use madake_world::directory::{Description, Event, ObjectId, Term, Version};
use madake_world::{Lag, PeerId, link::Listing};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long to wait for somebody who knows a cell that has come into range.
const CELL_JOIN_TIMEOUT: Duration = Duration::from_millis(1200);
/// A cell that has gone out of range is held for so long at least, for the repair of our last words.
const MIN_RETENTION: Duration = Duration::from_secs(2);
/// Past this, the longest kept is forgotten: first of those that no user has changed.
const MAX_RETAINED_CELLS: usize = 256;
/// Past this, nobody's word has us hold another, for each may cost a socket. It leaves room for a
/// bequest, which may be worth more than what we keep.
const MAX_HELD_CELLS: usize = 2 * MAX_RETAINED_CELLS;
const MAX_HANDOFF_BYTES: usize = 1 << 20;
const REMOVED: &str = "the object has been removed";

struct HeldCell {
    replica: Replica,
    /// When it went out of range, if it has.
    left: Option<Time>,
}

/// Where an object is live.
#[derive(Clone, Copy)]
struct ObjectLocation {
    cell: Cell,
    /// Whether the consumers have been told of it.
    is_visible: bool,
}

pub(crate) struct CellReplicas {
    me: PeerId,
    grid: Option<Grid>,
    /// The objects of the session's bundle.
    listed: BTreeMap<Cell, Vec<(ObjectId, DirectoryEntry)>>,
    held: BTreeMap<Cell, HeldCell>,
    locations: BTreeMap<ObjectId, ObjectLocation>,
    /// Ourselves included.
    present: BTreeSet<PeerId>,
    /// Until we have joined: how long to wait for somebody to turn up.
    first_join_timeout: Option<Duration>,
    added: u64,
    /// Who has asked about a cell that we no longer hold.
    requests_for_unheld_cells: Vec<(PeerId, Cell)>,
    events: Vec<Event>,
}

impl CellReplicas {
    /// Listed objects are numbered from 1, so that everyone who opens the bundle has the same ones.
    pub(crate) fn new(
        me: PeerId,
        grid: Option<Grid>,
        listings: impl IntoIterator<Item = Listing>,
        now: Time,
        join_timeout: Duration,
    ) -> Result<Self> {
        let (listed, held, locations, added, requests_for_unheld_cells, events) =
            Default::default();
        let (present, first_join_timeout) = ([me].into(), Some(join_timeout));
        let mut this = Self {
            me,
            grid,
            listed,
            held,
            locations,
            present,
            first_join_timeout,
            added,
            requests_for_unheld_cells,
            events,
        };
        let version = Version { term: Term::default(), author: PeerId(0), stamp: Time::default() };
        for (id, Listing { description, state }) in (1..).map(ObjectId).zip(listings) {
            let (cell, state) = (this.initial_cell(&description), Vec::from(state));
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

    /// None unless it is in range.
    pub(crate) fn entry(&self, id: ObjectId) -> Option<&DirectoryEntry> {
        let location = self.locations.get(&id).filter(|location| location.is_visible)?;
        self.held.get(&location.cell)?.replica.entry(id).ok()
    }

    pub(crate) fn cell_of(&self, id: ObjectId) -> Result<Cell> {
        Ok(self.locations.get(&id).ok_or(REMOVED)?.cell)
    }

    /// Has `work` done on the replica of an object's cell.
    pub(crate) fn with_replica_of<T>(
        &mut self,
        id: ObjectId,
        work: impl FnOnce(&mut Replica) -> Result<T>,
    ) -> Result<T> {
        self.with_replica(self.cell_of(id)?, work).ok_or(REMOVED)?
    }

    pub(crate) fn add(&mut self, now: Time, description: Description) -> Result<ObjectId> {
        self.added += 1;
        let (id, cell) =
            (ObjectId(stable_hash(&(self.me, self.added))), self.initial_cell(&description));
        self.retain_cell(now, cell)?;
        self.with_replica(cell, |replica| replica.add(id, description)).ok_or(REMOVED)??;
        if self.entry(id).is_none() {
            // It is out of range, and so for others to run.
            self.set_running(now, id, false);
        }
        Ok(id)
    }

    pub(crate) fn set_running(&mut self, now: Time, id: ObjectId, is_running: bool) {
        if let Ok(cell) = self.cell_of(id) {
            self.with_replica(cell, |replica| replica.set_running(now, id, is_running));
        }
    }

    /// Does nothing if the object has just gone.
    pub(crate) fn save(&mut self, now: Time, id: ObjectId, lag: Lag, state: &[u8]) -> Result<()> {
        let save = |replica: &mut Replica| replica.save(now, id, lag, state);
        self.cell_of(id).ok().and_then(|cell| self.with_replica(cell, save)).unwrap_or(Ok(()))
    }

    /// Both cells are told all of it, so that whoever holds both never misses it.
    pub(crate) fn relocate(&mut self, now: Time, id: ObjectId, cell: Cell) -> Result<()> {
        let (old, entry) =
            (self.cell_of(id)?, self.with_replica_of(id, |replica| replica.entry(id).cloned())?);
        if old == cell || self.grid.is_none() || entry.claim.owner != Some(self.me) {
            return Ok(());
        }
        if entry.claim.offered_to.is_some() {
            return Err("it is being handed over".into());
        }
        let moves = entry.relocation.map_or(0, |it| it.moves).saturating_add(1);
        let entry = DirectoryEntry { relocation: Some(Relocation { moves, cell }), ..entry };
        self.retain_cell(now, cell)?;
        self.merge(now, old, id, entry.clone())?;
        for cell in [old, cell] {
            let news = DirectoryMessage::Change(id, Cow::Borrowed(&entry));
            self.with_replica(cell, |replica| replica.send(Delivery::Reliable, &news));
        }
        Ok(())
    }

    pub(crate) fn set_range(&mut self, now: Time, cells: &[Cell]) -> Result<()> {
        if self.grid.is_none() {
            return Ok(());
        }
        let range = BTreeSet::from_iter(cells.iter().copied());
        range.iter().try_for_each(|cell| self.hold_cell(now, *cell))?;
        for cell in Vec::from_iter(self.cells()) {
            let Some(HeldCell { replica, left }) = self.held.get_mut(&cell) else { continue };
            match (range.contains(&cell), *left) {
                (true, Some(_)) => replica.anti_entropy.approach(),
                (false, None) => replica.anti_entropy.keep(now),
                _ => continue,
            }
            *left = (!range.contains(&cell)).then_some(now);
            self.update_visibility_in(cell);
        }
        Ok(())
    }

    pub(crate) fn handle_peer(&mut self, now: Time, event: &channels::Event) {
        match event {
            channels::Event::PeerJoined(peer) => _ = self.present.insert(peer.id),
            channels::Event::PeerLeft(peer, _) => _ = self.present.remove(&peer.id),
            channels::Event::Gap(..) => {}
        }
        self.held.values_mut().for_each(|held| held.replica.handle_peer(now, event));
    }

    pub(crate) fn handle_message(&mut self, now: Time, envelope: Envelope, bytes: &[u8]) {
        let Some((cell, message)) = DirectoryMessage::decode(bytes) else { return };
        if let (DirectoryMessage::Handoff(..), Some(_), Some(_)) =
            (&message, self.grid, cell.coordinates())
            && self.has_room_for(cell)
        {
            // It fails only past a limit.
            let _ = self.retain_cell(now, cell);
        }
        let from = envelope.from;
        if self.with_replica(cell, |replica| replica.handle_message(now, from, &message)).is_none()
        {
            self.requests_for_unheld_cells.extend(
                matches!(message, DirectoryMessage::SnapshotRequest(..)).then_some((from, cell)),
            );
            return;
        }
        let is_answer = matches!(message, DirectoryMessage::SnapshotEntry(..));
        let (DirectoryMessage::Change(id, change)
        | DirectoryMessage::SnapshotEntry(id, change)
        | DirectoryMessage::Handoff(id, change)) = message
        else {
            return;
        };
        let mut change = change.into_owned();
        if let Some(saved) = &mut change.saved {
            saved.time = envelope.arrived - envelope.stamp.since(saved.time);
        }
        let is_said_to_be_here = is_answer && !change.has_left(cell);
        // Its sender checked the same limits, unless it is faulty.
        let _ = self.merge(now, cell, id, change);
        if is_said_to_be_here {
            self.with_replica(cell, |replica| {
                if let Some(forwarding_stub) =
                    replica.table.get(id).filter(|it| it.has_left(cell)).cloned()
                {
                    replica.send(
                        Delivery::ReliableTo(from),
                        &DirectoryMessage::Change(id, Cow::Owned(forwarding_stub)),
                    );
                }
            });
        }
    }

    /// Does what is due. Call it after anything else, and at `poll_deadline`. `backlog` tells how
    /// many bytes of ours a peer has yet to receive. Returns a peer that is slow to answer.
    pub(crate) fn handle_time(
        &mut self,
        now: Time,
        is_large: bool,
        backlog: impl Fn(PeerId) -> usize,
    ) -> Option<PeerId> {
        let (mut slow, mut next) = (None, self.cells().next());
        while let Some(cell) = next {
            slow = slow.or(self.with_replica(cell, |replica| {
                replica.is_large = is_large;
                replica.handle_time(now, &backlog)
            })?);
            next = self.held.range(cell..).nth(1).map(|(cell, _)| *cell);
        }
        self.release_cells(now);
        let mut near = self.held.values().filter(|held| held.left.is_none()).peekable();
        if self.first_join_timeout.is_some()
            && near.peek().is_some()
            && near.all(|held| held.replica.has_joined())
        {
            self.first_join_timeout = None;
            self.events.push(Event::Joined);
        }
        slow.filter(|_| self.grid.is_none())
    }

    /// Whether an answer waits for a peer to have received more.
    pub(crate) fn has_pending_requests(&self) -> bool {
        self.held.values().any(|held| held.replica.has_pending_requests())
    }

    pub(crate) fn poll_deadline(&self, now: Time) -> Option<Time> {
        let deadlines = self.held.values().flat_map(|HeldCell { replica, left }| {
            [
                replica.poll_deadline(),
                left.map(|time| time + MIN_RETENTION).filter(|time| *time > now),
            ]
        });
        deadlines.flatten().min()
    }

    /// For when we leave the session: somebody near, and what we hold, the edited cells first.
    pub(crate) fn handoff(&self) -> Option<(PeerId, Vec<Vec<u8>>)> {
        let successor = self.present.iter().find(|peer| **peer != self.me);
        let successor = successor.filter(|_| self.grid.is_some())?;
        let (mut held, mut room) = (Vec::from_iter(&self.held), MAX_HANDOFF_BYTES);
        held.sort_by_cached_key(|(_, held)| (!held.replica.is_edited(), held.left.is_none()));
        let messages = held.into_iter().flat_map(|(cell, held)| {
            let lasting = held.replica.table.changes().filter(|(_, entry)| !entry.is_personal);
            lasting.map(|(id, entry)| {
                DirectoryMessage::Handoff(id, Cow::Borrowed(entry)).encode(*cell)
            })
        });
        let fits =
            |bytes: &Vec<u8>| room.checked_sub(bytes.len()).map(|left| room = left).is_some();
        Some((*successor, messages.filter(fits).collect()))
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(ChannelId, Delivery, Vec<u8>)> {
        let of_cells = self.held.iter_mut().flat_map(|(cell, held)| {
            held.replica.take_messages().into_iter().map(|(delivery, bytes)| match delivery {
                Delivery::ReliableTo(_) => (ChannelId::DIRECTORY, delivery, bytes),
                _ => (ChannelId::directory(*cell), delivery, bytes),
            })
        });
        let excuses = self.requests_for_unheld_cells.drain(..).map(|(peer, cell)| {
            let nothing = DirectoryMessage::SnapshotEnd { has_joined: false }.encode(cell);
            (ChannelId::DIRECTORY, Delivery::ReliableTo(peer), nothing)
        });
        of_cells.chain(excuses).collect()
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

    /// As one that is near, if it is new.
    fn hold_cell(&mut self, now: Time, cell: Cell) -> Result<()> {
        if self.held.contains_key(&cell) {
            return Ok(());
        }
        let join_timeout = self.first_join_timeout.unwrap_or(CELL_JOIN_TIMEOUT);
        let replica = Replica::new(self.me, cell, self.present.clone(), now, join_timeout);
        self.held.insert(cell, HeldCell { replica, left: None });
        let listed = self.listed.get(&cell).cloned().unwrap_or_default();
        listed.into_iter().try_for_each(|(id, entry)| self.merge(now, cell, id, entry))
    }

    /// For a cell that is about to get something. It stays near, if it is.
    fn retain_cell(&mut self, now: Time, cell: Cell) -> Result<()> {
        if self.held.get(&cell).is_some_and(|held| held.left.is_none()) {
            return Ok(());
        }
        self.hold_cell(now, cell)?;
        if let Some(HeldCell { replica, left }) = self.held.get_mut(&cell) {
            replica.anti_entropy.keep(now);
            *left = Some(now);
        }
        Ok(())
    }

    fn release_cells(&mut self, now: Time) {
        let far = self.held.iter().filter_map(|(cell, held)| Some((held.left?, *cell)));
        let mut far = Vec::from_iter(far.filter(|(left, _)| now >= *left + MIN_RETENTION));
        let excess = far.len().saturating_sub(MAX_RETAINED_CELLS);
        if excess > 0 {
            far.sort_by_cached_key(|(left, cell)| (self.held[cell].replica.is_edited(), *left));
        }
        for (nth, (_, cell)) in far.into_iter().enumerate() {
            let replica = &self.held[&cell].replica;
            let is_needless =
                nth < excess || replica.anti_entropy.is_relieved() || !replica.is_worth_keeping();
            if is_needless && replica.table.live().all(|id| self.entry(id).is_none()) {
                replica.table.live().for_each(|id| _ = self.locations.remove(&id));
                self.held.remove(&cell);
            }
        }
    }

    /// Takes in what was said of an object in `cell`, wherever we have had it until now.
    fn merge(&mut self, now: Time, cell: Cell, id: ObjectId, change: DirectoryEntry) -> Result<()> {
        let old = self.locations.get(&id).map_or(cell, |location| location.cell);
        if old == cell && !change.has_left(cell) {
            return self
                .with_replica(cell, |replica| replica.merge_remote(now, id, change))
                .unwrap_or(Ok(()));
        }
        let mut whole = self
            .held
            .get(&old)
            .and_then(|it| it.replica.table.get(id).cloned())
            .unwrap_or_default();
        let (version, was_running) =
            (whole.version(), self.with_replica(old, |it| it.stop_running(id)));
        whole.merge(change);
        let new = whole.relocation.map_or(old, |it| it.cell);
        let is_saved_anew = whole.version() != version;
        let is_ours = whole.claim.owner == Some(self.me);
        if new != old && new.coordinates().is_some() && is_ours && self.has_room_for(new) {
            // We took it as it left. If we cannot run it there, we must be able to say so.
            self.retain_cell(now, new)?;
        }
        // The new cell first, so that the object is never nowhere.
        for cell in [new, old, cell] {
            self.with_replica(cell, |replica| replica.merge_remote(now, id, whole.clone()))
                .transpose()?;
        }
        if was_running == Some(true) {
            self.with_replica(new, |replica| replica.set_running(now, id, true));
        }
        if self.entry(id).is_some() {
            self.events.extend(is_saved_anew.then_some(Event::Saved(id)));
            self.events.push(Event::Moved(id));
        }
        Ok(())
    }

    /// Has `work` done on a cell's replica, if we hold it, and passes on what comes of that.
    fn with_replica<T>(&mut self, cell: Cell, work: impl FnOnce(&mut Replica) -> T) -> Option<T> {
        let replica = &mut self.held.get_mut(&cell)?.replica;
        let outcome = work(replica);
        for event in replica.take_events() {
            match event {
                Event::Joined => self.update_visibility_in(cell),
                Event::Added(id) => {
                    self.locations
                        .entry(id)
                        .or_insert(ObjectLocation { cell, is_visible: false })
                        .cell = cell;
                    self.update_visibility(id);
                }
                Event::Removed(id) => {
                    self.held.get_mut(&cell).map(|held| held.replica.stop_running(id));
                    let is_its_home =
                        |_: &ObjectId, location: &mut ObjectLocation| location.cell == cell;
                    let gone = self.locations.extract_if(id..=id, is_its_home).next();
                    self.events
                        .extend(gone.filter(|(_, location)| location.is_visible).map(|_| event));
                }
                Event::Upgraded(id) | Event::Claimed(id) | Event::Saved(id) | Event::Moved(id) => {
                    self.events.extend(self.entry(id).map(|_| event));
                }
            }
        }
        Some(outcome)
    }

    fn update_visibility_in(&mut self, cell: Cell) {
        let live = self.held.get(&cell).into_iter().flat_map(|held| held.replica.table.live());
        Vec::from_iter(live).into_iter().for_each(|id| self.update_visibility(id));
    }

    /// Shows or hides an object. What is in a new cell waits until we have its present state.
    fn update_visibility(&mut self, id: ObjectId) {
        let Some(location) = self.locations.get_mut(&id) else { return };
        let Some(HeldCell { replica, left }) = self.held.get(&location.cell) else { return };
        let Ok(entry) = replica.entry(id) else { return };
        let is_ours = entry.claim.owner == Some(self.me);
        let is_current =
            replica.has_joined() || location.is_visible || is_ours || self.grid.is_none();
        let is_visible = left.is_none() && is_current || is_ours && entry.is_personal;
        if std::mem::replace(&mut location.is_visible, is_visible) != is_visible {
            self.events.push(if is_visible { Event::Added(id) } else { Event::Removed(id) });
        }
    }
}
