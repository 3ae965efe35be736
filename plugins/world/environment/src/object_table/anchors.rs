//! Keeps marks consistent with their anchors, the objects that they are on, when objects are
//! removed or the session is saved.

use super::ObjectTable;
use crate::{marks, services::Services};
use madake_module::{Result, abi::RVec};
use madake_world::{directory::ObjectId, link::Listing};
use std::collections::HashMap;

impl ObjectTable {
    /// Resolves the name or hexadecimal id by which a new mark refers to its anchor.
    pub(crate) fn find(&self, wanted: &str) -> Result<ObjectId> {
        let as_id = u64::from_str_radix(wanted, 16).ok().map(ObjectId);
        if let Some(id) = as_id.filter(|id| id.to_string() == wanted && self.instance(*id).is_ok())
        {
            return Ok(id);
        }
        let mut found = self.instances.iter().filter(|(_, entry)| {
            let description = &entry.instance.description;
            description.name == wanted && !description.is_avatar
        });
        match (found.next(), found.next()) {
            (Some((id, _)), None) => Ok(id),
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
        let mut orphans = self.marks_on(id);
        while let Some(mark) = orphans.pop() {
            // A personal mark of another participant cannot be removed. The scene hides it, since
            // its anchor has gone.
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

    /// The objects to write into a saved session, under distinct names. Personal objects are left
    /// out, and so is a mark whose anchor is not saved.
    pub(crate) fn listings(&self, services: &mut Services) -> Result<RVec<Listing>> {
        let mut shared = Vec::new();
        for id in self.ids().into_iter().filter(|id| !self.personal.contains_key(id)) {
            shared.push((id, self.description(id)?.name.to_string()));
        }
        // Two objects that were added concurrently may have the same name.
        madake_kit::number_namesakes(shared.iter_mut().map(|(_, name)| name));
        let names = HashMap::from_iter(shared.iter().cloned());
        let mut listings = RVec::new();
        for (id, name) in shared {
            let mut listing = self.instance(id)?.listing(services)?;
            listing.description.name = name.into();
            if marks::prepare_for_saving(services, &mut listing.description, &names) {
                listings.push(listing);
            }
        }
        Ok(listings)
    }
}
