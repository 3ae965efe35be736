//! This participant's copy of one object.

mod effects;

use crate::alarms::earliest;
use crate::heads::{Alias, Head};
use crate::stage::{BREATHER, Stage};
use crate::timing::{Activity, Moment};
use crate::{freshness::Freshness, presenter::Presenter, shelf::stop_of};
use madake_module::abi::{RSome, RVec};
use madake_module::{Error, Reply, Result, Time};
use madake_object::records::{self, Effect, Event};
use madake_object::service::{Objects, Progress, Timers};
use madake_object::{Input, Message, Setup};
use madake_world::directory::{Description, Grip, MAX_STATE, ObjectId, Ownership, Version};
use madake_world::environment::{Condition, Handle};
use madake_world::scene::{self, Change};
use madake_world::{Lag, Part, PeerId, cells::Cell};
use madake_world::{bundles::Archive, channels::Envelope, link::Listing};
use std::rc::Rc;

pub(crate) struct Actor {
    id: ObjectId,
    pub(crate) description: Box<Description>,
    /// As there, where it is further to fetch for every message.
    edition: u32,
    pub(crate) cell: Cell,
    life: Life,
    /// As the copy has been told.
    ownership: Ownership,
    /// When that last changed.
    pub(crate) claimed_at: Time,
    /// Whom we are passing it to, and the user who waits for that, unless it was its own idea.
    passing: Option<(PeerId, Option<Reply<()>>)>,
    is_saving_to_pass: bool,
    freshness: Freshness,
    alias: Option<Alias>,
    /// While a saved state keeps the copy moving: when that was saved, and when to ask again.
    retiming: Option<(Moment, Time)>,
    pub(crate) handle: Option<Handle>,
    pub(crate) presenter: Presenter,
    pub(crate) activity: Activity,
    timers: Timers,
    /// When to call again for the effects that are pending.
    pending: Option<Time>,
    /// Whether it has been through its first event.
    is_created: bool,
    /// A faulty effect tends to repeat, so only the first is reported.
    has_complained: bool,
}

enum Life {
    Waiting,
    /// With the bundles in which to look for its files, in order.
    Live(Rc<Objects>, Box<[Archive; 2]>),
    /// Its bundles cannot be had, or its module has stopped. That may change.
    Lacking(Error),
    /// Its module refused to create it.
    Failed(Error),
}

fn seed(stage: &Stage, id: ObjectId, description: &Description) -> u64 {
    let mix = |seed: u64, byte: &u8| seed.rotate_left(8) ^ u64::from(*byte);
    description.seed.unwrap_or_else(|| stage.session.digest.iter().fold(id.0, mix))
}

pub(crate) fn creation<'a>(stage: &Stage, id: ObjectId, description: &'a Description) -> Event<'a> {
    let setup = Setup::new(
        &description.name,
        description.pose,
        seed(stage, id, description),
        &description.config,
    );
    Event::Create(stage.me.id, setup)
}

impl Actor {
    /// A placeholder, until `enliven`.
    pub(crate) fn new(stage: &Stage, id: ObjectId, description: Description) -> Result<Self> {
        let (ownership, claimed_at, passing, freshness, timers, has_complained) =
            Default::default();
        let mut actor = Self {
            id,
            cell: stage.directory.cell(id)?,
            alias: None,
            retiming: None,
            handle: None,
            pending: None,
            is_created: false,
            is_saving_to_pass: false,
            presenter: Presenter::new(id),
            activity: Activity::default(),
            edition: description.edition,
            description: description.into(),
            life: Life::Waiting,
            ownership,
            claimed_at,
            passing,
            freshness,
            timers,
            has_complained,
        };
        actor.show_placeholder(stage, "loading")?;
        Ok(actor)
    }

    pub(crate) fn condition(&self) -> Condition {
        match &self.life {
            Life::Waiting => Condition::Waiting,
            Life::Live(..) if !self.is_created => Condition::Waiting,
            Life::Live(..) => Condition::Live,
            Life::Lacking(error) | Life::Failed(error) => {
                Condition::Failed(error.to_string().into())
            }
        }
    }

    pub(crate) fn enliven(
        &mut self,
        stage: &mut Stage,
        module: Rc<Objects>,
        archives: [Archive; 2],
    ) -> Result<()> {
        (self.life, self.is_created) = (Life::Live(module, archives.into()), false);
        self.presenter.clear(stage, &self.description, self.description.pose)?;
        let description = self.description.clone();
        self.tell(stage, creation(stage, self.id, &description))?;
        self.ownership = Ownership::default();
        self.restore(stage)?;
        stage.directory.set_running(self.id, self.is_live())?;
        self.follow_owner(stage)
    }

