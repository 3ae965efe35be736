//! The name under which the user appears. The browser remembers it for the link's server.

use crate::dom::{self, element, listen};
use crate::{console::Messenger, prompt::Prompt};
use madake_world::directory::Directory;
use std::rc::Rc;
use web_sys::HtmlElement;

const STORAGE_KEY: &str = "madake.name";

/// The name that the user has given, or else a made-up one: nobody has to type before they can join.
pub(crate) fn read() -> String {
    // The user may have turned storage off.
    let storage = dom::window().local_storage().ok().flatten();
    let given = element::<HtmlElement>("page").get_attribute("data-name");
    let name = given
        .filter(|name| !name.is_empty())
        .or_else(|| storage.as_ref()?.get_item(STORAGE_KEY).ok()?)
        .unwrap_or_else(|| format!("Guest {}", 100 + getrandom::u32().unwrap_or(0) % 900));
    if let Some(storage) = storage {
        let _ = storage.set_item(STORAGE_KEY, &name);
    }
    dom::set_for_rejoining("name", &name);
    name
}

/// Shows the name on a button that changes it. A name lasts for a run, so the page then joins again.
pub(crate) fn offer_change(name: String, directory: Directory, messenger: Rc<Messenger>) {
    let change = move |name: String| {
        if directory.has_unshared_work() == Ok(true) {
            messenger.warn("nobody has your last changes yet; change your name when they have");
        } else if !name.trim().is_empty() {
            dom::set_for_rejoining("name", name.trim());
            dom::rejoin();
        }
    };
    let button: HtmlElement = element("name");
    button.set_text_content(Some(&format!("✎ {name}")));
    button.set_hidden(false);
    listen(&button, "click", move |_| {
        let help = "Everyone will see it. You will join again under that name.";
        Prompt { title: "Your name", help, verb: "Change", initial_text: &name }
            .show(change.clone());
    });
}
