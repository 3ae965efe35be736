//! Connects `window.madake` to the `control` module, in place of standard input and output.

use js_sys::{Array, Function, JSON, Promise, Reflect};
use madake_module::Waker;
use std::{cell::RefCell, collections::VecDeque};
use wasm_bindgen::JsValue;

const ENDED: &str = "the participant has left the session";

pub(crate) struct ControlStream {
    events: Array,
    state: RefCell<StreamState>,
}

#[derive(Default)]
struct StreamState {
    unread: VecDeque<String>,
    reader: Option<Waker>,
    /// The functions that resolve and reject each unanswered command's promise. Replies come in order.
    promises: VecDeque<(Function, Function)>,
    has_ended: bool,
}

impl ControlStream {
    pub(crate) fn new(events: Array) -> Self {
        Self { events, state: RefCell::default() }
    }

    pub(crate) fn submit(&self, command: String) -> Promise {
        let state = &mut *self.state.borrow_mut();
        if state.has_ended {
            return Promise::reject(&js_sys::Error::new(ENDED));
        }
        state.unread.push_back(command);
        if let Some(reader) = &state.reader {
            reader.wake();
        }
        Promise::new(&mut |resolve, reject| state.promises.push_back((resolve, reject)))
    }

    /// The next command, if there is one. `reader` is woken when another comes.
    pub(crate) fn read_line(&self, reader: Waker) -> Option<String> {
        let mut state = self.state.borrow_mut();
        state.reader = Some(reader);
        state.unread.pop_front()
    }

    /// Takes a reply or an event, in JSON.
    pub(crate) fn print(&self, line: &str) {
        let Ok(value) = JSON::parse(line) else { return };
        if Reflect::has(&value, &"reply".into()) != Ok(true) {
            self.events.push(&value);
        } else if let Some((resolve, _)) = self.state.borrow_mut().promises.pop_front() {
            // Settling a promise cannot fail.
            let _ = resolve.call1(&JsValue::NULL, &value);
        }
    }

    /// Fails the commands that have not been answered, and all later ones.
    pub(crate) fn end(&self) {
        let mut state = self.state.borrow_mut();
        state.has_ended = true;
        for (_, reject) in state.promises.drain(..) {
            let _ = reject.call1(&JsValue::NULL, &js_sys::Error::new(ENDED));
        }
    }
}
