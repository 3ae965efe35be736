//! This participant's copy of one object.

use crate::{freshness::Freshness, stage::Stage};
use madake_module::abi::{RArc, RVec};
use madake_module::{Error, Result, Time};
use madake_object::records::{self, Effect, Event};
use madake_object::{Input, Message, Setup, Shape, Timer, service::Objects};
use madake_world::bundles::Archive;
use madake_world::channels::{Delivery, Envelope};
use madake_world::directory::{Description, ObjectId};
use madake_world::environment::{self, Condition};
use madake_world::scene::{self, Change, ModelFile, Triangles};
use madake_world::{Motion, Part, PeerId, Pose};
use std::collections::BTreeMap;

const MAX_TIMERS: usize = 256;

pub(crate) struct Actor {
    id: ObjectId,
    pub(crate) description: Description,
    life: Life,
    owner: Option<PeerId>,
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

pub(crate) fn creation<'a>(stage: &Stage, id: ObjectId, description: &'a Description) -> Event<'a> {
    let seed =
        stage.session.digest.iter().fold(id.0, |seed, byte| seed.rotate_left(8) ^ u64::from(*byte));
    let setup = Setup::new(&description.name, description.pose, seed, &description.config);
    Event::Create(stage.me.id, setup)
}

impl Actor {
    /// A placeholder, until `enliven`.
    pub(crate) fn new(stage: &Stage, id: ObjectId, description: Description) -> Result<Self> {
        let (freshness, timers, effects) = Default::default();
        let (life, owner, has_complained) = (Life::Waiting, None, false);
        let actor =
            Self { id, description, life, owner, freshness, timers, effects, has_complained };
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
        self.restore(stage)?;
        stage.directory.set_running(self.id, self.is_live())?;
        self.owner = None;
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
        let was_owner = self.is_owner(stage);
        self.owner = stage.directory.ownership(self.id)?.owner.into();
        let is_owner = self.is_owner(stage);
        if is_owner {
            // A state saved under our claim is what settles a contest.
            self.freshness.change(stage.host.now());
        }
        if is_owner != was_owner { self.handle(stage, Event::Ownership(is_owner)) } else { Ok(()) }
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
        bytes: &[u8],
    ) -> Result<()> {
        if self.is_live() && self.freshness.admit_message(envelope, self.owner) {
            self.handle(stage, Event::Receive(Message::new(envelope.from, envelope.sent, bytes)))?;
        }
        Ok(())
    }

    pub(crate) fn restore(&mut self, stage: &mut Stage) -> Result<()> {
        let checkpoint = stage.directory.checkpoint(self.id)?.into_option();
        let owner = stage.directory.ownership(self.id)?.owner.into();
        match checkpoint {
            Some(it)
                if self.is_live() && self.freshness.admit_state(it.author, it.stamp, owner) =>
            {
                self.handle(stage, Event::Restore(Message::new(it.author, it.saved, &it.state)))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn save(&mut self, stage: &mut Stage) -> Result<()> {
        if self.freshness.take_unsaved() { self.handle(stage, Event::Save) } else { Ok(()) }
    }

    /// Saves, if this copy is the owner, even if nothing has changed since the last time.
    pub(crate) fn save_now(&mut self, stage: &mut Stage) -> Result<()> {
        if self.is_owner(stage) {
            self.freshness.change(stage.host.now());
        }
        self.save(stage)
    }

    pub(crate) fn next_alarm(&self) -> Option<Time> {
        self.timers.values().copied().chain(self.freshness.save_due()).min()
    }

    /// Fires the timers that are due, and saves if that is.
    pub(crate) fn ring(&mut self, stage: &mut Stage) -> Result<()> {
        let now = stage.host.now();
        let mut due: Vec<_> = self.timers.extract_if(.., |_, time| *time <= now).collect();
        due.sort_by_key(|(_, time)| *time);
        due.into_iter().try_for_each(|(timer, _)| self.handle(stage, Event::Timer(timer)))?;
        if self.freshness.save_due().is_some_and(|time| time <= now) {
            self.save(stage)
        } else {
            Ok(())
        }
    }

    /// As messages carry it, so that one version of a module never reads another's.
    pub(crate) fn edition(&self) -> u8 {
        self.description.edition as u8
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.life, Life::Live(..))
    }

    fn is_owner(&self, stage: &Stage) -> bool {
        self.owner == Some(stage.me.id)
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

    fn apply(&mut self, stage: &mut Stage, effect: Effect) -> Result<()> {
        let (part, change) = match effect {
            Effect::Shape(part, shape) => (part, Change::Shape(self.find_shape(shape)?)),
            Effect::Colour(part, colour) => (part, Change::Colour(colour)),
            Effect::Label(part, label) => (part, Change::Label(label.into())),
            Effect::Motion(part, motion) => (part, Change::Motion(motion)),
            Effect::Remove(part) if part != Part::BODY => (part, Change::Remove),
            Effect::Send(bytes) => return self.send(stage, Delivery::Unreliable, bytes),
            Effect::SendReliably(bytes) => return self.send(stage, Delivery::Reliable, bytes),
            Effect::Saved(state) if !state.is_empty() => {
                return stage.directory.save(self.id, state.into());
            }
            Effect::Timer(timer, time) => return self.set_timer(timer, time),
            Effect::Log(text) => {
                stage.host.info(format!("{}: {text}", self.description.name));
                stage.events.push(environment::Event::Log(self.id, text.into()));
                return Ok(());
            }
            Effect::Failed(reason) => {
                return self.end(stage, Life::Failed(reason.into())).and(Err(reason.into()));
            }
            _ => return Ok(()),
        };
        stage.scene.change(self.id, part, change)
    }

    fn send(&mut self, stage: &mut Stage, delivery: Delivery, bytes: &[u8]) -> Result<()> {
        if self.is_owner(stage) {
            self.freshness.speak(stage.me.id, stage.host.now());
        }
        stage.send(self.id, self.edition(), delivery, bytes)
    }

    fn set_timer(&mut self, timer: Timer, time: Option<Time>) -> Result<()> {
        self.timers.remove(&timer);
        if self.timers.len() >= MAX_TIMERS {
            return Err(format!("an object may have {MAX_TIMERS} timers").into());
        }
        self.timers.extend(time.map(|time| (timer, time)));
        Ok(())
    }

    fn find_shape(&self, shape: Shape) -> Result<scene::Shape> {
        Ok(match (shape, &self.life) {
            (Shape::Cuboid { size }, _) => scene::Shape::Cuboid(size),
            (Shape::Sphere { radius }, _) => scene::Shape::Sphere(radius),
            (Shape::Cylinder { radius, length }, _) => scene::Shape::Cylinder(radius, length),
            (Shape::Mesh { positions, triangles }, _) => {
                let (positions, triangles) = (positions.into(), triangles.into());
                scene::Shape::Mesh(RArc::new(Triangles { positions, triangles }))
            }
            (Shape::File { path, scale, centred }, Life::Live(_, archives)) => {
                let path = path.into();
                let archive = archives.iter().find(|it| it.paths.binary_search(&path).is_ok());
                let Archive { digest, files, .. } = archive.ok_or_else(|| {
                    format!("no bundle of it holds {path:?}; pack that file with it")
                })?;
                let (bundle, files) = (*digest, files.clone());
                scene::Shape::File(RArc::new(ModelFile { bundle, files, path, scale, centred }))
            }
            _ => scene::Shape::Placeholder,
        })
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
