use crate::terminal::lock;
use madake_module::Waker;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

/// A request, from any thread, to leave the session.
#[derive(Default)]
pub(crate) struct Quit {
    /// Whether there is a request that has not been taken.
    is_requested: AtomicBool,
    was_requested: AtomicBool,
    was_signalled: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl Quit {
    /// One that Ctrl-C never reaches.
    pub(crate) fn aside() -> Self {
        Self { waker: Mutex::new(Some(Waker::new(|| ()))), ..Self::default() }
    }

    /// From now on Ctrl-C is a request, and a request wakes `waker` and no earlier one.
    pub(crate) fn listen(self: &Arc<Self>, waker: Waker) -> Result<(), ctrlc::Error> {
        if lock(&self.waker).replace(waker).is_some() {
            return Ok(());
        }
        let quit = self.clone();
        ctrlc::set_handler(move || {
            // A second signal does not wait for a module that is slow to stop.
            if quit.was_signalled.swap(true, Ordering::SeqCst) {
                std::process::exit(1);
            }
            quit.request();
        })
    }

    pub(crate) fn request(&self) {
        self.was_requested.store(true, Ordering::SeqCst);
        self.is_requested.store(true, Ordering::SeqCst);
        lock(&self.waker).iter().for_each(Waker::wake);
    }

    /// Whether there has ever been a request.
    pub(crate) fn was_requested(&self) -> bool {
        self.was_requested.load(Ordering::SeqCst)
    }

    /// Whether a signal, such as Ctrl-C or SIGTERM, has ever made a request.
    pub(crate) fn was_signalled(&self) -> bool {
        self.was_signalled.load(Ordering::SeqCst)
    }

    /// Whether there has been a request since the last call.
    pub(crate) fn take(&self) -> bool {
        self.is_requested.swap(false, Ordering::SeqCst)
    }
}
