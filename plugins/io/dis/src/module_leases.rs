//! The modules that entities have named. Each is fetched, and asked about, once for them all.

use crate::session::SessionServices;
use madake_module::{Error, Ticket, Time};
use madake_world::bundles::{Lease, Loaded, Reference};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const MAX_MODULES: usize = 64;
/// An entity is not shown for so long, if its module may be about to come.
const LOAD_GRACE_PERIOD: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_secs(15);

enum LeaseState {
    Loading(Ticket<Loaded>, Time),
    Held {
        _lease: Lease,
    },
    /// With when to ask again, if nobody had it.
    Failed(Option<Time>),
}

#[derive(PartialEq)]
pub(crate) enum ModuleAvailability {
    Ready,
    Loading,
    Unavailable,
}

#[derive(Default)]
pub(crate) struct ModuleLeases(BTreeMap<Reference, LeaseState>);

impl ModuleLeases {
    pub(crate) fn update(&mut self, session: &SessionServices, wanted: BTreeSet<&Reference>) {
        let now = session.host.now();
        // A download cannot be called off, so it keeps its place.
        self.0.retain(|module, state| {
            matches!(state, LeaseState::Loading(..)) || wanted.contains(module)
        });
        for module in wanted {
            if self.0.len() < MAX_MODULES && !self.0.contains_key(module) {
                self.0.insert(
                    module.clone(),
                    LeaseState::load(session, module, now + LOAD_GRACE_PERIOD),
                );
            } else if !self.0.contains_key(module) {
                session.warn_once(format!(
                    "DIS entities name over {MAX_MODULES} modules; the rest are shown plain"
                ));
            }
        }
        for (module, state) in &mut self.0 {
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
        match self.0.get(module) {
            Some(LeaseState::Held { .. }) => ModuleAvailability::Ready,
            Some(LeaseState::Loading(_, until)) if now < *until => ModuleAvailability::Loading,
            _ => ModuleAvailability::Unavailable,
        }
    }
}

impl LeaseState {
    fn load(session: &SessionServices, module: &Reference, grace_end: Time) -> Self {
        match session.request(|reply| session.bundles.load(module.clone(), reply)) {
            Ok(ticket) => Self::Loading(ticket, grace_end),
            Err(why) => Self::failed(session, &why),
        }
    }

    fn failed(session: &SessionServices, why: &Error) -> Self {
        session.warn_once(format!("{why}. Its DIS entities are shown plain."));
        Self::Failed(why.is_temporary().then(|| session.host.now() + RETRY_DELAY))
    }
}
