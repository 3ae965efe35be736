//! Thread-safe handles that also cross library boundaries: functions, wakers, and one-shot channels
//! for asynchronous replies.

use crate::{Error, Result, catch_panic, erased::Erased};
use abi_stable::{StableAbi, std_types::RResult};
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};

/// An ABI-stable function from `A` to `R` that any thread of any module may call. A panic in the
/// function becomes an error.
#[repr(C)]
#[derive(StableAbi)]
pub struct Remote<A, R> {
    function: Erased,
    call: unsafe extern "C" fn(&Erased, A) -> RResult<R, Error>,
}

// SAFETY: a `Remote` holds only an `Arc` of a function that is `Send + Sync`, and no `A` or `R`.
unsafe impl<A, R> Send for Remote<A, R> {}
// SAFETY: a shared `Remote` gives access only to its function, which is `Sync`.
unsafe impl<A, R> Sync for Remote<A, R> {}

impl<A, R> Remote<A, R> {
    /// Wraps `function`, which is dropped with the last clone.
    pub fn new<F: Fn(A) -> Result<R> + Send + Sync + 'static>(function: F) -> Self {
        unsafe extern "C" fn call<A, R, F: Fn(A) -> Result<R>>(
            function: &Erased,
            argument: A,
        ) -> RResult<R, Error> {
            // SAFETY: `new` erased exactly an `Arc<F>` to make `function`.
            let function = unsafe { function.get::<Arc<F>>() };
            catch_panic(|| function(argument)).flatten().into()
        }
        Self { function: Erased::new(Arc::new(function)), call: call::<A, R, F> }
    }

    /// Calls the function on the calling thread, and waits for its result.
    pub fn call(&self, argument: A) -> Result<R> {
        // SAFETY: `new` created `call` for the type that it erased into `function`.
        unsafe { (self.call)(&self.function, argument) }.into_result()
    }
}

impl<A, R> Clone for Remote<A, R> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), call: self.call }
    }
}

/// A handle that wakes a callback from any thread.
#[repr(transparent)]
#[derive(Clone, StableAbi)]
pub struct Waker(Remote<(), ()>);

impl Waker {
    /// Creates a waker that calls `wake`.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Remote::new(move |()| {
            wake();
            Ok(())
        }))
    }

    /// Wakes the callback. Does nothing if the callback has been pruned.
    pub fn wake(&self) {
        let _ = self.0.call(());
    }
}

/// Creates a one-shot channel for an asynchronous request: pass the [`Reply`] to the service, and
/// keep the [`Ticket`]. `waker` is woken when the ticket can be redeemed.
pub fn ticket<T: Send + 'static>(waker: Waker) -> (Reply<T>, Ticket<T>) {
    let (sender, receiver) = mpsc::channel();
    let answer = Remote::new(move |answer: RResult<T, Error>| {
        // If the requester has dropped its ticket, the answer is discarded.
        let _ = sender.send(answer.into_result());
        Ok(())
    });
    (Reply { answer, wake: WakeOnDrop(waker) }, Ticket(receiver))
}

/// The sending end of an asynchronous request, usable from any thread. Dropping it unsent answers
/// with an error that [`is_stopped`](Error::is_stopped).
#[repr(C)]
#[derive(StableAbi)]
pub struct Reply<T> {
    answer: Remote<RResult<T, Error>, ()>,
    /// Wakes the requester on drop. This field is dropped after `answer`, so that the requester
    /// wakes to an answer or a closed channel.
    wake: WakeOnDrop,
}

impl<T> Reply<T> {
    /// Sends the answer and wakes the requester.
    pub fn send(self, answer: Result<T>) {
        let _ = self.answer.call(answer.into());
    }
}

#[repr(transparent)]
#[derive(StableAbi)]
struct WakeOnDrop(Waker);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake();
    }
}

/// The receiving end of an asynchronous request.
pub struct Ticket<T>(mpsc::Receiver<Result<T>>);

impl<T> Ticket<T> {
    /// Takes the answer without blocking, or returns `None` if it has not arrived. The answer is
    /// returned only once.
    pub fn redeem(&self) -> Option<Result<T>> {
        match self.0.try_recv() {
            Ok(answer) => Some(answer),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(Error::stopped())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_reply_wakes_the_requester_with_an_error() {
        let (woken, wakes) = mpsc::channel();
        let (reply, ticket) = ticket::<u8>(Waker::new(move || woken.send(()).unwrap()));
        assert_eq!(ticket.redeem(), None);
        std::thread::spawn(move || drop(reply));
        wakes.recv().unwrap();
        assert!(ticket.redeem().unwrap().unwrap_err().is_stopped());
    }

    #[test]
    fn a_panic_in_a_remote_function_is_an_error() {
        let function = Remote::<u8, u8>::new(|number| panic!("cannot take {number}"));
        assert_eq!(function.call(7).unwrap_err().to_string(), "panicked: cannot take 7");
    }
}
