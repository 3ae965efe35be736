//! Ending a participant's wait from another thread, as Ctrl-C and the window's close button do.

use crate::locking::lock;
use madake_module::Waker;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

/// The error of a wait that an [`Interrupt`] has ended.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A way for any thread to ask a participant to leave. Each request ends one wait, the present one or
/// the next, with [`Interrupted`]. Clones share their requests.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<Requests>);

#[derive(Default)]
struct Requests {
    /// Whether there is a request that has not ended a wait yet.
    is_pending: AtomicBool,
    was_ever_made: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl Interrupt {
    /// Asks the participant to leave.
    pub fn request(&self) {
        self.0.was_ever_made.store(true, Ordering::SeqCst);
        self.0.is_pending.store(true, Ordering::SeqCst);
        if let Some(waker) = &*lock(&self.0.waker) {
            waker.wake();
        }
    }

    /// Whether there has ever been a request.
    pub fn was_requested(&self) -> bool {
        self.0.was_ever_made.load(Ordering::SeqCst)
    }

    /// Has later requests wake `waker`, in place of any earlier one.
    pub fn set_waker(&self, waker: Waker) {
        *lock(&self.0.waker) = Some(waker);
    }

    /// Whether there has been a request since the last call.
    pub(crate) fn take(&self) -> bool {
        self.0.is_pending.swap(false, Ordering::SeqCst)
    }
}
