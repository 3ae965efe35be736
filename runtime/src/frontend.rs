//! What the embedding program does for a participant: it shows notices, and answers questions.

use madake_module::{Remote, Waker};
use madake_world::console::{Answer, Question};
use std::{path::Path, sync::Arc};

/// The embedding program's side of a participant.
///
/// Any thread may call these methods, the kernel's too, so all but [`ask`](Self::ask) must return at
/// once. By default notices are dropped, and there is nobody to ask.
pub trait Frontend: Send + Sync {
    /// Tells the user something.
    fn notify(&self, _notice: Notice<'_>) {}

    /// Whether there is somebody to answer [`ask`](Self::ask). If not, and there is no window, untrusted
    /// bundles are ignored.
    fn can_ask(&self) -> bool {
        false
    }

    /// Asks whether to load a bundle that is intact but not trusted, and blocks until the user answers.
    /// It is called on a worker thread, for one question at a time.
    fn ask(&self, _question: &Question) -> Answer {
        Answer::Ignore
    }

    /// Takes a line of results from a module, such as the control stream's.
    fn print(&self, _line: &str) {}

    /// The next line of input for a module, if one has come. `waker` is to be woken when one does.
    fn read_line(&self, _waker: Waker) -> Option<String> {
        None
    }

    /// Whether no more lines of input will come, beyond those that are still to be read.
    fn has_input_ended(&self) -> bool {
        true
    }

    /// Has the process's main thread call `job`, which runs a window until it closes. Window systems
    /// need that thread, so a session with a window must run on another.
    fn run_on_main_thread(&self, _job: Remote<(), ()>) -> madake_module::Result<()> {
        Err("this program lends no thread to a window".into())
    }
}

/// A frontend that shows nothing, and answers no questions.
pub struct Silent;

impl Frontend for Silent {}

/// Passes on only warnings and the main thread, for a runtime that briefly serves another.
pub(crate) struct WarningsOnly(pub(crate) Arc<dyn Frontend>);

impl Frontend for WarningsOnly {
    fn notify(&self, notice: Notice<'_>) {
        if let Notice::Warning(_) = notice {
            self.0.notify(notice);
        }
    }

    fn run_on_main_thread(&self, job: Remote<(), ()>) -> madake_module::Result<()> {
        self.0.run_on_main_thread(job)
    }
}

/// Something for the user to know. Its text may come from strangers: show it through [`printable`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// Something has happened in the session, such as somebody joining.
    Info(&'a str),
    /// Something has gone wrong, and the session goes on.
    Warning(&'a str),
    /// A question with this headline is waiting in the session's window.
    QuestionInWindow(&'a str),
    /// A slow download has got further. This comes up to ten times a second.
    Download {
        /// From where, and how much has come.
        text: &'a str,
        /// Whether all of it has come.
        is_complete: bool,
    },
    /// A module has changed its state.
    Module {
        /// The module's `owner/name`, or its URL if it never came.
        name: &'a str,
        /// The new state.
        state: ModuleState,
        /// Why the module was refused or has failed; otherwise empty.
        reason: &'a str,
    },
    /// The session has stopped being kept on this machine, or is being kept again.
    Store {
        /// Why it is not being kept, if it is not.
        problem: Option<&'a str>,
    },
    /// A saved session lacks a module, because that had not loaded here.
    NotEnclosed {
        /// The saved session.
        path: &'a Path,
        /// The module's `owner/name`.
        name: &'a str,
        /// Where the module will be downloaded from when the session is opened.
        url: &'a str,
    },
}

/// What has become of a module that was wanted here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModuleState {
    /// The module is running.
    Loaded,
    /// The module has stopped, because nothing needs it.
    Unloaded,
    /// The module's bundle is damaged, untrusted or revoked, or does not fit this machine.
    Refused,
    /// The module's bundle could not be had, or the module has stopped with an error.
    Failed,
}

impl ModuleState {
    /// The state's name in the control stream.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Unloaded => "unloaded",
            Self::Refused => "refused",
            Self::Failed => "failed",
        }
    }
}

/// Escapes the characters with which a stranger's text could move a cursor, forge a line or reverse
/// the text around it.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if madake_kit::is_control(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn a_strangers_text_stays_text() {
        assert_eq!(printable("Zoë\u{1b}[2J\n\u{202e}顎"), r"Zoë\u{1b}[2J\n\u{202e}顎");
    }
}
