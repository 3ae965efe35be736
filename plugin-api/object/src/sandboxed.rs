//! Wraps an [`Object`] or a [`Library`] as a WebAssembly guest of the sandbox.

use crate::{Library, Object, Time, dispatch::EventDispatcher, library::encode_answer, records};
use madake_module::sandboxed::{Input, answer_to, output, report_panics};

/// The state of a WebAssembly guest that runs objects of type `T`: its copies, and reusable
/// buffers.
pub struct ObjectGuest<T> {
    copies: Vec<EventDispatcher<T>>,
    events: Vec<u8>,
    effects: Vec<u8>,
}

impl<T> Default for ObjectGuest<T> {
    fn default() -> Self {
        report_panics();
        Self { copies: Vec::new(), events: Vec::new(), effects: Vec::new() }
    }
}

impl<T: Object> ObjectGuest<T> {
    /// Delivers the event records in `input` to the copy numbered `slot`, and outputs its effects.
    pub fn handle(&mut self, slot: usize, now: Time, input: Input) {
        input.read_into(&mut self.events);
        self.copies.resize_with(self.copies.len().max(slot + 1), EventDispatcher::default);
        self.effects.clear();
        let copy = &mut self.copies[slot];
        let effects = &mut self.effects;
        records::visit(&self.events, |event| copy.handle(now, event, effects, &answer_to));
        output(&self.effects);
    }
}

/// Passes the request in `input` to the library `T`, and outputs its answer.
pub fn call<T: Library>(input: Input) {
    report_panics();
    let mut request = Vec::new();
    input.read_into(&mut request);
    output(&encode_answer(T::call(&request)));
}

/// Makes this crate, a `cdylib`, the module of the given [`Object`].
#[macro_export]
macro_rules! export_object {
    ($object:ty) => {
        #[unsafe(no_mangle)]
        extern "C" fn madake_handle(slot: usize, now: $crate::Time, input: $crate::expansion::Input) {
            type Guest = ::std::cell::RefCell<$crate::expansion::ObjectGuest<$object>>;
            ::std::thread_local!(static GUEST: Guest = Guest::default());
            GUEST.with_borrow_mut(|guest| guest.handle(slot, now, input));
        }
    };
}

/// Makes this crate, a `cdylib`, the module of the given [`Library`].
#[macro_export]
macro_rules! export_library {
    ($library:ty) => {
        #[unsafe(no_mangle)]
        extern "C" fn madake_handle(_: usize, _: $crate::Time, input: $crate::expansion::Input) {
            $crate::expansion::call::<$library>(input);
        }
    };
}
