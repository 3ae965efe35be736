//! All the objects, kept in step with the directory.

mod actions;
mod anchors;

use crate::units::model_config;
use crate::{
    bundle_loads::BundleLoads, deadlines::DeadlineQueue, headers::ObjectHeader,
    instance::ObjectInstance, marks, services::Services,
};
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
pub(crate) struct ObjectTable {
    /// Each with the time of its entry in `alarms`.
    instances: Rota<ObjectId, (ObjectInstance, Option<Time>)>,
    /// An entry may be early, and is never late: putting an alarm off costs nothing.
    deadlines: DeadlineQueue,
    /// What belongs to a participant: to the absent too, who may come back.
    personal: BTreeMap<ObjectId, PeerId>,
    /// Each mark, after an object that it is on.
    marks: BTreeSet<(ObjectId, ObjectId)>,
    bundle_loads: BundleLoads,
}

/// An object of ours.
pub(crate) struct OwnedObject {
    pub(crate) cell: Cell,
    /// Whether it must stay in range: it belongs to us, or is in our hand.
    pub(crate) must_stay_in_range: bool,
}

fn required_bundles(description: &Description) -> impl Iterator<Item = &Reference> {
    [&description.module].into_iter().chain(description.assets.as_ref().into_option())
}

/// The module that runs an object and the bundles that hold its files, once they have all come.
fn resolve_bundles(
    bundle_loads: &BundleLoads,
    services: &Services,
    description: &Description,
) -> Option<Result<(Rc<Objects>, [Archive; 2])>> {
    let (module, objects) =
        (bundle_loads.get(&description.module)?, bundle_loads.objects(&description.module)?);
    let assets = match description.assets.as_ref().into_option() {
        Some(assets) => bundle_loads.get(assets)?.map(|loaded| &loaded.archive),
        None => Ok(&services.session),
    };
    Some(module.and_then(|module| Ok((objects?, [assets?.clone(), module.archive.clone()]))))
}

impl ObjectTable {
    /// Makes our copy of an object agree with the directory: created, destroyed, made anew by
    /// another module, or newly owned.
    pub(crate) fn refresh(&mut self, services: &mut Services, id: ObjectId) -> Result<()> {
        let new = self.present_description(services, id)?;
        if self.instances.get(id).map(|(instance, _)| &*instance.description) == new.as_ref() {
            return self.with(id, |instance| {
                instance.cell = services.directory.cell(id)?;
                instance.follow_owner(services)
            });
        }
        if new.is_some() {
            self.with(id, |old| old.save_now(services))?;
        }
        new.iter()
            .flat_map(required_bundles)
            .for_each(|reference| self.bundle_loads.acquire(services, reference));
        let old = self
            .instances
            .remove(id)
            .map(|(instance, _)| instance.destroy(services))
            .transpose()?;
        old.iter()
            .flat_map(required_bundles)
            .for_each(|reference| self.bundle_loads.release(reference));
        for anchor in old.iter().flat_map(|old| marks::anchors_of(services, old)) {
            self.marks.remove(&(anchor, id));
        }
        for anchor in new.iter().flat_map(|new| marks::anchors_of(services, new)) {
            self.marks.insert((anchor, id));
        }
        match (old, &new) {
            (None, Some(new)) => {
                if new.belongs_to.is_none() {
                    services.names.insert(&new.name, id);
                }
                services.events.push(Event::Added(id, new.name.clone()));
            }
            (Some(old), None) => {
                services.directory.set_running(id, false)?;
                services.scene.change(id, Part::BODY, Change::Remove)?;
                services.names.remove(&old.name, id);
                services.events.push(Event::Removed(id, old.name));
            }
            _ => {}
        }
        let has_marks_to_follow = new.as_ref().is_some_and(|it| !marks::is_mark(it));
        if let Some(description) = new {
            let instance = ObjectInstance::new(services, id, description)?;
            self.instances.get_or_insert_with(id, || (instance, None));
        }
        self.follow_bundles(services, id)?;
        if has_marks_to_follow {
            // Its model may have another unit.
            for mark in self.marks_on(id) {
                self.refresh(services, mark)?;
            }
        }
        // While an upgrade waits for its module, the object is for others to run.
        match self.instances.get(id) {
            Some((instance, _)) if !instance.is_live() => services.directory.set_running(id, false),
            _ => Ok(()),
        }
    }

