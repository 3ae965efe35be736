//! The cells that this participant holds, each with its [`Replica`], and the objects that cross
//! between them. A small session is one cell, held for good.
//!
//! A cell that goes out of range is kept until somebody else has it, for no server remembers it.

use crate::entry::{Entry, Saved, Whereabouts};
use crate::{message::Message, replica::Replica, table::fingerprint};
use madake_module::{Result, Time};
use madake_world::cells::{Cell, Grid};
use madake_world::channels::{self, ChannelId, Delivery, Envelope};
use madake_world::directory::{Description, Event, ObjectId, Term, Version};
use madake_world::{Lag, PeerId, link::Listing};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long to wait for somebody who knows a cell that has come into range.
const PATIENCE: Duration = Duration::from_millis(1200);
/// A cell that has gone out of range is held for so long at least, for the repair of our last words.
const LINGER: Duration = Duration::from_secs(2);
/// Past this, the longest kept is forgotten: first of those that no user has changed.
const MAX_KEPT: usize = 256;
/// Past this, nobody's word has us hold another, for each may cost a socket. It leaves room for a
/// bequest, which may be worth more than what we keep.
const MAX_HELD: usize = 2 * MAX_KEPT;
const MAX_BEQUEST: usize = 1 << 20;
const REMOVED: &str = "the object has been removed";

struct Held {
    replica: Replica,
    /// When it went out of range, if it has.
    left: Option<Time>,
}

/// Where an object is live.
#[derive(Clone, Copy)]
struct Home {
    cell: Cell,
    /// Whether the consumers have been told of it.
    is_shown: bool,
}

pub(crate) struct Atlas {
    me: PeerId,
    grid: Option<Grid>,
    /// The objects of the session's bundle.
    listed: BTreeMap<Cell, Vec<(ObjectId, Entry)>>,
    held: BTreeMap<Cell, Held>,
    homes: BTreeMap<ObjectId, Home>,
    /// Ourselves included.
    present: BTreeSet<PeerId>,
    /// Until we have joined: how long to wait for somebody to turn up.
    first_patience: Option<Duration>,
    added: u64,
    /// Who has asked about a cell that we no longer hold.
    unanswerable: Vec<(PeerId, Cell)>,
    events: Vec<Event>,
}

