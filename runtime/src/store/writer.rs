//! The thread that writes a run's journal, so that the kernel's thread never waits for the disk.
//!
//! Each process has a journal of its own, which it keeps locked. To compact it, or after an error, the
//! thread writes all the latest records to a new journal, and the old one is deleted by a [`Flush`].

use super::flush::{FileJob, Flush, FlushOutcome, Flusher, ReplacedJournal};
use super::folder::{SessionFolder, journal_extension};
use super::journal::{CHAT_KEY, FrameTimes, JournalWriter};
use crate::frontend::Notice;
use crate::{locking::lock, messenger::Messenger};
use anyhow::Result;
use madake_files::create_unsynced_private_file;
use madake_registry::SessionKey;
use madake_world::store::{Record, Update, WorkStatus};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

/// A write survives the death of the process at once, and a loss of power after this long.
const SYNC_DELAY: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How often to look whether a flush has ended.
const FLUSH_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A journal is compacted when it is twice as long as after the last compaction, plus this many bytes.
const SLACK_BYTES: u64 = 4 << 10;

pub(super) enum WriterJob {
    Update(Update),
    Chat(Vec<u8>),
    File(FileJob),
    Close,
}

/// Finishes the journal when it is dropped.
pub(super) struct WriterThread {
    pub(super) jobs: Sender<WriterJob>,
    pub(super) thread: Option<JoinHandle<()>>,
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        let _ = self.jobs.send(WriterJob::Close);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub(super) fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

struct OpenJournal {
    path: PathBuf,
    writer: JournalWriter<File>,
    /// The journal's length when it was made.
    compact_length: u64,
    /// Whether a write has failed, so that the journal must be replaced.
    is_broken: bool,
}

pub(super) struct StoreWriter {
    folder: SessionFolder,
    key: SessionKey,
    messenger: Messenger,
    problem: Arc<Mutex<Option<String>>>,
    /// The latest record of each key.
    records: BTreeMap<u64, Vec<u8>>,
    stamp: FrameTimes,
    /// `None` before the first update, until which the earlier journals must stay.
    work: Option<WorkStatus>,
    journal: Option<OpenJournal>,
    /// Why there is no journal to append to, if making one has failed.
    journal_error: Option<anyhow::Error>,
    next_flush: Flush,
    /// When `next_flush` is due. It waits until `flusher` is free.
    deadline: Option<Instant>,
    flusher: Flusher,
}

impl StoreWriter {
    pub(super) fn new(
        folder: SessionFolder,
        key: SessionKey,
        messenger: Messenger,
        problem: Arc<Mutex<Option<String>>>,
        earlier: Vec<ReplacedJournal>,
        in_touch: u64,
    ) -> std::io::Result<Self> {
        Ok(Self {
            flusher: Flusher::start(folder.clone())?,
            folder,
            key,
            messenger,
            problem,
            records: BTreeMap::new(),
            stamp: FrameTimes { nanos: 0, in_touch },
            work: None,
            journal: None,
            journal_error: None,
            next_flush: Flush { replaced: earlier, file_jobs: Vec::new() },
            deadline: None,
        })
    }

