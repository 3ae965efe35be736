//! All the objects, kept in step with the directory.

use crate::{actor::Actor, heads::Head, shelf::Shelf, stage::Stage};
use indexmap::IndexMap;
use madake_module::abi::{RSome, RVec};
use madake_module::{Reply, Result, Time};
use madake_object::{Input, service::Objects};
use madake_world::bundles::{Archive, Loaded, Reference};
use madake_world::cells::{Cell, Grid};
use madake_world::channels::Envelope;
use madake_world::directory::{Description, Grip, ObjectId};
use madake_world::environment::{Action, Condition, Event, Handle, ObjectInfo};
use madake_world::{Motion, Part, PeerId, link::Listing, scene::Change};
use std::collections::{BTreeMap, BTreeSet};
use std::{rc::Rc, time::Duration};

/// A long drag counts as one action in each such time, so that it outweighs an adoption by a peer
/// that was cut off meanwhile.
const ACTION_TIME: Duration = Duration::from_secs(1);

const NOT_HELD: &str = "you are not holding it";

#[derive(Default)]
pub(crate) struct Cast {
    /// Each with the time of its entry in `alarms`. They lie close together, for the processor's cache.
    actors: IndexMap<ObjectId, (Actor, Option<Time>), foldhash::fast::RandomState>,
    /// An entry may be early, and is never late: putting an alarm off costs nothing.
    alarms: BTreeSet<(Time, ObjectId)>,
    /// What belongs to a participant: to the absent too, who may come back.
    belongings: BTreeMap<ObjectId, PeerId>,
    shelf: Shelf,
}

/// An object of ours.
pub(crate) struct Owned {
    pub(crate) cell: Cell,
    /// Whether it must stay in range: it belongs to us, or is in our hand.
    pub(crate) is_bound: bool,
}

fn needs(description: &Description) -> impl Iterator<Item = &Reference> {
    [&description.module].into_iter().chain(description.assets.as_ref().into_option())
}

/// The module that runs an object and the bundles that hold its files, once they have all come.
fn requisites(
    shelf: &Shelf,
    stage: &Stage,
    description: &Description,
) -> Option<Result<(Rc<Objects>, [Archive; 2])>> {
    let (module, objects) = (shelf.get(&description.module)?, shelf.objects(&description.module)?);
    let assets = match description.assets.as_ref().into_option() {
        Some(assets) => shelf.get(assets)?.map(|loaded| &loaded.archive),
        None => Ok(&stage.session),
    };
    Some(module.and_then(|module| Ok((objects?, [assets?.clone(), module.archive.clone()]))))
}

fn movement(part: Part, motion: Motion) -> Input {
    if part == Part::BODY { Input::Move(motion) } else { Input::MovePart(part, motion) }
}

impl Cast {
    /// Makes our copy of an object agree with the directory: created, destroyed, made anew by
    /// another module, or newly owned.
    pub(crate) fn refresh(&mut self, stage: &mut Stage, id: ObjectId) -> Result<()> {
        let new = self.present_description(stage, id)?;
        if self.actors.get(&id).map(|(actor, _)| &*actor.description) == new.as_ref() {
            return self.with(id, |actor| {
                actor.cell = stage.directory.cell(id)?;
                actor.follow_owner(stage)
            });
        }
        if new.is_some() {
            self.with(id, |old| old.save_now(stage))?;
        }
        new.iter().flat_map(needs).for_each(|reference| self.shelf.hold(stage, reference));
        let old =
            self.actors.swap_remove(&id).map(|(actor, _)| actor.destroy(stage)).transpose()?;
        old.iter().flat_map(needs).for_each(|reference| self.shelf.release(reference));
        match (old, &new) {
            (None, Some(new)) => {
                if new.belongs_to.is_none() {
                    stage.names.insert(&new.name, id);
                }
                stage.events.push(Event::Added(id, new.name.clone()));
            }
            (Some(old), None) => {
                stage.directory.set_running(id, false)?;
                stage.scene.change(id, Part::BODY, Change::Remove)?;
                stage.names.remove(&old.name, id);
                stage.events.push(Event::Removed(id, old.name));
            }
            _ => {}
        }
        if let Some(description) = new {
            self.actors.insert(id, (Actor::new(stage, id, description)?, None));
        }
        self.follow_bundles(stage, id)?;
        // While an upgrade waits for its module, the object is for others to run.
        match self.actors.get(&id) {
            Some((actor, _)) if !actor.is_live() => stage.directory.set_running(id, false),
            _ => Ok(()),
        }
    }