    /// None for an object that has been removed, and for that of somebody who is not here.
    fn present_description(
        &mut self,
        services: &Services,
        id: ObjectId,
    ) -> Result<Option<Description>> {
        let mut description = services.directory.description(id)?.into_option();
        if let Some(description) = &mut description {
            marks::follow_units(services, description)?;
        }
        let Some(peer) = description.as_ref().and_then(|it| it.belongs_to.into_option()) else {
            self.personal.remove(&id);
            return Ok(description);
        };
        self.personal.insert(id, peer);
        Ok(description.filter(|_| services.present.contains(&peer)))
    }

    /// Puts each of our objects in the cell that it has moved to.
    pub(crate) fn follow_owned(
        &mut self,
        services: &mut Services,
        grid: Grid,
    ) -> Result<Vec<OwnedObject>> {
        let ours = self.instances.iter().filter(|(_, (instance, _))| instance.is_owner(services));
        let mut owned = Vec::new();
        for id in Vec::from_iter(ours.map(|(id, _)| id)) {
            let (motion, is_personal) =
                (services.scene.motion(id, Part::BODY)?, self.personal.contains_key(&id));
            self.with(id, |instance| {
                let position = motion.map(|it| it.at(services.host.now()).position);
                let cell = position.map_or(instance.cell, |it| grid.follow(instance.cell, it));
                if cell != instance.cell && !instance.is_behind() {
                    instance.save(services)?;
                    // It stays where it is if that cell is full, or if it is being passed on or removed.
                    instance.cell =
                        services.directory.relocate(id, cell).map_or(instance.cell, |()| cell);
                }
                owned.push(OwnedObject {
                    cell: instance.cell,
                    must_stay_in_range: is_personal || instance.is_held(services),
                });
                Ok(())
            })?;
        }
        Ok(owned)
    }

    /// Adds an object for everyone. `brought` is the bundle that the user gave for it.
    pub(crate) fn add(
        &mut self,
        services: &mut Services,
        description: Description,
        loaded: Loaded,
    ) -> Result<ObjectId> {
        let id = services.directory.add(description)?;
        self.refresh_with(services, id, loaded)
    }

    /// Gives an object a new description for everyone, with the state that it has now.
    pub(crate) fn upgrade(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        description: Description,
        loaded: Loaded,
    ) -> Result<ObjectId> {
        services.directory.upgrade(id, description)?;
        self.refresh_with(services, id, loaded)
    }

    /// Gives an object another config for everyone. It keeps its module and its state.
    pub(crate) fn reconfigure(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        mut description: Description,
    ) -> Result<()> {
        description.edition = description.edition.saturating_add(1);
        services.directory.upgrade(id, description)?;
        self.refresh(services, id)
    }

    fn refresh_with(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        loaded: Loaded,
    ) -> Result<ObjectId> {
        let reference = loaded.reference.clone();
        self.bundle_loads.acquire_loaded(services, loaded);
        let refreshed = self.refresh(services, id);
        self.bundle_loads.release(&reference);
        refreshed.map(|()| id)
    }

    pub(crate) fn follow_loads(&mut self, services: &mut Services) -> Result<()> {
        if !self.bundle_loads.update(services) {
            return Ok(());
        }
        self.ids().into_iter().try_for_each(|id| self.follow_bundles(services, id))
    }

    fn follow_bundles(&mut self, services: &mut Services, id: ObjectId) -> Result<()> {
        let Some((instance, _)) = self.instances.get(id) else { return Ok(()) };
        let found = if instance.needs_bundles() {
            resolve_bundles(&self.bundle_loads, services, &instance.description)
        } else {
            let module =
                self.bundle_loads.get(&instance.description.module).filter(|_| instance.is_live());
            module.and_then(Result::err).map(Err)
        };
        match found {
            Some(Ok((module, archives))) => {
                self.with(id, |it| it.start(services, module, archives))
            }
            Some(Err(error)) => self.with(id, |instance| instance.set_unavailable(services, error)),
            None => Ok(()),
        }
    }

    /// A newcomer may have what nobody had.
    pub(crate) fn retry_loads(&mut self, services: &Services) {
        self.bundle_loads.retry_now(services);
    }

