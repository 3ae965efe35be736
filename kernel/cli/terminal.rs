//! Standard input, output and error, shared by every thread. Results go to standard output, and
//! all else to standard error. A window, if there is one, hears what matters too.
//! Printing never blocks, whatever becomes of the reader.

mod capture;
mod output;
mod queue;

use crate::quit::Quit;
use madake_module::{Level, Remote, Waker};
use madake_world::console::Word;
use output::Output;
use serde_json::json;
use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Read};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

/// So many commands are answered however far behind the reader of their replies is.
const MAX_UNREAD_LINES: usize = 8;
/// A longer line is cut here, and so is no command.
const MAX_LINE_BYTES: u64 = 1 << 20;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names and descriptions come from strangers. This keeps them from moving the cursor, forging a
/// line or reversing the text around them.
pub(crate) fn printable(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

#[derive(Default)]
struct Listeners {
    /// A question has first call on the next line.
    question: Option<Sender<String>>,
    commands: Option<Waker>,
    has_ended: bool,
}

pub(crate) struct Terminal {
    pub(crate) json: bool,
    pub(crate) quit: Arc<Quit>,
    /// Whether only warnings are worth telling.
    is_terse: bool,
    output: Arc<Output>,
    listeners: Arc<Mutex<Listeners>>,
    /// Reading starts only when it must, because it would stop a job in the background.
    input: OnceLock<Mutex<Receiver<String>>>,
    window: Mutex<Option<Remote<Word, ()>>>,
}

impl Terminal {
    pub(crate) fn new(json: bool) -> io::Result<Arc<Self>> {
        let quit = Arc::<Quit>::default();
        Ok(Arc::new(Self {
            json,
            output: Arc::new(Output::open(json, quit.clone())?),
            quit,
            is_terse: false,
            listeners: Arc::default(),
            input: OnceLock::new(),
            window: Mutex::default(),
        }))
    }

    /// For one of many sessions in this process. It tells only warnings, and Ctrl-C does not reach it.
    pub(crate) fn aside(&self) -> Arc<Self> {
        let (json, listeners, input, window) = Default::default();
        let (quit, output) = (Arc::new(Quit::aside()), self.output.clone());
        Arc::new(Self { json, quit, is_terse: true, output, listeners, input, window })
    }

    /// Writes a line of results.
    pub(crate) fn print(&self, line: impl Display) {
        self.output.stdout.push(format!("{line}\n").as_bytes());
    }

    /// Writes a result in the form that was asked for.
    pub(crate) fn report(&self, json: serde_json::Value, text: impl Display) {
        self.report_lines(json, [text]);
    }

    pub(crate) fn report_lines(
        &self,
        json: serde_json::Value,
        lines: impl IntoIterator<Item: Display>,
    ) {
        if self.json {
            self.print(json);
        } else {
            lines.into_iter().for_each(|line| self.print(printable(&line.to_string())));
        }
    }

    /// Keeps other code's own prints from blocking too, until [`finish`](Self::finish). Descriptors
    /// 1 and 2 may then lead to a thread of this process, so it must not `exec` another program.
    pub(crate) fn capture_other_prints(&self) -> io::Result<()> {
        self.output.start_capturing()
    }

    /// Says the `error` that ends the program, if any, and returns when all output is written or its
    /// reader is absent.
    pub(crate) fn finish(&self, error: Option<&anyhow::Error>) {
        self.output.stop_capturing();
        if let Some(error) = error {
            self.say(format!("error: {error:#}"));
        }
        self.output.drain();
    }

    pub(crate) fn say(&self, line: impl Display) {
        self.output.stderr.push(format!("{}\n", printable(&line.to_string())).as_bytes());
    }

    /// Like `say`, of what happens in a session.
    pub(crate) fn note(&self, line: impl Display) {
        if !self.is_terse {
            self.say(&line);
        }
        self.show(Word::Note(Level::Info, printable(&line.to_string()).into()));
    }

    pub(crate) fn warn(&self, line: impl Display) {
        self.say(format!("warning: {line}"));
        self.show(Word::Note(Level::Warning, printable(&line.to_string()).into()));
    }

    pub(crate) fn set_window(&self, window: Option<Remote<Word, ()>>) {
        *lock(&self.window) = window;
    }

    pub(crate) fn has_window(&self) -> bool {
        lock(&self.window).is_some()
    }

    /// Does nothing without a window.
    pub(crate) fn show(&self, word: Word) {
        let _ = lock(&self.window).as_ref().map(|window| window.call(word));
    }

    /// The control stream's `module` event.
    pub(crate) fn module_event(&self, name: &str, state: &str, reason: &str) {
        self.print(json!({ "event": "module", "name": name, "state": state, "reason": reason }));
    }

    pub(crate) fn has_screen(&self) -> bool {
        io::stderr().is_terminal()
    }

    /// On a screen, the next line overwrites this one, unless it is the last of its kind.
    pub(crate) fn show_status(&self, line: impl Display, is_last: bool) {
        let end = if self.has_screen() && !is_last { '\r' } else { '\n' };
        self.output.stderr.push(format!("{}{end}", printable(&line.to_string())).as_bytes());
    }

    pub(crate) fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && self.has_screen()
    }

    /// Blocks until the user has answered, or input has ended. One question at a time.
    pub(crate) fn ask(&self, prompt: &str) -> Option<String> {
        let (question, answer) = mpsc::channel();
        let mut listeners = lock(&self.listeners);
        listeners.question = (!listeners.has_ended).then_some(question);
        drop(listeners);
        self.output.stderr.push(prompt.as_bytes());
        self.input();
        answer.recv().ok()
    }

    /// The next line that answered no question. `waker` is woken whenever one comes.
    pub(crate) fn read_line(&self, waker: Waker) -> Option<String> {
        lock(&self.listeners).commands = Some(waker);
        lock(self.input()).try_recv().ok()
    }

    pub(crate) fn has_input_ended(&self) -> bool {
        lock(&self.listeners).has_ended
    }

    fn input(&self) -> &Mutex<Receiver<String>> {
        self.input.get_or_init(|| {
            let ((sender, lines), listeners) =
                (mpsc::sync_channel(MAX_UNREAD_LINES), self.listeners.clone());
            let output = self.output.clone();
            thread::spawn(move || read_lines(&listeners, &sender, &output));
            Mutex::new(lines)
        })
    }
}

