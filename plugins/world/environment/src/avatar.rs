//! Creates this participant's avatar object, and feeds it the user's head pose and pointer.

use crate::{additions::Additions, object_table::ObjectTable, services::Services};
use madake_module::{Result, Ticket};
use madake_object::Input;
use madake_world::{Pose, directory::ObjectId, environment::Posture};

/// The local participant's avatar.
#[derive(Default)]
pub(crate) struct LocalAvatar {
    /// The avatar module from the setting `environment.avatar`. Without one there is no avatar.
    module: Option<String>,
    /// The request that adds the avatar, until it is answered.
    addition: Option<Ticket<ObjectId>>,
    id: Option<ObjectId>,
    /// The user's latest posture.
    wanted: Option<Posture>,
    /// The posture that the avatar was last given.
    applied: Option<Posture>,
}

impl LocalAvatar {
    pub(crate) fn new(module: Option<String>) -> Self {
        Self { module, ..Self::default() }
    }

    /// Starts to add the avatar object at `pose`, if the user has an avatar module.
    pub(crate) fn create(
        &mut self,
        services: &Services,
        additions: &mut Additions,
        pose: Option<Pose>,
    ) -> Result<()> {
        if let Some(module) = &self.module {
            self.addition = Some(
                services.request(|reply| additions.begin_avatar(services, module, pose, reply))?,
            );
        }
        Ok(())
    }

    /// The user's latest posture, if they have given one.
    pub(crate) fn posture(&self) -> Option<Posture> {
        self.wanted
    }

    pub(crate) fn set_posture(&mut self, posture: Posture) -> Result<()> {
        let points = posture.pointer.unwrap_or_default();
        if !posture.head.is_valid()
            || !points.as_flattened().iter().all(|number| number.is_finite())
        {
            return Err("a posture must be finite".into());
        }
        self.wanted = Some(posture);
        Ok(())
    }

    /// Gives the avatar whatever has changed in the posture. An avatar never changes owner, so this
    /// needs no claim.
    pub(crate) fn update(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
    ) -> Result<()> {
        if let Some(outcome) = self.addition.as_ref().and_then(Ticket::redeem) {
            self.addition = None;
            match outcome {
                Ok(id) => self.id = Some(id),
                Err(why) => services.host.warn(format!("you have no avatar: {why}")),
            }
        }
        let (Some(id), Some(posture)) = (self.id, self.wanted) else { return Ok(()) };
        let applied = self.applied.replace(posture);
        if applied.map(|applied| applied.head) != Some(posture.head) {
            table.input(services, id, Input::Move(posture.head.stopped_at(services.host.now())))?;
        }
        if applied.map(|applied| applied.pointer) != Some(posture.pointer) {
            table.input(services, id, Input::Point(posture.pointer.into()))?;
        }
        Ok(())
    }

    pub(crate) fn remove(&self, services: &Services) -> Result<()> {
        self.id.map_or(Ok(()), |id| services.directory.remove(id))
    }
}
