//! This participant's copy of one object.

mod effects;

use crate::{freshness::Freshness, stage::Stage, traffic::Head};
use madake_module::abi::{RSome, RVec};
use madake_module::{Error, Reply, Result, Time};
use madake_object::records::{self, Effect, Event};
use madake_object::{Input, Message, Setup, Timer, service::Objects};
use madake_world::directory::{Description, MAX_STATE, ObjectId, Ownership, Version};
use madake_world::scene::{self, Change};
use madake_world::{Motion, Part, PeerId, Pose};
use madake_world::{bundles::Archive, channels::Envelope, environment::Condition, link::Listing};
use std::collections::BTreeMap;

pub(crate) struct Actor {
    id: ObjectId,
    pub(crate) description: Description,
    life: Life,
    /// As the copy has been told.
    ownership: Ownership,
    /// When that last changed.
    pub(crate) claimed_at: Time,
    /// Whom we are passing it to, and the user who waits for that, unless it was its own idea.
    passing: Option<(PeerId, Option<Reply<()>>)>,
    freshness: Freshness,
    timers: BTreeMap<Timer, Time>,
    effects: RVec<u8>,
    /// A faulty effect tends to repeat, so only the first is reported.
    has_complained: bool,
}

enum Life {
    Waiting,
    /// With the bundles in which to look for its files, in order.
    Live(Objects, [Archive; 2]),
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
        let (ownership, claimed_at, passing, freshness, timers, effects, has_complained) =
            Default::default();
        let actor = Self {
            id,
            description,
            life: Life::Waiting,
            ownership,
            claimed_at,
            passing,
            freshness,
            timers,
            effects,
            has_complained,
        };
        actor.show_placeholder(stage, "loading")?;
        Ok(actor)
    }

    pub(crate) fn condition(&self) -> Condition {
        match &self.life {
            Life::Waiting => Condition::Waiting,
            Life::Live(..) => Condition::Live,
            Life::Lacking(error) | Life::Failed(error) => {
                Condition::Failed(error.to_string().into())
            }
        }
    }

    pub(crate) fn enliven(
        &mut self,
        stage: &mut Stage,
        module: Objects,
        archives: [Archive; 2],
    ) -> Result<()> {
        self.life = Life::Live(module, archives);
        self.clear_scene(stage, self.description.pose)?;
        let description = self.description.clone();
        self.handle(stage, creation(stage, self.id, &description))?;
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
        self.life = life;
        stage.directory.set_running(self.id, false)?;
        self.timers.clear();
        self.freshness = Freshness::default();
        self.show_placeholder(stage, "unavailable")
    }

    pub(crate) fn destroy(mut self, stage: &mut Stage) -> Result<Description> {
        self.handle(stage, Event::Destroy)?;
        Ok(self.description)
    }

    pub(crate) fn follow_owner(&mut self, stage: &mut Stage) -> Result<()> {
        let (was_owner, ownership) = (self.is_owner(stage), stage.directory.ownership(self.id)?);
        let has_changed = std::mem::replace(&mut self.ownership, ownership) != ownership;
        let is_owner = self.is_owner(stage);
        if is_owner && has_changed {
            // A state saved under our claim is what settles a contest.
            self.freshness.change(stage.host.now());
            self.claimed_at = stage.host.now();
        }
        let passed = self.passing.take_if(|(to, _)| ownership.offered_to != RSome(*to));
        if is_owner != was_owner {
            self.handle(stage, Event::Ownership(is_owner))?;
        }
        match passed {
            Some((to, Some(user))) if ownership.owner == RSome(to) => user.send(Ok(())),
            Some((_, Some(user))) if is_owner => user.send(Err(
                "they have not accepted it; it may not run there, or they may be out of reach"
                    .into(),
            )),
            Some((_, Some(user))) => user.send(Err("somebody else has taken it first".into())),
            Some((_, None)) if is_owner => self.handle(stage, Event::PassFailed)?,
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
        self.save_now(stage)?;
        stage.directory.offer(self.id, peer)?;
        if let Some((_, Some(earlier))) = self.passing.replace((peer, user)) {
            earlier.send(Err("it has been offered anew".into()));
        }
        Ok(())
    }

    pub(crate) fn input(&mut self, stage: &mut Stage, input: Input) -> Result<()> {
        self.handle(stage, Event::Input(input))
    }

    pub(crate) fn presence(&mut self, stage: &mut Stage) -> Result<()> {
        self.handle(stage, Event::Presence)
    }

    pub(crate) fn receive(
        &mut self,
        stage: &mut Stage,
        envelope: Envelope,
        head: Head,
        bytes: &[u8],
    ) -> Result<()> {
        let Envelope { from, stamp, sent, reliable } = envelope;
        let version = head.term.map(|term| Version { term, author: from, stamp });
        if !self.is_live()
            || head.edition != self.description.edition
            || version.is_some_and(|it| !self.freshness.admit_message(it, reliable))
        {
            return Ok(());
        }
        if (head.term, RSome(from)) != (Some(self.ownership.term), self.ownership.owner) {
            self.freshness.doubt(stage.host.now());
        }
        if self.is_owner(stage) {
            self.freshness.change(stage.host.now());
        }
        self.handle(stage, Event::Receive(Message::new(from, sent, bytes)))
    }

    pub(crate) fn restore(&mut self, stage: &mut Stage) -> Result<()> {
        // An owner that has lost must know so first. An heir learns afterwards, and carries on.
        if stage.directory.ownership(self.id)?.owner != RSome(stage.me.id) {
            self.follow_owner(stage)?;
        }
        match stage.directory.checkpoint(self.id)? {
            RSome(it) if self.is_live() && self.freshness.admit_state(it.version) => self.handle(
                stage,
                Event::Restore(Message::new(it.version.author, it.saved, &it.state)),
            ),
            _ => Ok(()),
        }
    }

    pub(crate) fn save(&mut self, stage: &mut Stage) -> Result<()> {
        if self.freshness.take_unsaved() && self.is_owner(stage) {
            self.freshness.speak(self.version(stage));
            self.handle(stage, Event::Save)?;
        }
        Ok(())
    }

    /// What a bundle needs in order to bring the object back as it is here now.
    pub(crate) fn listing(&self, stage: &mut Stage) -> Result<Listing> {
        let mut effects = RVec::new();
        if let Life::Live(module, _) = &self.life {
            stage.call(module, self.id, Event::Save, &mut effects)?;
        }
        let state = match records::read(&effects).next() {
            Some(Effect::Saved(state)) if state.len() <= MAX_STATE => state.into(),
            _ => stage.directory.checkpoint(self.id)?.map(|it| it.state).unwrap_or_default(),
        };
        let seed = RSome(seed(stage, self.id, &self.description));
        Ok(Listing { description: Description { seed, ..self.description.clone() }, state })
    }

    /// Saves, if this copy is the owner, even if nothing has changed since the last time.
    pub(crate) fn save_now(&mut self, stage: &mut Stage) -> Result<()> {
        self.freshness.change(stage.host.now());
        self.save(stage)
    }

    pub(crate) fn next_alarm(&self) -> Option<Time> {
        self.timers.values().copied().chain(self.freshness.next_alarm()).min()
    }

    /// Fires the timers that are due, and saves or goes back to the saved state if that is.
    pub(crate) fn ring(&mut self, stage: &mut Stage) -> Result<()> {
        let now = stage.host.now();
        let mut due: Vec<_> = self.timers.extract_if(.., |_, time| *time <= now).collect();
        due.sort_by_key(|(_, time)| *time);
        due.into_iter().try_for_each(|(timer, _)| self.handle(stage, Event::Timer(timer)))?;
        let Ownership { term, owner, .. } = self.ownership;
        if self.freshness.take_review(now, term, owner.into()) && !self.is_owner(stage) {
            self.restore(stage)?;
        }
        if self.freshness.save_due().is_some_and(|time| time <= now) {
            self.save(stage)
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.life, Life::Live(..))
    }

    fn is_owner(&self, stage: &Stage) -> bool {
        self.ownership.owner == RSome(stage.me.id)
    }

    /// Of what this copy, the owner, says now.
    fn version(&self, stage: &Stage) -> Version {
        Version { term: self.ownership.term, author: stage.me.id, stamp: stage.host.now() }
    }

    /// Fails only if the scene does: what goes wrong in an object stays with that object.
    fn handle(&mut self, stage: &mut Stage, event: Event) -> Result<()> {
        let Life::Live(module, _) = &self.life else { return Ok(()) };
        if stage.call(module, self.id, event, &mut self.effects).is_err() {
            return self
                .lack(stage, format!("{} has stopped", self.description.module.name).into());
        }
        let effects = std::mem::take(&mut self.effects);
        for effect in records::read(&effects) {
            if let Err(error) = self.apply(stage, effect)
                && !std::mem::replace(&mut self.has_complained, true)
            {
                let Description { name, module, .. } = &self.description;
                stage.host.warn(format!("the object {name:?} of {}: {error}", module.name));
            }
        }
        self.effects = effects;
        Ok(())
    }

    fn show_placeholder(&self, stage: &Stage, why: &str) -> Result<()> {
        let last_pose = stage.scene.motion(self.id)?.map(|motion| motion.at(stage.host.now()));
        let last_pose = last_pose.into_option().filter(|pose| pose.is_valid());
        self.clear_scene(stage, last_pose.unwrap_or(self.description.pose))?;
        let label = format!("{} ({why})", self.description.name);
        stage.scene.change(self.id, Part::BODY, Change::Shape(scene::Shape::Placeholder))?;
        stage.scene.change(self.id, Part::BODY, Change::Label(label.into()))
    }

    /// Leaves only a body, with no shape, at rest.
    fn clear_scene(&self, stage: &Stage, pose: Pose) -> Result<()> {
        stage.scene.change(self.id, Part::BODY, Change::Remove)?;
        stage.scene.change(self.id, Part::BODY, Change::Motion(Motion::still(pose)))
    }
}
