//! The sessions that a relay keeps, each in a folder with its record and its sealed bundles.

use crate::admission::Admission;
use crate::{hub::Hub, limits::Limits, locking::lock, metrics::Gauges};
use anyhow::{Context, Result, ensure};
use madake_files::{FileError, ScratchFolder, keep_private, read_text, write_private_file};
use madake_gateway::relay_folder;
use madake_signing::{Format, PublicKey};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use tracing::warn;

const FORMAT: Format = Format::required(1);
const RECORD: &str = "session.toml";
/// The most connections to one session that have yet to prove anything.
const MAX_UNPROVEN: usize = 512;

/// Says whether a key may host. It may use the disk and the network.
pub type HostCheck = Box<dyn Fn(PublicKey) -> Result<bool> + Send + Sync>;

#[derive(Serialize, Deserialize)]
struct SessionRecord {
    format: u32,
    #[serde(with = "hex")]
    admission_key: [u8; 32],
    host: PublicKey,
    /// The generation of the session key that seals the bundles.
    #[serde(default)]
    generation: u32,
}

pub(crate) struct RelayedSession {
    pub(crate) folder: PathBuf,
    pub(crate) host: Mutex<PublicKey>,
    pub(crate) hub: Mutex<Hub>,
    pub(crate) admission: Admission,
    /// Is held during an upload, so that two cannot pass the limit on storage together.
    pub(crate) upload_turn: tokio::sync::Mutex<()>,
}

/// Whether `name` is what a participant calls a bundle's file.
pub(crate) fn is_bundle_name(name: &str) -> bool {
    name.strip_suffix(".bar").is_some_and(|stem| stem.len() == 32 && hex::decode(stem).is_ok())
}

impl RelayedSession {
    fn new(folder: PathBuf, record: SessionRecord) -> Arc<Self> {
        Arc::new(Self {
            folder,
            host: record.host.into(),
            hub: Mutex::default(),
            admission: Admission::new(record.admission_key, MAX_UNPROVEN),
            upload_turn: Default::default(),
        })
    }

    /// The names of the session's bundles, and their size in all.
    pub(crate) fn bundles(&self) -> Result<(Vec<String>, u64)> {
        let mut names = Vec::new();
        let mut bytes = 0;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if let Some(name) = entry.file_name().to_str().filter(|name| is_bundle_name(name)) {
                names.push(name.to_owned());
                bytes += entry.metadata()?.len();
            }
        }
        Ok((names, bytes))
    }

    /// Deletes the bundles if their host has sealed them under a later key, so that no old link opens them.
    pub(crate) fn renew(&self, host: PublicKey, generation: u32) -> Result<()> {
        let record = read_record(&self.folder)?;
        if host != record.host || generation <= record.generation {
            return Ok(());
        }
        for name in self.bundles()?.0 {
            fs::remove_file(self.folder.join(name))?;
        }
        let record = toml::to_string(&SessionRecord { generation, ..record })?;
        Ok(write_private_file(&self.folder.join(RECORD), record.as_bytes())?)
    }

    /// Whether somebody has deleted the session's folder, or its record, while the relay was running.
    fn is_deleted(&self) -> bool {
        matches!(self.folder.join(RECORD).try_exists(), Ok(false))
    }

    /// Starts the session's lifetime again.
    pub(crate) fn note_use(&self) -> Result<()> {
        Ok(fs::File::options()
            .write(true)
            .open(self.folder.join(RECORD))?
            .set_modified(SystemTime::now())?)
    }
}

pub(crate) struct SessionTable {
    folder: PathBuf,
    pub(crate) limits: Limits,
    pub(crate) may_host: HostCheck,
    /// By the name of each one's folder.
    sessions: Mutex<HashMap<String, Arc<RelayedSession>>>,
}

impl SessionTable {
    /// Reads the sessions in `folder`. One whose record is damaged is left out until its host returns.
    pub(crate) fn open(folder: PathBuf, limits: Limits, may_host: HostCheck) -> Result<Self> {
        fs::create_dir_all(&folder)
            .and_then(|()| keep_private(&folder))
            .map_err(FileError::of("make", &folder))?;
        madake_files::sweep(&folder, 1);
        let mut sessions = HashMap::new();
        for entry in fs::read_dir(&folder).map_err(FileError::of("read", &folder))? {
            let path = entry?.path();
            match read_record(&path) {
                Ok(record) => {
                    _ = sessions.insert(
                        relay_folder(&record.admission_key),
                        RelayedSession::new(path, record),
                    )
                }
                Err(error) => warn!("left out a session: {error:#}"),
            }
        }
        Ok(Self { folder, limits, may_host, sessions: sessions.into() })
    }

    pub(crate) fn find(&self, name: &str) -> Option<Arc<RelayedSession>> {
        lock(&self.sessions).get(name).cloned()
    }

    fn all(&self) -> Vec<(String, Arc<RelayedSession>)> {
        lock(&self.sessions).clone().into_iter().collect()
    }

