//! Standard input, output and error, shared by every thread. Results go to standard output, and
//! all else to standard error. Printing never blocks, whatever becomes of the reader.

mod capture;
mod output;
mod queue;

use crate::{locking::lock, signals::Signals};
use anyhow::Context;
use madake_module::{Remote, Waker};
use madake_runtime::printable;
use output::Output;
use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Read};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

/// This many commands are answered however far behind the reader of their replies is.
const MAX_UNREAD_LINES: usize = 8;
/// A line of input is cut off after this many bytes, which makes it an invalid command.
const MAX_LINE_BYTES: u64 = 4 << 20;
/// A line with a mesh is then read in one call.
const INPUT_BUFFER_BYTES: usize = 256 << 10;

/// Takes jobs for the process's main thread. `None` tells that thread that the command has ended.
pub(crate) type MainThread = Sender<Option<Remote<(), ()>>>;

/// Who is waiting for lines of standard input.
#[derive(Default)]
struct InputListeners {
    /// An open question, which gets the next line.
    question: Option<Sender<String>>,
    /// Wakes the module that reads commands.
    commands: Option<Waker>,
    has_ended: bool,
}

pub(crate) struct Terminal {
    pub(crate) json: bool,
    pub(crate) signals: Arc<Signals>,
    pub(crate) main_thread: MainThread,
    output: Arc<Output>,
    listeners: Arc<Mutex<InputListeners>>,
    /// The lines of standard input. Reading starts only when a line is wanted, because a read would
    /// stop a shell's background job.
    input: OnceLock<Mutex<Receiver<String>>>,
}

impl Terminal {
    pub(crate) fn new(json: bool, main_thread: MainThread) -> io::Result<Arc<Self>> {
        let signals = Arc::<Signals>::default();
        Ok(Arc::new(Self {
            json,
            output: Arc::new(Output::open(json, signals.clone())?),
            signals,
            main_thread,
            listeners: Arc::default(),
            input: OnceLock::new(),
        }))
    }

    /// Writes a line of results.
    pub(crate) fn print(&self, line: impl Display) {
        self.output.stdout.push(format!("{line}\n").as_bytes());
    }

    /// Writes a result as JSON if `--json` was given, and otherwise as text.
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
            for line in lines {
                self.print(printable(&line.to_string()));
            }
        }
    }

    /// Gets the process ready to run modules: Ctrl-C becomes a request to leave, and what modules print
    /// by themselves no longer blocks, until [`finish`](Self::finish). Descriptors 1 and 2 may then
    /// lead to a thread of this process, so the process must not `exec` another program.
    pub(crate) fn prepare_for_modules(&self) -> anyhow::Result<()> {
        self.signals.start_handling()?;
        self.output.start_capturing().context("cannot redirect what modules print")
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

    /// Writes a line for the user to standard error.
    pub(crate) fn say(&self, line: impl Display) {
        self.output.stderr.push(format!("{}\n", printable(&line.to_string())).as_bytes());
    }

    pub(crate) fn warn(&self, line: impl Display) {
        self.say(format!("warning: {line}"));
    }

    /// Shows a link as a QR code, if a person is watching.
    pub(crate) fn show_qr_code(&self, link: &str) {
        if self.has_screen()
            && !self.json
            && let Some(drawing) = crate::qr_code::draw(link)
        {
            self.output.stderr.push(drawing.as_bytes());
        }
    }

    pub(crate) fn has_screen(&self) -> bool {
        io::stderr().is_terminal()
    }

    /// Writes a line of progress. On a screen the next line overwrites it, unless `is_last`.
    pub(crate) fn show_status(&self, line: impl Display, is_last: bool) {
        let end = if self.has_screen() && !is_last { '\r' } else { '\n' };
        self.output.stderr.push(format!("{}{end}", printable(&line.to_string())).as_bytes());
    }

    pub(crate) fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && self.has_screen()
    }

    /// Prompts, and blocks until the user has answered or input has ended. Ask one question at a time.
    pub(crate) fn ask(&self, prompt: &str) -> Option<String> {
        let (question, answer) = mpsc::channel();
        let mut listeners = lock(&self.listeners);
        listeners.question = (!listeners.has_ended).then_some(question);
        drop(listeners);
        self.output.stderr.push(prompt.as_bytes());
        self.input();
        answer.recv().ok()
    }

    /// The next line that answered no question. `waker` is woken whenever such a line comes.
    pub(crate) fn read_line(&self, waker: Waker) -> Option<String> {
        lock(&self.listeners).commands = Some(waker);
        lock(self.input()).try_recv().ok()
    }

    pub(crate) fn has_input_ended(&self) -> bool {
        lock(&self.listeners).has_ended
    }

    fn input(&self) -> &Mutex<Receiver<String>> {
        self.input.get_or_init(|| {
            let (sender, lines) = mpsc::sync_channel(MAX_UNREAD_LINES);
            let listeners = self.listeners.clone();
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

fn read_lines(listeners: &Mutex<InputListeners>, commands: &SyncSender<String>, output: &Output) {
    let mut stdin = io::BufReader::with_capacity(INPUT_BUFFER_BYTES, io::stdin().lock());
    while let Some(line) = next_line(&mut stdin) {
        let mut listeners = lock(listeners);
        let question = listeners.question.take();
        let waker = listeners.commands.clone();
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
    let ended = InputListeners { has_ended: true, ..InputListeners::default() };
    let last = std::mem::replace(&mut *lock(listeners), ended);
    if let Some(waker) = last.commands {
        waker.wake();
    }
}

#[cfg(test)]
mod tests {
    use super::next_line;

    #[test]
    fn a_line_is_cut_at_four_mebibytes_and_spares_the_next() {
        let text = format!("{0}\n{0}y\nquit\n", "x".repeat(4 << 20));
        let mut input = text.as_bytes();
        let lengths = std::iter::from_fn(|| next_line(&mut input)).map(|line| line.len());
        assert_eq!(Vec::from_iter(lengths), [4 << 20, 4 << 20, 4]);
    }
}
