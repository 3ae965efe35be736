//! Loads the modules that remote entities name. Each module is
//! downloaded and approved once, for all the entities that name it.

use crate::session::SessionServices;
use madake_module::{Error, Ticket, Time};
use madake_world::bundles::{Lease, Loaded, Reference};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const MAX_MODULES: usize = 64;
/// How long a new entity stays hidden while its module loads, before fallback shapes are shown.
const LOAD_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// How long to wait before loading a module again after a temporary failure.
const RETRY_DELAY: Duration = Duration::from_secs(15);

enum LeaseState {
    /// The module is being loaded. The time is the end of the [`LOAD_GRACE_PERIOD`].
    Loading(Ticket<Loaded>, Time),
    /// The module is loaded, and stays loaded until the lease is dropped.
    Held { _lease: Lease },
    /// Loading has failed. The time is when to retry, if the failure was temporary.
    Failed(Option<Time>),
}

/// Whether an entity can be shown with its own module.
#[derive(PartialEq)]
pub(crate) enum ModuleAvailability {
    Ready,
    /// The module is loading, and the [`LOAD_GRACE_PERIOD`] has not ended yet.
    Loading,
    Unavailable,
}

#[derive(Default)]
pub(crate) struct ModuleLeases {
    states: BTreeMap<Reference, LeaseState>,
}

impl ModuleLeases {
    /// Starts loading the `wanted` modules, releases all others, and collects the results of loads.
    pub(crate) fn update<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        wanted: BTreeSet<&Reference>,
    ) {
        let now = session.host.now();
        // A download cannot be cancelled, so it goes on counting towards `MAX_MODULES`.
        self.states.retain(|module, state| {
            matches!(state, LeaseState::Loading(..)) || wanted.contains(module)
        });
        for module in wanted {
            if self.states.len() < MAX_MODULES && !self.states.contains_key(module) {
                self.states.insert(
                    module.clone(),
                    LeaseState::load(session, module, now + LOAD_GRACE_PERIOD),
                );
            } else if !self.states.contains_key(module) {
                session.warn_once(format!(
                    "{} entities name over {MAX_MODULES} modules; the rest are shown plain",
                    session.protocol
                ));
            }
        }
        for (module, state) in &mut self.states {
            match state {
                LeaseState::Loading(ticket, _) => match ticket.redeem() {
                    Some(Ok(loaded)) => *state = LeaseState::Held { _lease: loaded.lease },
                    Some(Err(why)) => *state = LeaseState::failed(session, &why),
                    None => {}
                },
                LeaseState::Failed(Some(time)) if *time <= now => {
                    *state = LeaseState::load(session, module, now)
                }
                _ => {}
            }
        }
    }

    pub(crate) fn availability(&self, module: &Reference, now: Time) -> ModuleAvailability {
        match self.states.get(module) {
            Some(LeaseState::Held { .. }) => ModuleAvailability::Ready,
            Some(LeaseState::Loading(_, until)) if now < *until => ModuleAvailability::Loading,
            _ => ModuleAvailability::Unavailable,
        }
    }
}

impl LeaseState {
    fn load<M: 'static>(session: &SessionServices<M>, module: &Reference, grace_end: Time) -> Self {
        match session.request(|reply| session.bundles.load(module.clone(), reply)) {
            Ok(ticket) => Self::Loading(ticket, grace_end),
            Err(why) => Self::failed(session, &why),
        }
    }

    fn failed<M: 'static>(session: &SessionServices<M>, why: &Error) -> Self {
        session.warn_once(format!("{why}. Its {} entities are shown plain.", session.protocol));
        Self::Failed(why.is_temporary().then(|| session.host.now() + RETRY_DELAY))
    }
}
