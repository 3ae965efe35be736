//! This participant's avatar.

use crate::{additions::Additions, object_table::ObjectTable, services::Services};
use madake_module::{Result, Ticket};
use madake_object::Input;
use madake_world::{Pose, directory::ObjectId, environment::Posture};

#[derive(Default)]
pub(crate) struct LocalAvatar {
    /// The user's choice, if any.
    module: Option<String>,
    addition: Option<Ticket<ObjectId>>,
    id: Option<ObjectId>,
    wanted: Option<Posture>,
    applied: Option<Posture>,
}

impl LocalAvatar {
    pub(crate) fn new(module: Option<String>) -> Self {
        Self { module, ..Self::default() }
    }

    /// Brings the avatar.
    pub(crate) fn create(
        &mut self,
        services: &Services,
        additions: &mut Additions,
        pose: Option<Pose>,
    ) -> Result<()> {
        if let Some(module) = &self.module {
            self.addition =
                Some(services.request(|it| additions.begin_avatar(services, module, pose, it))?);
        }
        Ok(())
    }

    pub(crate) fn set_posture(&mut self, posture: Posture) -> Result<()> {
        let points = posture.pointer.unwrap_or_default();
        if !posture.head.is_valid() || !points.as_flattened().iter().all(|it| it.is_finite()) {
            return Err("a posture must be finite".into());
        }
        self.wanted = Some(posture);
        Ok(())
    }

    /// Tells the avatar what has changed. It is ours for good, so this takes no claim.
    pub(crate) fn update(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
    ) -> Result<()> {
        if let Some(outcome) = self.addition.as_ref().and_then(Ticket::redeem) {
            let warn = |why: &_| services.host.warn(format!("you have no avatar: {why}"));
            (self.id, self.addition) = (outcome.inspect_err(warn).ok(), None);
        }
        let (Some(id), Some(posture)) = (self.id, self.wanted) else { return Ok(()) };
        let applied = self.applied.replace(posture);
        if applied.map(|it| it.head) != Some(posture.head) {
            table.input(services, id, Input::Move(posture.head.stopped_at(services.host.now())))?;
        }
        if applied.map(|it| it.pointer) != Some(posture.pointer) {
            table.input(services, id, Input::Point(posture.pointer.into()))?;
        }
        Ok(())
    }

    pub(crate) fn remove(&self, services: &Services) -> Result<()> {
        self.id.map_or(Ok(()), |id| services.directory.remove(id))
    }
}
