//! The bundles that objects need. Each is fetched once, and let go with the last of its objects.

use crate::stage::Stage;
use madake_module::{Error, Result, Ticket, Time};
use madake_object::service::Objects;
use madake_world::bundles::{Loaded, Reference};
use std::collections::BTreeMap;
use std::{rc::Rc, time::Duration};

/// A bundle that nobody had is asked for again after this long, and then ever more rarely.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// Further bundles wait their turn. This is fewer than the service takes, which would refuse them.
const MAX_ON_THEIR_WAY: usize = 200;

pub(crate) fn stop_of(module: &str) -> Error {
    format!("{module} has stopped").into()
}

struct Slot {
    /// Nothing until the first request has been answered.
    bundle: Option<Result<Loaded>>,
    request: Option<Ticket<Loaded>>,
    retry_at: Option<Time>,
    patience: Duration,
    users: usize,
    /// What runs its objects, if it has come and is an object module. They share the one handle,
    /// which so stays in the processor's cache.
    objects: Result<Rc<Objects>>,
}

impl Default for Slot {
    fn default() -> Self {
        let (bundle, request, retry_at, users) = Default::default();
        let objects = Err("it has not come".into());
        Self { bundle, request, retry_at, patience: FIRST_RETRY, users, objects }
    }
}

impl Slot {
    fn request(&mut self, stage: &Stage, reference: &Reference) {
        self.retry_at = None;
        match stage.request(|reply| stage.bundles.load(reference.clone(), reply)) {
            Ok(ticket) => self.request = Some(ticket),
            Err(error) => self.fail(stage, error),
        }
    }

    fn fill(&mut self, stage: &Stage, loaded: Loaded) {
        let objects = stage.objects_of(&loaded).map(Rc::new);
        *self = Self { bundle: Some(Ok(loaded)), users: self.users, objects, ..Self::default() };
    }

    fn fail(&mut self, stage: &Stage, error: Error) {
        if self.bundle.is_none() || !error.is_temporary() {
            stage.host.warn(format!("{error}. A placeholder stands in."));
        }
        if error.is_temporary() {
            self.retry_at = Some(stage.host.now() + self.patience);
            self.patience = (self.patience * 2).min(LAST_RETRY);
            stage.host.wake(stage.loads);
        }
        (self.bundle, self.request, self.objects) = (Some(Err(error.clone())), None, Err(error));
    }

    /// Returns whether its module has just been found to have stopped.
    fn notice_stop(&mut self, stage: &Stage, name: &str) -> bool {
        match self.objects.as_ref().map(|objects| stage.health_of(objects)) {
            // The kernel has said why.
            Ok(Err(error)) if error.is_stopped() => {
                let error = stop_of(name);
                (self.bundle, self.objects) = (Some(Err(error.clone())), Err(error));
            }
            Ok(Err(error)) => self.fail(stage, error),
            _ => return false,
        }
        true
    }
}

#[derive(Default)]
pub(crate) struct Shelf {
    slots: BTreeMap<Reference, Slot>,
    /// Whether a bundle has come, failed or stopped since the last update.
    has_news: bool,
    /// The requests that were open at the last update, and those made since.
    on_their_way: usize,
}

impl Shelf {
    /// A bundle that could not be had before is tried again: the user may trust its signer by now.
    pub(crate) fn hold(&mut self, stage: &Stage, reference: &Reference) {
        let slot = self.slots.entry(reference.clone()).or_default();
        slot.users += 1;
        if slot.request.is_none() && slot.retry_at.is_none() && !matches!(slot.bundle, Some(Ok(_)))
        {
            slot.bundle = None;
            if self.on_their_way < MAX_ON_THEIR_WAY || reference.pins.is_empty() {
                self.on_their_way += 1;
                slot.request(stage, reference);
            } else {
                stage.host.wake(stage.loads);
            }
        }
    }

    /// Like `hold`, of a bundle that has been loaded already.
    pub(crate) fn put(&mut self, stage: &Stage, loaded: Loaded) {
        let slot = self.slots.entry(loaded.reference.clone()).or_default();
        slot.users += 1;
        if !matches!(slot.bundle, Some(Ok(_))) {
            slot.fill(stage, loaded);
            self.has_news |= slot.users > 1;
            stage.host.wake(stage.loads);
        }
    }

    pub(crate) fn release(&mut self, reference: &Reference) {
        let Some(slot) = self.slots.get_mut(reference) else { return };
        slot.users -= 1;
        if slot.users == 0 {
            self.slots.remove(reference);
        }
    }

    /// The bundle, or why it cannot be had, or nothing while it is first on its way.
    pub(crate) fn get(&self, reference: &Reference) -> Option<Result<&Loaded>> {
        Some(self.slots.get(reference)?.bundle.as_ref()?.as_ref().map_err(Error::clone))
    }

    /// Likewise, what runs its objects.
    pub(crate) fn objects(&self, reference: &Reference) -> Option<Result<Rc<Objects>>> {
        self.slots
            .get(reference)
            .filter(|slot| slot.bundle.is_some())
            .map(|slot| slot.objects.clone())
    }

    pub(crate) fn awaits_standard_module(&self) -> bool {
        self.slots
            .iter()
            .any(|(reference, slot)| reference.pins.is_empty() && slot.bundle.is_none())
    }

    /// Asks again soon for all that nobody had.
    pub(crate) fn hasten(&mut self, stage: &Stage) {
        for slot in self.slots.values_mut() {
            slot.patience = FIRST_RETRY;
            if let Some(time) = &mut slot.retry_at {
                *time = stage.host.now();
                stage.host.wake(stage.loads);
            }
        }
    }

    /// Takes in what has come, notices the modules that have stopped, and retries what is due.
    /// Returns whether there is news.
    pub(crate) fn update(&mut self, stage: &Stage) -> bool {
        for (reference, slot) in &mut self.slots {
            match slot.request.as_ref().and_then(Ticket::redeem) {
                Some(Ok(loaded)) => slot.fill(stage, loaded),
                Some(Err(error)) => slot.fail(stage, error),
                None if slot.notice_stop(stage, &reference.name) => {}
                _ if slot.retry_at.is_some_and(|time| time <= stage.host.now()) => {
                    slot.request(stage, reference)
                }
                _ => continue,
            }
            self.has_news = true;
        }
        self.request_those_in_turn(stage);
        stage.host.wake_at(stage.loads, self.slots.values().filter_map(|slot| slot.retry_at).min());
        std::mem::take(&mut self.has_news)
    }

    fn request_those_in_turn(&mut self, stage: &Stage) {
        self.on_their_way = self.slots.values().filter(|slot| slot.request.is_some()).count();
        let waiting =
            self.slots.iter_mut().filter(|(_, it)| it.bundle.is_none() && it.request.is_none());
        for (reference, slot) in waiting.take(MAX_ON_THEIR_WAY.saturating_sub(self.on_their_way)) {
            self.on_their_way += 1;
            slot.request(stage, reference);
            self.has_news |= slot.bundle.is_some();
        }
    }
}
