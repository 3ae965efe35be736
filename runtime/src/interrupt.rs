//! Ending a participant's wait from another thread, as Ctrl-C and the window's close button do.

use crate::locking::lock;
use madake_module::Waker;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

/// The error of a wait that an [`Interrupt`] has ended.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A way for any thread to ask participants to leave.
///
/// A request ends one wait, the present one or the next, of every participant that has this interrupt
/// or a clone of it. Closing a participant's window makes a request too, so participants that are to
/// leave separately need separate interrupts.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<Requests>);

#[derive(Default)]
struct Requests {
    made: AtomicU64,
    /// How many of the requests some listener has handled. A new listener gets only the later ones.
    handled: AtomicU64,
    wakers: Mutex<Vec<Weak<Waker>>>,
}

/// One participant's subscription to an [`Interrupt`], which ends when this is dropped.
pub struct InterruptListener {
    requests: Arc<Requests>,
    handled: u64,
    _waker: Arc<Waker>,
}

impl Interrupt {
    /// Asks the participants to leave.
    pub fn request(&self) {
        self.0.made.fetch_add(1, Ordering::SeqCst);
        for waker in lock(&self.0.wakers).iter().filter_map(Weak::upgrade) {
            waker.wake();
        }
    }

    /// Whether there has ever been a request.
    pub fn was_requested(&self) -> bool {
        self.0.made.load(Ordering::SeqCst) > 0
    }

    /// Whether there is a request that has not ended any wait yet.
    pub(crate) fn is_pending(&self) -> bool {
        self.0.made.load(Ordering::SeqCst) > self.0.handled.load(Ordering::SeqCst)
    }

    /// Has requests wake `waker`, for as long as the listener lives.
    pub fn listen(&self, waker: Waker) -> InterruptListener {
        let waker = Arc::new(waker);
        let mut wakers = lock(&self.0.wakers);
        wakers.retain(|waker| waker.strong_count() > 0);
        wakers.push(Arc::downgrade(&waker));
        let handled = self.0.handled.load(Ordering::SeqCst);
        InterruptListener { requests: self.0.clone(), handled, _waker: waker }
    }
}

impl InterruptListener {
    /// Whether there has been a request since the last call.
    pub fn take_request(&mut self) -> bool {
        let made = self.requests.made.load(Ordering::SeqCst);
        let is_new = made > self.handled;
        if is_new {
            self.handled = made;
            self.requests.handled.fetch_max(made, Ordering::SeqCst);
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;

    #[test]
    fn a_request_reaches_every_listener_once() {
        let interrupt = Interrupt::default();
        let (wake, woken) = mpsc::channel();
        let waker = Waker::new(move || wake.send(()).unwrap());
        let mut listeners = [interrupt.listen(waker.clone()), interrupt.listen(waker)];
        interrupt.request();
        assert_eq!(woken.try_iter().count(), 2);
        for listener in &mut listeners {
            assert!(listener.take_request());
            assert!(!listener.take_request());
        }
    }

    #[test]
    fn a_new_listener_gets_a_request_only_if_nobody_has_handled_it() {
        let interrupt = Interrupt::default();
        interrupt.request();
        assert!(interrupt.is_pending());
        assert!(interrupt.listen(Waker::new(|| ())).take_request());
        assert!(!interrupt.is_pending());
        assert!(!interrupt.listen(Waker::new(|| ())).take_request());
    }
}