    pub(crate) fn wants_bundles(&self) -> bool {
        matches!(self.life, Life::Waiting | Life::Lacking(_))
    }

    pub(crate) fn lack(&mut self, stage: &mut Stage, error: Error) -> Result<()> {
        self.end(stage, Life::Lacking(error))
    }

    fn end(&mut self, stage: &mut Stage, life: Life) -> Result<()> {
        if let Life::Live(module, _) = std::mem::replace(&mut self.life, life) {
            // It fails if that is why we are here.
            let _ = stage.call(&module, self.id, Some(&Event::Destroy), &mut RVec::new());
        }
        stage.directory.set_running(self.id, false)?;
        self.timers = Timers::default();
        (self.freshness, self.retiming, self.handle, self.pending) = Default::default();
        self.show_placeholder(stage, "unavailable")
    }

    pub(crate) fn destroy(mut self, stage: &mut Stage) -> Result<Description> {
        self.tell(stage, Event::Destroy)?;
        if let Some((_, Some(user))) = self.passing {
            user.send(Err("it has been removed or upgraded meanwhile".into()));
        }
        Ok(*self.description)
    }

    pub(crate) fn follow_owner(&mut self, stage: &mut Stage) -> Result<()> {
        let (was_owner, ownership) = (self.is_owner(stage), stage.directory.ownership(self.id)?);
        let was_held = self.is_held(stage);
        let has_changed = std::mem::replace(&mut self.ownership, ownership) != ownership;
        let is_owner = self.is_owner(stage);
        if was_held && !is_owner {
            let peers = stage.channels.peers()?;
            let winner = peers.iter().find(|peer| RSome(peer.id) == ownership.owner);
            let winner = winner.map_or("somebody else", |peer| &peer.name);
            stage
                .host
                .warn(format!("you no longer hold {}: {winner} has it", self.description.name));
        }
        if is_owner && has_changed {
            // A state saved under our claim is what settles a contest.
            self.freshness.change(stage.host.now());
            self.claimed_at = stage.host.now();
        }
        let passed = self.passing.take_if(|(to, _)| ownership.offered_to != RSome(*to));
        if is_owner != was_owner {
            self.tell(stage, Event::Ownership(is_owner))?;
        }
        match passed {
            Some((to, Some(user))) if ownership.owner == RSome(to) => user.send(Ok(())),
            Some((_, Some(user))) if is_owner => user.send(Err(
                "they have not accepted it; it may not run there, or they may be out of reach"
                    .into(),
            )),
            Some((_, Some(user))) => user.send(Err("somebody else has taken it first".into())),
            Some((_, None)) if is_owner => self.tell(stage, Event::PassFailed)?,
            _ => {}
        }
        Ok(())
    }

    /// Offers the object, which we own, with its present state.
    pub(crate) fn pass_to(
        &mut self,
        stage: &mut Stage,
        peer: PeerId,
        user: Option<Reply<()>>,
    ) -> Result<()> {
        // A guest that answers the saving with another pass would go round for ever.
        if std::mem::replace(&mut self.is_saving_to_pass, true) {
            return Err("it cannot be passed on while it is being saved".into());
        }
        let saved = self.save_now(stage);
        self.is_saving_to_pass = false;
        saved?;
        stage.directory.offer(self.id, peer, stage.timing.lapse(stage.host.now(), peer)?)?;
        if let Some((_, Some(earlier))) = self.passing.replace((peer, user)) {
            earlier.send(Err("it has been offered anew".into()));
        }
        Ok(())
    }

    pub(crate) fn input(&mut self, stage: &mut Stage, input: Input) -> Result<()> {
        if self.is_owner(stage) {
            self.choose_lag(stage, stage.host.now())?;
        }
        self.tell(stage, Event::Input(input))
    }

    pub(crate) fn presence(&mut self, stage: &mut Stage) -> Result<()> {
        self.tell(stage, Event::Presence)
    }

    pub(crate) fn receive(
        &mut self,
        stage: &mut Stage,
        envelope: Envelope,
        head: Head,
        bytes: &[u8],
    ) -> Result<()> {
        let Envelope { from, stamp, arrived, is_reliable } = envelope;
        let now = stage.host.now();
        if head.term.is_some() {
            self.activity.note(now);
        }
        let version = head.term.map(|term| Version { term, author: from, stamp });
        if !self.is_live()
            || head.edition != self.edition
            || version.is_some_and(|it| !self.freshness.admit_message(it, is_reliable))
        {
            return Ok(());
        }
        match head.term {
            None => self.freshness.doubt(now),
            Some(term) if (term, RSome(from)) != (self.ownership.term, self.ownership.owner) => {
                self.freshness.doubt_claim(now)
            }
            Some(_) => {}
        }
        if self.is_owner(stage) {
            self.freshness.change(now);
        }
        let word = stage.timing.moment(now, from, stamp, arrived)?;
        if head.term.is_some() && !self.is_owner(stage) {
            self.set_lag(stage, head.lag, word.sent);
        }
        self.retiming = None;
        self.call(stage, Some(word), Some(&Event::Receive(Message::new(from, word.sent, bytes))))
    }