    /// Adds a session for a trusted host, or finds the one that is there. It uses the disk.
    pub(crate) fn register(
        &self,
        admission_key: [u8; 32],
        host: PublicKey,
    ) -> Result<Arc<RelayedSession>> {
        let name = relay_folder(&admission_key);
        if let Some(session) = self.find(&name).filter(|session| !session.is_deleted()) {
            // A session whose host is no longer trusted passes to whoever hosts it next, as after a change of key.
            let earlier_host = *lock(&session.host);
            if earlier_host == host || (self.may_host)(earlier_host)? {
                session.note_use()?;
                return Ok(session);
            }
        }
        let limit = self.limits.sessions_per_host;
        let others = self.all().into_iter().filter(|(other, _)| *other != name);
        let count = others.filter(|(_, session)| *lock(&session.host) == host).count();
        ensure!(
            count < limit,
            "it keeps {limit} sessions of yours already; ask its administrator to raise --max-sessions"
        );
        let folder = self.folder.join(&name);
        let record = SessionRecord { format: FORMAT.number, admission_key, host, generation: 0 };
        fs::create_dir_all(&folder).context("it cannot write to its disk")?;
        write_private_file(&folder.join(RECORD), toml::to_string(&record)?.as_bytes())
            .context("it cannot write to its disk")?;
        let session = lock(&self.sessions)
            .entry(name)
            .or_insert_with(|| RelayedSession::new(folder, record))
            .clone();
        *lock(&session.host) = host;
        Ok(session)
    }

    /// A folder for an upload, on the sessions' file system.
    pub(crate) fn scratch(&self) -> Result<ScratchFolder> {
        Ok(ScratchFolder::new_in(&self.folder)?)
    }

    /// Deletes the sessions that have outlived [`Limits::lifetime`]. It uses the disk.
    pub(crate) fn expire(&self) {
        for (name, session) in self.all() {
            let last_use =
                session.folder.join(RECORD).metadata().and_then(|about| about.modified());
            let outcome = if lock(&session.hub).len() > 0 {
                session.note_use()
            } else if session.is_deleted() {
                lock(&self.sessions).remove(&name);
                Ok(())
            } else if last_use
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > self.limits.lifetime))
            {
                lock(&self.sessions).remove(&name);
                fs::remove_dir_all(&session.folder).map_err(Into::into)
            } else {
                Ok(())
            };
            if let Err(error) = outcome {
                warn!("cannot look after {}: {error:#}", session.folder.display());
            }
        }
    }

    pub(crate) fn gauges(&self) -> Gauges {
        let members =
            Vec::from_iter(self.all().iter().map(|(_, session)| lock(&session.hub).len()));
        Gauges {
            sessions: members.len(),
            active_sessions: members.iter().filter(|count| **count > 0).count(),
            connections: members.iter().sum(),
        }
    }
}

fn read_record(folder: &Path) -> Result<SessionRecord> {
    let path = folder.join(RECORD);
    FORMAT.parse(&read_text(&path)?).with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::TokenBucket;
    use std::time::{Duration, Instant};

    const DAY: Duration = Duration::from_secs(86_400);

    fn open_table(folder: &Path, sessions_per_host: usize) -> SessionTable {
        let limits = Limits {
            sessions_per_host,
            members: 1,
            storage_bytes: 1,
            broadcast_rate: 1.0,
            lifetime: DAY,
        };
        SessionTable::open(folder.into(), limits, Box::new(|_| Ok(true))).unwrap()
    }

    #[test]
    fn sessions_outlast_a_restart_until_they_are_old_and_unused() {
        let folder = tempfile::tempdir().unwrap();
        let open = || open_table(folder.path(), 3);
        let host = madake_signing::SigningKey::generate().unwrap().public();
        let table = open();
        let [old, busy, _] = [1, 2, 3].map(|nth| table.register([nth; 32], host).unwrap());
        assert!(table.register([4; 32], host).is_err());
        for session in [&old, &busy] {
            let record = fs::File::options().write(true).open(session.folder.join(RECORD));
            record.unwrap().set_modified(SystemTime::now() - 2 * DAY).unwrap();
        }
        lock(&busy.hub).join(
            madake_world::PeerId(1),
            TokenBucket::new(1.0, Instant::now()),
            Arc::default(),
        );
        table.expire();

        let table = open();
        table.expire();
        assert_eq!(
            [1, 2, 3].map(|nth| table.find(&relay_folder(&[nth; 32])).is_some()),
            [false, true, true]
        );
        assert!(!old.folder.exists());
    }

    #[test]
    fn a_session_whose_folder_is_deleted_can_be_hosted_again_and_is_otherwise_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let table = open_table(folder.path(), 1);
        let host = madake_signing::SigningKey::generate().unwrap().public();
        fs::remove_dir_all(&table.register([1; 32], host).unwrap().folder).unwrap();
        let session = table.register([1; 32], host).unwrap();
        session.renew(host, 1).unwrap();

        fs::remove_dir_all(&session.folder).unwrap();
        table.expire();
        assert!(table.find(&relay_folder(&[1; 32])).is_none());
    }
}
