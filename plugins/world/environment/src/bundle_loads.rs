//! Reference-counted loads of the bundles that objects need.
//!
//! Each bundle is requested once however many objects name it, and is released with the last of
//! them. An object names at most two bundles, so the directory's limit on objects also bounds this
//! table. A bundle that nobody could supply is retried with exponential backoff.

use crate::services::Services;
use madake_module::{Error, Result, Ticket, Time};
use madake_object::service::Objects;
use madake_world::bundles::{Loaded, Reference};
use std::collections::BTreeMap;
use std::{rc::Rc, time::Duration};
use tracing::debug;

/// The delay before the first retry of a bundle that nobody could supply. Each retry doubles it.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(5);
/// The ceiling of the exponential backoff between retries.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);

/// The error that the objects of `module` report once that module has stopped.
pub(crate) fn stopped_error(module: &str) -> Error {
    format!("{module} has stopped").into()
}

/// The state of one bundle's load.
struct BundleEntry {
    /// The result of the last load. It is `None` until the first request has been answered.
    bundle: Option<Result<Loaded>>,
    request: Option<Ticket<Loaded>>,
    retry_at: Option<Time>,
    /// The delay that will follow the next temporary failure.
    retry_delay: Duration,
    reference_count: usize,
    /// The service that runs the bundle's objects, if the bundle is a loaded object module. All its
    /// objects share this one handle, which therefore stays in the CPU cache.
    objects: Result<Rc<Objects>>,
}

impl Default for BundleEntry {
    fn default() -> Self {
        Self {
            bundle: None,
            request: None,
            retry_at: None,
            retry_delay: FIRST_RETRY_DELAY,
            reference_count: 0,
            objects: Err("it has not come".into()),
        }
    }
}

impl BundleEntry {
    fn is_loaded(&self) -> bool {
        matches!(self.bundle, Some(Ok(_)))
    }

    fn request(&mut self, services: &Services, reference: &Reference) {
        debug!(bundle = ?reference.name, "asking for a bundle that an object needs");
        self.retry_at = None;
        match services.request(|reply| services.bundles.load(reference.clone(), reply)) {
            Ok(ticket) => self.request = Some(ticket),
            Err(error) => self.set_failed(services, &reference.name, error),
        }
    }

    fn set_loaded(&mut self, services: &Services, loaded: Loaded) {
        let is_sandboxed = !loaded.programs.is_empty();
        debug!(bundle = ?loaded.reference.name, is_sandboxed, "a bundle has loaded");
        *self = Self {
            objects: services.objects_of(&loaded).map(Rc::new),
            bundle: Some(Ok(loaded)),
            reference_count: self.reference_count,
            ..Self::default()
        };
    }

    /// Records a failure, and schedules a retry if it is temporary. The user is warned of the first
    /// failure and of any permanent failure.
    fn set_failed(&mut self, services: &Services, name: &str, error: Error) {
        if self.bundle.is_none() || !error.is_temporary() {
            services.host.warn(format!("{error}. A placeholder stands in."));
        }
        let reason = error.to_string();
        if error.is_temporary() {
            debug!(bundle = ?name, ?reason, retry_in = ?self.retry_delay, "a bundle is missing");
            self.retry_at = Some(services.host.now() + self.retry_delay);
            self.retry_delay = (self.retry_delay * 2).min(MAX_RETRY_DELAY);
            services.host.wake(services.loads_node);
        } else {
            debug!(bundle = ?name, ?reason, "a bundle was refused or has failed");
        }
        self.request = None;
        self.bundle = Some(Err(error.clone()));
        self.objects = Err(error);
    }

    /// Checks whether the bundle's module has stopped, and returns true the first time that it has.
    fn detect_stop(&mut self, services: &Services, name: &str) -> bool {
        let Ok(objects) = &self.objects else { return false };
        let Err(error) = services.check_health(objects) else { return false };
        if error.is_stopped() {
            // The kernel has already told the user why this native module stopped.
            debug!(bundle = ?name, "an object module has stopped");
            let error = stopped_error(name);
            self.bundle = Some(Err(error.clone()));
            self.objects = Err(error);
        } else {
            self.set_failed(services, name, error);
        }
        true
    }
}

