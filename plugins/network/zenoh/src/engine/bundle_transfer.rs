//! Transfers a session's bundle through a relay, for a host that accepts no connections.
//!
//! The bytes are those that the host's web server would send: sealed, if the session is private.
//! A downloader fetches them in chunks, with one Zenoh query for each.

use super::connection::{connect_client, strip_source_location};
use madake_kit::RelayLocator;
use madake_module::{Remote, Result};
use madake_world::{PeerId, blobs::Chunks, relays::Label};
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use zenoh::qos::Priority;
use zenoh::query::{ConsolidationMode, Query};
use zenoh::{Session, Wait};

/// The most bytes in the reply to one query.
const CHUNK_SIZE: u64 = 128 << 10;
const MAX_QUEUED_REQUESTS: usize = 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const CHUNK_TIMEOUT: Duration = Duration::from_secs(15);
/// A query that nobody answers is tried this many times, since the bundle's holder may be just
/// connecting, or moving between relays.
const MAX_QUERY_ATTEMPTS: u32 = 10;
const QUERY_RETRY_INTERVAL: Duration = Duration::from_millis(300);

/// The key expression under which `holder`, a peer id or `*`, serves the bundle with this label.
fn bundle_key(label: &Label, holder: impl std::fmt::Display) -> String {
    format!("madake/bundles/{}/{holder}", hex::encode(label))
}

/// The served files, by key expression. They stay open, so that signing a bundle again does not
/// change it under a download.
type ServedFiles = Mutex<HashMap<String, File>>;

struct ChunkRequest {
    /// The key expression of the served file, with no wildcard.
    key: String,
    query: Query,
}

impl ChunkRequest {
    /// Replies with the chunk at the query's offset. A query that fails gets no reply.
    fn answer(self, files: &ServedFiles) {
        if let Some(chunk) = self.read_chunk(files) {
            let _ = self.query.reply(self.key, chunk).wait();
        }
    }

    fn read_chunk(&self, files: &ServedFiles) -> Option<Vec<u8>> {
        let offset = self.query.parameters().get("offset")?.parse().ok()?;
        let files = files.lock().ok()?;
        let mut file = files.get(&self.key)?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        let mut chunk = Vec::new();
        file.take(CHUNK_SIZE).read_to_end(&mut chunk).ok()?;
        Some(chunk)
    }
}

/// Answers queries for bundles on a thread of its own. The thread ends once this server, and every
/// Zenoh session that it is declared on, has been dropped.
pub(super) struct BundleServer {
    me: PeerId,
    files: Arc<ServedFiles>,
    requests: mpsc::SyncSender<ChunkRequest>,
}

impl BundleServer {
    pub(super) fn start(me: PeerId) -> Result<Self> {
        let (requests, queue) = mpsc::sync_channel::<ChunkRequest>(MAX_QUEUED_REQUESTS);
        let server = Self { me, files: Arc::default(), requests };
        let files = server.files.clone();
        std::thread::Builder::new().name("courier".into()).spawn(move || {
            for request in queue {
                request.answer(&files);
            }
        })?;
        Ok(server)
    }

    /// Serves `file` under `label`, in place of any earlier file. Returns whether the label is new.
    pub(super) fn add(&self, label: &Label, file: File) -> bool {
        let Ok(mut files) = self.files.lock() else { return false };
        files.insert(bundle_key(label, self.me), file).is_none()
    }

    /// Declares a Zenoh queryable on `session` for the file with this label.
    pub(super) fn declare(&self, label: &Label, session: &Session) -> zenoh::Result<()> {
        let key = bundle_key(label, self.me);
        let requests = self.requests.clone();
        let queryable = session.declare_queryable(key.clone());
        let enqueue = move |query| {
            // A query that overflows the queue ends with no reply, and the downloader repeats it.
            let _ = requests.try_send(ChunkRequest { key: key.clone(), query });
        };
        queryable.callback(enqueue).background().wait()
    }
}

/// Starts to download the bundle with this label, trying each of `relays` in turn. Blocks until a
/// holder has sent the first chunk.
pub(super) fn download(relays: &[RelayLocator], label: &Label) -> Result<Chunks> {
    let mut failure = "its link names no relay".into();
    for relay in relays {
        let session = connect_client(relay, CONNECT_TIMEOUT);
        match session.and_then(|session| download_through(session, label)) {
            Ok(chunks) => return Ok(chunks),
            Err(why) => failure = why,
        }
    }
    Err(failure)
}

/// Asks all holders for the first chunk, and then the first holder that answered for the rest.
fn download_through(session: Session, label: &Label) -> Result<Chunks> {
    let ChunkReply { holder_key, bytes } = query_chunk(&session, &bundle_key(label, "*"), 0)?;
    let first_chunk = Mutex::new(Some(bytes));
    let offset = AtomicU64::new(0);
    Ok(Remote::new(move |()| {
        let chunk = match first_chunk.lock().ok().and_then(|mut first| first.take()) {
            Some(first) => first,
            None => query_chunk(&session, &holder_key, offset.load(Ordering::Relaxed))?.bytes,
        };
        offset.fetch_add(chunk.len() as u64, Ordering::Relaxed);
        Ok(chunk.into())
    }))
}

struct ChunkReply {
    /// The key expression of the holder that answered.
    holder_key: String,
    bytes: Vec<u8>,
}

fn query_chunk(session: &Session, key: &str, offset: u64) -> Result<ChunkReply> {
    for _ in 0..MAX_QUERY_ATTEMPTS {
        let query = session.get(format!("{key}?offset={offset}")).timeout(CHUNK_TIMEOUT);
        let query = query.priority(Priority::Background).consolidation(ConsolidationMode::None);
        let replies = query.wait().map_err(strip_source_location)?;
        match replies.recv().map(|reply| reply.into_result()) {
            Ok(Ok(sample)) => {
                let holder_key = sample.key_expr().to_string();
                return Ok(ChunkReply { holder_key, bytes: sample.payload().to_bytes().into() });
            }
            Ok(Err(_)) => return Err("whoever shared the link has stopped sending".into()),
            Err(_) => std::thread::sleep(QUERY_RETRY_INTERVAL),
        }
    }
    Err("whoever shared the link is not connected to its relays".into())
}
