//! The page's dialog for a line of text. It is a real text field, so a phone shows its keyboard.

use crate::dom::{element, set_text};
use gloo_events::EventListener;
use web_sys::{HtmlDialogElement, HtmlElement, HtmlInputElement};

pub(crate) struct Prompt<'a> {
    pub(crate) title: &'a str,
    pub(crate) help: &'a str,
    /// The name of the button that accepts the text.
    pub(crate) verb: &'a str,
    pub(crate) initial_text: &'a str,
}

impl Prompt<'_> {
    /// Shows the dialog. `accept` is dropped uncalled if the user cancels, or if a dialog is open already.
    pub(crate) fn show(self, accept: impl FnOnce(String) + 'static) {
        let dialog: HtmlDialogElement = element("prompt");
        let field: HtmlInputElement = element("prompt-text");
        if dialog.open() {
            return;
        }
        set_text("prompt-title", self.title);
        set_text("prompt-help", self.help);
        set_text("prompt-accept", self.verb);
        field.set_value(self.initial_text);
        dialog.set_return_value("");
        if dialog.show_modal().is_err() {
            return;
        }
        field.select();
        let on_close = move |_: &_| {
            // The canvas takes the keyboard's shortcuts again.
            let _ = element::<HtmlElement>("scene").focus();
            if element::<HtmlDialogElement>("prompt").return_value() == "accept" {
                accept(field.value());
            }
        };
        EventListener::once(&dialog, "close", on_close).forget();
    }
}
