//! Reads the journals that earlier runs have left, and those that other processes are writing.

use super::folder::{DAMAGED, SessionFolder};
use super::{flush::ReplacedJournal, journal};
use anyhow::{Context, Result};
use madake_module::Time;
use madake_registry::SessionKey;
use madake_world::store::{Journal, Record};
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

#[derive(Default)]
pub(super) struct RecoveredJournals {
    pub(super) journals: Vec<Journal>,
    pub(super) chat: Vec<u8>,
    /// The journals of the runs that have ended, which this run's journal will replace.
    pub(super) earlier: Vec<ReplacedJournal>,
    /// When any of the journals was last in touch with another participant, in Unix seconds.
    pub(super) in_touch: Option<u64>,
    pub(super) warnings: Vec<String>,
    /// Why some journals could not be read at all. They are left as they are.
    pub(super) errors: Vec<anyhow::Error>,
}

impl RecoveredJournals {
    pub(super) fn from(folder: &SessionFolder, key: SessionKey) -> Self {
        let mut recovered = Self::default();
        for (path, _) in folder.journals() {
            let context = format!("the work that is kept in {} cannot be read", path.display());
            recovered
                .read(path, key)
                .context(context)
                .unwrap_or_else(|error| recovered.errors.push(error));
        }
        recovered
    }

    fn read(&mut self, path: PathBuf, key: SessionKey) -> Result<()> {
        let mut file = match File::open(&path) {
            // Another process has just compacted its journal, and will send us what was in it.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        let has_ended = !matches!(madake_files::try_lock(&file), Err(fs::TryLockError::WouldBlock));
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut contents =
            journal::read(&bytes, key).map_err(|newer| anyhow::anyhow!("it has {newer}"))?;
        if let Some(stamp) = contents.stamp {
            self.in_touch = self.in_touch.max(Some(stamp.in_touch));
            self.chat.extend(contents.records.remove(&journal::CHAT_KEY).unwrap_or_default());
            let records = contents
                .records
                .into_iter()
                .map(|(key, bytes)| Record { key, bytes: bytes.into() });
            self.journals
                .push(Journal { ended: Time::from_nanos(stamp.nanos), records: records.collect() });
        }
        if has_ended {
            if contents.is_damaged {
                self.warnings.push(format!(
                    "the kept copy of this session is damaged, so some changes may be missing; all that can be read has been opened, and the file stays as {}",
                    path.with_extension(DAMAGED).display()
                ));
            }
            self.earlier.push(ReplacedJournal {
                path,
                is_damaged: contents.is_damaged,
                _locked: file,
            });
        }
        Ok(())
    }
}
