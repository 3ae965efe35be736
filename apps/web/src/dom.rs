//! Access to the page's elements.

use gloo_events::EventListener;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{Document, Event, EventTarget, HtmlElement, Window};

pub(crate) fn window() -> Window {
    web_sys::window().expect("the participant runs in a page")
}

pub(crate) fn document() -> Document {
    window().document().expect("a page has a document")
}

/// One of the elements of `index.html`, by its id.
pub(crate) fn element<T: JsCast>(id: &str) -> T {
    document().get_element_by_id(id).expect("index.html has it").unchecked_into()
}

/// Sets an element's text, which is never read as markup.
pub(crate) fn set_text(id: &str, text: &str) {
    element::<HtmlElement>(id).set_text_content(Some(text));
}

/// Calls `handle` for each such event, for as long as the page lives. It may prevent the default action.
pub(crate) fn listen(
    target: &EventTarget,
    kind: &'static str,
    handle: impl FnMut(&Event) + 'static,
) {
    let options = gloo_events::EventListenerOptions::enable_prevent_default();
    EventListener::new_with_options(target, kind, options, handle).forget();
}

/// Sets what `start.js` will join again with: the `link` or the `name`.
pub(crate) fn set_for_rejoining(field: &str, value: &str) {
    // That fails only for a field with a character that no attribute may have.
    let _ = element::<HtmlElement>("page").set_attribute(&format!("data-{field}"), value);
}

/// Changes the address that the browser shows and would reload, without loading anything.
pub(crate) fn set_address(url: &str) {
    // That fails only for another origin's address.
    let _ = window()
        .history()
        .and_then(|history| history.replace_state_with_url(&JsValue::NULL, "", Some(url)));
}

/// Loads the page anew, from a participant who is still there.
pub(crate) fn rejoin() {
    element::<HtmlElement>("reload").click();
}
