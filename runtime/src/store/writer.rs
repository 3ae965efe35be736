//! The thread that writes a run's journal, so that the kernel's thread never waits for the disk.
//!
//! Each process has a journal of its own, which it keeps locked. To compact it, or after an error, the
//! thread writes all the latest records to a new journal, and only then deletes the old one.

use super::folder::{SessionFolder, journal_extension};
use super::journal::{JournalWriter, Stamp};
use super::recovery::EarlierJournal;
use crate::frontend::Notice;
use crate::{locking::lock, messenger::Messenger};
use anyhow::Result;
use madake_files::{FileError, ReadPermission, replace_file};
use madake_registry::SessionKey;
use madake_world::store::{Update, Work};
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
/// A journal is compacted when it is twice as long as after the last compaction, plus this many bytes.
const SLACK_BYTES: u64 = 4 << 10;
/// A frame ends once its records have this many bytes, so that damage costs little.
const FRAME_BYTES: usize = 64 << 10;

/// A write other than the journal's. It is repeated until it succeeds.
pub(super) type FileJob = Box<dyn Fn() -> Result<()> + Send>;

pub(super) enum Job {
    Update(Update),
    File(FileJob),
    Close,
}

/// Finishes the journal when it is dropped.
pub(super) struct WriterThread {
    pub(super) jobs: Sender<Job>,
    pub(super) thread: Option<JoinHandle<()>>,
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Close);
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

pub(super) struct Writer {
    folder: SessionFolder,
    key: SessionKey,
    messenger: Messenger,
    problem: Arc<Mutex<Option<String>>>,
    earlier: Vec<EarlierJournal>,
    /// The latest record of each key.
    records: BTreeMap<u64, Vec<u8>>,
    stamp: Stamp,
    /// `None` before the first update, until which the earlier journals must stay.
    work: Option<Work>,
    journal: Option<OpenJournal>,
    file_jobs: Vec<FileJob>,
    /// When to sync the journal, or to try again what has failed.
    deadline: Option<Instant>,
}

/// Appends `records`, in as many frames as they need. No records make one empty frame.
fn append_all<'a>(
    writer: &mut JournalWriter<File>,
    stamp: Stamp,
    records: impl Iterator<Item = (u64, &'a [u8])>,
) -> std::io::Result<()> {
    let mut frame = Vec::new();
    let mut size = 0;
    for (key, bytes) in records {
        if size >= FRAME_BYTES {
            writer.append(stamp, &std::mem::take(&mut frame))?;
            size = 0;
        }
        frame.push((key, bytes));
        size += bytes.len();
    }
    writer.append(stamp, &frame)
}

impl Writer {
    pub(super) fn new(
        folder: SessionFolder,
        key: SessionKey,
        messenger: Messenger,
        problem: Arc<Mutex<Option<String>>>,
        earlier: Vec<EarlierJournal>,
        in_touch: u64,
    ) -> Self {
        Self {
            folder,
            key,
            messenger,
            problem,
            earlier,
            records: BTreeMap::new(),
            stamp: Stamp { nanos: 0, in_touch },
            work: None,
            journal: None,
            file_jobs: Vec::new(),
            deadline: None,
        }
    }

    pub(super) fn run(mut self, jobs: &Receiver<Job>) {
        loop {
            let job = match self.deadline {
                Some(deadline) if deadline <= Instant::now() => Err(RecvTimeoutError::Timeout),
                Some(deadline) => {
                    jobs.recv_timeout(deadline.saturating_duration_since(Instant::now()))
                }
                None => jobs.recv().map_err(RecvTimeoutError::from),
            };
            match job {
                Ok(Job::Update(update)) => self.handle_update(update),
                Ok(Job::File(job)) => {
                    self.file_jobs.push(job);
                    self.catch_up(false);
                }
                Err(RecvTimeoutError::Timeout) => self.catch_up(false),
                Ok(Job::Close) | Err(RecvTimeoutError::Disconnected) => return self.catch_up(true),
            }
        }
    }

    fn handle_update(&mut self, Update { now, records, work, has_met_peers }: Update) {
        self.stamp.nanos = now.as_nanos();
        if has_met_peers {
            self.stamp.in_touch = unix_seconds();
        }
        let is_first = self.work.replace(work).is_none();
        let mut must_rewrite = is_first;
        if let Some(journal) = self.journal.as_mut().filter(|journal| !journal.is_broken) {
            let changed = records.iter().map(|record| (record.key, record.bytes.as_slice()));
            let path = journal.path.with_extension(journal_extension(work));
            let mut written = append_all(&mut journal.writer, self.stamp, changed);
            if written.is_ok() && path != journal.path {
                written = fs::rename(&journal.path, &path).map(|()| journal.path = path);
            }
            journal.is_broken = written.is_err();
            must_rewrite = journal.is_broken;
        }
        self.records.extend(records.into_iter().map(|record| (record.key, record.bytes.into())));
        if must_rewrite {
            self.catch_up(false);
        } else {
            self.deadline.get_or_insert_with(|| Instant::now() + SYNC_DELAY);
        }
    }

    /// Does every write that is outstanding, and tells the user if that fails or has stopped failing.
    fn catch_up(&mut self, is_closing: bool) {
        let mut error = self.sync_journal(is_closing).err();
        self.file_jobs.retain(|job| job().map_err(|failure| error.get_or_insert(failure)).is_err());
        let problem = error.map(|error| format!("{error:#}"));
        self.deadline = problem.is_some().then(|| Instant::now() + RETRY_INTERVAL);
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

    /// Puts the journal safely on the disk, as a new one if that is needed or saves room.
    fn sync_journal(&mut self, is_closing: bool) -> Result<()> {
        let Some(work) = self.work else { return Ok(()) };
        if let Some(journal) = self.journal.as_mut().filter(|journal| !journal.is_broken) {
            let limit = if is_closing {
                journal.compact_length * 5 / 4
            } else {
                2 * journal.compact_length + SLACK_BYTES
            };
            // Writes to a file that somebody has deleted would succeed, and keep nothing.
            journal.is_broken =
                !journal.path.exists() || journal.writer.output.sync_data().is_err();
            if !journal.is_broken {
                if journal.writer.length > limit {
                    // With no room for a second journal, this one goes on.
                    let _ = self.rewrite(work);
                }
                return Ok(());
            }
        }
        self.rewrite(work)
    }

    fn rewrite(&mut self, work: Work) -> Result<()> {
        self.folder.create()?;
        let name = format!("{:016x}.{}", getrandom::u64()?, journal_extension(work));
        let path = self.folder.0.join(name);
        let writer = replace_file(&path, ReadPermission::Owner, |temporary| {
            // The copy of the descriptor keeps the temporary file's lock.
            let write = || {
                let mut writer = JournalWriter::begin(temporary.as_file().try_clone()?, self.key)?;
                let records = self.records.iter().map(|(key, bytes)| (*key, bytes.as_slice()));
                append_all(&mut writer, self.stamp, records).map(|()| writer)
            };
            write().map_err(FileError::of("write to", &self.folder.0))
        })?;
        // The new name must be on the disk before the old ones go. Some file systems cannot sync a folder.
        let _ = File::open(&self.folder.0).and_then(|folder| folder.sync_all());
        let journal = OpenJournal { path, compact_length: writer.length, writer, is_broken: false };
        if let Some(old) = self.journal.replace(journal) {
            let _ = fs::remove_file(old.path);
        }
        for earlier in self.earlier.drain(..) {
            earlier.retire();
        }
        Ok(())
    }
}
