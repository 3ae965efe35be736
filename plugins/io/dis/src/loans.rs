//! The modules that entities have named. Each is fetched, and asked about, once for them all.

use crate::session::Session;
use madake_module::{Error, Ticket, Time};
use madake_world::bundles::{Lease, Loaded, Reference};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const MAX_MODULES: usize = 64;
/// An entity is not shown for so long, if its module may be about to come.
const GRACE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(15);

enum Loan {
    Asked(Ticket<Loaded>, Time),
    Granted {
        _lease: Lease,
    },
    /// With when to ask again, if nobody had it.
    Denied(Option<Time>),
}

#[derive(PartialEq)]
pub(crate) enum Availability {
    Ready,
    Imminent,
    Absent,
}

#[derive(Default)]
pub(crate) struct Loans(BTreeMap<Reference, Loan>);

impl Loans {
    pub(crate) fn update(&mut self, session: &Session, wanted: BTreeSet<&Reference>) {
        let now = session.host.now();
        // A download cannot be called off, so it keeps its place.
        self.0.retain(|module, loan| matches!(loan, Loan::Asked(..)) || wanted.contains(module));
        for module in wanted {
            if self.0.len() < MAX_MODULES && !self.0.contains_key(module) {
                self.0.insert(module.clone(), Loan::ask(session, module, now + GRACE));
            } else if !self.0.contains_key(module) {
                session.complain(format!(
                    "DIS entities name over {MAX_MODULES} modules; the rest are shown plain"
                ));
            }
        }
        for (module, loan) in &mut self.0 {
            match loan {
                Loan::Asked(ticket, _) => match ticket.redeem() {
                    Some(Ok(loaded)) => *loan = Loan::Granted { _lease: loaded.lease },
                    Some(Err(why)) => *loan = Loan::deny(session, &why),
                    None => {}
                },
                Loan::Denied(Some(time)) if *time <= now => *loan = Loan::ask(session, module, now),
                _ => {}
            }
        }
    }

    pub(crate) fn availability(&self, module: &Reference, now: Time) -> Availability {
        match self.0.get(module) {
            Some(Loan::Granted { .. }) => Availability::Ready,
            Some(Loan::Asked(_, until)) if now < *until => Availability::Imminent,
            _ => Availability::Absent,
        }
    }
}

impl Loan {
    fn ask(session: &Session, module: &Reference, imminent_until: Time) -> Self {
        match session.request(|reply| session.bundles.load(module.clone(), reply)) {
            Ok(ticket) => Self::Asked(ticket, imminent_until),
            Err(why) => Self::deny(session, &why),
        }
    }

    fn deny(session: &Session, why: &Error) -> Self {
        session.complain(format!("{why}. Its DIS entities are shown plain."));
        Self::Denied(why.is_temporary().then(|| session.host.now() + RETRY))
    }
}
