//! The sessions that a home keeps: listing, naming and deleting them.

use crate::home::Home;
use crate::store::{HostRecord, SessionFolder};
use anyhow::{Context, Result, ensure};
use madake_kit::describe_age;
use madake_registry::SessionKey;
use madake_signing::Digest;
use madake_world::store::WorkStatus;
use std::time::SystemTime;

/// A session that is kept in a home.
pub struct KeptSession {
    /// A hosted session's name. A guest's copy cannot be read without its link, so it has a made-up one.
    pub name: String,
    /// Whether this home has hosted the session, and can [resume](crate::Session::resume) it.
    pub is_hosted: bool,
    /// When the session last ran here.
    pub modified: SystemTime,
    /// The size of its files.
    pub bytes: u64,
    /// Whether it holds changes that no other participant has confirmed.
    pub has_unshared_work: bool,
    /// Whether a process has the session open.
    pub is_open: bool,
    pub(crate) folder: SessionFolder,
}

impl KeptSession {
    fn of(folder: SessionFolder) -> Self {
        let record = HostRecord::read(&folder);
        let is_hosted = !matches!(record, Ok(None));
        let number = folder.0.file_name().unwrap_or_default().to_string_lossy();
        let made_up = format!("{}-{number:.8}", if is_hosted { "unreadable" } else { "guest" });
        Self {
            name: record.ok().flatten().map_or(made_up, |record| record.name),
            is_hosted,
            modified: folder.modified(),
            bytes: folder.bytes(),
            has_unshared_work: folder.work() == WorkStatus::Unshared,
            is_open: folder.is_in_use(),
            folder,
        }
    }

    /// How long ago the session last ran here, as in `3 days ago`.
    pub fn age(&self) -> String {
        describe_age(self.modified.elapsed().unwrap_or_default().as_secs())
    }
}

impl Home {
    /// The sessions that this home keeps, the most recent first.
    pub fn kept_sessions(&self) -> Vec<KeptSession> {
        let mut all =
            Vec::from_iter(SessionFolder::all(self.sessions()).into_iter().map(KeptSession::of));
        all.sort_by_key(|session| std::cmp::Reverse(session.modified));
        all
    }

    /// Deletes all that this home keeps of a session. It fails while the session is open.
    pub fn forget_session(&self, name: &str) -> Result<()> {
        let session = self.kept_session(name)?;
        ensure!(!session.is_open, "{name} is open; leave it first");
        for path in session.folder.bundle_files() {
            // The cache may not have the bundle.
            let _ = std::fs::remove_file(
                self.cache_for(None).folder().join(path.file_name().unwrap_or_default()),
            );
        }
        Ok(session.folder.delete()?)
    }

    pub(crate) fn kept_session(&self, name: &str) -> Result<KeptSession> {
        let found = self.kept_sessions().into_iter().find(|session| session.name == name);
        found.with_context(|| {
            format!("no session named {name:?} is kept here; `madake resume --list` shows them")
        })
    }

    /// Deletes the guests' copies that have outlived their time.
    pub(crate) fn expire_guest_copies(&self) {
        for folder in
            SessionFolder::all(self.sessions()).iter().filter(|folder| folder.has_expired())
        {
            // Another process may be deleting it too.
            let _ = folder.delete();
        }
    }
}

/// The record for a session that is being hosted afresh, under a name that is not yet taken. The user
/// is told of any earlier work on the same files.
pub(crate) fn new_host_record(
    home: &Home,
    title: &str,
    digest: Digest,
    key: Option<SessionKey>,
    sources: Vec<Digest>,
) -> HostRecord {
    let folder = SessionFolder::of(home.sessions(), digest, key);
    let kept = home.kept_sessions();
    let is_of_same_files = |session: &&KeptSession| {
        let record = HostRecord::read(&session.folder).ok().flatten();
        record.is_some_and(|record| {
            record.digest == digest || record.sources.iter().any(|path| sources.contains(path))
        })
    };
    let same_session = kept.iter().find(|session| session.folder == folder && session.is_hosted);
    let mut with_work = kept.iter().filter(|session| session.folder.work() > WorkStatus::Untouched);
    if let Some(same) = with_work.clone().find(|session| session.folder == folder) {
        home.messenger().info(format!(
            "A public session of these files is always the same one, so it has its work from {}; `madake resume --forget {}` starts it afresh.",
            same.age(),
            same.name
        ));
    } else if let Some(earlier) = with_work.find(is_of_same_files) {
        home.messenger().info(format!(
            "These files have earlier work, from {}; `madake resume {}` opens that. This is a new session.",
            earlier.age(),
            earlier.name
        ));
    }
    let numbered = (2..).map(|number| format!("{title}-{number}"));
    let mut names = [title.to_owned()].into_iter().chain(numbered);
    let unused = || names.find(|name| kept.iter().all(|session| session.name != *name));
    let name = same_session.map(|session| session.name.clone()).or_else(unused).unwrap_or_default();
    let mut record = HostRecord::new(name, digest, key);
    record.sources = sources;
    record
}
