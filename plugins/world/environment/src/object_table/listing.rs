//! Describes the instances to the environment's consumers: all of them, or those of one name.

use super::ObjectTable;
use crate::{marks, services::Services};
use madake_module::{Result, abi::RVec};
use madake_world::{Part, directory::ObjectId, environment::ObjectInfo};
use std::collections::BTreeSet;

impl ObjectTable {
    pub(crate) fn list(&self, services: &Services) -> Result<RVec<ObjectInfo>> {
        self.describe(services, self.ids())
    }

    /// The objects whose name or id is `wanted`.
    pub(crate) fn find(&self, services: &Services, wanted: &str) -> Result<RVec<ObjectInfo>> {
        self.describe(services, self.ids_named(wanted).chain(self.parse_id(wanted)).collect())
    }

    pub(super) fn ids_named(&self, name: &str) -> impl Iterator<Item = ObjectId> {
        let range = (name.into(), ObjectId(0))..=(name.into(), ObjectId(u64::MAX));
        self.by_name.range(range).map(|(_, id)| *id)
    }

    /// The id that `text` spells in hexadecimal, if there is such an instance.
    pub(super) fn parse_id(&self, text: &str) -> Option<ObjectId> {
        let id = ObjectId(u64::from_str_radix(text, 16).ok()?);
        (id.to_string() == text && self.instance(id).is_ok()).then_some(id)
    }

    fn describe(&self, services: &Services, ids: BTreeSet<ObjectId>) -> Result<RVec<ObjectInfo>> {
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
        let is_listed = |id: &ObjectId| !self.description(*id).is_ok_and(marks::is_voxels);
        ids.into_iter().filter(is_listed).map(info).collect()
    }
}
