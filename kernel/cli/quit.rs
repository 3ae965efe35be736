use crate::terminal::lock;
use madake_module::Waker;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

/// A request, from any thread, to leave the session.
#[derive(Default)]
pub(crate) struct Quit {
    is_requested: AtomicBool,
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
        let (quit, mut has_asked) = (self.clone(), false);
        ctrlc::set_handler(move || {
            // A second signal does not wait for a module that is slow to stop.
            if std::mem::replace(&mut has_asked, true) {
                std::process::exit(1);
            }
            quit.request();
        })
    }

    pub(crate) fn request(&self) {
        self.is_requested.store(true, Ordering::SeqCst);
        lock(&self.waker).iter().for_each(Waker::wake);
    }

    /// Whether there has been a request since the last call.
    pub(crate) fn take(&self) -> bool {
        self.is_requested.swap(false, Ordering::SeqCst)
    }
}
