//! The store's slow writes. A busy disk can take seconds to sync, so they run on a thread apart from
//! the one that appends changes.

use super::folder::{DAMAGED, SessionFolder};
use anyhow::Result;
use madake_files::FileError;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};

/// A write other than the journal's. It is repeated until it succeeds.
pub(super) type FileJob = Box<dyn Fn() -> Result<()> + Send>;

/// A journal whose records are all in a newer one. It must stay until that one has been synced.
pub(super) struct ReplacedJournal {
    pub(super) path: PathBuf,
    pub(super) is_damaged: bool,
    /// Keeps any other process from replacing the journal too.
    pub(super) _locked: File,
}

impl ReplacedJournal {
    /// Deletes the file, or sets it aside if it is damaged. If that fails, it is merged again next time.
    fn retire(self) {
        let _ = if self.is_damaged {
            fs::rename(&self.path, self.path.with_extension(DAMAGED))
        } else {
            fs::remove_file(&self.path)
        };
    }
}

/// The slow writes that are outstanding.
#[derive(Default)]
pub(super) struct Flush {
    pub(super) replaced: Vec<ReplacedJournal>,
    pub(super) file_jobs: Vec<FileJob>,
}

pub(super) struct FlushOutcome {
    pub(super) undone: Flush,
    pub(super) has_journal_failed: bool,
    pub(super) error: Option<anyhow::Error>,
}

impl Flush {
    /// Syncs `journal`, retires the journals that it has replaced, and does the other writes.
    fn run(mut self, folder: &SessionFolder, journal: Option<File>) -> FlushOutcome {
        let mut error = None;
        self.file_jobs.retain(|job| job().map_err(|failure| error.get_or_insert(failure)).is_err());
        let synced = journal.map(|journal| self.sync(folder, &journal)).transpose();
        let has_journal_failed = synced.is_err();
        FlushOutcome { undone: self, has_journal_failed, error: synced.err().or(error) }
    }

    fn sync(&mut self, folder: &SessionFolder, journal: &File) -> Result<()> {
        journal.sync_data().map_err(FileError::of("write to", &folder.0))?;
        // The journal's name must be on the disk too. Some file systems cannot sync a folder.
        let _ = File::open(&folder.0).and_then(|folder| folder.sync_all());
        for replaced in self.replaced.drain(..) {
            replaced.retire();
        }
        Ok(())
    }
}

/// The thread that runs flushes, one at a time. It ends when this is dropped.
pub(super) struct Flusher {
    flushes: Sender<(Flush, Option<File>)>,
    outcomes: Receiver<FlushOutcome>,
    pub(super) is_busy: bool,
}

impl Flusher {
    pub(super) fn start(folder: SessionFolder) -> std::io::Result<Self> {
        let (flushes, queue) = mpsc::channel::<(Flush, Option<File>)>();
        let (outcome_sender, outcomes) = mpsc::channel();
        std::thread::Builder::new().name("store flush".into()).spawn(move || {
            for (flush, journal) in queue {
                let _ = outcome_sender.send(flush.run(&folder, journal));
            }
        })?;
        Ok(Self { flushes, outcomes, is_busy: false })
    }

    pub(super) fn begin(&mut self, flush: Flush, journal: Option<File>) {
        self.is_busy = self.flushes.send((flush, journal)).is_ok();
    }

    /// The outcome of the flush that was begun, if it has ended.
    pub(super) fn poll(&mut self) -> Option<FlushOutcome> {
        let outcome = self.outcomes.try_recv().ok()?;
        self.is_busy = false;
        Some(outcome)
    }

    /// Waits for the flush that was begun, if there is one.
    pub(super) fn wait(&mut self) -> Option<FlushOutcome> {
        std::mem::take(&mut self.is_busy).then(|| self.outcomes.recv().ok())?
    }
}