fn next_line(input: &mut impl BufRead) -> Option<String> {
    let mut bytes = Vec::new();
    let length = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).ok()?;
    if length as u64 == MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
        let _ = input.skip_until(b'\n');
    }
    (length > 0).then(|| String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

fn read_lines(listeners: &Mutex<Listeners>, commands: &SyncSender<String>, output: &Output) {
    let mut stdin = io::stdin().lock();
    while let Some(line) = next_line(&mut stdin) {
        let mut listeners = lock(listeners);
        let (question, waker) = (listeners.question.take(), listeners.commands.clone());
        drop(listeners);
        match (question, waker) {
            (Some(question), _) => _ = question.send(line),
            (None, Some(waker)) => {
                output.await_slow_reader();
                if commands.send(line).is_ok() {
                    waker.wake();
                }
            }
            // What is typed ahead must not answer a question that has not been seen.
            (None, None) => {}
        }
    }
    let ended = Listeners { has_ended: true, ..Listeners::default() };
    let last = std::mem::replace(&mut *lock(listeners), ended);
    last.commands.inspect(Waker::wake);
}

#[cfg(test)]
mod tests {
    use super::{next_line, printable};

    #[test]
    fn a_strangers_text_stays_text() {
        assert_eq!(printable("Zoë\u{1b}[2J\n\u{202e}顎"), r"Zoë\u{1b}[2J\n\u{202e}顎");
    }

    #[test]
    fn a_line_is_cut_at_a_mebibyte_and_spares_the_next() {
        let text = format!("{0}\n{0}y\nquit\n", "x".repeat(1 << 20));
        let mut input = text.as_bytes();
        let lengths = std::iter::from_fn(|| next_line(&mut input)).map(|line| line.len());
        assert_eq!(Vec::from_iter(lengths), [1 << 20, 1 << 20, 4]);
    }
}
