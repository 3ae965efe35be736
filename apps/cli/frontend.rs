//! Shows a participant's notices and questions in the terminal.

use crate::{locking::lock, terminal::Terminal};
use madake_module::{Remote, Waker};
use madake_runtime::{Frontend, Notice};
use madake_world::console::{Answer, Question};
use serde_json::json;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How often a download's progress is written to a log file. A screen overwrites its line instead.
const LOGGED_PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// How much a participant tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verbosity {
    /// Only what goes wrong, for one of many participants in a process.
    Warnings,
    /// Also what happens in the session.
    Normal,
    /// Also the control stream's events about modules, on standard output.
    ControlStream,
}

pub(crate) struct TerminalFrontend {
    terminal: Arc<Terminal>,
    verbosity: Verbosity,
    last_progress: Mutex<Option<Instant>>,
}

impl TerminalFrontend {
    pub(crate) fn new(terminal: &Arc<Terminal>, verbosity: Verbosity) -> Arc<Self> {
        Arc::new(Self { terminal: terminal.clone(), verbosity, last_progress: Mutex::default() })
    }

    fn show_progress(&self, text: &str, is_complete: bool) {
        let mut last = lock(&self.last_progress);
        let is_due = last.is_none_or(|last| last.elapsed() >= LOGGED_PROGRESS_INTERVAL);
        if is_complete || is_due || self.terminal.has_screen() {
            *last = Some(Instant::now());
            self.terminal.show_status(text, is_complete);
        }
    }
}

impl Frontend for TerminalFrontend {
    fn notify(&self, notice: Notice<'_>) {
        let terminal = &self.terminal;
        let is_scripted = self.verbosity == Verbosity::ControlStream;
        match notice {
            Notice::Info(text) if self.verbosity != Verbosity::Warnings => terminal.say(text),
            Notice::Warning(text) => terminal.warn(text),
            Notice::QuestionInWindow(headline) => {
                terminal.say(format!("{headline} Answer in the window."));
            }
            Notice::Download { text, is_complete } => self.show_progress(text, is_complete),
            Notice::Module { name, state, reason } if is_scripted => {
                let state = state.as_str();
                terminal.print(
                    json!({ "event": "module", "name": name, "state": state, "reason": reason }),
                );
            }
            Notice::Store { problem } if is_scripted => {
                terminal.print(
                    json!({ "event": "store", "kept": problem.is_none(), "reason": problem }),
                );
            }
            Notice::NotEnclosed { path, name, url } if is_scripted => {
                let path = path.to_string_lossy();
                terminal.print(
                    json!({ "event": "not-enclosed", "path": path, "name": name, "url": url }),
                );
            }
            _ => {}
        }
    }

    fn can_ask(&self) -> bool {
        self.terminal.can_ask()
    }

    fn ask(&self, question: &Question) -> Answer {
        // Bots are many participants with one terminal, which takes one question at a time.
        static ASKING: Mutex<()> = Mutex::new(());
        let _asking = lock(&ASKING);
        self.terminal.say("");
        self.terminal.say(&question.headline);
        if let Some(warning) = question.warning.as_ref().into_option() {
            self.terminal.say(format!("  !!! WARNING: {warning} !!!"));
        }
        for [caption, text] in &question.facts {
            self.terminal.say(format!("  {:10} {text}", format!("{caption}:")));
        }
        let prompt = match question.trust.as_ref().into_option() {
            Some(what) => format!("[t]rust this signer for {what}, load [o]nce, or [i]gnore? "),
            None => "Load [o]nce, or [i]gnore? ".into(),
        };
        loop {
            match self.terminal.ask(&prompt).map(|answer| answer.trim().to_lowercase()).as_deref() {
                Some("t" | "trust") if question.trust.is_some() => return Answer::Trust,
                Some("o" | "once") => return Answer::Once,
                Some("i" | "ignore") | None => return Answer::Ignore,
                _ => {}
            }
        }
    }

    fn print(&self, line: &str) {
        self.terminal.print(line);
    }

    fn read_line(&self, waker: Waker) -> Option<String> {
        self.terminal.read_line(waker)
    }

    fn has_input_ended(&self) -> bool {
        self.terminal.has_input_ended()
    }

    fn run_on_main_thread(&self, job: Remote<(), ()>) -> madake_module::Result<()> {
        self.terminal.main_thread.send(Some(job)).map_err(|_| "the program is ending".into())
    }
}
