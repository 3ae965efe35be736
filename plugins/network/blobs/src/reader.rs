//! The consuming side of a download: either on the thread that wants the bundle, which blocks, or on
//! the kernel's thread, into memory.

use crate::downloads::PieceSender;
use madake_module::{Remote, Result, Waker};
use madake_world::{blobs::Chunks, bundles::Digest};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

const STOPPED: &str = "the session has ended";

/// A request from a reader's thread to the module, about the download with the given id.
pub(crate) enum ReaderRequest {
    Begin(u64, Digest, PieceSender),
    /// The reader has consumed a piece, which makes room for another in the window.
    Read(u64),
    Cancel(u64),
}

/// A handle by which any thread but the kernel's starts downloads.
#[derive(Clone)]
pub(crate) struct DownloadClient {
    requests: mpsc::Sender<ReaderRequest>,
    waker: Waker,
    next_id: Arc<AtomicU64>,
}

impl DownloadClient {
    /// `waker` wakes the module after each request.
    pub(crate) fn new(requests: mpsc::Sender<ReaderRequest>, waker: Waker) -> Self {
        Self { requests, waker, next_id: Arc::default() }
    }

    fn send(&self, request: ReaderRequest) {
        // If the module has stopped, the reader finds its channel of pieces closed.
        let _ = self.requests.send(request);
        self.waker.wake();
    }

    fn begin(&self, digest: Digest) -> BlobReader {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (piece_sender, pieces) = mpsc::channel();
        self.send(ReaderRequest::Begin(id, digest, piece_sender));
        BlobReader { client: self.clone(), id, pieces: Mutex::new(pieces) }
    }

    /// Blocks until a holder of the bundle is found, and returns the source of its pieces.
    pub(crate) fn find(&self, digest: Digest) -> Result<Chunks> {
        let reader = self.begin(digest);
        reader.next()?;
        Ok(Remote::new(move |()| {
            let piece = reader.next()?;
            reader.client.send(ReaderRequest::Read(reader.id));
            Ok(piece.into())
        }))
    }
}

/// A download that gathers in memory, and never blocks.
pub(crate) struct MemoryDownload {
    reader: BlobReader,
    max_bytes: usize,
    /// `None` until a holder has been found.
    bytes: Option<Vec<u8>>,
}

impl MemoryDownload {
    pub(crate) fn begin(client: &DownloadClient, digest: Digest, max_bytes: usize) -> Self {
        Self { reader: client.begin(digest), max_bytes, bytes: None }
    }

    /// Takes the pieces that have come. Returns the whole file after the last.
    pub(crate) fn poll(&mut self) -> Result<Option<Vec<u8>>> {
        for piece in self.reader.pieces.lock().or(Err(STOPPED))?.try_iter() {
            let piece = piece?;
            let Some(bytes) = &mut self.bytes else {
                self.bytes = Some(Vec::new());
                continue;
            };
            if piece.is_empty() {
                return Ok(self.bytes.take());
            }
            if bytes.len() + piece.len() > self.max_bytes || bytes.try_reserve(piece.len()).is_err()
            {
                return Err("it is too large for this device".into());
            }
            bytes.extend(piece);
            self.reader.client.send(ReaderRequest::Read(self.reader.id));
        }
        Ok(None)
    }
}

/// The receiving end of one download. Dropping it cancels the download.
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
