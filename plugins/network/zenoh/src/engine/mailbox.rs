//! What the worker and Zenoh's threads leave for the kernel's.

use crate::locator::RelayLocator;
use madake_module::Waker;
use madake_world::Batch;
use madake_world::transport::{MAX_DATAGRAM, Route};
use std::sync::{Mutex, MutexGuard, PoisonError, atomic::AtomicUsize};
use std::time::Instant;
use zenoh::sample::Sample;

/// What the consumer may leave unread before datagrams are dropped.
const MAX_UNREAD: usize = 16 << 20;
/// No relay is this many times busier than it can be.
const ABSURD_LOAD: f64 = 100.0;

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) datagrams: Batch<Route>,
    pub(super) warnings: Vec<String>,
    pub(super) notes: Vec<String>,
    pub(super) relay: Option<RelayLocator>,
    /// The last report: of which relay, when, and how busy.
    pub(super) load: Option<(RelayLocator, Instant, f64)>,
    pub(super) moves: u64,
}

pub(super) struct Mailbox {
    inbox: Mutex<Inbox>,
    waker: Waker,
    /// How many datagrams wait for the worker.
    pub(super) unsent: AtomicUsize,
}

impl Mailbox {
    pub(super) fn new(waker: Waker) -> Self {
        Self { inbox: Mutex::default(), waker, unsent: AtomicUsize::new(0) }
    }

    pub(super) fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn tell(&self, add: impl FnOnce(&mut Inbox)) {
        add(&mut self.inbox());
        self.waker.wake();
    }

    pub(super) fn take_in(&self, sample: &Sample) {
        // What is too long goes up empty, to be counted and dropped.
        let payload = Some(sample.payload()).filter(|it| it.len() <= MAX_DATAGRAM);
        let mut inbox = self.inbox();
        let is_first = inbox.datagrams.is_empty();
        if inbox.datagrams.size() < MAX_UNREAD {
            inbox
                .datagrams
                .push(Route::default(), &payload.map(|it| it.to_bytes()).unwrap_or_default());
        }
        drop(inbox);
        if is_first {
            self.waker.wake();
        }
    }

    pub(super) fn note_load(&self, relay: &RelayLocator, sample: &Sample) {
        let load = sample.payload().try_to_string().ok().and_then(|it| it.parse().ok());
        let mut inbox = self.inbox();
        if let Some(load) = load.filter(|it| (0.0..ABSURD_LOAD).contains(it))
            && inbox.relay.as_ref() == Some(relay)
        {
            inbox.load = Some((relay.clone(), Instant::now(), load));
        }
    }
}
