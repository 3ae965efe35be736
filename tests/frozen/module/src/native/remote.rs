//! Values that cross threads as well as libraries.

use crate::{Error, Result, catch_panic, erased::Erased};
use abi_stable::{StableAbi, std_types::RResult};
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};

/// A function that any thread of any module may call. A panic in it becomes an error.
#[repr(C)]
#[derive(StableAbi)]
pub struct Remote<A, R> {
    function: Erased,
    call: unsafe extern "C" fn(&Erased, A) -> RResult<R, Error>,
}

// SAFETY: it holds only an `Arc` of a function that is `Send + Sync`, and no `A` or `R`.
unsafe impl<A, R> Send for Remote<A, R> {}
// SAFETY: as above.
unsafe impl<A, R> Sync for Remote<A, R> {}

impl<A, R> Remote<A, R> {
    /// Wraps `function`, which is dropped with the last clone.
    pub fn new<F: Fn(A) -> Result<R> + Send + Sync + 'static>(function: F) -> Self {
        unsafe extern "C" fn call<A, R, F: Fn(A) -> Result<R>>(
            function: &Erased,
            argument: A,
        ) -> RResult<R, Error> {
            // SAFETY: `new` erased exactly this type.
            let function = unsafe { function.get::<Arc<F>>() };
            catch_panic(|| function(argument)).flatten().into()
        }
        Self { function: Erased::new(Arc::new(function)), call: call::<A, R, F> }
    }

    /// Calls the function on this thread.
    pub fn call(&self, argument: A) -> Result<R> {
        // SAFETY: `new` paired the two fields.
        unsafe { (self.call)(&self.function, argument) }.into_result()
    }
}

impl<A, R> Clone for Remote<A, R> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), call: self.call }
    }
}

/// Wakes a callback from any thread.
#[repr(transparent)]
#[derive(Clone, StableAbi)]
pub struct Waker(Remote<(), ()>);

impl Waker {
    /// A waker that calls `wake`.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Remote::new(move |()| {
            wake();
            Ok(())
        }))
    }

    /// Does nothing if the callback has gone.
    pub fn wake(&self) {
        let _ = self.0.call(());
    }
}

/// The two ends of a slow request: hand the [`Reply`] to the service and keep the [`Ticket`].
/// `waker` is woken when the ticket can be redeemed.
pub fn ticket<T: Send + 'static>(waker: Waker) -> (Reply<T>, Ticket<T>) {
    let (sender, receiver) = mpsc::channel();
    let answer = Remote::new(move |answer: RResult<T, Error>| {
        // The requester may have lost interest; then the answer is dropped.
        let _ = sender.send(answer.into_result());
        Ok(())
    });
    (Reply { answer, wake: WakeOnDrop(waker) }, Ticket(receiver))
}

/// Answers one slow request, from any thread. Dropping it answers that the module has stopped.
#[repr(C)]
#[derive(StableAbi)]
pub struct Reply<T> {
    answer: Remote<RResult<T, Error>, ()>,
    /// Dropped after `answer`, so that the requester wakes to an answer or a closed channel.
    wake: WakeOnDrop,
}

impl<T> Reply<T> {
    /// Gives the answer and wakes the requester.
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

/// The claim to the answer of a slow request.
pub struct Ticket<T>(mpsc::Receiver<Result<T>>);

impl<T> Ticket<T> {
    /// The answer, if it has come. It is given once.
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
