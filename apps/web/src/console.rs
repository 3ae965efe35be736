//! The `console` service, and the way of messages to the user.

use crate::{control_stream::ControlStream, status::StatusCard};
use madake_kernel::Report;
use madake_module::abi::{ROption, RStr, RString};
use madake_module::{Host, Level, NodeId, Remote, Result, Waker};
use madake_world::console::{ConsoleProvider, Word};
use std::{cell::RefCell, rc::Rc};
use wasm_bindgen_futures::spawn_local;

enum WindowState {
    /// The viewer has not said yet whether it can draw. These messages wait for it.
    Opening(Vec<Word>),
    Open(Remote<Word, ()>),
    /// The viewer cannot draw. Its next warning says why.
    Failing,
    Failed,
}

/// Shows messages in the viewer, or else on the status card.
pub(crate) struct Messenger {
    window: RefCell<WindowState>,
    status: StatusCard,
}

impl Messenger {
    pub(crate) fn new(status: StatusCard) -> Self {
        Self { window: RefCell::new(WindowState::Opening(Vec::new())), status }
    }

    pub(crate) fn handle_report(&self, module: &str, report: Report<'_>) {
        match report {
            Report::Log(level, text) => {
                web_sys::console::log_1(&text.into());
                self.show(Word::Note(level, text.into()));
            }
            Report::Failed(why) => self
                .show_end(&format!("the session has ended, because {module} has stopped: {why}")),
            Report::Loaded | Report::Unloaded | Report::DependencyFailed(_) => {}
        }
    }

    pub(crate) fn show(&self, word: Word) {
        let window = &mut *self.window.borrow_mut();
        match (&mut *window, word) {
            (WindowState::Opening(waiting), word) => waiting.push(word),
            // The call fails only once the viewer has stopped.
            (WindowState::Open(show), word) => _ = show.call(word),
            (WindowState::Failing, Word::Note(Level::Warning, why)) => {
                self.status.show_end(&why);
                *window = WindowState::Failed;
            }
            (WindowState::Failing | WindowState::Failed, _) => {}
        }
    }

    pub(crate) fn warn(&self, text: &str) {
        web_sys::console::log_1(&text.into());
        self.show(Word::Note(Level::Warning, text.into()));
    }

    pub(crate) fn show_end(&self, why: &str) {
        self.window.replace(WindowState::Failed);
        self.status.show_end(why);
    }

    fn set_window(&self, show: Option<Remote<Word, ()>>) {
        if let WindowState::Failed = *self.window.borrow() {
            return;
        }
        let Some(show) = show else {
            self.window.replace(WindowState::Failing);
            return;
        };
        self.status.hide();
        if let WindowState::Opening(waiting) = self.window.replace(WindowState::Open(show)) {
            for word in waiting {
                self.show(word);
            }
        }
    }
}

pub(crate) struct ConsoleService {
    pub(crate) host: Host<Self>,
    pub(crate) messenger: Rc<Messenger>,
    pub(crate) stream: Rc<ControlStream>,
    /// Is woken to leave the session.
    pub(crate) quit: Waker,
}

impl ConsoleProvider for ConsoleService {
    fn print(&mut self, line: RStr<'_>) -> Result<()> {
        self.stream.print(&line);
        Ok(())
    }

    fn read_line(&mut self, reader: NodeId) -> Result<ROption<RString>> {
        Ok(self.stream.read_line(self.host.waker(reader)).map(RString::from).into())
    }

    fn has_input_ended(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// A page has one thread, so `job` must hand itself to the browser's event loop, and return.
    fn run_on_main_thread(&mut self, job: Remote<(), ()>) -> Result<()> {
        let messenger = self.messenger.clone();
        spawn_local(async move {
            if let Err(why) = job.call(()) {
                messenger.show_end(&why.to_string());
            }
        });
        Ok(())
    }

    fn attend(&mut self, window: ROption<Remote<Word, ()>>) -> Result<()> {
        self.messenger.set_window(window.into());
        Ok(())
    }

    fn quit(&mut self) -> Result<()> {
        self.quit.wake();
        Ok(())
    }
}