    pub(super) fn run(mut self, jobs: &Receiver<WriterJob>) {
        loop {
            let wait = match self.deadline {
                _ if self.flusher.is_busy => FLUSH_POLL_INTERVAL,
                Some(deadline) => deadline.saturating_duration_since(Instant::now()),
                None => Duration::MAX,
            };
            match jobs.recv_timeout(wait) {
                Ok(WriterJob::Update(update)) => self.handle_update(update),
                Ok(WriterJob::Chat(chat)) => self.handle_chat(chat),
                Ok(WriterJob::File(job)) => {
                    self.next_flush.file_jobs.push(job);
                    self.flush_within(Duration::ZERO);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Ok(WriterJob::Close) | Err(RecvTimeoutError::Disconnected) => break,
            }
            if let Some(outcome) = self.flusher.poll() {
                self.handle_outcome(outcome);
            }
            if !self.flusher.is_busy && self.deadline.is_some_and(|due| due <= Instant::now()) {
                self.start_flush(|compact| 2 * compact + SLACK_BYTES);
            }
        }
        self.await_flush();
        self.start_flush(|compact| compact * 5 / 4);
        self.await_flush();
    }

    fn await_flush(&mut self) {
        if let Some(outcome) = self.flusher.wait() {
            self.handle_outcome(outcome);
        }
    }

    fn handle_update(&mut self, Update { now, mut records, work, has_met_peers }: Update) {
        records.retain(|record| record.key != CHAT_KEY);
        self.stamp.nanos = now.as_nanos();
        if has_met_peers {
            self.stamp.in_touch = unix_seconds();
        }
        self.write(records.into(), work);
    }

    /// Before the first update there is no journal, and the chat waits for one.
    fn handle_chat(&mut self, chat: Vec<u8>) {
        match self.work {
            Some(work) => self.write(vec![Record { key: CHAT_KEY, bytes: chat.into() }], work),
            None => _ = self.records.insert(CHAT_KEY, chat),
        }
    }

    fn write(&mut self, records: Vec<Record>, work: WorkStatus) {
        let is_first = self.work.replace(work).is_none();
        let mut must_rewrite = is_first;
        if let Some(journal) = self.journal.as_mut().filter(|journal| !journal.is_broken) {
            let changed = records.iter().map(|record| (record.key, record.bytes.as_slice()));
            let path = journal.path.with_extension(journal_extension(work));
            let mut written = journal.writer.append(self.stamp, changed);
            if written.is_ok() && path != journal.path {
                written = fs::rename(&journal.path, &path).map(|()| journal.path = path);
            }
            journal.is_broken = written.is_err();
            must_rewrite = journal.is_broken;
        }
        self.records.extend(records.into_iter().map(|record| (record.key, record.bytes.into())));
        if must_rewrite {
            self.journal_error = self.rewrite(work).err();
        }
        self.flush_within(if must_rewrite { Duration::ZERO } else { SYNC_DELAY });
    }

    fn flush_within(&mut self, delay: Duration) {
        let due = Instant::now() + delay;
        self.deadline = Some(self.deadline.map_or(due, |earlier| earlier.min(due)));
    }

    /// Replaces the journal if it is broken or too long, and starts the slow writes. `max_length` is
    /// given the journal's length after its last compaction.
    fn start_flush(&mut self, max_length: fn(u64) -> u64) {
        self.deadline = None;
        if let Some(journal) = &mut self.journal {
            // Writes to a file that somebody has deleted would succeed, and keep nothing.
            journal.is_broken |= !journal.path.exists();
        }
        let sound = self.journal.as_ref().filter(|journal| !journal.is_broken);
        match (self.work, sound) {
            (None, _) => {}
            (Some(work), None) => self.journal_error = self.rewrite(work).err(),
            (Some(work), Some(journal)) => {
                if journal.writer.length > max_length(journal.compact_length) {
                    // With no room for a second journal, this one goes on.
                    let _ = self.rewrite(work);
                }
            }
        }
        let sound = self.journal.as_ref().filter(|journal| !journal.is_broken);
        let file = sound.and_then(|journal| journal.writer.output.try_clone().ok());
        self.flusher.begin(std::mem::take(&mut self.next_flush), file);
    }

    /// Tells the user if keeping has failed, or has stopped failing.
    fn handle_outcome(&mut self, FlushOutcome { undone, has_journal_failed, error }: FlushOutcome) {
        if let Some(journal) = &mut self.journal {
            journal.is_broken |= has_journal_failed;
        }
        self.next_flush.replaced.extend(undone.replaced);
        self.next_flush.file_jobs.extend(undone.file_jobs);
        let problem =
            self.journal_error.as_ref().or(error.as_ref()).map(|error| format!("{error:#}"));
        if problem.is_some() {
            self.flush_within(RETRY_INTERVAL);
        }
        let before = std::mem::replace(&mut *lock(&self.problem), problem.clone());
        match (&before, &problem) {
            (None, Some(why)) => self.messenger.warn(format!(
                "this session is not being kept on this computer: {why}; it goes on, and will be kept once that is mended. Until then, save it to another disk"
            )),
            (Some(_), None) => self.messenger.info("This session is being kept again."),
            _ => return,
        }
        self.messenger.frontend.notify(Notice::Store { problem: problem.as_deref() });
    }

    /// Writes all the latest records to a new journal, which then takes the appends.
    fn rewrite(&mut self, work: WorkStatus) -> Result<()> {
        self.folder.create()?;
        let name = format!("{:016x}.{}", getrandom::u64()?, journal_extension(work));
        let path = self.folder.0.join(name);
        let writer = create_unsynced_private_file(&path, |file| {
            let mut writer = JournalWriter::begin(file.try_clone()?, self.key)?;
            let records = self.records.iter().map(|(key, bytes)| (*key, bytes.as_slice()));
            writer.append(self.stamp, records).map(|()| writer)
        })?;
        let journal = OpenJournal { path, compact_length: writer.length, writer, is_broken: false };
        let Some(OpenJournal { path, writer, .. }) = self.journal.replace(journal) else {
            return Ok(());
        };
        // Earlier journals that still await a sync stand in for this one, so failures pile up no files.
        if self.next_flush.replaced.is_empty() {
            self.next_flush.replaced.push(ReplacedJournal {
                path,
                is_damaged: false,
                _locked: writer.output,
            });
        } else {
            let _ = fs::remove_file(path);
        }
        Ok(())
    }
}
