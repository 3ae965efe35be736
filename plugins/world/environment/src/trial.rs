//! A copy that runs here alone, before an object is added or upgraded for everyone. So a bad config, or
//! a new version that cannot read the old state, is the user's error and not everyone's placeholder.

use crate::stage::{BREATHER, Stage, TRIAL};
use crate::{actor::creation, cast::Cast};
use madake_module::{Result, abi::RVec};
use madake_object::Message;
use madake_object::records::{self, Effect, Event};
use madake_object::service::{Objects, Progress};
use madake_world::bundles::Loaded;
use madake_world::directory::{Description, ObjectId};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Creating,
    /// From the state of the object that it is to replace.
    Restoring,
    Saving,
}

pub(crate) struct Trial {
    module: Objects,
    phase: Phase,
    /// Whether the copy has been given the event of its phase, and is still working on that.
    is_waiting: bool,
    /// Until it has passed.
    loaded: Option<Loaded>,
    description: Description,
    /// The object that it is to replace.
    old: Option<ObjectId>,
}

impl Trial {
    pub(crate) fn new(
        stage: &Stage,
        loaded: Loaded,
        description: Description,
        old: Option<ObjectId>,
    ) -> Result<Self> {
        Ok(Self {
            module: stage.objects_of(&loaded)?,
            phase: Phase::Creating,
            is_waiting: false,
            loaded: Some(loaded),
            description,
            old,
        })
    }

    /// Returns the object, once it has passed and is in the session.
    pub(crate) fn advance(
        &mut self,
        stage: &mut Stage,
        cast: &mut Cast,
    ) -> Result<Option<ObjectId>> {
        loop {
            self.is_waiting = self.run_phase(stage, cast)? == Progress::Pending;
            if self.is_waiting {
                stage.host.wake_at(stage.loads, Some(stage.host.now() + BREATHER));
                return Ok(None);
            }
            self.phase = match self.phase {
                Phase::Creating if self.old.is_some() => Phase::Restoring,
                Phase::Restoring => Phase::Saving,
                Phase::Creating | Phase::Saving => break,
            };
        }
        stage.call(&self.module, TRIAL, Some(&Event::Destroy), &mut RVec::new())?;
        let loaded = self.loaded.take().ok_or("the trial is over")?;
        let description = self.description.clone();
        match self.old {
            Some(id) => cast.upgrade(stage, id, description, loaded).map(Some),
            None => cast.introduce(stage, description, loaded).map(Some),
        }
    }

    fn run_phase(&self, stage: &mut Stage, cast: &Cast) -> Result<Progress> {
        let state;
        let event = match (self.phase, self.old) {
            _ if self.is_waiting => None,
            (Phase::Restoring, Some(old)) => {
                state = cast.state(stage, old)?;
                let message = Message::new(stage.me.id, stage.host.now(), &state);
                (!state.is_empty()).then_some(Event::Restore(message))
            }
            (Phase::Saving, _) => Some(Event::Save),
            _ => Some(creation(stage, TRIAL, &self.description)),
        };
        let module = &self.description.module.name;
        let failed = |why: &dyn std::fmt::Display| match self.phase {
            Phase::Creating => format!("{module} cannot create it: {why}"),
            Phase::Restoring | Phase::Saving => format!(
                "the new {module} fails on the object's present state ({why}), so the old one runs on; it must read what older versions save"
            ),
        };
        let mut effects = RVec::new();
        let progress = stage
            .call(&self.module, TRIAL, event.as_ref(), &mut effects)
            .map_err(|why| failed(&why))?;
        for effect in records::read(&effects) {
            if let Effect::Failed(why) = effect {
                return Err(failed(&why).into());
            }
        }
        Ok(progress)
    }
}
