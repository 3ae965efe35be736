//! The one way to standard output and standard error, and how long their readers are waited for.

use super::capture::{Capture, Stream};
use super::queue::{Backlog, GapNotice, OutputQueue};
use crate::{locking::lock, platform::streams::is_same_file, signals::Signals};
use serde_json::json;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How many bytes a reader may leave unread before lines are dropped.
const STDOUT_CAPACITY: usize = 256 << 20;
const STDERR_CAPACITY: usize = 4 << 20;
/// With this many bytes unread, commands wait for the reader of their replies.
const BACKPRESSURE_THRESHOLD: usize = 1 << 20;
/// A reader that has taken nothing for this long holds up neither commands nor a signal.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// The least time for which `quit` waits for a reader that takes nothing.
const QUIT_TIMEOUT: Duration = Duration::from_secs(5);
/// At exit, a reader that has paused before is given longer to read on, but no longer than this.
const MAX_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Output {
    pub(super) stdout: Arc<OutputQueue>,
    /// The same queue as `stdout` where both lead to one place, so that lines stay in order there.
    pub(super) stderr: Arc<OutputQueue>,
    signals: Arc<Signals>,
    /// The redirections of descriptors 1 and 2. `None` until capturing starts.
    captures: Mutex<Option<Vec<Capture>>>,
}

fn gap_in_json(lines: u64) -> String {
    json!({ "event": "dropped", "lines": lines }).to_string()
}

fn gap_in_words(lines: u64) -> String {
    format!("warning: {lines} lines were dropped here, because nothing was reading them")
}

impl Output {
    /// If standard output is closed later, that requests the interrupt: the program that was driving
    /// this process has gone.
    pub(super) fn open(json: bool, signals: Arc<Signals>) -> io::Result<Self> {
        let stdout_file = Stream::Stdout.duplicate()?;
        let stderr_file = Stream::Stderr.duplicate()?;
        let is_shared = is_same_file(&stdout_file, &stderr_file)?;
        let gap_notice: GapNotice = if json { gap_in_json } else { gap_in_words };
        let on_close = signals.interrupt.clone();
        let stdout = OutputQueue::start(stdout_file, STDOUT_CAPACITY, gap_notice, move || {
            on_close.request()
        });
        let stderr = if is_shared {
            stdout.clone()
        } else {
            OutputQueue::start(stderr_file, STDERR_CAPACITY, gap_in_words, || ())
        };
        Ok(Self { stdout, stderr, signals, captures: Mutex::default() })
    }

    pub(super) fn start_capturing(&self) -> io::Result<()> {
        let mut captures = lock(&self.captures);
        if captures.is_none() {
            let stdout = Capture::start(Stream::Stdout, self.stdout.clone())?;
            let stderr = Capture::start(Stream::Stderr, self.stderr.clone())?;
            *captures = Some(stdout.into_iter().chain(stderr).collect());
        }
        Ok(())
    }

    pub(super) fn stop_capturing(&self) {
        lock(&self.captures).take();
    }

    /// Blocks while the reader of standard output is far behind, and still reading.
    pub(super) fn await_slow_reader(&self) {
        self.stdout.wait_while(|backlog| {
            backlog.bytes > BACKPRESSURE_THRESHOLD && backlog.stalled_for < STALL_TIMEOUT
        });
    }

    /// Blocks until all is written, or its reader counts as absent. Results are waited for without
    /// end, as for a pager, unless the process has been told to end.
    pub(super) fn drain(&self) {
        let began = Instant::now();
        let is_reading = |backlog: Backlog, timeout: Duration| {
            let usual_pause = (backlog.longest_stall * 3).min(MAX_PAUSE);
            let timeout =
                if self.signals.was_signalled() { STALL_TIMEOUT } else { timeout.max(usual_pause) };
            backlog.stalled_for.min(began.elapsed()) < timeout
        };
        let unwritten = self.stdout.wait_while(|backlog| {
            !self.signals.interrupt.was_requested() || is_reading(backlog, QUIT_TIMEOUT)
        });
        if Arc::ptr_eq(&self.stdout, &self.stderr) {
            return;
        }
        if unwritten > 0 {
            let warning = format!(
                "warning: the last {unwritten} bytes of standard output are lost, because nothing was reading them\n"
            );
            self.stderr.push(warning.as_bytes());
        }
        self.stderr.wait_while(|backlog| is_reading(backlog, STALL_TIMEOUT));
    }
}
