//! Takes a load through the loader's three steps, each on the worker threads that may wait for it.

use crate::loader::{ApprovedBundles, Prepared, Resolved};
use crate::{home::Home, pool::JobKind, rejection::Rejection, shared::SharedState, source::Source};
use anyhow::Result;
use std::sync::Arc;

/// Is called on a worker thread with the outcome of a load. If the participant leaves first, it is
/// dropped instead.
type Completion = Box<dyn FnOnce(Result<Prepared>) + Send>;

/// A load on its way through the pool.
struct PendingLoad {
    shared: Arc<SharedState>,
    /// The home with the logins of this load.
    home: Home,
    done: Completion,
}

/// Makes `sources` ready to start, and calls `done`. Call it on a worker thread: it blocks while it
/// downloads, but hands any question to the worker that asks them.
pub(crate) fn prepare(
    shared: Arc<SharedState>,
    sources: Vec<Source>,
    done: impl FnOnce(Result<Prepared>) + Send + 'static,
) {
    let home = shared.loader.home_for(&sources);
    let load = PendingLoad { shared, home, done: Box::new(done) };
    match load.shared.loader.resolve(sources) {
        Ok(resolved) if resolved.is_trusted() => {
            let approved = load.shared.loader.approve(resolved);
            load.unpack(approved);
        }
        Ok(resolved) => load.continue_as(JobKind::Question, |load| load.ask(resolved)),
        Err(rejection) => load.finish(Err(rejection)),
    }
}

/// Records the outcome of a load in the modules' statuses.
pub(crate) fn record(
    shared: &SharedState,
    outcome: Result<Prepared, Rejection>,
) -> Result<Prepared> {
    match outcome {
        Ok(prepared) => {
            for node in prepared.nodes() {
                shared.statuses.note_approval(node);
            }
            Ok(prepared)
        }
        Err(rejection) => {
            let reason = format!("{:#}", rejection.error);
            shared.statuses.note_state(&rejection.name, rejection.state(), &reason);
            Err(rejection.error)
        }
    }
}

impl PendingLoad {
    fn continue_as(self, kind: JobKind, step: impl FnOnce(Self) + Send + 'static) {
        // If no thread can take the step, `done` is dropped, which fails the request.
        let _ = self.shared.clone().pool.submit(kind, move || step(self));
    }

    fn ask(self, resolved: Resolved) {
        let approved = self.shared.loader.approve(resolved);
        self.continue_as(JobKind::Local, |load| load.unpack(approved));
    }

    fn unpack(self, approved: Result<ApprovedBundles, Rejection>) {
        let prepared = approved.and_then(|bundles| self.shared.loader.unpack(bundles));
        self.finish(prepared);
    }

    fn finish(self, outcome: Result<Prepared, Rejection>) {
        let Self { shared, home, done } = self;
        let outcome = record(&shared, outcome);
        let nodes = outcome.iter().flat_map(Prepared::nodes);
        let fetched = Vec::from_iter(nodes.filter_map(|node| node.fetched.clone()));
        if !fetched.is_empty() {
            // Nothing waits for this check, so a registry that is down costs no time.
            let _ = shared.pool.submit(JobKind::Download, move || {
                for bundle in &fetched {
                    home.warn_if_yanked(bundle);
                }
            });
        }
        done(outcome);
    }
}
