//! A dry run: a private instance of an object, run before the object is added or upgraded for
//! everyone.
//!
//! So a bad config, or a new version that cannot read the old state, gives the user an error and
//! does not give everyone a placeholder.

use crate::services::{DRY_RUN_ID, PENDING_POLL_INTERVAL, Services};
use crate::{instance::create_event, object_table::ObjectTable};
use madake_module::{Result, abi::RVec};
use madake_object::Message;
use madake_object::records::{self, Effect, Event};
use madake_object::service::{Objects, Progress};
use madake_world::bundles::Loaded;
use madake_world::directory::{Description, ObjectId};

/// The event that the private instance is handling. An addition has only the first phase.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DryRunPhase {
    Creating,
    /// Restoring the state of the object that an upgrade will replace.
    Restoring,
    Saving,
}

/// A dry run in progress. A sandboxed module may need several turns for each phase.
pub(crate) struct DryRun {
    module: Objects,
    phase: DryRunPhase,
    /// Whether the instance has been given the event of this phase, and still has effects pending.
    is_waiting: bool,
    /// The module's bundle, which goes to the object table when the dry run passes.
    loaded: Option<Loaded>,
    description: Description,
    /// The object that is being upgraded, or `None` for an addition.
    replaces: Option<ObjectId>,
}

impl DryRun {
    pub(crate) fn new(
        services: &Services,
        loaded: Loaded,
        description: Description,
        replaces: Option<ObjectId>,
    ) -> Result<Self> {
        Ok(Self {
            module: services.objects_of(&loaded)?,
            phase: DryRunPhase::Creating,
            is_waiting: false,
            loaded: Some(loaded),
            description,
            replaces,
        })
    }

    /// Runs as many phases as are ready. When all have passed, it publishes the object and returns
    /// its id.
    pub(crate) fn advance(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
    ) -> Result<Option<ObjectId>> {
        loop {
            self.is_waiting = self.run_phase(services, table)? == Progress::Pending;
            if self.is_waiting {
                services.host.wake_at(
                    services.loads_node,
                    Some(services.host.now() + PENDING_POLL_INTERVAL),
                );
                return Ok(None);
            }
            self.phase = match self.phase {
                DryRunPhase::Creating if self.replaces.is_some() => DryRunPhase::Restoring,
                DryRunPhase::Restoring => DryRunPhase::Saving,
                DryRunPhase::Creating | DryRunPhase::Saving => break,
            };
        }
        services.call(&self.module, DRY_RUN_ID, Some(&Event::Destroy), &mut RVec::new())?;
        let loaded = self.loaded.take().ok_or("the trial is over")?;
        let description = self.description.clone();
        match self.replaces {
            Some(id) => table.upgrade(services, id, description, loaded).map(Some),
            None => table.add(services, description, loaded).map(Some),
        }
    }

    /// Sends or polls the current phase's event. Fails if the module or the object reports a
    /// failure.
    fn run_phase(&self, services: &mut Services, table: &ObjectTable) -> Result<Progress> {
        let state;
        let event = match (self.phase, self.replaces) {
            _ if self.is_waiting => None,
            (DryRunPhase::Restoring, Some(replaces)) => {
                state = table.state(services, replaces)?;
                let message = Message::new(services.me.id, services.host.now(), &state);
                (!state.is_empty()).then_some(Event::Restore(message))
            }
            (DryRunPhase::Saving, _) => Some(Event::Save),
            _ => Some(create_event(services, DRY_RUN_ID, &self.description)),
        };
        let module = &self.description.module.name;
        let failed = |why: &dyn std::fmt::Display| match self.phase {
            DryRunPhase::Creating => format!("{module} cannot create it: {why}"),
            DryRunPhase::Restoring | DryRunPhase::Saving => format!(
                "the new {module} fails on the object's present state ({why}), so the old one runs on; it must read what older versions save"
            ),
        };
        let mut effects = RVec::new();
        let progress = services
            .call(&self.module, DRY_RUN_ID, event.as_ref(), &mut effects)
            .map_err(|why| failed(&why))?;
        for effect in records::read(&effects) {
            if let Effect::Failed(why) = effect {
                return Err(failed(&why).into());
            }
        }
        Ok(progress)
    }
}
