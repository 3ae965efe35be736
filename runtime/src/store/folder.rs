//! A kept session's folder: the names of its files, and what can be told of it without its key.

use madake_files::{FileError, is_locked, keep_private};
use madake_registry::SessionKey;
use madake_signing::Digest;
use madake_world::store::WorkStatus;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A guest's copy is deleted when it has not been opened for this long, unless it has unshared work.
const GUEST_COPY_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
/// A journal's extension says what it holds, since that must be known without the key.
const JOURNAL_EXTENSIONS: [(WorkStatus, &str); 3] = [
    (WorkStatus::Untouched, "untouched"),
    (WorkStatus::Shared, "shared"),
    (WorkStatus::Unshared, "unshared"),
];
/// The extension of a journal that could not all be read, once the rest has been taken from it.
pub(super) const DAMAGED: &str = "damaged";
pub(super) const KEYRING_EXTENSION: &str = "keyring";

pub(super) fn journal_extension(work: WorkStatus) -> &'static str {
    JOURNAL_EXTENSIONS[work as usize].1
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SessionFolder(pub(crate) PathBuf);

impl SessionFolder {
    /// The folder, under `root`, of the session with this digest and key. Its name reveals neither.
    pub(crate) fn of(root: &Path, digest: Digest, key: Option<SessionKey>) -> Self {
        let name =
            Digest::of(&[&b"madake store"[..], &digest.0, &Self::key(digest, key).0].concat());
        Self(root.join(format!("{name:.32}")))
    }

    /// The key that seals a session's files. A link with no key has only its digest as a secret.
    pub(super) fn key(digest: Digest, key: Option<SessionKey>) -> SessionKey {
        key.unwrap_or_else(|| {
            SessionKey(Digest::of(&[&b"madake store key"[..], &digest.0].concat()).0)
        })
    }

    pub(crate) fn all(root: &Path) -> Vec<Self> {
        let is_ours = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            name.len() == 32 && name.iter().all(u8::is_ascii_hexdigit)
        };
        files_in(root).filter(is_ours).map(Self).collect()
    }

    /// Creates the folder if need be, and closes it to other users.
    pub(super) fn create(&self) -> Result<(), FileError> {
        if self.0.is_dir() {
            return Ok(());
        }
        fs::create_dir_all(&self.0)
            .and_then(|()| keep_private(&self.0))
            .map_err(FileError::of("create", &self.0))
    }

    pub(super) fn bundles(&self) -> PathBuf {
        self.0.join("bundles")
    }

    pub(crate) fn bundle_files(&self) -> impl Iterator<Item = PathBuf> {
        files_in(&self.bundles()).filter(|path| path.extension() == Some("sealed".as_ref()))
    }

    pub(crate) fn host_record(&self) -> PathBuf {
        self.0.join("hosted.toml")
    }

    /// The file that the process which hosts the session keeps locked.
    pub(super) fn host_lock(&self) -> PathBuf {
        self.0.join("host.lock")
    }

    pub(super) fn journals(&self) -> impl Iterator<Item = (PathBuf, WorkStatus)> {
        files_in(&self.0).filter_map(|path| {
            let extension = path.extension()?;
            let (work, _) = JOURNAL_EXTENSIONS.into_iter().find(|(_, name)| extension == *name)?;
            Some((path, work))
        })
    }

    pub(crate) fn work(&self) -> WorkStatus {
        self.journals().map(|(_, work)| work).max().unwrap_or_default()
    }

    pub(crate) fn is_being_hosted(&self) -> bool {
        is_locked(&self.host_lock())
    }

    /// Whether any process has the session open.
    pub(crate) fn is_in_use(&self) -> bool {
        self.is_being_hosted() || self.journals().any(|(path, _)| is_locked(&path))
    }

    /// When the session last ran here.
    pub(crate) fn modified(&self) -> SystemTime {
        let modified = |path: &Path| path.metadata().and_then(|about| about.modified()).ok();
        let of_journals = self.journals().filter_map(|(path, _)| modified(&path)).max();
        of_journals.or_else(|| modified(&self.0)).unwrap_or_else(SystemTime::now)
    }

    pub(crate) fn bytes(&self) -> u64 {
        let files =
            files_in(&self.0).chain(self.bundle_files()).filter_map(|path| path.metadata().ok());
        files.filter(fs::Metadata::is_file).map(|about| about.len()).sum()
    }

    /// Whether the folder is closed, and has no more work than `most`. One with any file that this
    /// release does not know, such as a damaged journal, is never disposable.
    pub(super) fn is_disposable(&self, most: WorkStatus) -> bool {
        let mut disposable = vec![self.bundles(), self.host_record(), self.host_lock()];
        disposable.extend(self.journals().filter(|(_, work)| *work <= most).map(|(path, _)| path));
        let is_keyring = |path: &Path| path.extension() == Some(KEYRING_EXTENSION.as_ref());
        files_in(&self.0).all(|path| disposable.contains(&path) || is_keyring(&path))
            && !self.is_in_use()
    }

    /// Whether this is a guest's copy that may be deleted.
    pub(crate) fn has_expired(&self) -> bool {
        self.modified().elapsed().is_ok_and(|age| age > GUEST_COPY_LIFETIME)
            && !self.host_record().exists()
            && self.is_disposable(WorkStatus::Shared)
    }

    pub(crate) fn delete(&self) -> Result<(), FileError> {
        fs::remove_dir_all(&self.0).map_err(FileError::of("remove", &self.0))
    }
}