    /// None for an object that has been removed, and for that of somebody who is not here.
    fn present_description(&mut self, stage: &Stage, id: ObjectId) -> Result<Option<Description>> {
        let description = stage.directory.description(id)?.into_option();
        let Some(peer) = description.as_ref().and_then(|it| it.belongs_to.into_option()) else {
            self.belongings.remove(&id);
            return Ok(description);
        };
        self.belongings.insert(id, peer);
        Ok(description.filter(|_| stage.present.contains(&peer)))
    }

    /// Puts each of our objects in the cell that it has moved to.
    pub(crate) fn follow_owned(&mut self, stage: &mut Stage, grid: Grid) -> Result<Vec<Owned>> {
        let ours = self.actors.iter().filter(|(_, (actor, _))| actor.is_owner(stage));
        let mut owned = Vec::new();
        for id in Vec::from_iter(ours.map(|(id, _)| *id)) {
            let (motion, is_personal) =
                (stage.scene.motion(id, Part::BODY)?, self.belongings.contains_key(&id));
            self.with(id, |actor| {
                let position = motion.map(|it| it.at(stage.host.now()).position);
                let cell = position.map_or(actor.cell, |it| grid.follow(actor.cell, it));
                if cell != actor.cell && !actor.is_behind() {
                    actor.save(stage)?;
                    // It stays where it is if that cell is full, or if it is being passed on or removed.
                    actor.cell = stage.directory.relocate(id, cell).map_or(actor.cell, |()| cell);
                }
                owned.push(Owned {
                    cell: actor.cell,
                    is_bound: is_personal || actor.is_held(stage),
                });
                Ok(())
            })?;
        }
        Ok(owned)
    }

    /// Adds an object for everyone. `brought` is the bundle that the user gave for it.
    pub(crate) fn introduce(
        &mut self,
        stage: &mut Stage,
        description: Description,
        brought: Loaded,
    ) -> Result<ObjectId> {
        let id = stage.directory.add(description)?;
        self.refresh_with(stage, id, brought)
    }

    /// Gives an object a new description for everyone, with the state that it has now.
    pub(crate) fn upgrade(
        &mut self,
        stage: &mut Stage,
        id: ObjectId,
        description: Description,
        brought: Loaded,
    ) -> Result<ObjectId> {
        stage.directory.upgrade(id, description)?;
        self.refresh_with(stage, id, brought)
    }

    fn refresh_with(
        &mut self,
        stage: &mut Stage,
        id: ObjectId,
        brought: Loaded,
    ) -> Result<ObjectId> {
        let reference = brought.reference.clone();
        self.shelf.put(stage, brought);
        let refreshed = self.refresh(stage, id);
        self.shelf.release(&reference);
        refreshed.map(|()| id)
    }

    pub(crate) fn follow_loads(&mut self, stage: &mut Stage) -> Result<()> {
        if !self.shelf.update(stage) {
            return Ok(());
        }
        self.ids().into_iter().try_for_each(|id| self.follow_bundles(stage, id))
    }

    fn follow_bundles(&mut self, stage: &mut Stage, id: ObjectId) -> Result<()> {
        let Some((actor, _)) = self.actors.get(&id) else { return Ok(()) };
        let found = if actor.wants_bundles() {
            requisites(&self.shelf, stage, &actor.description)
        } else {
            let module = self.shelf.get(&actor.description.module).filter(|_| actor.is_live());
            module.and_then(Result::err).map(Err)
        };
        match found {
            Some(Ok((module, archives))) => self.with(id, |it| it.enliven(stage, module, archives)),
            Some(Err(error)) => self.with(id, |actor| actor.lack(stage, error)),
            None => Ok(()),
        }
    }

    /// A newcomer may have what nobody had.
    pub(crate) fn retry_loads(&mut self, stage: &Stage) {
        self.shelf.hasten(stage);
    }

    pub(crate) fn awaits_standard_module(&self) -> bool {
        self.shelf.awaits_standard_module()
    }

    pub(crate) fn condition(&self, id: ObjectId) -> Result<Condition> {
        let (actor, _) =
            self.actors.get(&id).ok_or("the object has been removed, or is out of range")?;
        Ok(actor.condition())
    }

