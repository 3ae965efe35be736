//! The card that covers the scene while the page is loading, or when it cannot go on.

use crate::dom::{element, set_text};
use js_sys::Function;
use wasm_bindgen::JsValue;
use web_sys::{HtmlElement, HtmlProgressElement};

#[derive(Clone)]
pub(crate) struct StatusCard {
    /// The start script's function, which it needs before any of this code has come.
    show_failure: Function,
}

impl StatusCard {
    pub(crate) fn new(show_failure: Function) -> Self {
        Self { show_failure }
    }

    /// `fraction` is from 0 to 1.
    pub(crate) fn show_progress(&self, text: &str, fraction: f64) {
        set_text("status-text", text);
        element::<HtmlProgressElement>("progress").set_value(fraction);
    }

    pub(crate) fn hide(&self) {
        element::<HtmlElement>("status").set_hidden(true);
    }

    /// Says why the page has stopped, and offers to reload it or to open the native program.
    pub(crate) fn show_end(&self, why: &str) {
        // The function only sets the text of elements, which cannot fail.
        let _ = self.show_failure.call1(&JsValue::NULL, &sentence(why).into());
    }
}

/// Gives a message a capital letter and a full stop.
pub(crate) fn sentence(message: &str) -> String {
    let mut characters = message.trim_end_matches('.').chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain(['.']).collect()
}
