//! One participant's copy of the directory, with no I/O and no clock.
//!
//! Changes go reliably to everyone. Whenever some may have been missed, because a peer is new to
//! us or its stream has a gap, we send that peer a summary and it sends what differs.

use crate::entry::{Claim, Entry, Saved, Version};
use crate::table::{Table, fingerprint};
use madake_module::{Result, Time};
use madake_world::PeerId;
use madake_world::channels::{self, ChannelId, Delivery, Envelope};
use madake_world::directory::{Description, Event, ObjectId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// How long a peer may go without sending any of its answer before the next one is asked.
const ANSWER_TIME: Duration = Duration::from_secs(5);
/// How long an owner that we have not met has to show itself before its objects are adopted.
const MEETING_TIME: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
enum Message {
    Change(ObjectId, Box<Entry>),
    /// Asks for what differs from this summary.
    Ask(Vec<u64>),
    /// Ends an answer.
    Answered {
        has_joined: bool,
    },
}

pub(crate) struct Replica {
    me: PeerId,
    table: Table,
    present: BTreeSet<PeerId>,
    /// The objects whose modules run here. We own no others.
    running: BTreeSet<ObjectId>,
    /// Whose objects the heir adopts at once: those who were seen to leave, or nobody's.
    vacancies: BTreeSet<Option<PeerId>>,
    /// When to adopt, heir or not, the objects that have no owner who is present.
    sweep_at: Option<Time>,
    /// One at a time, so that later peers need not repeat what the first has sent.
    to_ask: VecDeque<PeerId>,
    asking: Option<(PeerId, Time)>,
    /// Until we have joined: when to stop waiting for somebody to turn up.
    alone_at: Option<Time>,
    added: u64,
    messages: Vec<(Delivery, Vec<u8>)>,
    events: Vec<Event>,
}

impl Replica {
    /// Listed objects are numbered from 1, so that everyone who opens the bundle has the same ones.
    pub(crate) fn new(
        me: PeerId,
        listed: impl IntoIterator<Item = Description>,
        alone_at: Time,
    ) -> Result<Self> {
        let (mut table, mut events) = (Table::default(), Vec::new());
        for (id, description) in (1..).map(ObjectId).zip(listed) {
            let entry = Entry { description: Some(description), ..Entry::default() };
            table.merge(id, entry, &mut events)?;
        }
        Ok(Self {
            me,
            table,
            present: [me].into(),
            running: BTreeSet::new(),
            vacancies: [None].into(),
            sweep_at: None,
            to_ask: VecDeque::new(),
            asking: None,
            alone_at: Some(alone_at),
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
        let claim = Claim { actions: 1, owner: Some(self.me), ..Claim::default() };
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

    pub(crate) fn claim(&mut self, id: ObjectId, held: bool) -> Result<()> {
        let old = self.entry(id)?.claim;
        if old.held && old.owner.is_some_and(|it| it != self.me && self.present.contains(&it)) {
            return Err("somebody else is holding it; try again when they let go".into());
        }
        let claim =
            Claim { actions: old.actions.saturating_add(1), owner: Some(self.me), held, ..old };
        self.change(id, Entry { claim, ..Entry::default() })
    }

    pub(crate) fn set_running(&mut self, now: Time, id: ObjectId, is_running: bool) {
        if is_running {
            self.running.insert(id)
        } else {
            self.running.remove(&id)
        };
        let Ok(owner) = self.entry(id).map(|entry| entry.claim.owner) else { return };
        match (is_running, owner) {
            (false, Some(owner)) if owner == self.me => self.pass_to(id, None),
            (true, None) if self.alone_at.is_none() && self.is_heir() => {
                self.pass_to(id, Some(self.me))
            }
            (true, _) if !self.is_present(owner) => {
                _ = self.sweep_at.get_or_insert(now + MEETING_TIME)
            }
            _ => {}
        }
    }

    /// Does nothing if the object has just passed to somebody else.
    pub(crate) fn save(&mut self, now: Time, id: ObjectId, state: &[u8]) -> Result<()> {
        let claim = self.entry(id).map(|entry| entry.claim).unwrap_or_default();
        if claim.owner != Some(self.me) {
            return Ok(());
        }
        let saved =
            Saved { version: Version { claim, stamp: now }, time: now, state: state.into() };
        self.change(id, Entry { claim, saved: Some(saved), ..Entry::default() })?;
        self.events.pop_if(|event| *event == Event::Saved(id));
        Ok(())
    }

    pub(crate) fn handle_peer(&mut self, event: &channels::Event) {
        match event {
            channels::Event::Joined(peer) => {
                self.present.insert(peer.id);
                self.vacancies.remove(&Some(peer.id));
                self.ask_later(peer.id);
            }
            channels::Event::Left(peer) => {
                self.present.remove(&peer.id);
                self.vacancies.insert(Some(peer.id));
                self.asking.take_if(|(asked, _)| *asked == peer.id);
                // Some of the others may have heard last words that we missed.
                self.to_ask = self.present.iter().copied().filter(|it| *it != self.me).collect();
            }
            channels::Event::Gap(peer, ChannelId::DIRECTORY) => self.ask_later(*peer),
            channels::Event::Gap(..) => {}
        }
    }

    pub(crate) fn handle_message(&mut self, now: Time, envelope: Envelope, message: &[u8]) {
        let from = envelope.from;
        if let Some((_, deadline)) = self.asking.as_mut().filter(|(asked, _)| *asked == from) {
            *deadline = now + ANSWER_TIME;
        }
        match postcard::from_bytes(message) {
            Ok(Message::Change(id, mut change)) => {
                if let Some(saved) = &mut change.saved {
                    saved.time = envelope.sent - envelope.stamp.since(saved.time);
                }
                if change.claim != Claim::default() && !self.is_present(change.claim.owner) {
                    self.vacancies.extend(change.claim.owner.is_none().then_some(None));
                    self.sweep_at = Some(now + MEETING_TIME);
                }
                // Its sender checked the same limits, unless it is faulty.
                let _ = self.table.merge(id, *change, &mut self.events);
            }
            Ok(Message::Ask(summary)) => {
                let news = self.table.news_for(&summary);
                let news = news.map(|(id, entry)| Message::Change(id, Box::new(entry.clone())));
                let answer =
                    news.chain([Message::Answered { has_joined: self.alone_at.is_none() }]);
                self.messages
                    .extend(answer.map(|part| (Delivery::ReliableTo(from), encode(&part))));
            }
            Ok(Message::Answered { has_joined }) => {
                self.asking.take_if(|(asked, _)| *asked == from);
                if has_joined {
                    self.join();
                }
            }
            Err(_) => {}
        }
    }

    /// Does what is due. Call it after any `handle_*`, and at `poll_deadline`. Returns a peer that
    /// has failed to answer: it is asked again, but not waited for.
    pub(crate) fn handle_time(&mut self, now: Time) -> Option<PeerId> {
        let slow = self.asking.take_if(|(_, deadline)| *deadline <= now).map(|(peer, _)| peer);
        if let Some(slow) = slow {
            self.ask_later(slow);
            self.join();
        }
        while let (None, Some(peer)) = (self.asking, self.to_ask.front().copied()) {
            self.to_ask.pop_front();
            if self.present.contains(&peer) {
                self.asking = Some((peer, now + ANSWER_TIME));
                let question = encode(&Message::Ask(self.table.summary()));
                self.messages.push((Delivery::ReliableTo(peer), question));
            }
        }
        if self.asking.is_none() && self.alone_at.is_some_and(|time| time <= now) {
            self.join();
        }
        if self.alone_at.is_none() {
            self.adopt(now);
        }
        slow
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let answer = self.asking.map(|(_, deadline)| deadline);
        match self.alone_at {
            Some(alone_at) => answer.or(Some(alone_at)),
            None => answer.into_iter().chain(self.sweep_at).min(),
        }
    }

    pub(crate) fn take_messages(&mut self) -> Vec<(Delivery, Vec<u8>)> {
        std::mem::take(&mut self.messages)
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    fn join(&mut self) {
        if self.alone_at.take().is_some() {
            self.events.push(Event::Joined);
        }
    }

    fn ask_later(&mut self, peer: PeerId) {
        if !self.to_ask.contains(&peer) {
            self.to_ask.push_back(peer);
        }
    }

    /// The heir is the present peer with the least id, which needs no discussion.
    fn is_heir(&self) -> bool {
        self.present.first() == Some(&self.me)
    }

    fn is_present(&self, owner: Option<PeerId>) -> bool {
        owner.is_some_and(|owner| self.present.contains(&owner))
    }

    /// What the heir leaves, because it cannot run it or has gone too, anyone takes a little later.
    fn adopt(&mut self, now: Time) {
        let vacancies = std::mem::take(&mut self.vacancies);
        let is_sweep = self.sweep_at.take_if(|time| *time <= now).is_some();
        if !vacancies.is_empty() {
            self.sweep_at = Some(now + MEETING_TIME);
        } else if !is_sweep {
            return;
        }
        let is_ours = |id: &ObjectId| {
            self.entry(*id).map(|entry| entry.claim.owner).is_ok_and(|owner| {
                self.is_heir() && vacancies.contains(&owner) || is_sweep && !self.is_present(owner)
            })
        };
        for id in self.running.iter().copied().filter(is_ours).collect::<Vec<_>>() {
            self.pass_to(id, Some(self.me));
        }
    }

    fn pass_to(&mut self, id: ObjectId, owner: Option<PeerId>) {
        let Ok(old) = self.entry(id).map(|entry| entry.claim) else { return };
        let claim = Claim { adoptions: old.adoptions.saturating_add(1), owner, held: false, ..old };
        // A claim to a known object is past no limit.
        let _ = self.change(id, Entry { claim, ..Entry::default() });
    }

    fn change(&mut self, id: ObjectId, change: Entry) -> Result<()> {
        let message = encode(&Message::Change(id, Box::new(change.clone())));
        self.table.merge(id, change, &mut self.events)?;
        self.messages.push((Delivery::Reliable, message));
        Ok(())
    }
}

fn encode(message: &Message) -> Vec<u8> {
    postcard::to_stdvec(message).expect("our types serialise")
}
