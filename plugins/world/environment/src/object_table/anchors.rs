//! Keeps marks consistent with their anchors, the objects that they are on, when objects are
//! removed or the session is saved.

use super::ObjectTable;
use crate::{instance::seed, marks, services::Services};
use madake_module::{Result, abi::RVec};
use madake_world::bundles::{Pin, Reference};
use madake_world::cells::{Cell, Grid};
use madake_world::directory::{ObjectCopy, ObjectId};
use madake_world::{Pose, link::Listing};
use std::collections::{BTreeMap, HashMap};

impl ObjectTable {
    /// Resolves the name or hexadecimal id by which a new mark refers to its anchor.
    pub(crate) fn find_anchor(&self, wanted: &str) -> Result<ObjectId> {
        if let Some(id) = self.parse_id(wanted) {
            return Ok(id);
        }
        let is_avatar = |id| self.description(id).is_ok_and(|description| description.is_avatar);
        let mut found = self.ids_named(wanted).filter(|id| !is_avatar(*id));
        match (found.next(), found.next()) {
            (Some(id), None) => Ok(id),
            (None, _) => {
                Err(format!("there is no object {wanted:?} to put it on; add that first").into())
            }
            _ => Err(format!("several objects are named {wanted:?}; give an id").into()),
        }
    }

    /// Removes an object for everyone, and its marks with it.
    pub(crate) fn remove(&mut self, services: &mut Services, id: ObjectId) -> Result<()> {
        services.directory.remove(id)?;
        self.refresh(services, id)?;
        self.remove_marks_on(services, id)
    }

    /// Removes, for everyone, the marks on an object and the marks on those.
    fn remove_marks_on(&mut self, services: &mut Services, id: ObjectId) -> Result<()> {
        let mut orphans = self.marks_on(id);
        while let Some(mark) = orphans.pop() {
            // If a mark cannot be removed, the scene hides it, since its anchor has gone.
            if self.instances.get(mark).is_some() && services.directory.remove(mark).is_ok() {
                self.refresh(services, mark)?;
                orphans.extend(self.marks_on(mark));
            }
        }
        Ok(())
    }

    /// Removes this participant's marks on an object that a peer has removed. That peer may not yet
    /// have received those marks, and so could not remove them.
    pub(crate) fn remove_own_marks_on(
        &mut self,
        services: &mut Services,
        id: ObjectId,
    ) -> Result<()> {
        for mark in self.marks_on(id) {
            let is_ours = self.instance(mark).is_ok_and(|instance| instance.is_owner(services));
            if is_ours && services.directory.remove(mark).is_ok() {
                self.refresh(services, mark)?;
            }
        }
        Ok(())
    }

    /// Whether a bundle has been refused here, and has no URL that outlasts the session. To enclose it in
    /// a saved file would be to vouch for it.
    fn is_refused_for_good(&self, bundle: &Reference) -> bool {
        matches!(self.bundle_loads.get(bundle), Some(Err(error)) if !error.is_temporary())
            && bundle.pins.iter().any(Pin::is_served_by_participant)
    }

    /// The objects to write into a saved session, under distinct names. Personal objects are left
    /// out, and so are those that the user has refused, and a mark whose anchor is not saved. With a
    /// `grid`, the objects that are out of range are as they were last heard of.
    pub(crate) fn listings(
        &self,
        services: &mut Services,
        grid: Option<Grid>,
    ) -> Result<RVec<Listing>> {
        let mut shared = BTreeMap::new();
        let mut refused = Vec::new();
        for id in self.ids().into_iter().filter(|id| !self.personal.contains_key(id)) {
            let instance = self.instance(id)?;
            if instance.description.bundles().any(|bundle| self.is_refused_for_good(bundle)) {
                refused.push(instance.description.name.as_str());
            } else {
                shared.insert(id, (instance.cell, instance.listing(services)?));
            }
        }
        if !refused.is_empty() {
            services.host.warn(format!(
                "the file leaves out what you have not loaded: {}. To keep that too, load it and save again",
                refused.join(", ")
            ));
        }
        for ObjectCopy { id, cell, mut description, state, is_locked } in
            services.directory.distant_objects()?
        {
            description.seed = Some(seed(services, id, &description)).into();
            shared.entry(id).or_insert((cell, Listing { description, state, is_locked }));
        }
        let mut names = Vec::from_iter(
            shared.values().map(|(_, listing)| listing.description.name.to_string()),
        );
        // Two objects that were added concurrently may have the same name.
        madake_kit::number_namesakes(&mut names);
        let names = HashMap::from_iter(shared.keys().copied().zip(names));
        let mut listings = RVec::new();
        for (id, (cell, mut listing)) in shared {
            listing.description.name = names[&id].as_str().into();
            if let Some(grid) = grid {
                start_in(cell, grid, &mut listing.description.pose);
            }
            if marks::prepare_for_saving(services, &mut listing.description, &names) {
                listings.push(listing);
            }
        }
        Ok(listings)
    }
}

/// Moves an initial pose to the middle of `cell`, unless it is in there. A listed object is looked for
/// in the cell of that pose, and its saved state then puts it in its place.
fn start_in(cell: Cell, grid: Grid, pose: &mut Pose) {
    if let Some(coordinates) = cell.coordinates().filter(|_| grid.cell_at(pose.position) != cell) {
        let [x, z] = coordinates.map(|index| (f64::from(index) + 0.5) * grid.metres());
        pose.position = [x, pose.position[1], z];
    }
}