impl Atlas {
    /// Listed objects are numbered from 1, so that everyone who opens the bundle has the same ones.
    pub(crate) fn new(
        me: PeerId,
        grid: Option<Grid>,
        listings: impl IntoIterator<Item = Listing>,
        now: Time,
        patience: Duration,
    ) -> Result<Self> {
        let (listed, held, homes, added, unanswerable, events) = Default::default();
        let (present, first_patience) = ([me].into(), Some(patience));
        let mut this = Self {
            me,
            grid,
            listed,
            held,
            homes,
            present,
            first_patience,
            added,
            unanswerable,
            events,
        };
        let version = Version { term: Term::default(), author: PeerId(0), stamp: Time::default() };
        for (id, Listing { description, state }) in (1..).map(ObjectId).zip(listings) {
            let (cell, state) = (this.birthplace(&description), Vec::from(state));
            let saved = (!state.is_empty()).then_some(Saved {
                version,
                time: now,
                lag: Lag::default(),
                state,
            });
            let entry = Entry { description: Some(description), saved, ..Entry::default() };
            entry.check()?;
            this.listed.entry(cell).or_default().push((id, entry));
        }
        if grid.is_none() {
            this.hold(now, Cell::WHOLE)?;
            this.listed.clear();
        }
        Ok(this)
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = Cell> {
        self.held.keys().copied()
    }

    /// None unless it is in range.
    pub(crate) fn entry(&self, id: ObjectId) -> Option<&Entry> {
        let home = self.homes.get(&id).filter(|home| home.is_shown)?;
        self.held.get(&home.cell)?.replica.entry(id).ok()
    }

    pub(crate) fn cell_of(&self, id: ObjectId) -> Result<Cell> {
        Ok(self.homes.get(&id).ok_or(REMOVED)?.cell)
    }

    /// Has `work` done on the replica of an object's cell.
    pub(crate) fn at<T>(
        &mut self,
        id: ObjectId,
        work: impl FnOnce(&mut Replica) -> Result<T>,
    ) -> Result<T> {
        self.within(self.cell_of(id)?, work).ok_or(REMOVED)?
    }

    pub(crate) fn add(&mut self, now: Time, description: Description) -> Result<ObjectId> {
        self.added += 1;
        let (id, cell) =
            (ObjectId(fingerprint(&(self.me, self.added))), self.birthplace(&description));
        self.keep(now, cell)?;
        self.within(cell, |replica| replica.add(id, description)).ok_or(REMOVED)??;
        if self.entry(id).is_none() {
            // It is out of range, and so for others to run.
            self.set_running(now, id, false);
        }
        Ok(id)
    }

    pub(crate) fn set_running(&mut self, now: Time, id: ObjectId, is_running: bool) {
        if let Ok(cell) = self.cell_of(id) {
            self.within(cell, |replica| replica.set_running(now, id, is_running));
        }
    }

    /// Does nothing if the object has just gone.
    pub(crate) fn save(&mut self, now: Time, id: ObjectId, lag: Lag, state: &[u8]) -> Result<()> {
        let save = |replica: &mut Replica| replica.save(now, id, lag, state);
        self.cell_of(id).ok().and_then(|cell| self.within(cell, save)).unwrap_or(Ok(()))
    }

    /// Both cells are told all of it, so that whoever holds both never misses it.
    pub(crate) fn relocate(&mut self, now: Time, id: ObjectId, cell: Cell) -> Result<()> {
        let (old, entry) = (self.cell_of(id)?, self.at(id, |replica| replica.entry(id).cloned())?);
        if old == cell || self.grid.is_none() || entry.claim.owner != Some(self.me) {
            return Ok(());
        }
        if entry.claim.offered_to.is_some() {
            return Err("it is being handed over".into());
        }
        let moves = entry.whereabouts.map_or(0, |it| it.moves).saturating_add(1);
        let entry = Entry { whereabouts: Some(Whereabouts { moves, cell }), ..entry };
        self.keep(now, cell)?;
        self.merge(now, old, id, entry.clone())?;
        for cell in [old, cell] {
            let news = Message::Change(id, Cow::Borrowed(&entry));
            self.within(cell, |replica| replica.say(Delivery::Reliable, &news));
        }
        Ok(())
    }

    pub(crate) fn set_range(&mut self, now: Time, cells: &[Cell]) -> Result<()> {
        if self.grid.is_none() {
            return Ok(());
        }
        let range = BTreeSet::from_iter(cells.iter().copied());
        range.iter().try_for_each(|cell| self.hold(now, *cell))?;
        for cell in Vec::from_iter(self.cells()) {
            let Some(Held { replica, left }) = self.held.get_mut(&cell) else { continue };
            match (range.contains(&cell), *left) {
                (true, Some(_)) => replica.comparing.approach(),
                (false, None) => replica.comparing.keep(now),
                _ => continue,
            }
            *left = (!range.contains(&cell)).then_some(now);
            self.review_all(cell);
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
        let Some((cell, message)) = Message::decode(bytes) else { return };
        if let (Message::Bequest(..), Some(_), Some(_)) = (&message, self.grid, cell.coordinates())
            && self.has_room_for(cell)
        {
            // It fails only past a limit.
            let _ = self.keep(now, cell);
        }
        let from = envelope.from;
        if self.within(cell, |replica| replica.handle_message(now, from, &message)).is_none() {
            self.unanswerable.extend(matches!(message, Message::Ask(..)).then_some((from, cell)));
            return;
        }
        let is_answer = matches!(message, Message::Known(..));
        let (Message::Change(id, change)
        | Message::Known(id, change)
        | Message::Bequest(id, change)) = message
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
            self.within(cell, |replica| {
                if let Some(trace) = replica.table.get(id).filter(|it| it.has_left(cell)).cloned() {
                    replica
                        .say(Delivery::ReliableTo(from), &Message::Change(id, Cow::Owned(trace)));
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
            slow = slow.or(self.within(cell, |replica| {
                replica.is_large = is_large;
                replica.handle_time(now, &backlog)
            })?);
            next = self.held.range(cell..).nth(1).map(|(cell, _)| *cell);
        }
        self.let_go(now);
        let mut near = self.held.values().filter(|held| held.left.is_none()).peekable();
        if self.first_patience.is_some()
            && near.peek().is_some()
            && near.all(|held| held.replica.has_joined())
        {
            self.first_patience = None;
            self.events.push(Event::Joined);
        }
        slow.filter(|_| self.grid.is_none())
    }

    /// Whether an answer waits for a peer to have received more.
    pub(crate) fn has_questions(&self) -> bool {
        self.held.values().any(|held| held.replica.has_questions())
    }

    pub(crate) fn poll_deadline(&self, now: Time) -> Option<Time> {
        let deadlines = self.held.values().flat_map(|Held { replica, left }| {
            [replica.poll_deadline(), left.map(|time| time + LINGER).filter(|time| *time > now)]
        });
        deadlines.flatten().min()
    }

    /// For when we leave the session: somebody near, and what we hold, the edited cells first.
    pub(crate) fn bequest(&self) -> Option<(PeerId, Vec<Vec<u8>>)> {
        let heir = self.present.iter().find(|peer| **peer != self.me);
        let heir = heir.filter(|_| self.grid.is_some())?;
        let (mut held, mut room) = (Vec::from_iter(&self.held), MAX_BEQUEST);
        held.sort_by_cached_key(|(_, held)| (!held.replica.is_edited(), held.left.is_none()));
        let messages = held.into_iter().flat_map(|(cell, held)| {
            let lasting = held.replica.table.news().filter(|(_, entry)| !entry.is_personal);
            lasting.map(|(id, entry)| Message::Bequest(id, Cow::Borrowed(entry)).encode(*cell))
        });
        let fits =
            |bytes: &Vec<u8>| room.checked_sub(bytes.len()).map(|left| room = left).is_some();
        Some((*heir, messages.filter(fits).collect()))
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(ChannelId, Delivery, Vec<u8>)> {
        let of_cells = self.held.iter_mut().flat_map(|(cell, held)| {
            held.replica.take_messages().into_iter().map(|(delivery, bytes)| match delivery {
                Delivery::ReliableTo(_) => (ChannelId::DIRECTORY, delivery, bytes),
                _ => (ChannelId::directory(*cell), delivery, bytes),
            })
        });
        let excuses = self.unanswerable.drain(..).map(|(peer, cell)| {
            let nothing = Message::Answered { has_joined: false }.encode(cell);
            (ChannelId::DIRECTORY, Delivery::ReliableTo(peer), nothing)
        });
        of_cells.chain(excuses).collect()
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    fn birthplace(&self, description: &Description) -> Cell {
        self.grid.map_or(Cell::WHOLE, |grid| grid.cell_at(description.pose.position))
    }

    fn has_room_for(&self, cell: Cell) -> bool {
        self.held.len() < MAX_HELD || self.held.contains_key(&cell)
    }

    /// As one that is near, if it is new.
    fn hold(&mut self, now: Time, cell: Cell) -> Result<()> {
        if self.held.contains_key(&cell) {
            return Ok(());
        }
        let patience = self.first_patience.unwrap_or(PATIENCE);
        let replica = Replica::new(self.me, cell, self.present.clone(), now, patience);
        self.held.insert(cell, Held { replica, left: None });
        let listed = self.listed.get(&cell).cloned().unwrap_or_default();
        listed.into_iter().try_for_each(|(id, entry)| self.merge(now, cell, id, entry))
    }

    /// For a cell that is about to get something. It stays near, if it is.
    fn keep(&mut self, now: Time, cell: Cell) -> Result<()> {
        if self.held.get(&cell).is_some_and(|held| held.left.is_none()) {
            return Ok(());
        }
        self.hold(now, cell)?;
        if let Some(Held { replica, left }) = self.held.get_mut(&cell) {
            replica.comparing.keep(now);
            *left = Some(now);
        }
        Ok(())
    }

    fn let_go(&mut self, now: Time) {
        let far = self.held.iter().filter_map(|(cell, held)| Some((held.left?, *cell)));
        let mut far = Vec::from_iter(far.filter(|(left, _)| now >= *left + LINGER));
        let excess = far.len().saturating_sub(MAX_KEPT);
        if excess > 0 {
            far.sort_by_cached_key(|(left, cell)| (self.held[cell].replica.is_edited(), *left));
        }
        for (nth, (_, cell)) in far.into_iter().enumerate() {
            let replica = &self.held[&cell].replica;
            let is_needless =
                nth < excess || replica.comparing.is_relieved() || !replica.is_worth_keeping();
            if is_needless && replica.table.live().all(|id| self.entry(id).is_none()) {
                replica.table.live().for_each(|id| _ = self.homes.remove(&id));
                self.held.remove(&cell);
            }
        }
    }

    /// Takes in what was said of an object in `cell`, wherever we have had it until now.
    fn merge(&mut self, now: Time, cell: Cell, id: ObjectId, change: Entry) -> Result<()> {
        let old = self.homes.get(&id).map_or(cell, |home| home.cell);
        if old == cell && !change.has_left(cell) {
            return self.within(cell, |replica| replica.take_in(now, id, change)).unwrap_or(Ok(()));
        }
        let mut whole = self
            .held
            .get(&old)
            .and_then(|it| it.replica.table.get(id).cloned())
            .unwrap_or_default();
        let (version, was_running) = (whole.version(), self.within(old, |it| it.stop_running(id)));
        whole.merge(change);
        let new = whole.whereabouts.map_or(old, |it| it.cell);
        let is_saved_anew = whole.version() != version;
        let is_ours = whole.claim.owner == Some(self.me);
        if new != old && new.coordinates().is_some() && is_ours && self.has_room_for(new) {
            // We took it as it left. If we cannot run it there, we must be able to say so.
            self.keep(now, new)?;
        }
        // The new cell first, so that the object is never nowhere.
        for cell in [new, old, cell] {
            self.within(cell, |replica| replica.take_in(now, id, whole.clone())).transpose()?;
        }
        if was_running == Some(true) {
            self.within(new, |replica| replica.set_running(now, id, true));
        }
        if self.entry(id).is_some() {
            self.events.extend(is_saved_anew.then_some(Event::Saved(id)));
            self.events.push(Event::Moved(id));
        }
        Ok(())
    }

    /// Has `work` done on a cell's replica, if we hold it, and passes on what comes of that.
    fn within<T>(&mut self, cell: Cell, work: impl FnOnce(&mut Replica) -> T) -> Option<T> {
        let replica = &mut self.held.get_mut(&cell)?.replica;
        let outcome = work(replica);
        for event in replica.take_events() {
            match event {
                Event::Joined => self.review_all(cell),
                Event::Added(id) => {
                    self.homes.entry(id).or_insert(Home { cell, is_shown: false }).cell = cell;
                    self.review(id);
                }
                Event::Removed(id) => {
                    self.held.get_mut(&cell).map(|held| held.replica.stop_running(id));
                    let is_its_home = |_: &ObjectId, home: &mut Home| home.cell == cell;
                    let gone = self.homes.extract_if(id..=id, is_its_home).next();
                    self.events.extend(gone.filter(|(_, home)| home.is_shown).map(|_| event));
                }
                Event::Upgraded(id) | Event::Claimed(id) | Event::Saved(id) | Event::Moved(id) => {
                    self.events.extend(self.entry(id).map(|_| event));
                }
            }
        }
        Some(outcome)
    }

    fn review_all(&mut self, cell: Cell) {
        let live = self.held.get(&cell).into_iter().flat_map(|held| held.replica.table.live());
        Vec::from_iter(live).into_iter().for_each(|id| self.review(id));
    }

    /// Shows or hides an object. What is in a new cell waits until we have its present state.
    fn review(&mut self, id: ObjectId) {
        let Some(home) = self.homes.get_mut(&id) else { return };
        let Some(Held { replica, left }) = self.held.get(&home.cell) else { return };
        let Ok(entry) = replica.entry(id) else { return };
        let is_ours = entry.claim.owner == Some(self.me);
        let is_current = replica.has_joined() || home.is_shown || is_ours || self.grid.is_none();
        let is_shown = left.is_none() && is_current || is_ours && entry.is_personal;
        if std::mem::replace(&mut home.is_shown, is_shown) != is_shown {
            self.events.push(if is_shown { Event::Added(id) } else { Event::Removed(id) });
        }
    }
}
