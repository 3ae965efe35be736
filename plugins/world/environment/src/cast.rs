//! All the objects, kept in step with the directory.

mod acting;
mod marked;

use crate::units::model_config;
use crate::{actor::Actor, alarms::Alarms, heads::Head, marks, shelf::Shelf, stage::Stage};
use madake_kit::ModelConfig;
use madake_module::{Result, Time, abi::RVec};
use madake_object::service::{Objects, Rota};
use madake_world::bundles::{Archive, Loaded, Reference};
use madake_world::cells::{Cell, Grid};
use madake_world::channels::Envelope;
use madake_world::directory::{Description, ObjectId};
use madake_world::environment::{Condition, Event, ObjectInfo};
use madake_world::{Part, PeerId, Pose, scene::Change};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

#[derive(Default)]
pub(crate) struct Cast {
    /// Each with the time of its entry in `alarms`.
    actors: Rota<ObjectId, (Actor, Option<Time>)>,
    /// An entry may be early, and is never late: putting an alarm off costs nothing.
    alarms: Alarms,
    /// What belongs to a participant: to the absent too, who may come back.
    belongings: BTreeMap<ObjectId, PeerId>,
    /// Each mark, after an object that it is on.
    marks: BTreeSet<(ObjectId, ObjectId)>,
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

impl Cast {
    /// Makes our copy of an object agree with the directory: created, destroyed, made anew by
    /// another module, or newly owned.
    pub(crate) fn refresh(&mut self, stage: &mut Stage, id: ObjectId) -> Result<()> {
        let new = self.present_description(stage, id)?;
        if self.actors.get(id).map(|(actor, _)| &*actor.description) == new.as_ref() {
            return self.with(id, |actor| {
                actor.cell = stage.directory.cell(id)?;
                actor.follow_owner(stage)
            });
        }
        if new.is_some() {
            self.with(id, |old| old.save_now(stage))?;
        }
        new.iter().flat_map(needs).for_each(|reference| self.shelf.hold(stage, reference));
        let old = self.actors.remove(id).map(|(actor, _)| actor.destroy(stage)).transpose()?;
        old.iter().flat_map(needs).for_each(|reference| self.shelf.release(reference));
        for anchor in old.iter().flat_map(|old| marks::anchors_of(stage, old)) {
            self.marks.remove(&(anchor, id));
        }
        for anchor in new.iter().flat_map(|new| marks::anchors_of(stage, new)) {
            self.marks.insert((anchor, id));
        }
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
        let has_marks_to_follow = new.as_ref().is_some_and(|it| !marks::is_mark(it));
        if let Some(description) = new {
            let actor = Actor::new(stage, id, description)?;
            self.actors.get_or_insert_with(id, || (actor, None));
        }
        self.follow_bundles(stage, id)?;
        if has_marks_to_follow {
            // Its model may have another unit.
            for mark in self.marks_on(id) {
                self.refresh(stage, mark)?;
            }
        }
        // While an upgrade waits for its module, the object is for others to run.
        match self.actors.get(id) {
            Some((actor, _)) if !actor.is_live() => stage.directory.set_running(id, false),
            _ => Ok(()),
        }
    }

    /// None for an object that has been removed, and for that of somebody who is not here.
    fn present_description(&mut self, stage: &Stage, id: ObjectId) -> Result<Option<Description>> {
        let mut description = stage.directory.description(id)?.into_option();
        if let Some(description) = &mut description {
            marks::follow_units(stage, description)?;
        }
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
        for id in Vec::from_iter(ours.map(|(id, _)| id)) {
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

    /// Gives an object another config for everyone. It keeps its module and its state.
    pub(crate) fn reconfigure(
        &mut self,
        stage: &mut Stage,
        id: ObjectId,
        mut description: Description,
    ) -> Result<()> {
        description.edition = description.edition.saturating_add(1);
        stage.directory.upgrade(id, description)?;
        self.refresh(stage, id)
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
        let Some((actor, _)) = self.actors.get(id) else { return Ok(()) };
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
        self.actor(id).map(Actor::condition)
    }

    pub(crate) fn description(&self, id: ObjectId) -> Result<&Description> {
        self.actor(id).map(|actor| &*actor.description)
    }

    /// What a new copy of an object would be restored from.
    pub(crate) fn state(&self, stage: &mut Stage, id: ObjectId) -> Result<RVec<u8>> {
        Ok(self.actor(id)?.listing(stage)?.state)
    }

    fn actor(&self, id: ObjectId) -> Result<&Actor> {
        Ok(&self.actors.get(id).ok_or("the object has been removed, or is out of range")?.0)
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
        for (time, id) in self.alarms.take_due(stage.host.now()) {
            let alarm = self.actors.get_mut(id).map(|(_, alarm)| alarm);
            if alarm.and_then(|alarm| alarm.take_if(|it| *it == time)).is_some() {
                self.with(id, |actor| actor.ring(stage))?;
            }
        }
        if self.alarms.count() > 2 * self.actors.iter().len() {
            self.alarms = Alarms::default();
            for (id, (_, alarm)) in self.actors.iter() {
                alarm.inspect(|time| self.alarms.add(*time, id));
            }
        }
        Ok(self.alarms.next())
    }

    pub(crate) fn list(&self, stage: &Stage) -> Result<RVec<ObjectInfo>> {
        let info = |id| {
            let actor = self.actor(id)?;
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

    /// Each object that is one model file, with where it was put, in the order of their ids.
    pub(crate) fn models(&self) -> Vec<(ModelConfig, Pose)> {
        let model = |id| {
            let description = self.description(id).ok()?;
            Some((model_config(description)?, description.pose))
        };
        self.ids().into_iter().filter_map(model).collect()
    }

    fn ids(&self) -> BTreeSet<ObjectId> {
        self.actors.iter().map(|(id, _)| id).collect()
    }

    /// Has `work` done on an object, if it exists, and sets its alarm afterwards.
    fn with(&mut self, id: ObjectId, work: impl FnOnce(&mut Actor) -> Result<()>) -> Result<()> {
        let Some((actor, alarm)) = self.actors.get_mut(id) else { return Ok(()) };
        work(actor)?;
        if let Some(time) = actor.next_alarm().filter(|time| alarm.is_none_or(|set| *time < set)) {
            *alarm = Some(time);
            self.alarms.add(time, id);
        }
        Ok(())
    }
}
