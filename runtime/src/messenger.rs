//! Sends messages for the user to the frontend and, while the viewer has one open, to the window.

use crate::frontend::{Frontend, Notice, printable};
use crate::locking::lock;
use madake_module::{Level, Remote};
use madake_world::console::Word;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

/// Tells the user of a participant something, from any thread. Clones share the window.
#[derive(Clone)]
pub struct Messenger {
    pub(crate) frontend: Arc<dyn Frontend>,
    window: Arc<Mutex<Option<Remote<Word, ()>>>>,
}

impl Messenger {
    pub(crate) fn new(frontend: Arc<dyn Frontend>) -> Self {
        Self { frontend, window: Arc::default() }
    }

    /// Tells of something that has happened in the session.
    pub fn info(&self, text: impl Display) {
        let text = text.to_string();
        self.frontend.notify(Notice::Info(&text));
        self.show_in_window(Word::Note(Level::Info, printable(&text).into()));
    }

    /// Tells of something that has gone wrong.
    pub fn warn(&self, text: impl Display) {
        let text = text.to_string();
        self.frontend.notify(Notice::Warning(&text));
        self.show_in_window(Word::Note(Level::Warning, printable(&text).into()));
    }

    pub(crate) fn set_window(&self, window: Option<Remote<Word, ()>>) {
        *lock(&self.window) = window;
    }

    pub(crate) fn has_window(&self) -> bool {
        lock(&self.window).is_some()
    }

    /// Shows `word` in the window. With no window, or one that has closed, it is dropped.
    pub(crate) fn show_in_window(&self, word: Word) {
        if let Some(window) = &*lock(&self.window) {
            let _ = window.call(word);
        }
    }
}
