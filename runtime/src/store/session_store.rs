//! The store of a session that is open, as any thread uses it.

use super::bundles::{keep_bundle, prune_bundles};
use super::flush::FileJob;
use super::writer::{StoreWriter, WriterJob, WriterThread, unix_seconds};
use super::{folder::SessionFolder, host_record::HostRecord, recovery::RecoveredJournals};
use crate::{home::Home, locking::lock};
use anyhow::Result;
use madake_files::open_private_file;
use madake_registry::{Bundle, Cache, Link, SessionKey};
use madake_signing::Digest;
use madake_world::store::{Journal, Update, WorkStatus};
use std::fs::File;
use std::sync::{Arc, Mutex, mpsc};

pub(crate) struct SessionStore {
    folder: SessionFolder,
    key: SessionKey,
    cache: Cache,
    jobs: mpsc::Sender<WriterJob>,
    problem: Arc<Mutex<Option<String>>>,
    /// `None` for a guest.
    host_record: Arc<Mutex<Option<HostRecord>>>,
}

/// A store that has just been opened, with what only its service needs.
pub(crate) struct OpenedStore {
    pub(crate) store: Arc<SessionStore>,
    pub(crate) journals: Vec<Journal>,
    /// The chat records of all the journals, one after the other.
    pub(crate) chat: Vec<u8>,
    /// How many seconds ago the journals were last in touch with another participant.
    pub(crate) age: Option<u64>,
    /// The bundles that opening the session needs.
    pub(crate) session_bundles: Vec<Digest>,
    /// The bundles that the objects need. It is known once the last update has been written.
    pub(crate) object_bundles: Option<Vec<Digest>>,
    writer: Option<WriterThread>,
    /// Shows other processes that this one hosts the session.
    host_lock: Option<File>,
}

impl Drop for OpenedStore {
    /// Finishes the journal, and deletes the bundles of removed objects. A session that failed to
    /// start, or that nobody could join and nobody has changed, is not worth keeping.
    fn drop(&mut self) {
        drop((self.writer.take(), self.host_lock.take()));
        let folder = &self.store.folder;
        if self.store.is_host_without_link() && folder.is_disposable(WorkStatus::Untouched) {
            let _ = folder.delete();
        } else if let Some(of_objects) = &self.object_bundles
            && self.store.problem().is_none()
        {
            prune_bundles(folder, self.store.key, self.session_bundles.iter().chain(of_objects));
        }
    }
}

impl SessionStore {
    /// Reads what is kept of a session, and starts to keep it. A host gives its `record`. A host's
    /// opening fails if kept work cannot be read, since nobody else may have that work.
    pub(crate) fn open(
        home: &Home,
        digest: Digest,
        session_key: Option<SessionKey>,
        record: Option<HostRecord>,
    ) -> Result<OpenedStore> {
        let folder = SessionFolder::of(home.sessions(), digest, session_key);
        let key = SessionFolder::key(digest, session_key);
        let RecoveredJournals { journals, chat, earlier, in_touch, warnings, errors } =
            RecoveredJournals::from(&folder, key);
        let messenger = home.messenger().clone();
        for error in errors {
            if record.is_some() {
                return Err(error);
            }
            messenger
                .warn(format!("{error:#}; it is left as it is, and the session opens without it"));
        }
        for warning in warnings {
            messenger.warn(warning);
        }
        // If the lock cannot be had, the writer soon reports the disk's problem.
        let lock_for_host = || {
            folder.create().ok()?;
            open_private_file(&folder.host_lock())
                .ok()
                .filter(|file| madake_files::try_lock(file).is_ok())
        };
        let host_lock = record.as_ref().and_then(|_| lock_for_host());

        let (jobs, queue) = mpsc::channel();
        let problem = Arc::<Mutex<_>>::default();
        let now = unix_seconds();
        let writer = StoreWriter::new(
            folder.clone(),
            key,
            messenger,
            problem.clone(),
            earlier,
            in_touch.unwrap_or(now),
        )?;
        let thread =
            std::thread::Builder::new().name("store".into()).spawn(move || writer.run(&queue))?;
        let store = Arc::new(Self {
            folder,
            key,
            cache: home.cache_for(session_key),
            jobs: jobs.clone(),
            problem,
            host_record: Arc::new(Mutex::new(record)),
        });
        if !chat.is_empty() {
            store.write_chat(chat.clone());
        }
        // No journal may be on the disk before the key that opens it.
        store.write_now(store.host_record_job());
        Ok(OpenedStore {
            store,
            journals,
            chat,
            age: in_touch.map(|time| now.saturating_sub(time)),
            session_bundles: Vec::new(),
            object_bundles: None,
            writer: Some(WriterThread { jobs, thread: Some(thread) }),
            host_lock,
        })
    }

    pub(crate) fn write(&self, update: Update) {
        self.submit(WriterJob::Update(update));
    }

    pub(crate) fn write_chat(&self, chat: Vec<u8>) {
        self.submit(WriterJob::Chat(chat));
    }

    /// Keeps a bundle. It uses the disk, so that no journal names a bundle before that is kept.
    pub(crate) fn keep_bundle(&self, bundle: &Bundle) {
        let folder = self.folder.clone();
        let key = self.key;
        let cache = self.cache.clone();
        let bundle = bundle.clone();
        self.write_now(Box::new(move || keep_bundle(&folder, key, &cache, &bundle)));
    }

    /// Records, for a host, the link that it has given out.
    pub(crate) fn note_link(&self, link: &Link) {
        self.change_host_record(|record| record.note_link(link));
    }

    /// Records, for a host, that it has opened the session to the local network.
    pub(crate) fn note_lan(&self) {
        self.change_host_record(|record| record.lan = true);
    }

    fn change_host_record(&self, change: impl FnOnce(&mut HostRecord)) {
        let mut record = lock(&self.host_record);
        let before = record.clone();
        if let Some(record) = &mut *record {
            change(record);
        }
        if *record != before {
            drop(record);
            self.submit(WriterJob::File(self.host_record_job()));
        }
    }

    /// The name by which a host resumes the session.
    pub(crate) fn name(&self) -> Option<String> {
        lock(&self.host_record).as_ref().map(|record| record.name.clone())
    }

    /// Whether this is a host that has never given out a link.
    pub(crate) fn is_host_without_link(&self) -> bool {
        lock(&self.host_record).as_ref().is_some_and(|record| record.link.is_none())
    }

    pub(crate) fn problem(&self) -> Option<String> {
        lock(&self.problem).clone()
    }

    fn host_record_job(&self) -> FileJob {
        let folder = self.folder.clone();
        let record = self.host_record.clone();
        Box::new(move || {
            let Some(record) = lock(&record).clone() else { return Ok(()) };
            folder.create()?;
            record.write(&folder)
        })
    }

    /// Does a write on this thread. If it fails, the writer reports that and tries again.
    fn write_now(&self, job: FileJob) {
        if job().is_err() {
            self.submit(WriterJob::File(job));
        }
    }

    fn submit(&self, job: WriterJob) {
        // Sending fails only after the participant has left.
        let _ = self.jobs.send(job);
    }
}
