//! The bundles that objects need. Each is fetched once, and let go with the last of its objects.

use crate::stage::Stage;
use madake_module::{Error, Result, Ticket};
use madake_object::service::Objects;
use madake_world::bundles::{Loaded, Reference};
use std::collections::HashMap;

enum State {
    Coming(Ticket<Loaded>),
    Here(Loaded),
    Unavailable(Error),
}

struct Slot {
    state: State,
    users: usize,
    /// Whether it offered objects when it came.
    runs_objects: bool,
}

#[derive(Default)]
pub(crate) struct Shelf(HashMap<Reference, Slot>);

impl Shelf {
    /// A bundle that could not be had before is tried again: the user may trust its signer by now.
    pub(crate) fn hold(&mut self, stage: &Stage, reference: &Reference) {
        let request = || {
            let ticket = stage.request(|reply| stage.bundles.load(reference.clone(), reply));
            ticket.map_or_else(State::Unavailable, State::Coming)
        };
        let new = || Slot { state: request(), users: 0, runs_objects: false };
        let slot = self.0.entry(reference.clone()).or_insert_with(new);
        if slot.users > 0 && matches!(slot.state, State::Unavailable(_)) {
            slot.state = request();
        }
        slot.users += 1;
    }

    /// Like `hold`, of a bundle that has been loaded already.
    pub(crate) fn put(&mut self, stage: &Stage, loaded: Loaded) {
        let users = 1 + self.0.get(&loaded.reference).map_or(0, |slot| slot.users);
        let runs_objects = stage.host.providers::<Objects>().contains(&loaded.module);
        self.0.insert(
            loaded.reference.clone(),
            Slot { state: State::Here(loaded), users, runs_objects },
        );
    }

    pub(crate) fn release(&mut self, reference: &Reference) {
        let Some(slot) = self.0.get_mut(reference) else { return };
        slot.users -= 1;
        if slot.users == 0 {
            self.0.remove(reference);
        }
    }

    /// The bundle, or why it cannot be had, or nothing while it is on its way.
    pub(crate) fn get(&self, reference: &Reference) -> Option<Result<&Loaded>> {
        match &self.0.get(reference)?.state {
            State::Coming(_) => None,
            State::Here(loaded) => Some(Ok(loaded)),
            State::Unavailable(error) => Some(Err(error.clone())),
        }
    }

    pub(crate) fn awaits_standard_module(&self) -> bool {
        self.0.iter().any(|(it, slot)| it.pins.is_empty() && matches!(slot.state, State::Coming(_)))
    }

    /// Takes in what has come, and notices the modules that have stopped.
    pub(crate) fn update(&mut self, stage: &Stage) {
        let running = stage.host.providers::<Objects>();
        for (reference, slot) in &mut self.0 {
            match &slot.state {
                State::Coming(ticket) => match ticket.redeem() {
                    Some(Ok(loaded)) => {
                        slot.runs_objects = running.contains(&loaded.module);
                        slot.state = State::Here(loaded);
                    }
                    Some(Err(error)) => {
                        stage.host.warn(format!("{error}. A placeholder stands in."));
                        slot.state = State::Unavailable(error);
                    }
                    None => {}
                },
                State::Here(loaded) if slot.runs_objects && !running.contains(&loaded.module) => {
                    slot.state =
                        State::Unavailable(format!("{} has stopped", reference.name).into());
                }
                State::Here(_) | State::Unavailable(_) => {}
            }
        }
    }
}