    fn expect_live(&self, id: ObjectId) -> Result<()> {
        match self.condition(id)? {
            Condition::Live => Ok(()),
            Condition::Waiting => Err("it has not loaded here yet; try again soon".into()),
            Condition::Failed(why) => Err(format!("it is only a placeholder: {why}").into()),
        }
    }

    pub(crate) fn onward(&self, stage: &Stage, id: ObjectId, part: Part) -> Result<Motion> {
        self.expect_live(id)?;
        let motion = self.actors[&id].0.presenter.motion(stage, part)?;
        Ok(motion
            .ok_or_else(|| format!("it has no part {}", part.0))?
            .continued_at(stage.host.now()))
    }

    pub(crate) fn hand_over(
        &mut self,
        stage: &mut Stage,
        id: ObjectId,
        peer: PeerId,
        done: Reply<()>,
    ) -> Result<()> {
        self.expect_live(id)?;
        if stage.channels.peers()?.iter().all(|present| present.id != peer) {
            return Err("it can pass only to somebody else who is here".into());
        }
        if stage.directory.ownership(id)?.grip_of(stage.me.id) != Grip::None {
            self.act(stage, id, Action::Release)?;
        } else {
            stage.directory.claim(id, Grip::None)?;
        }
        self.with(id, |actor| {
            actor.follow_owner(stage).and_then(|()| actor.pass_to(stage, peer, Some(done)))
        })
    }

    pub(crate) fn act(&mut self, stage: &mut Stage, id: ObjectId, action: Action) -> Result<()> {
        self.expect_live(id)?;
        if matches!(action, Action::Move(_, motion) if !motion.is_valid()) {
            return Err("a pose must be finite, its rotation not zero, its rates under a billion, and its scale from 0.001 to 1,000".into());
        }
        if let Some(handle) = self.handle(id) {
            return self.act_by_handle(stage, id, handle, action);
        }
        let ownership = stage.directory.ownership(id)?;
        let grip = ownership.grip_of(stage.me.id);
        let is_in_hand = grip != Grip::None;
        let is_claim_good = match grip {
            Grip::Firm => stage.host.now() < self.actors[&id].0.claimed_at + ACTION_TIME,
            // Nobody can contest what belongs to us.
            Grip::None => {
                self.belongings.contains_key(&id) && ownership.owner == RSome(stage.me.id)
            }
            Grip::Stale => false,
        };
        let input = match action {
            Action::Grab(part, point) => {
                stage.directory.claim(id, Grip::Firm).map(|()| Input::Touch { part, point })
            }
            Action::Move(part, motion) if is_claim_good => {
                return self.input(stage, id, movement(part, motion));
            }
            Action::Move(part, motion) => stage
                .directory
                .claim(id, if is_in_hand { Grip::Firm } else { grip })
                .map(|()| movement(part, motion)),
            Action::Release if is_in_hand => {
                stage.directory.claim(id, Grip::None).map(|()| Input::Release)
            }
            Action::Paint(colour) => stage.directory.claim(id, grip).map(|()| Input::Paint(colour)),
            Action::LoseSight if is_in_hand => {
                stage.directory.claim(id, Grip::Stale)?;
                return self.with(id, |actor| actor.follow_owner(stage));
            }
            Action::Release | Action::LoseSight => Err(NOT_HELD.into()),
        }?;
        self.input(stage, id, input)?;
        self.with(id, |actor| actor.save_now(stage))
    }

    pub(crate) fn handle(&self, id: ObjectId) -> Option<Handle> {
        self.actors.get(&id)?.0.handle
    }

    fn act_by_handle(
        &mut self,
        stage: &mut Stage,
        id: ObjectId,
        handle: Handle,
        action: Action,
    ) -> Result<()> {
        let is_in_hand = handle.grip != Grip::None;
        let (grip, input) = match action {
            Action::Grab(part, point) => (Grip::Firm, Input::Touch { part, point }),
            Action::Move(part, motion) => (handle.grip.min(Grip::Firm), movement(part, motion)),
            Action::Paint(colour) => (handle.grip, Input::Paint(colour)),
            Action::Release if is_in_hand => (Grip::None, Input::Release),
            Action::LoseSight if is_in_hand => (Grip::Stale, Input::LoseSight),
            Action::Release | Action::LoseSight => return Err(NOT_HELD.into()),
        };
        self.with(id, |actor| {
            actor.handle = Some(Handle { grip, ..handle });
            actor.input(stage, input)
        })
    }

