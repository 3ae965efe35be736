//! Redirects what other code prints by itself into an output queue: a module's `eprintln!`, a panic's message, a
//! driver's or a child process's complaint. On a full pipe, each of those would block its thread.

use super::queue::OutputQueue;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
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
        let descriptor = match self {
            Self::Stdout => io::stdout().as_fd().try_clone_to_owned(),
            Self::Stderr => io::stderr().as_fd().try_clone_to_owned(),
        };
        descriptor.map(File::from)
    }

    fn redirect(self, to: impl AsFd) -> io::Result<()> {
        let outcome = match self {
            Self::Stdout => nix::unistd::dup2_stdout(to),
            Self::Stderr => nix::unistd::dup2_stderr(to),
        };
        outcome.map_err(Into::into)
    }
}

/// Whether both handles lead to one terminal, pipe or file.
pub(super) fn is_same_file(one: &File, other: &File) -> io::Result<bool> {
    let (one, other) = (one.metadata()?, other.metadata()?);
    Ok(one.dev() == other.dev() && one.ino() == other.ino())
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
        let kind = original.metadata()?.file_type();
        if !kind.is_fifo() && !kind.is_socket() {
            return Ok(None);
        }
        let (reader, writer) = io::pipe()?;
        let (running, ended) = mpsc::channel();
        std::thread::Builder::new().name("capture".into()).spawn(move || {
            forward_lines(BufReader::new(reader), &queue);
            drop(running);
        })?;
        stream.redirect(writer)?;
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
