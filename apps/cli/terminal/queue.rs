//! Output that waits in memory while a thread of its own writes it, so that printing never blocks.

use crate::locking::lock;
use std::io::{ErrorKind, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// A pipe takes a write of this size whole, and as soon as its reader has made room for it.
const PIPE_BUF: usize = 4096;
/// How often a wait asks again whether it should end.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Makes the line that stands in the output for the given number of dropped lines.
pub(super) type GapNotice = fn(u64) -> String;

/// How the reader of a queue is keeping up.
#[derive(Clone, Copy)]
pub(super) struct Backlog {
    /// The bytes that the reader has not taken yet.
    pub(super) bytes: usize,
    /// How long the reader has taken none of those bytes.
    pub(super) stalled_for: Duration,
    /// The longest stall after which the reader has read on.
    pub(super) longest_stall: Duration,
}

#[derive(Default)]
struct QueueState {
    /// What the writing thread has not picked up yet.
    pending: Vec<u8>,
    /// The bytes in `pending`, and those that the writing thread still holds.
    unwritten: usize,
    /// The lines that found no room, since the last one that did.
    dropped: u64,
    /// When the write that is under way began.
    writing_since: Option<Instant>,
    longest_stall: Duration,
    is_closed: bool,
}

pub(super) struct OutputQueue {
    state: Mutex<QueueState>,
    changed: Condvar,
    /// How many unwritten bytes the queue holds before it drops lines.
    capacity: usize,
    gap_notice: GapNotice,
}

impl OutputQueue {
    /// Starts the thread that writes to `sink`. `on_close` is called once, if `sink` fails. Whatever is printed after that is discarded.
    pub(super) fn start(
        sink: impl Write + Send + 'static,
        capacity: usize,
        gap_notice: GapNotice,
        on_close: impl FnOnce() + Send + 'static,
    ) -> Arc<Self> {
        let queue = Arc::new(Self {
            state: Mutex::default(),
            changed: Condvar::new(),
            capacity,
            gap_notice,
        });
        let writer = queue.clone();
        thread::spawn(move || {
            writer.write_until_failure(sink);
            *lock(&writer.state) = QueueState { is_closed: true, ..QueueState::default() };
            writer.changed.notify_all();
            on_close();
        });
        queue
    }

    /// Once the queue is full, lines are dropped until the reader has taken all that is in it.
    pub(super) fn push(&self, line: &[u8]) {
        let mut state = lock(&self.state);
        if state.is_closed {
            return;
        }
        if state.dropped > 0 || state.unwritten >= self.capacity {
            state.dropped += 1;
            return;
        }
        state.pending.extend_from_slice(line);
        state.unwritten += line.len();
        self.changed.notify_all();
    }

    /// Blocks while there is a backlog for which `keeps_waiting`. Returns the bytes still unwritten.
    pub(super) fn wait_while(&self, keeps_waiting: impl Fn(Backlog) -> bool) -> usize {
        let mut state = lock(&self.state);
        loop {
            let backlog = Backlog {
                bytes: state.unwritten,
                stalled_for: state.writing_since.map(|since| since.elapsed()).unwrap_or_default(),
                longest_stall: state.longest_stall,
            };
            if backlog.bytes == 0 || !keeps_waiting(backlog) {
                return backlog.bytes;
            }
            let woken = self.changed.wait_timeout(state, POLL_INTERVAL);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn write_until_failure(&self, mut sink: impl Write) {
        loop {
            let batch = std::mem::take(&mut self.await_pending().pending);
            let mut rest = batch.as_slice();
            while !rest.is_empty() {
                lock(&self.state).writing_since.get_or_insert_with(Instant::now);
                match sink.write(first_lines(rest)) {
                    Ok(0) => return,
                    Ok(length) => {
                        rest = &rest[length..];
                        self.note_written(length);
                    }
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    // The parent process may have made the descriptor non-blocking.
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {
                        thread::sleep(POLL_INTERVAL);
                    }
                    Err(_) => return,
                }
            }
        }
    }

    fn await_pending(&self) -> MutexGuard<'_, QueueState> {
        let woken = self.changed.wait_while(lock(&self.state), |state| state.pending.is_empty());
        woken.unwrap_or_else(PoisonError::into_inner)
    }

    fn note_written(&self, length: usize) {
        let mut state = lock(&self.state);
        let stall = state.writing_since.take().map(|since| since.elapsed()).unwrap_or_default();
        state.longest_stall = state.longest_stall.max(stall);
        state.unwritten -= length;
        if state.unwritten == 0 && state.dropped > 0 {
            let notice = (self.gap_notice)(std::mem::take(&mut state.dropped));
            state.pending = format!("{notice}\n").into_bytes();
            state.unwritten = state.pending.len();
        }
        self.changed.notify_all();
    }
}

/// The first whole lines of `bytes` that fit one atomic write, so that another writer to the same
/// pipe cannot tear a line.
fn first_lines(bytes: &[u8]) -> &[u8] {
    let Some(most) = bytes.get(..PIPE_BUF) else { return bytes };
    match most.iter().rposition(|byte| *byte == b'\n') {
        Some(end) => &most[..=end],
        None => most,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader};

    #[test]
    fn a_reader_that_comes_too_late_is_told_how_many_lines_it_has_missed() {
        const LINES: u64 = 100_000;
        let (reader, writer) = std::io::pipe().unwrap();
        let queue = OutputQueue::start(writer, 1000, |lines| format!("missed {lines}"), || ());
        for number in 0..LINES {
            queue.push(format!("{number}\n").as_bytes());
        }
        let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
        let mut next = 0;
        let mut gaps = 0;
        while next < LINES {
            let line = lines.next().unwrap();
            if let Some(missed) = line.strip_prefix("missed ") {
                next += missed.parse::<u64>().unwrap();
                gaps += 1;
            } else {
                assert_eq!(line, next.to_string());
                next += 1;
            }
        }
        assert!(next == LINES && gaps > 0);
        queue.push(b"more\n");
        assert_eq!(lines.next().unwrap(), "more");
    }
}
