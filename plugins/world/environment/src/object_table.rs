//! The table of all local object instances, kept in step with the directory.

mod actions;
mod anchors;
mod listing;
mod memberships;
mod states;

use crate::{bundle_loads::BundleLoads, deadlines::DeadlineQueue, headers::ObjectHeader};
use crate::{
    instance::ObjectInstance,
    marks,
    model_config::{SCAN, model_config},
};
use crate::{object_archives::ObjectArchives, services::Services};
use madake_kit::ModelConfig;
use madake_module::{Result, Time, abi::RString, abi::RVec};
use madake_object::service::{Objects, PrefetchingHashMap};
use madake_world::bundles::Loaded;
use madake_world::cells::{Cell, Grid};
use madake_world::channels::Envelope;
use madake_world::directory::{Description, ObjectId};
use madake_world::environment::{Condition, Event};
use madake_world::{Part, PeerId, Pose, editing::Membership, scene::Change};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use tracing::debug;

/// The local instance of each object that is in range, with their deadlines and bundles.
#[derive(Default)]
pub(crate) struct ObjectTable {
    instances: PrefetchingHashMap<ObjectId, TableEntry>,
    /// The instances' deadlines. A queued deadline may be early but is never late, so postponing
    /// one costs nothing.
    deadlines: DeadlineQueue,
    /// The participant that each personal object, such as an avatar, belongs to. It includes the
    /// objects of absent participants, who may come back.
    personal: BTreeMap<ObjectId, PeerId>,
    /// An index of the instances by name.
    by_name: BTreeSet<(RString, ObjectId)>,
    /// An index of marks, as pairs of (the object that a mark is on, the mark).
    marks: BTreeSet<(ObjectId, ObjectId)>,
    /// What each mark of the kind `group` stands for, by the mark's id.
    memberships: BTreeMap<ObjectId, Membership>,
    /// A copy of the directory's locks, which spares each move a call.
    locked: BTreeSet<ObjectId>,
    bundle_loads: BundleLoads,
}

struct TableEntry {
    instance: ObjectInstance,
    /// The time of this instance's current entry in the deadline queue. Its other entries are stale.
    queued_deadline: Option<Time>,
}

/// The location of an object that this participant owns.
pub(crate) struct OwnedObject {
    pub(crate) cell: Cell,
    /// Whether the object's cell must stay subscribed, because the object is personal or the local
    /// user is holding it.
    pub(crate) must_stay_in_range: bool,
}

/// The service that runs an object, and the bundles that hold its files. It is `None` while any of
/// those bundles is on its first load.
fn resolve_bundles(
    bundle_loads: &BundleLoads,
    services: &Services,
    description: &Description,
) -> Option<Result<(Rc<Objects>, ObjectArchives)>> {
    let module = bundle_loads.get(&description.module)?;
    let objects = bundle_loads.objects(&description.module)?;
    let assets = match description.assets.as_ref().into_option() {
        Some(assets) => bundle_loads.get(assets)?.map(|loaded| &loaded.archive),
        None => Ok(&services.session),
    };
    Some(module.and_then(|module| {
        let objects = objects?;
        Ok((objects, ObjectArchives { assets: assets?.clone(), module: module.archive.clone() }))
    }))
}

