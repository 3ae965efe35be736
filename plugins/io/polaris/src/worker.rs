//! A thread for blocking work, and its way back to the kernel's.

use madake_module::{Result, Waker, catch_panic};
use madake_world::tracker::Reading;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(crate) enum News {
    Readings(Vec<Reading>),
    /// For standard output.
    Result(String),
    Note(String),
    Warning(String),
    End(Result<()>),
}

/// What the work has at hand.
pub(crate) struct Bench {
    pub(crate) is_stopped: AtomicBool,
    news: mpsc::Sender<News>,
    waker: Waker,
}

impl Bench {
    pub(crate) fn new(waker: Waker) -> (Self, mpsc::Receiver<News>) {
        let (news, receiver) = mpsc::channel();
        (Self { is_stopped: false.into(), news, waker }, receiver)
    }

    pub(crate) fn tell(&self, news: News) {
        // The receiver outlives the thread.
        let _ = self.news.send(news);
        self.waker.wake();
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    /// Waits for up to this long, and returns whether to go on.
    pub(crate) fn rest(&self, time: Duration) -> bool {
        thread::park_timeout(time);
        !self.is_stopped.load(Ordering::Relaxed)
    }
}

pub(crate) struct Worker {
    pub(crate) news: mpsc::Receiver<News>,
    bench: Arc<Bench>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub(crate) fn start(
        waker: Waker,
        work: impl FnOnce(&Bench) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (bench, news) = Bench::new(waker);
        let bench = Arc::new(bench);
        let theirs = bench.clone();
        let run = move || theirs.tell(News::End(catch_panic(|| work(&theirs)).flatten()));
        Ok(Self {
            news,
            bench,
            thread: Some(thread::Builder::new().name("polaris".into()).spawn(run)?),
        })
    }

    /// Its last words are then in `news`.
    pub(crate) fn stop(&mut self) {
        self.bench.stop();
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}
