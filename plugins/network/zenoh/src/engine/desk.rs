//! What the worker and Zenoh's threads leave for the kernel's.

use crate::locator::Locator;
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
pub(super) struct News {
    pub(super) datagrams: Batch<Route>,
    pub(super) warnings: Vec<String>,
    pub(super) notes: Vec<String>,
    pub(super) relay: Option<Locator>,
    /// The last report: of which relay, when, and how busy.
    pub(super) load: Option<(Locator, Instant, f64)>,
    pub(super) moves: u64,
}

pub(super) struct Desk {
    news: Mutex<News>,
    waker: Waker,
    /// How many datagrams wait for the worker.
    pub(super) unsent: AtomicUsize,
}

impl Desk {
    pub(super) fn new(waker: Waker) -> Self {
        Self { news: Mutex::default(), waker, unsent: AtomicUsize::new(0) }
    }

    pub(super) fn news(&self) -> MutexGuard<'_, News> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn tell(&self, add: impl FnOnce(&mut News)) {
        add(&mut self.news());
        self.waker.wake();
    }

    pub(super) fn take_in(&self, sample: &Sample) {
        // What is too long goes up empty, to be counted and dropped.
        let payload = Some(sample.payload()).filter(|it| it.len() <= MAX_DATAGRAM);
        let mut news = self.news();
        let is_first = news.datagrams.is_empty();
        if news.datagrams.size() < MAX_UNREAD {
            news.datagrams
                .push(Route::default(), &payload.map(|it| it.to_bytes()).unwrap_or_default());
        }
        drop(news);
        if is_first {
            self.waker.wake();
        }
    }

    pub(super) fn note_load(&self, relay: &Locator, sample: &Sample) {
        let load = sample.payload().try_to_string().ok().and_then(|it| it.parse().ok());
        let mut news = self.news();
        if let Some(load) = load.filter(|it| (0.0..ABSURD_LOAD).contains(it))
            && news.relay.as_ref() == Some(relay)
        {
            news.load = Some((relay.clone(), Instant::now(), load));
        }
    }
}