    pub(crate) fn restore(&mut self, stage: &mut Stage) -> Result<()> {
        // An owner that has lost must know so first. An heir learns afterwards, and carries on.
        if stage.directory.ownership(self.id)?.owner != RSome(stage.me.id) {
            self.follow_owner(stage)?;
        }
        let (now, checkpoint) =
            (stage.host.now(), stage.directory.checkpoint(self.id)?.into_option());
        let Some(it) =
            checkpoint.filter(|it| self.is_live() && self.freshness.admit_state(it.version))
        else {
            return Ok(());
        };
        let Version { author, stamp, .. } = it.version;
        let word = stage.timing.moment(now, author, stamp, it.arrived)?;
        self.set_lag(stage, it.lag, word.sent);
        self.call(
            stage,
            Some(word),
            Some(&Event::Restore(Message::new(author, word.sent, &it.state))),
        )?;
        self.review_later(stage, word);
        Ok(())
    }

    /// A steady motion sends nothing, so a wrong time would stay wrong, and skew would add to it.
    fn review_later(&mut self, stage: &Stage, saved: Moment) {
        let now = stage.host.now();
        let is_animated =
            self.presenter.is_moving(now) || self.timers.count() > 0 || self.pending.is_some();
        let is_needed = is_animated && !self.is_owner(stage);
        self.retiming =
            stage.timing.next_review(now).filter(|_| is_needed).map(|time| (saved, time));
    }

    fn choose_lag(&mut self, stage: &mut Stage, now: Time) -> Result<()> {
        let lag = stage.timing.lag(now)?;
        if lag != self.presenter.lag() {
            self.freshness.change(now);
        }
        self.set_lag(stage, lag, now);
        Ok(())
    }

    fn set_lag(&mut self, stage: &Stage, lag: Lag, from: Time) {
        if let Err(error) = self.presenter.set_lag(stage, lag, from) {
            self.complain(stage, &error);
        }
    }

    pub(crate) fn save(&mut self, stage: &mut Stage) -> Result<()> {
        if self.freshness.take_unsaved() && self.is_owner(stage) {
            self.freshness.speak(self.version(stage));
            self.tell(stage, Event::Save)?;
        }
        Ok(())
    }

    /// What a bundle needs in order to bring the object back as it is here now.
    pub(crate) fn listing(&self, stage: &mut Stage) -> Result<Listing> {
        let mut effects = RVec::new();
        if let (Life::Live(module, _), None) = (&self.life, self.pending)
            && stage.call(module, self.id, Some(&Event::Save), &mut effects).is_err()
        {
            stage.host.wake(stage.loads);
        }
        // A guest that is behind, or has just stopped, is saved as its owner last saved it.
        let state = match records::read(&effects).last() {
            Some(Effect::Saved(state)) if state.len() <= MAX_STATE => state.into(),
            _ => stage.directory.checkpoint(self.id)?.map(|it| it.state).unwrap_or_default(),
        };
        let seed = RSome(seed(stage, self.id, &self.description));
        Ok(Listing { description: Description { seed, ..*self.description.clone() }, state })
    }

    /// Saves, if this copy is the owner, even if nothing has changed since the last time.
    pub(crate) fn save_now(&mut self, stage: &mut Stage) -> Result<()> {
        self.freshness.change(stage.host.now());
        self.save(stage)
    }

    pub(crate) fn next_alarm(&self) -> Option<Time> {
        earliest([
            self.freshness.next_alarm(),
            self.retiming.map(|(_, time)| time),
            self.presenter.next_alarm(),
            self.pending.or_else(|| self.timers.next_time()),
        ])
    }

