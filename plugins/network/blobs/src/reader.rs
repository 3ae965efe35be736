//! The side of a download that blocks, on the thread of whoever wants the bundle.

use crate::downloads::PieceSender;
use madake_module::{Remote, Result, Waker};
use madake_world::{blobs::Chunks, bundles::Digest};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

const STOPPED: &str = "the session has ended";

/// From a reader's thread, about the download with this number.
pub(crate) enum ReaderRequest {
    Begin(u64, Digest, PieceSender),
    Read(u64),
    Cancel(u64),
}

#[derive(Clone)]
pub(crate) struct DownloadClient {
    requests: mpsc::Sender<ReaderRequest>,
    waker: Waker,
    next_id: Arc<AtomicU64>,
}

impl DownloadClient {
    /// `waker` is woken for each note.
    pub(crate) fn new(requests: mpsc::Sender<ReaderRequest>, waker: Waker) -> Self {
        Self { requests, waker, next_id: Arc::default() }
    }

    fn send(&self, request: ReaderRequest) {
        // If the module has stopped, the reader finds its outlet closed.
        let _ = self.requests.send(request);
        self.waker.wake();
    }

    pub(crate) fn find(&self, digest: Digest) -> Result<Chunks> {
        let (id, (piece_sender, pieces)) =
            (self.next_id.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        self.send(ReaderRequest::Begin(id, digest, piece_sender));
        let reader = BlobReader { client: self.clone(), id, pieces: Mutex::new(pieces) };
        reader.next()?;
        Ok(Remote::new(move |()| {
            let piece = reader.next()?;
            reader.client.send(ReaderRequest::Read(reader.id));
            Ok(piece.into())
        }))
    }
}

struct BlobReader {
    client: DownloadClient,
    id: u64,
    pieces: Mutex<mpsc::Receiver<Result<Vec<u8>>>>,
}

impl BlobReader {
    fn next(&self) -> Result<Vec<u8>> {
        self.pieces.lock().or(Err(STOPPED))?.recv().or(Err(STOPPED))?
    }
}

impl Drop for BlobReader {
    fn drop(&mut self) {
        self.client.send(ReaderRequest::Cancel(self.id));
    }
}