impl ObjectTable {
    /// Makes the local instance of an object agree with the directory: creates it, destroys it,
    /// recreates it for a new description, or updates its cell and owner.
    pub(crate) fn refresh(&mut self, services: &mut Services, id: ObjectId) -> Result<()> {
        let new = self.present_description(services, id)?;
        if self.instances.get(id).map(|entry| &*entry.instance.description) == new.as_ref() {
            return self.with(id, |instance| {
                instance.cell = services.directory.cell(id)?;
                instance.follow_owner(services)
            });
        }
        if new.is_some() {
            self.with(id, |old| old.save_now(services))?;
        }
        // The new bundles are acquired before the old are released, so that a shared one stays
        // loaded.
        for reference in new.iter().flat_map(Description::bundles) {
            self.bundle_loads.acquire(services, reference);
        }
        let old =
            self.instances.remove(id).map(|entry| entry.instance.destroy(services)).transpose()?;
        for reference in old.iter().flat_map(Description::bundles) {
            self.bundle_loads.release(services, reference);
        }
        if let Some(old) = &old {
            self.by_name.remove(&(old.name.clone(), id));
            services.names.remove(&old.name, id);
        }
        if let Some(new) = &new {
            self.by_name.insert((new.name.clone(), id));
            if new.belongs_to.is_none() {
                services.names.insert(&new.name, id);
            }
        }
        for anchor in old.iter().flat_map(|old| marks::anchors_of(services, old)) {
            self.marks.remove(&(anchor, id));
        }
        for anchor in new.iter().flat_map(|new| marks::anchors_of(services, new)) {
            self.marks.insert((anchor, id));
        }
        match new.as_ref().and_then(|new| marks::membership(services, new)) {
            Some(membership) => self.memberships.insert(id, membership),
            None => self.memberships.remove(&id),
        };
        match (old, &new) {
            (None, Some(new)) => {
                debug!(%id, name = ?new.name, module = ?new.module.name, "an object appears");
                if !marks::is_voxels(new) {
                    services.events.push(Event::Added(id, new.name.clone()));
                }
            }
            (Some(old), None) => {
                if self.personal.contains_key(&id) {
                    debug!(%id, name = ?old.name, "an absent participant's object is hidden");
                } else {
                    debug!(%id, name = ?old.name, "an object was removed, or is out of range");
                }
                services.directory.set_running(id, false)?;
                services.scene.change(id, Part::BODY, Change::Remove)?;
                if !marks::is_voxels(&old) {
                    services.events.push(Event::Removed(id, old.name));
                }
            }
            (Some(_), Some(new)) => {
                debug!(%id, name = ?new.name, new.edition, "an object has a new edition");
            }
            (None, None) => {}
        }
        let has_marks_to_follow = new.as_ref().is_some_and(|new| !marks::is_mark(new));
        if let Some(description) = new {
            let instance = ObjectInstance::new(services, id, description)?;
            self.instances
                .get_or_insert_with(id, || TableEntry { instance, queued_deadline: None });
        }
        self.follow_bundles(services, id)?;
        self.follow_lock(services, id)?;
        if has_marks_to_follow {
            // The new description may give the model another unit, which moves the marks on it.
            for mark in self.marks_on(id) {
                self.refresh(services, mark)?;
            }
        }
        // An instance that is not running, such as an upgrade that waits for its module, must leave
        // ownership to other participants.
        match self.instances.get(id) {
            Some(entry) if !entry.instance.is_live() => services.directory.set_running(id, false),
            _ => Ok(()),
        }
    }

    /// The description that the local instance should have. It is `None` for a removed object, and
    /// for a personal object whose participant is absent.
    fn present_description(
        &mut self,
        services: &Services,
        id: ObjectId,
    ) -> Result<Option<Description>> {
        let mut description = services.directory.description(id)?.into_option();
        if let Some(description) = &mut description {
            marks::follow_units(services, description)?;
        }
        let Some(peer) =
            description.as_ref().and_then(|description| description.belongs_to.into_option())
        else {
            self.personal.remove(&id);
            return Ok(description);
        };
        self.personal.insert(id, peer);
        Ok(description.filter(|_| services.present.contains(&peer)))
    }

