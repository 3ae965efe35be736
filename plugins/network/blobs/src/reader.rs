//! The side of a download that blocks, on the thread of whoever wants the bundle.

use crate::downloads::Outlet;
use madake_module::{Remote, Result, Waker};
use madake_world::{blobs::Chunks, bundles::Digest};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

const STOPPED: &str = "the session has ended";

/// From a reader's thread, about the download with this number.
pub(crate) enum Note {
    Begin(u64, Digest, Outlet),
    Read(u64),
    Cancel(u64),
}

#[derive(Clone)]
pub(crate) struct Desk {
    notes: mpsc::Sender<Note>,
    waker: Waker,
    last_number: Arc<AtomicU64>,
}

impl Desk {
    /// `waker` is woken for each note.
    pub(crate) fn new(notes: mpsc::Sender<Note>, waker: Waker) -> Self {
        Self { notes, waker, last_number: Arc::default() }
    }

    fn note(&self, note: Note) {
        // If the module has stopped, the reader finds its outlet closed.
        let _ = self.notes.send(note);
        self.waker.wake();
    }

    pub(crate) fn find(&self, digest: Digest) -> Result<Chunks> {
        let (number, (outlet, pieces)) =
            (self.last_number.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        self.note(Note::Begin(number, digest, outlet));
        let reader = Reader { desk: self.clone(), number, pieces: Mutex::new(pieces) };
        reader.next()?;
        Ok(Remote::new(move |()| {
            let piece = reader.next()?;
            reader.desk.note(Note::Read(reader.number));
            Ok(piece.into())
        }))
    }
}

struct Reader {
    desk: Desk,
    number: u64,
    pieces: Mutex<mpsc::Receiver<Result<Vec<u8>>>>,
}

impl Reader {
    fn next(&self) -> Result<Vec<u8>> {
        self.pieces.lock().or(Err(STOPPED))?.recv().or(Err(STOPPED))?
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.desk.note(Note::Cancel(self.number));
    }
}
