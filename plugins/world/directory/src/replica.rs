//! One participant's copy of the directory, with no I/O and no clock.
//!
//! Changes go reliably to everyone. [`catching_up`] fetches those that were missed, and
//! [`succession`] sees that every object has an owner.

mod catching_up;
mod succession;

use crate::entry::{Claim, Entry, Saved};
use crate::table::{Table, fingerprint};
use catching_up::CatchingUp;
use madake_module::{Result, Time};
use madake_world::channels::{self, ChannelId, Delivery, Envelope};
use madake_world::directory::{Description, Event, Grip, ObjectId, Term, Version};
use madake_world::{Lag, PeerId, link::Listing};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;
use succession::Succession;

#[derive(Serialize, Deserialize)]
enum Message<'a> {
    /// To everyone.
    Change(ObjectId, Cow<'a, Entry>),
    /// To everyone: whose summary has another fingerprint than this should ask.
    Compare(u64),
    /// Asks for what differs from this summary, from this id on.
    Ask(Vec<u64>, ObjectId),
    /// A part of an answer.
    Known(ObjectId, Cow<'a, Entry>),
    /// Ends a page of an answer: ask again from this id.
    More(ObjectId),
    /// Ends an answer.
    Answered { has_joined: bool },
}

impl Message<'_> {
    fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("our types serialise")
    }
}

pub(crate) struct Replica {
    me: PeerId,
    table: Table,
    /// Ourselves included.
    present: BTreeSet<PeerId>,
    catching_up: CatchingUp,
    succession: Succession,
    added: u64,
    messages: Vec<(Delivery, Vec<u8>)>,
    events: Vec<Event>,
}

impl Replica {
    /// Listed objects are numbered from 1, so that everyone who opens the bundle has the same ones.
    /// `patience` is how long to wait for somebody to turn up.
    pub(crate) fn new(
        me: PeerId,
        listed: impl IntoIterator<Item = Listing>,
        now: Time,
        patience: Duration,
    ) -> Result<Self> {
        let (mut table, mut events) = (Table::default(), Vec::new());
        let version = Version { term: Term::default(), author: PeerId(0), stamp: Time::default() };
        for (id, Listing { description, state }) in (1..).map(ObjectId).zip(listed) {
            let saved = (!state.is_empty()).then(|| Saved {
                version,
                time: now,
                lag: Lag::default(),
                state: state.into(),
            });
            table.merge(
                id,
                Entry { description: Some(description), saved, ..Entry::default() },
                &mut events,
            )?;
        }
        Ok(Self {
            me,
            table,
            present: [me].into(),
            catching_up: CatchingUp::until(now + patience),
            succession: Succession::default(),
            added: 0,
            messages: Vec::new(),
            events,
        })
    }

    pub(crate) fn entry(&self, id: ObjectId) -> Result<&Entry> {
        let entry = self.table.get(id).filter(|entry| entry.is_live());
        entry.ok_or_else(|| "the object has been removed".into())
    }

    pub(crate) fn add(&mut self, description: Description) -> Result<ObjectId> {
        self.added += 1;
        let id = ObjectId(fingerprint(&(self.me, self.added)));
        let claim = Claim::default().taken_by(self.me, Grip::None);
        self.change(id, Entry { description: Some(description), claim, ..Entry::default() })?;
        Ok(id)
    }

    pub(crate) fn upgrade(&mut self, id: ObjectId, description: Description) -> Result<()> {
        self.entry(id)?;
        self.change(id, Entry { description: Some(description), ..Entry::default() })
    }

    pub(crate) fn remove(&mut self, id: ObjectId) -> Result<()> {
        self.entry(id)?;
        self.change(id, Entry { removed: true, ..Entry::default() })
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
        let saved = Some(Saved { version, time: now, lag, state: state.into() });
        // A claim must not arrive without the state that came with it: its receiver may be cut off
        // next, and adopt the object.
        let bare = Entry { claim: entry.claim, ..Entry::default() };
        let alone = Message::Change(id, Cow::Borrowed(&bare)).encode();
        let earlier = self.messages.len();
        self.change(id, Entry { saved, ..bare })?;
        if earlier > 0 && self.messages[earlier - 1].1 == alone {
            self.messages.remove(earlier - 1);
        }
        self.events.pop_if(|event| *event == Event::Saved(id));
        Ok(())
    }

    pub(crate) fn handle_peer(&mut self, now: Time, event: &channels::Event) {
        match event {
            channels::Event::Joined(peer) => {
                self.present.insert(peer.id);
                self.succession.note_arrival(peer.id);
                self.catching_up.ask_for_all(peer.id);
            }
            channels::Event::Left(peer, _) => {
                self.present.remove(&peer.id);
                self.succession.note_departure(peer.id);
                self.catching_up.note_departure(now, peer.id);
            }
            channels::Event::Gap(peer, ChannelId::DIRECTORY) => self.catching_up.ask_for_all(*peer),
            channels::Event::Gap(..) => {}
        }
    }

    pub(crate) fn handle_message(&mut self, now: Time, envelope: Envelope, message: &[u8]) {
        let from = envelope.from;
        match postcard::from_bytes(message) {
            Ok(Message::Change(id, change)) => self.take_in(now, envelope, id, change.into_owned()),
            Ok(Message::Compare(theirs)) if theirs != fingerprint(&self.table.summary()) => {
                self.catching_up.ask_for_all(from)
            }
            Ok(Message::Ask(summary, first)) => self.handle_question(from, summary, first),
            Ok(Message::Known(id, entry)) => {
                self.catching_up.note_progress(now, from);
                self.take_in(now, envelope, id, entry.into_owned());
            }
            Ok(Message::More(next)) => self.catching_up.handle_more(from, next),
            Ok(Message::Answered { has_joined }) => self.handle_answered(from, has_joined),
            Ok(Message::Compare(_)) | Err(_) => {}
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
        if self.catching_up.has_joined() {
            self.settle_ownership(now);
        }
        slow
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let succession = self.succession.deadline().filter(|_| self.catching_up.has_joined());
        self.catching_up.deadline().into_iter().chain(succession).min()
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(Delivery, Vec<u8>)> {
        std::mem::take(&mut self.messages)
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    fn take_in(&mut self, now: Time, envelope: Envelope, id: ObjectId, mut change: Entry) {
        if let Some(saved) = &mut change.saved {
            saved.time = envelope.arrived - envelope.stamp.since(saved.time);
        }
        let claim = self.table.get(id).map(|entry| entry.claim);
        // Its sender checked the same limits, unless it is faulty.
        let _ = self.table.merge(id, change, &mut self.events);
        if self.table.get(id).map(|entry| entry.claim) != claim {
            self.review_claim(now, id);
        }
    }

    fn change(&mut self, id: ObjectId, change: Entry) -> Result<()> {
        let message = Message::Change(id, Cow::Borrowed(&change)).encode();
        self.table.merge(id, change, &mut self.events)?;
        self.messages.push((Delivery::Reliable, message));
        Ok(())
    }
}
