//! This participant's avatar.

use crate::{additions::Additions, cast::Cast, stage::Stage};
use madake_module::{Result, Ticket};
use madake_object::Input;
use madake_world::{Pose, directory::ObjectId, environment::Posture};

#[derive(Default)]
pub(crate) struct Embodiment {
    /// The user's choice, if any.
    module: Option<String>,
    arriving: Option<Ticket<ObjectId>>,
    id: Option<ObjectId>,
    wanted: Option<Posture>,
    told: Option<Posture>,
}

impl Embodiment {
    pub(crate) fn by(module: Option<String>) -> Self {
        Self { module, ..Self::default() }
    }

    /// Brings the avatar.
    pub(crate) fn begin(
        &mut self,
        stage: &Stage,
        additions: &mut Additions,
        pose: Option<Pose>,
    ) -> Result<()> {
        if let Some(module) = &self.module {
            self.arriving =
                Some(stage.request(|it| additions.begin_avatar(stage, module, pose, it))?);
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
    pub(crate) fn update(&mut self, stage: &mut Stage, cast: &mut Cast) -> Result<()> {
        if let Some(outcome) = self.arriving.as_ref().and_then(Ticket::redeem) {
            let warn = |why: &_| stage.host.warn(format!("you have no avatar: {why}"));
            (self.id, self.arriving) = (outcome.inspect_err(warn).ok(), None);
        }
        let (Some(id), Some(posture)) = (self.id, self.wanted) else { return Ok(()) };
        let told = self.told.replace(posture);
        if told.map(|it| it.head) != Some(posture.head) {
            cast.input(stage, id, Input::Move(posture.head.stopped_at(stage.host.now())))?;
        }
        if told.map(|it| it.pointer) != Some(posture.pointer) {
            cast.input(stage, id, Input::Point(posture.pointer.into()))?;
        }
        Ok(())
    }

    pub(crate) fn end(&self, stage: &Stage) -> Result<()> {
        self.id.map_or(Ok(()), |id| stage.directory.remove(id))
    }
}
