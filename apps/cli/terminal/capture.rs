//! Redirects what other code prints by itself into an output queue: a module's `eprintln!`, a panic's message, a
//! driver's or a child process's complaint. On a full pipe, each of those would block its thread.

use super::queue::OutputQueue;
use crate::platform::streams;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// A printed line that is longer than this is queued in pieces.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// How long to wait for the last captured output. A child process that lives on holds the pipe open,
/// so the end of the pipe may never come.
const END_OF_PIPE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// A handle to where the stream leads at present. It shares no lock with `println!`.
    pub(super) fn duplicate(self) -> io::Result<File> {
        match self {
            Self::Stdout => streams::duplicate(io::stdout()),
            Self::Stderr => streams::duplicate(io::stderr()),
        }
    }

    fn redirect(self, to: &File) -> io::Result<()> {
        match self {
            Self::Stdout => streams::redirect_stdout(to),
            Self::Stderr => streams::redirect_stderr(to),
        }
    }
}

/// A stream that leads into a queue until this is dropped.
pub(super) struct Capture {
    stream: Stream,
    original: File,
    /// Disconnects when all that was printed is in the queue.
    ended: mpsc::Receiver<()>,
}

impl Capture {
    /// Captures `stream` if it is a pipe or a socket, and otherwise returns `None`. A file does not fill up, and programs must be
    /// able to tell that they print to a terminal.
    pub(super) fn start(stream: Stream, queue: Arc<OutputQueue>) -> io::Result<Option<Self>> {
        let original = stream.duplicate()?;
        if !streams::is_pipe_or_socket(&original)? {
            return Ok(None);
        }
        let (reader, writer) = io::pipe()?;
        let (running, ended) = mpsc::channel();
        std::thread::Builder::new().name("capture".into()).spawn(move || {
            forward_lines(BufReader::new(reader), &queue);
            drop(running);
        })?;
        stream.redirect(&streams::duplicate(writer)?)?;
        Ok(Some(Self { stream, original, ended }))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        // An unfinished line would otherwise be written at exit, to a pipe that may be full.
        let _ = io::stdout().flush();
        if self.stream.redirect(&self.original).is_ok() {
            let _ = self.ended.recv_timeout(END_OF_PIPE_TIMEOUT);
        }
    }
}

fn forward_lines(mut pipe: impl BufRead, queue: &OutputQueue) {
    let mut line = Vec::new();
    while let Ok(1..) = pipe.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
        queue.push(&line);
        line.clear();
    }
}