    /// Fires the timers that are due, and saves or goes back to the saved state if that is.
    pub(crate) fn ring(&mut self, stage: &mut Stage) -> Result<()> {
        let now = stage.host.now();
        if self.pending.is_some_and(|time| time <= now) {
            self.call(stage, None, None)?;
        }
        if let Err(error) = self.presenter.show_due(stage) {
            self.complain(stage, &error);
        }
        self.fire_timers(stage, now)?;
        let Ownership { term, owner, .. } = self.ownership;
        if self.freshness.take_review(now, term, owner.into()) && !self.is_owner(stage) {
            self.restore(stage)?;
        }
        if let Some((saved, _)) = self.retiming.take_if(|(_, time)| *time <= now) {
            if !self.is_owner(stage) && stage.timing.has_shifted(saved)? {
                self.restore(stage)?;
            } else {
                self.review_later(stage, saved);
            }
        }
        if self.freshness.save_due().is_some_and(|time| time <= now) {
            self.save(stage)
        } else {
            Ok(())
        }
    }

    /// It stops after as many as were set, so that a timer which keeps setting itself cannot hold up
    /// the session, and while effects are pending, since those may cancel the next one.
    fn fire_timers(&mut self, stage: &mut Stage, now: Time) -> Result<()> {
        for nth in 0..self.timers.count() {
            if self.pending.is_some() {
                break;
            }
            let Some(timer) = self.timers.pop_due(now) else { break };
            if nth == 0 && self.is_owner(stage) {
                self.choose_lag(stage, now)?;
            }
            self.tell(stage, Event::Timer(timer))?;
        }
        Ok(())
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.life, Life::Live(..))
    }

    /// Whether it has effects to come, so that the scene may not show where it is.
    pub(crate) fn is_behind(&self) -> bool {
        self.pending.is_some()
    }

    pub(crate) fn is_held(&self, stage: &Stage) -> bool {
        self.ownership.grip_of(stage.me.id) != Grip::None
    }

    pub(crate) fn is_owner(&self, stage: &Stage) -> bool {
        self.ownership.owner == RSome(stage.me.id)
    }

    /// Of what this copy, the owner, says now.
    fn version(&self, stage: &Stage) -> Version {
        Version { term: self.ownership.term, author: stage.me.id, stamp: stage.host.now() }
    }

    #[inline]
    fn tell(&mut self, stage: &mut Stage, event: Event) -> Result<()> {
        self.call(stage, None, Some(&event))
    }

    /// Fails only if the scene does: what goes wrong in an object stays with that object.
    fn call(
        &mut self,
        stage: &mut Stage,
        word: Option<Moment>,
        event: Option<&Event>,
    ) -> Result<()> {
        let Life::Live(module, _) = &self.life else { return Ok(()) };
        let mut effects = std::mem::take(&mut stage.spare_effects);
        let progress = match stage.call(module, self.id, event, &mut effects) {
            Ok(progress) => progress,
            Err(why) => {
                // The shelf tells the user, and the module's other objects.
                stage.host.wake(stage.loads);
                let module = &self.description.module.name;
                return self.lack(stage, if why.is_stopped() { stop_of(module) } else { why });
            }
        };
        let was_pending = self.pending.is_some();
        self.pending = (progress == Progress::Pending).then(|| stage.host.now() + BREATHER);
        if !self.is_created && (self.pending.is_none() || !effects.is_empty()) {
            self.is_created = true;
            // Whoever added it may be waiting.
            if was_pending {
                stage.host.wake(stage.loads);
            }
        }
        let skipped = records::visit(&effects, |effect| {
            if self.is_live()
                && let Err(error) = self.apply(stage, word, effect)
            {
                self.complain(stage, &error);
            }
        });
        if skipped > 0 {
            self.complain(stage, &"it has an effect that is unknown here; upgrade Madake".into());
        }
        stage.spare_effects = effects;
        Ok(())
    }

    fn complain(&mut self, stage: &Stage, error: &Error) {
        if !std::mem::replace(&mut self.has_complained, true) {
            let Description { name, module, .. } = &*self.description;
            stage.host.warn(format!("the object {name:?} of {}: {error}", module.name));
        }
    }

    fn show_placeholder(&mut self, stage: &Stage, why: &str) -> Result<()> {
        let last_pose =
            stage.scene.motion(self.id, Part::BODY)?.map(|motion| motion.at(stage.host.now()));
        let last_pose = last_pose.into_option().filter(|pose| pose.is_valid());
        self.presenter.clear(
            stage,
            &self.description,
            last_pose.unwrap_or(self.description.pose),
        )?;
        // A standard module comes so soon that its placeholder would only flicker.
        let Description { module, assets, .. } = &*self.description;
        if matches!(self.life, Life::Waiting) && module.pins.is_empty() && assets.is_none() {
            return Ok(());
        }
        let label = format!("{} ({why})", self.description.name);
        stage.scene.change(self.id, Part::BODY, Change::Shape(scene::Shape::Placeholder))?;
        stage.scene.change(self.id, Part::BODY, Change::Label(label.into()))
    }
}
