//! The bundles that objects need. Each is fetched once, and let go with the last of its objects.

use crate::services::Services;
use madake_module::{Error, Result, Ticket, Time};
use madake_object::service::Objects;
use madake_world::bundles::{Loaded, Reference};
use std::collections::BTreeMap;
use std::{rc::Rc, time::Duration};

/// A bundle that nobody had is asked for again after this long, and then ever more rarely.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);
/// Further bundles wait their turn. This is fewer than the service takes, which would refuse them.
const MAX_ON_THEIR_WAY: usize = 200;

pub(crate) fn stopped_error(module: &str) -> Error {
    format!("{module} has stopped").into()
}

struct BundleEntry {
    /// Nothing until the first request has been answered.
    bundle: Option<Result<Loaded>>,
    request: Option<Ticket<Loaded>>,
    retry_at: Option<Time>,
    retry_delay: Duration,
    reference_count: usize,
    /// What runs its objects, if it has come and is an object module. They share the one handle,
    /// which so stays in the processor's cache.
    objects: Result<Rc<Objects>>,
}

impl Default for BundleEntry {
    fn default() -> Self {
        let (bundle, request, retry_at, reference_count) = Default::default();
        let objects = Err("it has not come".into());
        Self { bundle, request, retry_at, retry_delay: FIRST_RETRY_DELAY, reference_count, objects }
    }
}

impl BundleEntry {
    fn request(&mut self, services: &Services, reference: &Reference) {
        self.retry_at = None;
        match services.request(|reply| services.bundles.load(reference.clone(), reply)) {
            Ok(ticket) => self.request = Some(ticket),
            Err(error) => self.set_failed(services, error),
        }
    }

    fn set_loaded(&mut self, services: &Services, loaded: Loaded) {
        let objects = services.objects_of(&loaded).map(Rc::new);
        *self = Self {
            bundle: Some(Ok(loaded)),
            reference_count: self.reference_count,
            objects,
            ..Self::default()
        };
    }

    fn set_failed(&mut self, services: &Services, error: Error) {
        if self.bundle.is_none() || !error.is_temporary() {
            services.host.warn(format!("{error}. A placeholder stands in."));
        }
        if error.is_temporary() {
            self.retry_at = Some(services.host.now() + self.retry_delay);
            self.retry_delay = (self.retry_delay * 2).min(MAX_RETRY_DELAY);
            services.host.wake(services.loads_node);
        }
        (self.bundle, self.request, self.objects) = (Some(Err(error.clone())), None, Err(error));
    }

    /// Returns whether its module has just been found to have stopped.
    fn detect_stop(&mut self, services: &Services, name: &str) -> bool {
        match self.objects.as_ref().map(|objects| services.check_health(objects)) {
            // The kernel has said why.
            Ok(Err(error)) if error.is_stopped() => {
                let error = stopped_error(name);
                (self.bundle, self.objects) = (Some(Err(error.clone())), Err(error));
            }
            Ok(Err(error)) => self.set_failed(services, error),
            _ => return false,
        }
        true
    }
}

#[derive(Default)]
pub(crate) struct BundleLoads {
    entries: BTreeMap<Reference, BundleEntry>,
    /// Whether a bundle has come, failed or stopped since the last update.
    has_changed: bool,
    /// The requests that were open at the last update, and those made since.
    on_their_way: usize,
}

impl BundleLoads {
    /// A bundle that could not be had before is tried again: the user may trust its signer by now.
    pub(crate) fn acquire(&mut self, services: &Services, reference: &Reference) {
        let entry = self.entries.entry(reference.clone()).or_default();
        entry.reference_count += 1;
        if entry.request.is_none()
            && entry.retry_at.is_none()
            && !matches!(entry.bundle, Some(Ok(_)))
        {
            entry.bundle = None;
            if self.on_their_way < MAX_ON_THEIR_WAY || reference.pins.is_empty() {
                self.on_their_way += 1;
                entry.request(services, reference);
            } else {
                services.host.wake(services.loads_node);
            }
        }
    }

    /// Like `hold`, of a bundle that has been loaded already.
    pub(crate) fn acquire_loaded(&mut self, services: &Services, loaded: Loaded) {
        let entry = self.entries.entry(loaded.reference.clone()).or_default();
        entry.reference_count += 1;
        if !matches!(entry.bundle, Some(Ok(_))) {
            entry.set_loaded(services, loaded);
            self.has_changed |= entry.reference_count > 1;
            services.host.wake(services.loads_node);
        }
    }

    pub(crate) fn release(&mut self, reference: &Reference) {
        let Some(entry) = self.entries.get_mut(reference) else { return };
        entry.reference_count -= 1;
        if entry.reference_count == 0 {
            self.entries.remove(reference);
        }
    }

    /// The bundle, or why it cannot be had, or nothing while it is first on its way.
    pub(crate) fn get(&self, reference: &Reference) -> Option<Result<&Loaded>> {
        Some(self.entries.get(reference)?.bundle.as_ref()?.as_ref().map_err(Error::clone))
    }

    /// Likewise, what runs its objects.
    pub(crate) fn objects(&self, reference: &Reference) -> Option<Result<Rc<Objects>>> {
        self.entries
            .get(reference)
            .filter(|entry| entry.bundle.is_some())
            .map(|entry| entry.objects.clone())
    }

    pub(crate) fn awaits_standard_module(&self) -> bool {
        self.entries
            .iter()
            .any(|(reference, entry)| reference.pins.is_empty() && entry.bundle.is_none())
    }

    /// Asks again soon for all that nobody had.
    pub(crate) fn retry_now(&mut self, services: &Services) {
        for entry in self.entries.values_mut() {
            entry.retry_delay = FIRST_RETRY_DELAY;
            if let Some(time) = &mut entry.retry_at {
                *time = services.host.now();
                services.host.wake(services.loads_node);
            }
        }
    }

    /// Takes in what has come, notices the modules that have stopped, and retries what is due.
    /// Returns whether there is news.
    pub(crate) fn update(&mut self, services: &Services) -> bool {
        for (reference, entry) in &mut self.entries {
            match entry.request.as_ref().and_then(Ticket::redeem) {
                Some(Ok(loaded)) => entry.set_loaded(services, loaded),
                Some(Err(error)) => entry.set_failed(services, error),
                None if entry.detect_stop(services, &reference.name) => {}
                _ if entry.retry_at.is_some_and(|time| time <= services.host.now()) => {
                    entry.request(services, reference)
                }
                _ => continue,
            }
            self.has_changed = true;
        }
        self.request_those_in_turn(services);
        services.host.wake_at(
            services.loads_node,
            self.entries.values().filter_map(|entry| entry.retry_at).min(),
        );
        std::mem::take(&mut self.has_changed)
    }

    fn request_those_in_turn(&mut self, services: &Services) {
        self.on_their_way = self.entries.values().filter(|entry| entry.request.is_some()).count();
        let waiting =
            self.entries.iter_mut().filter(|(_, it)| it.bundle.is_none() && it.request.is_none());
        for (reference, entry) in waiting.take(MAX_ON_THEIR_WAY.saturating_sub(self.on_their_way)) {
            self.on_their_way += 1;
            entry.request(services, reference);
            self.has_changed |= entry.bundle.is_some();
        }
    }
}
