//! Replaces objects' whole states, and locks objects: what undo, reset and lock need of the table.

use super::{ObjectTable, actions::movement};
use crate::{model_config::SCAN, services::Services};
use madake_module::Result;
use madake_module::abi::{RSome, RVec};
use madake_object::Input;
use madake_world::directory::{Description, Grip, ObjectId};
use madake_world::{ScanAdjustment, ScanView, cells::Cell, link::Listing, scene::Shape};

impl ObjectTable {
    pub(crate) fn is_personal(&self, id: ObjectId) -> bool {
        self.personal.contains_key(&id)
    }

    /// Whether the local user is holding the object, as far as its instance knows.
    pub(crate) fn is_held(&self, services: &Services, id: ObjectId) -> bool {
        self.instances.get(id).is_some_and(|entry| entry.instance.is_held(services))
    }

    pub(crate) fn is_moving(&self, services: &Services, id: ObjectId) -> bool {
        self.instances
            .get(id)
            .is_some_and(|entry| entry.instance.presenter.is_moving(services.host.now()))
    }

    pub(crate) fn expect_unlocked(&self, services: &Services, id: ObjectId) -> Result<()> {
        if self.locked.contains(&id) {
            let name = services.directory.description(id)?.map(|description| description.name);
            return Err(
                format!("{} is locked; unlock it first", name.unwrap_or("it".into())).into()
            );
        }
        Ok(())
    }

    pub(crate) fn locked(&self) -> RVec<ObjectId> {
        self.locked.iter().copied().collect()
    }

    /// Locks or unlocks an object for everyone. It fails while somebody else holds the object.
    pub(crate) fn set_locked(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        is_locked: bool,
    ) -> Result<()> {
        self.expect_live(id)?;
        if self.is_personal(id) {
            return Err("an avatar or a tool cannot be locked".into());
        }
        if self.is_held(services, id) {
            self.input(services, id, Input::Release)?;
        }
        services.directory.claim(id, Grip::None)?;
        self.with(id, |instance| {
            instance.follow_owner(services).and_then(|()| instance.save_now(services))
        })?;
        services.directory.set_locked(id, is_locked)?;
        self.follow_lock(services, id)
    }

    /// Reads an object's lock from the directory. The owner of a locked object stops all its parts.
    pub(crate) fn follow_lock(&mut self, services: &mut Services, id: ObjectId) -> Result<()> {
        let Some(entry) =
            self.instances.get(id).filter(|_| services.directory.is_locked(id) == Ok(true))
        else {
            self.locked.remove(&id);
            return Ok(());
        };
        self.locked.insert(id);
        if !entry.instance.is_owner(services) || !self.is_moving(services, id) {
            return Ok(());
        }
        for part in entry.instance.presenter.moving_parts() {
            // The object may have failed on an earlier part's input, or have removed this part.
            let Ok(onward) = self.onward(services, id, part) else { continue };
            let stopped = onward.stopped_at(services.host.now());
            self.input(services, id, movement(part, stopped))?;
        }
        self.with(id, |instance| instance.save_now(services))
    }

    /// The state that the object had when it was created.
    pub(crate) fn initial_state(&self, services: &mut Services, id: ObjectId) -> Result<RVec<u8>> {
        self.expect_live(id)?;
        if self.handle(id).is_some() {
            return Err(
                "several people use it at once, so it cannot be reset; remove it, and add it again"
                    .into(),
            );
        }
        let instance = self.instance(id)?;
        instance.initial_state(services, &instance.description)
    }

    /// Fails unless the module of the object `id` can create an object of this description.
    pub(crate) fn check_description(
        &self,
        services: &mut Services,
        id: ObjectId,
        description: &Description,
    ) -> Result<()> {
        self.instance(id)?.check_description(services, description)
    }

    /// Takes an object, as an action does, and gives it a saved state, for everyone. A scan goes on being
    /// shown as it is, since that is no part of any step.
    pub(crate) fn set_state(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        state: &[u8],
    ) -> Result<()> {
        self.expect_live(id)?;
        self.expect_unlocked(services, id)?;
        if self.is_held(services, id) {
            self.input(services, id, Input::Release)?;
        }
        services.directory.claim(id, Grip::None)?;
        let view = self.scan_view(services, id)?;
        self.with(id, |instance| instance.overwrite_state(services, state))?;
        view.map_or(Ok(()), |view| self.show_scan_as(services, id, view))
    }

    fn scan_view(&self, services: &Services, id: ObjectId) -> Result<Option<ScanView>> {
        if self.description(id)?.module.name != SCAN {
            return Ok(None);
        }
        Ok(services.scene.snapshot()?.iter().find_map(|piece| match piece.shape {
            RSome(Shape::Scan(_, view)) if piece.object == id => Some(view),
            _ => None,
        }))
    }

    fn show_scan_as(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        view: ScanView,
    ) -> Result<()> {
        use ScanAdjustment::{Level, Planes, Rendering, Slice, Window};
        let slices = (0..).zip(view.crosshair).map(|(axis, position)| Slice(axis, position));
        let others = [
            Rendering(view.rendering),
            Window(view.window),
            Level(view.level),
            Planes(view.has_planes),
        ];
        for adjustment in slices.chain(others) {
            self.input(services, id, Input::AdjustScan(adjustment))?;
        }
        self.with(id, |instance| instance.save_now(services))
    }

    /// An object, and then every shared mark that its removal would take along.
    pub(crate) fn with_shared_marks(&self, id: ObjectId) -> Vec<ObjectId> {
        let mut all = vec![id];
        let mut next = 0;
        while let Some(anchor) = all.get(next) {
            for mark in self.marks_on(*anchor) {
                if !self.is_personal(mark) && !all.contains(&mark) {
                    all.push(mark);
                }
            }
            next += 1;
        }
        all
    }

    /// What [`add_again`](Self::add_again) needs to make a copy of an object after its removal, and
    /// the cell that the object is in.
    pub(crate) fn listing_to_add_again(
        &self,
        services: &mut Services,
        id: ObjectId,
    ) -> Result<(Cell, Listing)> {
        let instance = self.instance(id)?;
        Ok((instance.cell, instance.listing(services)?))
    }

    /// Adds an object with a saved state, for everyone. It is numbered if its name has been taken.
    pub(crate) fn add_again(
        &mut self,
        services: &mut Services,
        cell: Cell,
        listing: Listing,
    ) -> Result<ObjectId> {
        let Listing { mut description, state, is_locked } = listing;
        description.name = services.names.unused(&description.name).into();
        let id = services.directory.add_in(cell, description, state.as_rslice())?;
        if is_locked {
            services.directory.set_locked(id, true)?;
        }
        self.refresh(services, id)?;
        Ok(id)
    }
}
