//! Lets async code wait for a service's reply.

use madake_module::{Reply, Result, Waker, ticket};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{self, Poll};

/// Creates a [`Reply`] to pass to a service, and the future of what it is sent.
pub fn reply_future<T: Send + 'static>() -> (Reply<T>, impl Future<Output = Result<T>>) {
    let waiting = Arc::new(Mutex::new(task::Waker::noop().clone()));
    let to_wake = waiting.clone();
    let wake = move || to_wake.lock().unwrap_or_else(PoisonError::into_inner).wake_by_ref();
    let (reply, ticket) = ticket(Waker::new(wake));
    let answer = std::future::poll_fn(move |context| {
        waiting.lock().unwrap_or_else(PoisonError::into_inner).clone_from(context.waker());
        ticket.redeem().map_or(Poll::Pending, Poll::Ready)
    });
    (reply, answer)
}
