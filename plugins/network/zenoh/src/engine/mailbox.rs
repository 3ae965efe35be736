//! The shared state through which the worker and Zenoh's threads report to the kernel's thread.

use madake_kit::RelayLocator;
use madake_module::Waker;
use madake_world::Batch;
use madake_world::transport::{MAX_DATAGRAM, Route};
use std::sync::{Mutex, MutexGuard, PoisonError, atomic::AtomicUsize};
use std::time::Instant;
use zenoh::sample::Sample;

/// The bytes of datagrams that may wait for the consumer. Past this, arriving datagrams are dropped.
const MAX_UNREAD_BYTES: usize = 16 << 20;
/// How many datagrams may wait for the consumer, since an empty one takes memory too.
const MAX_UNREAD_DATAGRAMS: usize = 1 << 19;
/// A reported load of this many times a relay's capacity, or more, is ignored as implausible.
const MAX_PLAUSIBLE_LOAD: f64 = 100.0;

pub(super) struct LoadReport {
    pub(super) relay: RelayLocator,
    pub(super) received: Instant,
    /// The share of the relay's capacity that is in use, where 1 is full.
    pub(super) load: f64,
}

/// The contents of a [`Mailbox`].
#[derive(Default)]
pub(super) struct Inbox {
    pub(super) datagrams: Batch<Route>,
    /// Warnings for the user.
    pub(super) warnings: Vec<String>,
    /// Informational messages for the user.
    pub(super) notes: Vec<String>,
    /// The relay that we are connected to.
    pub(super) relay: Option<RelayLocator>,
    /// The latest load report, which may be from a former relay.
    pub(super) load_report: Option<LoadReport>,
    /// How many moves between relays have completed.
    pub(super) moves: u64,
}

impl Inbox {
    fn has_room(&self) -> bool {
        self.datagrams.size() < MAX_UNREAD_BYTES && self.datagrams.len() < MAX_UNREAD_DATAGRAMS
    }
}

pub(super) struct Mailbox {
    inbox: Mutex<Inbox>,
    /// Wakes the module's receive callback on the kernel's thread.
    waker: Waker,
    /// How many outgoing datagrams wait for the worker.
    pub(super) unsent: AtomicUsize,
}

impl Mailbox {
    pub(super) fn new(waker: Waker) -> Self {
        Self { inbox: Mutex::default(), waker, unsent: AtomicUsize::new(0) }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the inbox, and wakes the kernel's thread to read it.
    pub(super) fn post(&self, change: impl FnOnce(&mut Inbox)) {
        change(&mut self.lock());
        self.waker.wake();
    }

    pub(super) fn handle_datagram(&self, sample: &Sample) {
        // An oversized payload is delivered empty, so that the consumer counts it as dropped.
        let payload = Some(sample.payload()).filter(|payload| payload.len() <= MAX_DATAGRAM);
        let mut inbox = self.lock();
        let was_empty = inbox.datagrams.is_empty();
        if inbox.has_room() {
            let datagram = payload.map(|payload| payload.to_bytes()).unwrap_or_default();
            inbox.datagrams.push(Route::default(), &datagram);
        }
        drop(inbox);
        if was_empty {
            self.waker.wake();
        }
    }

    /// Records the load in `sample`, if it is plausible and `relay` is our current relay.
    pub(super) fn handle_load_report(&self, relay: &RelayLocator, sample: &Sample) {
        let load = sample.payload().try_to_string().ok().and_then(|text| text.parse().ok());
        let mut inbox = self.lock();
        if let Some(load) = load.filter(|load| (0.0..MAX_PLAUSIBLE_LOAD).contains(load))
            && inbox.relay.as_ref() == Some(relay)
        {
            let received = Instant::now();
            inbox.load_report = Some(LoadReport { relay: relay.clone(), received, load });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_datagrams_fill_the_inbox_too() {
        let mut inbox = Inbox::default();
        for _ in 0..MAX_UNREAD_DATAGRAMS {
            assert!(inbox.has_room());
            inbox.datagrams.push(Route::default(), &[]);
        }
        assert!(!inbox.has_room());
    }
}