    /// For an object that we own.
    pub(crate) fn input(&mut self, stage: &mut Stage, id: ObjectId, input: Input) -> Result<()> {
        self.with(id, |actor| actor.follow_owner(stage).and_then(|()| actor.input(stage, input)))
    }

    pub(crate) fn deliver(
        &mut self,
        stage: &mut Stage,
        envelope: Envelope,
        head: Head,
        bytes: &[u8],
    ) -> Result<()> {
        self.with(head.id, |actor| actor.receive(stage, envelope, head, bytes))
    }

    pub(crate) fn restore(&mut self, stage: &mut Stage, id: ObjectId) -> Result<()> {
        self.with(id, |actor| actor.restore(stage))
    }

    pub(crate) fn save_all(&mut self, stage: &mut Stage) -> Result<()> {
        self.ids().into_iter().try_for_each(|id| self.with(id, |actor| actor.save(stage)))
    }

    /// Shows or hides what belongs to those who have just come or gone.
    pub(crate) fn follow_peers(
        &mut self,
        stage: &mut Stage,
        peers: &BTreeSet<PeerId>,
    ) -> Result<()> {
        let theirs = self.belongings.iter().filter(|(_, peer)| peers.contains(peer));
        Vec::from_iter(theirs.map(|(id, _)| *id))
            .into_iter()
            .try_for_each(|id| self.refresh(stage, id))
    }

    pub(crate) fn announce_presence(&mut self, stage: &mut Stage) -> Result<()> {
        self.ids().into_iter().try_for_each(|id| self.with(id, |actor| actor.presence(stage)))
    }

    /// Returns when to call again. An alarm that is set meanwhile waits for that, even if it is due.
    pub(crate) fn ring_alarms(&mut self, stage: &mut Stage) -> Result<Option<Time>> {
        let (now, next) = (stage.host.now(), self.alarms.first().map(|(time, _)| *time));
        if next.is_none_or(|time| now < time) {
            return Ok(next);
        }
        let later = self.alarms.split_off(&(now + Duration::from_nanos(1), ObjectId(0)));
        for (time, id) in std::mem::replace(&mut self.alarms, later) {
            let alarm = self.actors.get_mut(&id).map(|(_, alarm)| alarm);
            if alarm.and_then(|alarm| alarm.take_if(|it| *it == time)).is_some() {
                self.with(id, |actor| actor.ring(stage))?;
            }
        }
        Ok(self.alarms.first().map(|(time, _)| *time))
    }

    pub(crate) fn list(&self, stage: &Stage) -> Result<RVec<ObjectInfo>> {
        let info = |id| {
            let (actor, _) = &self.actors[&id];
            Ok(ObjectInfo {
                id,
                name: actor.description.name.clone(),
                module: actor.description.module.name.clone(),
                ownership: stage.directory.ownership(id)?,
                condition: actor.condition(),
                motion: stage.scene.motion(id, Part::BODY)?.unwrap_or_default(),
                actions_per_second: actor.activity.per_second(stage.host.now()),
                avatar_of: actor.description.avatar_of(),
            })
        };
        self.ids().into_iter().map(info).collect()
    }

    pub(crate) fn listings(&self, stage: &mut Stage) -> Result<RVec<Listing>> {
        let shared = self.ids().into_iter().filter(|id| !self.belongings.contains_key(id));
        shared.map(|id| self.actors[&id].0.listing(stage)).collect()
    }

    fn ids(&self) -> BTreeSet<ObjectId> {
        self.actors.keys().copied().collect()
    }

    /// Has `work` done on an object, if it exists, and sets its alarm afterwards.
    fn with(&mut self, id: ObjectId, work: impl FnOnce(&mut Actor) -> Result<()>) -> Result<()> {
        let Some((actor, alarm)) = self.actors.get_mut(&id) else { return Ok(()) };
        work(actor)?;
        if let Some(time) = actor.next_alarm().filter(|time| alarm.is_none_or(|set| *time < set)) {
            alarm.replace(time).map(|later| self.alarms.remove(&(later, id)));
            self.alarms.insert((time, id));
        }
        Ok(())
    }
}