/// Every bundle that some object needs, whether it is loading, loaded or has failed.
#[derive(Default)]
pub(crate) struct BundleLoads {
    entries: BTreeMap<Reference, BundleEntry>,
    /// Whether a bundle has loaded, failed or stopped since the last `update`.
    has_changed: bool,
    /// Whether the participant is leaving, and so has no use for further bundles.
    pub(crate) is_leaving: bool,
}

impl BundleLoads {
    /// Adds a reference to a bundle, and requests the bundle if need be. One that failed
    /// permanently is requested again, since the user may trust its signer by now.
    pub(crate) fn acquire(&mut self, services: &Services, reference: &Reference) {
        let entry = self.entries.entry(reference.clone()).or_default();
        entry.reference_count += 1;
        if entry.retry_at.is_none() {
            self.request_again(services, reference);
        }
    }

    /// Requests a bundle that is needed, unless it has loaded or is on its way.
    pub(crate) fn request_again(&mut self, services: &Services, reference: &Reference) {
        let Some(entry) = self.entries.get_mut(reference) else { return };
        if entry.request.is_none() && !entry.is_loaded() && !self.is_leaving {
            entry.bundle = None;
            entry.request(services, reference);
        }
    }

    /// Adds a reference to a bundle that the caller has already loaded.
    pub(crate) fn acquire_loaded(&mut self, services: &Services, loaded: Loaded) {
        let entry = self.entries.entry(loaded.reference.clone()).or_default();
        entry.reference_count += 1;
        if !entry.is_loaded() {
            entry.set_loaded(services, loaded);
            self.has_changed |= entry.reference_count > 1;
            services.host.wake(services.loads_node);
        }
    }

    /// Drops a reference to a bundle. Dropping the last one releases the bundle.
    pub(crate) fn release(&mut self, services: &Services, reference: &Reference) {
        let Some(entry) = self.entries.get_mut(reference) else { return };
        entry.reference_count -= 1;
        if entry.reference_count == 0 {
            if entry.request.is_some() {
                // This fails only while the participant is stopping.
                let _ = services.bundles.withdraw(reference);
            }
            self.entries.remove(reference);
        }
    }

    /// The loaded bundle, or the error of its last load. It is `None` during the first load.
    pub(crate) fn get(&self, reference: &Reference) -> Option<Result<&Loaded>> {
        Some(self.entries.get(reference)?.bundle.as_ref()?.as_ref().map_err(Error::clone))
    }

    /// The service that runs a bundle's objects, or the reason that there is no such service. It is
    /// `None` during the bundle's first load.
    pub(crate) fn objects(&self, reference: &Reference) -> Option<Result<Rc<Objects>>> {
        let entry = self.entries.get(reference).filter(|entry| entry.bundle.is_some())?;
        Some(entry.objects.clone())
    }

    /// Whether the first load of some standard module has yet to finish.
    pub(crate) fn awaits_standard_module(&self) -> bool {
        self.entries
            .iter()
            .any(|(reference, entry)| reference.pins.is_empty() && entry.bundle.is_none())
    }

    /// Resets the backoff, and makes every scheduled retry due at once.
    pub(crate) fn retry_now(&mut self, services: &Services) {
        for entry in self.entries.values_mut() {
            entry.retry_delay = FIRST_RETRY_DELAY;
            if let Some(time) = &mut entry.retry_at {
                *time = services.host.now();
                services.host.wake(services.loads_node);
            }
        }
    }

    /// Collects finished loads, detects stopped modules, and starts the retries that are due.
    /// Returns whether any bundle's state has changed since the last call.
    pub(crate) fn update(&mut self, services: &Services) -> bool {
        if self.is_leaving {
            return false;
        }
        for (reference, entry) in &mut self.entries {
            match entry.request.as_ref().and_then(Ticket::redeem) {
                Some(Ok(loaded)) => entry.set_loaded(services, loaded),
                Some(Err(error)) => entry.set_failed(services, &reference.name, error),
                None if entry.detect_stop(services, &reference.name) => {}
                None if entry.retry_at.is_some_and(|time| time <= services.host.now()) => {
                    entry.request(services, reference)
                }
                None => continue,
            }
            self.has_changed = true;
        }
        let next_retry = self.entries.values().filter_map(|entry| entry.retry_at).min();
        services.host.wake_at(services.loads_node, next_retry);
        std::mem::take(&mut self.has_changed)
    }
}
