//! A session's bundle through a relay, for a host that nobody can connect to. It comes as the host's
//! web server would send it: sealed, if the session is private.

use super::connection::{self, strip_source_location};
use crate::locator::RelayLocator;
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

const PIECE: u64 = 128 << 10;
const MAX_WAITING: usize = 1024;
const CONNECTING_TIME: Duration = Duration::from_secs(4);
const PIECE_TIME: Duration = Duration::from_secs(15);
/// The holder may be just arriving, or moving between relays.
const ATTEMPTS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(300);

fn key(label: &Label, holder: impl std::fmt::Display) -> String {
    format!("madake/bundles/{}/{holder}", hex::encode(label))
}

/// Answers requests for files, on a thread that ends when this and its sessions have.
pub(super) struct BundleServer {
    me: PeerId,
    /// By key. They stay open, so that a new signature does not change one under a download.
    files: Arc<Mutex<HashMap<String, File>>>,
    requests: mpsc::SyncSender<(String, Query)>,
}

impl BundleServer {
    pub(super) fn start(me: PeerId) -> Result<Self> {
        let (requests, waiting) = mpsc::sync_channel::<(String, Query)>(MAX_WAITING);
        let this = Self { me, files: Arc::default(), requests };
        let files = this.files.clone();
        let answer = move |(key, query): (String, Query)| {
            let (offset, mut piece) = (query.parameters().get("offset")?.parse().ok()?, Vec::new());
            let files = files.lock().ok()?;
            let mut file = files.get(&key)?;
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.take(PIECE).read_to_end(&mut piece))
                .ok()?;
            drop(files);
            query.reply(key, piece).wait().ok()
        };
        std::thread::Builder::new()
            .name("courier".into())
            .spawn(move || waiting.into_iter().map(answer).count())?;
        Ok(this)
    }

    /// Returns whether the label is new.
    pub(super) fn add(&self, label: &Label, file: File) -> bool {
        let Ok(mut files) = self.files.lock() else { return false };
        let count = files.len();
        files.entry(key(label, self.me)).or_insert(file);
        files.len() > count
    }

    pub(super) fn offer(&self, label: &Label, session: &Session) -> zenoh::Result<()> {
        let (key, requests) = (key(label, self.me), self.requests.clone());
        let queryable = session.declare_queryable(key.clone());
        // One that is dropped gets an empty answer, and is made again.
        queryable
            .callback(move |query| _ = requests.try_send((key.clone(), query)))
            .background()
            .wait()
    }
}

/// Blocks until somebody has sent the first piece.
pub(super) fn find(relays: &[RelayLocator], label: &Label) -> Result<Chunks> {
    let mut failure = "its link names no relay".into();
    for relay in relays {
        match connection::connect(relay, CONNECTING_TIME).and_then(|it| begin(it, label)) {
            Ok(pieces) => return Ok(pieces),
            Err(why) => failure = why,
        }
    }
    Err(failure)
}

fn begin(session: Session, label: &Label) -> Result<Chunks> {
    let (holder, first) = ask(&session, &key(label, "*"), 0)?;
    let (offset, first) = (AtomicU64::new(0), Mutex::new(Some(first)));
    Ok(Remote::new(move |()| {
        let piece = match first.lock().ok().and_then(|mut it| it.take()) {
            Some(first) => first,
            None => ask(&session, &holder, offset.load(Ordering::Relaxed))?.1,
        };
        offset.fetch_add(piece.len() as u64, Ordering::Relaxed);
        Ok(piece.into())
    }))
}

/// Returns the key of whoever answered, and the piece.
fn ask(session: &Session, key: &str, offset: u64) -> Result<(String, Vec<u8>)> {
    for _ in 0..ATTEMPTS {
        let request = session.get(format!("{key}?offset={offset}")).timeout(PIECE_TIME);
        let request = request.priority(Priority::Background).consolidation(ConsolidationMode::None);
        match request.wait().map_err(strip_source_location)?.recv().map(|reply| reply.into_result())
        {
            Ok(Ok(it)) => return Ok((it.key_expr().to_string(), it.payload().to_bytes().into())),
            Ok(Err(_)) => return Err("whoever shared the link has stopped sending".into()),
            Err(_) => std::thread::sleep(PAUSE),
        }
    }
    Err("whoever shared the link is not connected to its relays".into())
}
