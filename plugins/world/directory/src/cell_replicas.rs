//! The cells that this participant holds, each with its [`Replica`], and the objects that move
//! between them. A session without a grid is one cell, which is always held.
//!
//! No server stores the world. So a cell that goes out of range is retained until another
//! participant has it, and its entries stay [known](crate::known_entries) after that.

mod handing_off;
mod holding;
mod keeping;
mod losses;
mod receiving;
mod visibility;

use crate::entry::{DirectoryEntry, Relocation, SavedState};
use crate::handoff::{HandoffReceiver, HandoffSender};
use crate::{hash::stable_hash, message::DirectoryMessage, replica::Replica};
use crate::{known_entries::KnownEntries, local_edits::LocalEdits, permissions};
use madake_module::{Result, Time};
use madake_world::cells::{Cell, Grid};
use madake_world::channels::{self, ChannelId, Delivery};
use madake_world::directory::{
    Description, Event, ObjectCopy, ObjectId, Overwritten, Term, Version,
};
use madake_world::roles::{Rights, Role};
use madake_world::{Lag, PeerId, bundles::Reference, link::Listing, store::Journal};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const REMOVED: &str = "the object has been removed";
/// A cell that goes out of range is retained for at least this long, so that our last changes to it
/// can be retransmitted.
const MIN_RETENTION: Duration = Duration::from_secs(2);
/// With the owner away, this many peers are asked for what was refused under the last editing key.
const SOURCES_AFTER_NEW_KEY: usize = 4;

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
    rights: Rights,
    /// The join timeout for the first cells in range. `None` once the session has been joined.
    first_join_timeout: Option<Duration>,
    /// How many objects we have added. Their ids derive from this count.
    added: u64,
    edits: LocalEdits,
    sender: HandoffSender,
    receiver: HandoffReceiver,
    /// Whether this participant has bundles of a reference that others could not get without it.
    pub(crate) can_hand_off: Box<dyn Fn(&Reference) -> bool>,
    /// Whether others may entrust their work to this participant. A browser, which keeps nothing, declines.
    pub(crate) may_be_successor: bool,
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
    /// The tombstones of live objects that a peer's snapshot or handoff has held so far, each with the
    /// cell that it was sent about.
    deferred_removals: BTreeMap<(PeerId, ObjectId), (Cell, DirectoryEntry)>,
    overwritten: Vec<Overwritten>,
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
            rights: Rights::without_owner(),
            first_join_timeout: Some(join_timeout),
            added: 0,
            edits: LocalEdits::default(),
            sender: HandoffSender::default(),
            receiver: HandoffReceiver::default(),
            can_hand_off: Box::new(|_| false),
            may_be_successor: true,
            unkept: BTreeSet::new(),
            is_kept: journals.is_some(),
            next_write: journals.is_some().then_some(now),
            has_work: false,
            has_lost_peer: false,
            next_revisit: None,
            last_revisited: Cell::WHOLE,
            unicasts: Vec::new(),
            refused_changes: 0,
            deferred_removals: BTreeMap::new(),
            overwritten: Vec::new(),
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

    pub(crate) fn rights(&self) -> &Rights {
        &self.rights
    }

    pub(crate) fn set_rights(&mut self, now: Time, rights: Rights) {
        let old = std::mem::replace(&mut self.rights, rights.clone());
        // Changes that were in flight under the old key have been refused.
        let has_new_key = old.editing_key.is_some()
            && (old.editing_key, old.editing_secret) != (rights.editing_key, rights.editing_secret);
        // The other viewers may have no signed changes to pass on, and the owner has them all.
        let has_met_owner = rights.role == Role::Viewer && old.owner != rights.owner;
        let peers = self.present.iter().copied().filter(|peer| *peer != self.me);
        let sources = match rights.owner.into_option() {
            Some(owner) if has_new_key || has_met_owner => vec![owner],
            None if has_new_key => peers.take(SOURCES_AFTER_NEW_KEY).collect(),
            _ => Vec::new(),
        };
        for cell in Vec::from_iter(self.cells()) {
            self.with_replica(cell, |replica| {
                replica.set_rights(now, &rights);
                if has_new_key {
                    replica.schedule_round(now);
                }
                for peer in &sources {
                    replica.request_snapshot(*peer);
                }
            });
        }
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

    pub(crate) fn remover(&self, id: ObjectId) -> Option<PeerId> {
        self.latest_entry(id)?.1.remover()
    }

    pub(crate) fn distant_objects(&self) -> impl Iterator<Item = ObjectCopy> {
        let distant = self.known.iter().filter(|(id, _)| self.entry(*id).is_none());
        distant.filter_map(|(id, known)| known.entry.copy(id, known.cell()))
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

    pub(crate) fn remove(&mut self, now: Time, id: ObjectId) -> Result<()> {
        self.edit(now, id, |replica| replica.remove(id))?;
        self.edits.lost_work.remove(&id);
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
        let hash = stable_hash(&(self.me, self.added));
        let id = if self.rights.editing_key.is_some() {
            permissions::id_in_range(hash, description.belongs_to.is_some())
        } else {
            ObjectId(hash)
        };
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
            self.edits.lost_work.remove(&id);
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
        if !entry.is_personal {
            self.rights.role.expect_editor()?;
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
                self.merge_deferred_removals(now, peer.id);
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
}
