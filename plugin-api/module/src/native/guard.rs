//! Panic containment. A panic that reached a library's boundary would abort the process, so each
//! panic is caught inside the library where it happens.

use crate::{Error, Result};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Once;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `work`, and turns a panic into an error that gives the panic's message and source location.
#[inline]
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R> {
    CATCHING.with(|catching| {
        let was_catching = catching.replace(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        catching.set(was_catching);
        outcome.map_err(describe)
    })
}

#[cold]
fn describe(payload: Box<dyn Any + Send>) -> Error {
    let literal = payload.downcast_ref::<&str>().copied();
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let message = literal.or(formatted).unwrap_or("no message");
    let location = LOCATION.try_with(Cell::take).ok().flatten().unwrap_or_default();
    Error::new(format!("panicked{location}: {message}"))
}

/// Installs a panic hook in this library that records the location of the panics that
/// [`catch_panic`] reports, instead of printing them. Other panics are printed as usual.
pub(crate) fn quiet_caught_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let standard = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if CATCHING.get() {
                let location = info.location().map(|at| format!(" at {}:{}", at.file(), at.line()));
                let _ = LOCATION.try_with(|slot| slot.set(location));
            } else {
                standard(info);
            }
        }));
    });
}

/// A value that other libraries call, guarded against panics and re-entrant calls. After one panic
/// the value is never called again.
pub struct Guarded<T> {
    value: RefCell<Option<T>>,
    stopped: Cell<bool>,
    on_panic: Box<dyn Fn(&Error)>,
}

impl<T> Guarded<T> {
    /// Creates a guard with no value yet. Calls fail as "stopped" until [`fill`](Self::fill).
    pub(crate) fn empty(on_panic: impl Fn(&Error) + 'static) -> Rc<Self> {
        Rc::new(Self {
            value: RefCell::new(None),
            stopped: Cell::new(false),
            on_panic: Box::new(on_panic),
        })
    }

    pub(crate) fn fill(&self, value: T) {
        self.value.replace(Some(value));
    }

    /// Runs `call` on the value. Fails if the value has stopped, is already in a call, or panics.
    #[inline]
    pub fn enter<R>(&self, call: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let mut slot = self.value.try_borrow_mut().map_err(|_| {
            Error::new("a module was called from inside its own call; wake a callback instead")
        })?;
        let value = slot.as_mut().filter(|_| !self.stopped.get()).ok_or_else(Error::stopped)?;
        catch_panic(|| call(value)).unwrap_or_else(|panic| {
            self.stopped.set(true);
            (self.on_panic)(&panic);
            Err(Error::stopped())
        })
    }

    /// Drops the value at once, however many handles to the guard remain.
    pub(crate) fn stop(&self) {
        self.stopped.set(true);
        let value = self.value.try_borrow_mut().ok().and_then(|mut slot| slot.take());
        if let Err(panic) = catch_panic(|| drop(value)) {
            (self.on_panic)(&panic);
        }
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        self.stop();
    }
}