    pub(crate) fn awaits_standard_module(&self) -> bool {
        self.bundle_loads.awaits_standard_module()
    }

    pub(crate) fn condition(&self, id: ObjectId) -> Result<Condition> {
        self.instance(id).map(ObjectInstance::condition)
    }

    pub(crate) fn description(&self, id: ObjectId) -> Result<&Description> {
        self.instance(id).map(|instance| &*instance.description)
    }

    /// What a new copy of an object would be restored from.
    pub(crate) fn state(&self, services: &mut Services, id: ObjectId) -> Result<RVec<u8>> {
        Ok(self.instance(id)?.listing(services)?.state)
    }

    fn instance(&self, id: ObjectId) -> Result<&ObjectInstance> {
        Ok(&self.instances.get(id).ok_or("the object has been removed, or is out of range")?.0)
    }

    pub(crate) fn deliver(
        &mut self,
        services: &mut Services,
        envelope: Envelope,
        header: ObjectHeader,
        bytes: &[u8],
    ) -> Result<()> {
        self.with(header.id, |instance| instance.receive(services, envelope, header, bytes))
    }

    pub(crate) fn restore(&mut self, services: &mut Services, id: ObjectId) -> Result<()> {
        self.with(id, |instance| instance.restore(services))
    }

    pub(crate) fn save_all(&mut self, services: &mut Services) -> Result<()> {
        self.ids().into_iter().try_for_each(|id| self.with(id, |instance| instance.save(services)))
    }

    /// Shows or hides what belongs to those who have just come or gone.
    pub(crate) fn follow_peers(
        &mut self,
        services: &mut Services,
        peers: &BTreeSet<PeerId>,
    ) -> Result<()> {
        let theirs = self.personal.iter().filter(|(_, peer)| peers.contains(peer));
        Vec::from_iter(theirs.map(|(id, _)| *id))
            .into_iter()
            .try_for_each(|id| self.refresh(services, id))
    }

    pub(crate) fn announce_presence(&mut self, services: &mut Services) -> Result<()> {
        self.ids()
            .into_iter()
            .try_for_each(|id| self.with(id, |instance| instance.presence(services)))
    }

    /// Returns when to call again. An alarm that is set meanwhile waits for that, even if it is due.
    pub(crate) fn handle_deadlines(&mut self, services: &mut Services) -> Result<Option<Time>> {
        for (time, id) in self.deadlines.take_due(services.host.now()) {
            let deadline = self.instances.get_mut(id).map(|(_, deadline)| deadline);
            if deadline.and_then(|deadline| deadline.take_if(|it| *it == time)).is_some() {
                self.with(id, |instance| instance.handle_deadline(services))?;
            }
        }
        if self.deadlines.count() > 2 * self.instances.iter().len() {
            self.deadlines = DeadlineQueue::default();
            for (id, (_, deadline)) in self.instances.iter() {
                deadline.inspect(|time| self.deadlines.add(*time, id));
            }
        }
        Ok(self.deadlines.next())
    }

    pub(crate) fn list(&self, services: &Services) -> Result<RVec<ObjectInfo>> {
        let info = |id| {
            let instance = self.instance(id)?;
            Ok(ObjectInfo {
                id,
                name: instance.description.name.clone(),
                module: instance.description.module.name.clone(),
                ownership: services.directory.ownership(id)?,
                condition: instance.condition(),
                motion: services.scene.motion(id, Part::BODY)?.unwrap_or_default(),
                actions_per_second: instance.action_rate.per_second(services.host.now()),
                avatar_of: instance.description.avatar_of(),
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
        self.instances.iter().map(|(id, _)| id).collect()
    }

    /// Has `work` done on an object, if it exists, and sets its alarm afterwards.
    fn with(
        &mut self,
        id: ObjectId,
        work: impl FnOnce(&mut ObjectInstance) -> Result<()>,
    ) -> Result<()> {
        let Some((instance, deadline)) = self.instances.get_mut(id) else { return Ok(()) };
        work(instance)?;
        if let Some(time) =
            instance.next_deadline().filter(|time| deadline.is_none_or(|set| *time < set))
        {
            *deadline = Some(time);
            self.deadlines.add(time, id);
        }
        Ok(())
    }
}