    /// Relocates each object that this participant owns to the cell that it has moved into, and
    /// returns where they all are.
    pub(crate) fn follow_owned(
        &mut self,
        services: &mut Services,
        grid: Grid,
    ) -> Result<Vec<OwnedObject>> {
        let ours = self.instances.iter().filter(|(_, entry)| entry.instance.is_owner(services));
        let mut owned = Vec::new();
        for id in Vec::from_iter(ours.map(|(id, _)| id)) {
            let motion = services.scene.motion(id, Part::BODY)?;
            let is_personal = self.personal.contains_key(&id);
            self.with(id, |instance| {
                let position = motion.map(|motion| motion.at(services.host.now()).position);
                let cell =
                    position.map_or(instance.cell, |position| grid.follow(instance.cell, position));
                if cell != instance.cell && !instance.is_behind() {
                    instance.save(services)?;
                    // Relocation fails if the new cell is full, or if the object is being handed
                    // off or removed. The object then stays in its old cell.
                    if services.directory.relocate(id, cell).is_ok() {
                        instance.cell = cell;
                    }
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

    /// Adds an object for everyone. `loaded` is the bundle that the user gave for it.
    pub(crate) fn add(
        &mut self,
        services: &mut Services,
        description: Description,
        loaded: Loaded,
    ) -> Result<ObjectId> {
        let id = services.directory.add(description)?;
        self.refresh_with(services, id, loaded)
    }

    /// Gives an object a new description for everyone, and keeps its state. `loaded` is its new
    /// module.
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

    /// Publishes a new config for an object, as its next edition. The object keeps its module and
    /// its state.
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

    /// Refreshes an object using a bundle that is already loaded, which spares a second load.
    fn refresh_with(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        loaded: Loaded,
    ) -> Result<ObjectId> {
        let reference = loaded.reference.clone();
        self.bundle_loads.acquire_loaded(services, loaded);
        let refreshed = self.refresh(services, id);
        self.bundle_loads.release(services, &reference);
        refreshed.map(|()| id)
    }

    /// Starts or stops the instances whose bundles have loaded, failed or stopped.
    pub(crate) fn follow_loads(&mut self, services: &mut Services) -> Result<()> {
        if !self.bundle_loads.update(services) {
            return Ok(());
        }
        for id in self.ids() {
            self.follow_bundles(services, id)?;
        }
        Ok(())
    }

    /// Starts one instance if its bundles have loaded, or makes it a placeholder if one of them has
    /// failed.
    fn follow_bundles(&mut self, services: &mut Services, id: ObjectId) -> Result<()> {
        let Some(TableEntry { instance, .. }) = self.instances.get(id) else { return Ok(()) };
        let found = if instance.needs_bundles() {
            resolve_bundles(&self.bundle_loads, services, &instance.description)
        } else {
            let module =
                self.bundle_loads.get(&instance.description.module).filter(|_| instance.is_live());
            module.and_then(Result::err).map(Err)
        };
        match found {
            Some(Ok((module, archives))) => {
                self.with(id, |instance| instance.start(services, module, archives))
            }
            Some(Err(error)) => self.with(id, |instance| instance.set_unavailable(services, error)),
            None => Ok(()),
        }
    }

    /// Retries the missing bundles at once, since a peer that has just joined may have them.
    pub(crate) fn retry_loads(&mut self, services: &Services) {
        self.bundle_loads.retry_now(services);
    }

    pub(crate) fn load_again(&mut self, services: &Services, id: ObjectId) -> Result<()> {
        self.instance(id)?;
        let mut objects = Vec::from_iter([id].into_iter().chain(self.voxels_of(id)));
        objects.retain(|object| self.instance(*object).is_ok_and(ObjectInstance::needs_bundles));
        if objects.is_empty() {
            return Err("its bundles have loaded already".into());
        }
        services.bundles.forget_ignored()?;
        for object in objects {
            for reference in self.description(object)?.clone().bundles() {
                self.bundle_loads.request_again(services, reference);
            }
        }
        Ok(())
    }

    pub(crate) fn stop_loading(&mut self) {
        self.bundle_loads.is_leaving = true;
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

    /// The object's current state, as a new instance would be restored from it.
    pub(crate) fn state(&self, services: &mut Services, id: ObjectId) -> Result<RVec<u8>> {
        Ok(self.instance(id)?.listing(services)?.state)
    }

    fn instance(&self, id: ObjectId) -> Result<&ObjectInstance> {
        Ok(&self
            .instances
            .get(id)
            .ok_or("the object has been removed, or is out of range")?
            .instance)
    }

    /// Gives a received message to the instance that its header names, if there is one.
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

    /// Saves each object that this participant owns and that has changed since its last save.
    pub(crate) fn save_all(&mut self, services: &mut Services) -> Result<()> {
        for id in self.ids() {
            self.with(id, |instance| instance.save(services))?;
        }
        Ok(())
    }

    /// Shows or hides the personal objects of `peers`, who have just joined or left.
    pub(crate) fn follow_peers(
        &mut self,
        services: &mut Services,
        peers: &BTreeSet<PeerId>,
    ) -> Result<()> {
        let theirs = self.personal.iter().filter(|(_, peer)| peers.contains(peer));
        for id in Vec::from_iter(theirs.map(|(id, _)| *id)) {
            self.refresh(services, id)?;
        }
        Ok(())
    }

    /// Tells every object that participants have joined or left.
    pub(crate) fn announce_presence(&mut self, services: &mut Services) -> Result<()> {
        for id in self.ids() {
            self.with(id, |instance| instance.presence(services))?;
        }
        Ok(())
    }

    /// Runs the instances whose deadlines have passed, and returns the next deadline. A deadline
    /// that is set during this call waits for the next call, even if it is already due.
    pub(crate) fn handle_deadlines(&mut self, services: &mut Services) -> Result<Option<Time>> {
        for (time, id) in self.deadlines.take_due(services.host.now()) {
            let Some(entry) = self.instances.get_mut(id) else { continue };
            if entry.queued_deadline == Some(time) {
                entry.queued_deadline = None;
                self.with(id, |instance| instance.handle_deadline(services))?;
            }
        }
        // Rebuild the queue once most of its deadlines are stale.
        if self.deadlines.count() > 2 * self.instances.iter().len() {
            self.deadlines = DeadlineQueue::default();
            for (id, entry) in self.instances.iter() {
                if let Some(time) = entry.queued_deadline {
                    self.deadlines.add(time, id);
                }
            }
        }
        Ok(self.deadlines.next())
    }

    /// The config and initial pose of each object that is a single model file, in the order of
    /// their ids.
    pub(crate) fn models(&self) -> Vec<(ModelConfig, Pose)> {
        let model = |id| {
            let description = self.description(id).ok()?;
            Some((model_config(description)?, description.pose))
        };
        self.ids().into_iter().filter_map(model).collect()
    }

    pub(crate) fn avatar_of(&self, peer: PeerId) -> Option<ObjectId> {
        let mut theirs =
            self.personal.iter().filter(|(_, owner)| **owner == peer).map(|(id, _)| *id);
        theirs.find(|id| self.description(*id).is_ok_and(|description| description.is_avatar))
    }

    pub(crate) fn has_scan(&self) -> bool {
        self.instances.iter().any(|(_, entry)| entry.instance.description.module.name == SCAN)
    }

    /// The mark that has the whole voxels of the scan `id`.
    pub(crate) fn voxels_of(&self, id: ObjectId) -> Option<ObjectId> {
        self.marks_on(id)
            .into_iter()
            .find(|mark| self.description(*mark).is_ok_and(marks::is_voxels))
    }

    /// The marks that are on the object `id`.
    fn marks_on(&self, id: ObjectId) -> Vec<ObjectId> {
        let all = (id, ObjectId(0))..=(id, ObjectId(u64::MAX));
        self.marks.range(all).map(|(_, mark)| *mark).collect()
    }

    fn ids(&self) -> BTreeSet<ObjectId> {
        self.instances.iter().map(|(id, _)| id).collect()
    }

    /// Calls `work` on an instance, if it exists, and then queues its next deadline. Every change
    /// to an instance must go through here.
    fn with(
        &mut self,
        id: ObjectId,
        work: impl FnOnce(&mut ObjectInstance) -> Result<()>,
    ) -> Result<()> {
        let Some(entry) = self.instances.get_mut(id) else { return Ok(()) };
        work(&mut entry.instance)?;
        if let Some(time) = entry.instance.next_deadline()
            && entry.queued_deadline.is_none_or(|queued| time < queued)
        {
            entry.queued_deadline = Some(time);
            self.deadlines.add(time, id);
        }
        Ok(())
    }
}
