//! Bundles by digest. An entry appears whole or not at all, and is checked whenever it is opened,
//! so neither a crash nor a second process can leave a bad one in the way.
//!
//! Knowing a digest does not entitle anyone to a bundle. So an unsealed entry is found only if this
//! run has brought it in, or if it is asked for at a URL that it was once downloaded from.

mod downloads;

use crate::{Access, Bundle, BundleError, DocumentError, Draft, PackError, Progress, SessionKey};
use madake_files::FileError;
use madake_signing::{Digest, SigningKey};
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use url::Url;

/// How long all but the plain entries are kept. Each private session has a key of its own, so its
/// entry is soon of no use; and a run that is killed leaves its temporary files.
const TEMPORARY_FILE_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// Why a bundle could not be had.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// Nothing came from its URL.
    #[error(
        "cannot download {url}: {cause}; check the link, and that whoever serves it is still there"
    )]
    Unreachable {
        /// Where we looked.
        url: String,
        /// What happened.
        cause: String,
    },
    /// What came is no intact bundle.
    #[error("refused {url}: {cause}")]
    Invalid {
        /// Where it came from.
        url: String,
        /// What is wrong with it.
        cause: BundleError,
    },
    /// What came is another bundle than the one that was named.
    #[error(
        "refused {0}: it is not the bundle that its link names, so it was altered or replaced; ask for a fresh link"
    )]
    Substituted(String),
    /// Its registry's index cannot be consulted.
    #[error("the index {0}")]
    Index(DocumentError),
    /// A local file or the cache cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
}

impl FetchError {
    /// Whether nothing was found, as against something bad.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::File(_))
    }
}

/// A bundle, and where it came from.
#[derive(Clone)]
pub struct Fetched {
    /// The bundle.
    pub bundle: Bundle,
    /// Where it was asked for, with no login. This is what others are told, since a redirect may soon expire.
    pub url: Url,
    /// Where it was found, after redirects: the base of its relative URLs.
    pub base: Url,
    /// Whether it was asked for with a login, so that its URL is of no use to others.
    pub needs_login: bool,
}

impl Fetched {
    /// A bundle that was found where it was asked for.
    pub fn at(url: Url, bundle: Bundle) -> Self {
        Self { bundle, base: url.clone(), url, needs_login: false }
    }
}

/// A file of the cache.
pub struct CacheFile {
    /// Its size in bytes.
    pub size: u64,
    /// Its bundle, unless it is sealed, damaged or partly downloaded.
    pub bundle: Option<Bundle>,
}

/// A folder of bundles, as one run sees it. Clones are of the same run.
#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    /// The session's key. Bundles that are sealed with it stay sealed here.
    pub key: Option<SessionKey>,
    /// Hears of downloads.
    pub progress: Progress,
    /// For downloads.
    pub access: Access,
    /// The unsealed entries that this run may use.
    authorised: Arc<Mutex<HashSet<Digest>>>,
}

impl Cache {
    /// The cache in `folder`, which is made when it is first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            key: None,
            progress: Arc::new(|_, _, _, _| ()),
            access: Access::default(),
            authorised: Arc::default(),
        }
    }

    fn authorised(&self) -> MutexGuard<'_, HashSet<Digest>> {
        self.authorised.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where to write a bundle that this run has brought in.
    fn authorise_entry(&self, digest: Digest, is_sealed: bool) -> PathBuf {
        if self.key.is_none() || !is_sealed {
            self.authorised().insert(digest);
        }
        self.entry_path(digest, is_sealed)
    }

    /// Whether this run may use the entry with this digest, and pass it on.
    pub fn holds(&self, digest: Digest) -> bool {
        let is_authorised = self.authorised().contains(&digest);
        is_authorised || self.key.is_some() && self.entry_path(digest, true).exists()
    }

    /// Where the bundle with this digest is: its sealed copy, if there is one.
    pub fn path(&self, digest: Digest) -> PathBuf {
        Some(self.entry_path(digest, true))
            .filter(|sealed| sealed.exists())
            .unwrap_or(self.entry_path(digest, false))
    }

    /// A sealed entry's name tells nothing of its contents to one who lacks the key.
    fn entry_path(&self, digest: Digest, is_sealed: bool) -> PathBuf {
        self.folder.join(match self.key.filter(|_| is_sealed) {
            Some(key) => format!(
                "{}.sealed",
                Digest::of(&[&b"madake cache"[..], &digest.0, &key.0].concat())
            ),
            None => format!("{digest}.bar"),
        })
    }

    /// The bundle with this digest, if this run [`holds`](Self::holds) an intact copy.
    pub fn find(&self, digest: Digest) -> Option<Bundle> {
        let bundle = self.holds(digest).then(|| Bundle::open(&self.path(digest), self.key));
        bundle?.ok().filter(|it| it.signed().digest() == digest)
    }

    /// Like [`find`](Self::find), but also finds what an earlier run has downloaded from `url`.
    pub(crate) fn find_from(&self, url: &Url, digest: Digest) -> Option<Bundle> {
        if self.receipt_path(url, digest).exists() || self.last_digest_at(url) == Some(digest) {
            self.authorised().insert(digest);
        }
        self.find(digest)
    }

    /// The bundle that was last downloaded from `url`, for when that cannot be reached.
    pub(crate) fn last_digest_at(&self, url: &Url) -> Option<Digest> {
        fs::read_to_string(self.url_record_path(url)).ok()?.parse().ok()
    }

    /// Where `url` led when it was last downloaded.
    pub(crate) fn last_base_of(&self, url: &Url) -> Url {
        let note = fs::read_to_string(self.url_record_path(url).with_extension("base"));
        note.ok().and_then(|it| it.parse().ok()).unwrap_or(url.clone())
    }

    /// An empty file that says that `url` has given this bundle.
    fn receipt_path(&self, url: &Url, digest: Digest) -> PathBuf {
        self.url_record_path(url).with_extension(format!("{digest:.32}"))
    }

    /// What a server gave for one login says nothing of what it gives for another, or for none.
    fn url_record_path(&self, url: &Url) -> PathBuf {
        let url = self.access.credentials.add_to(url);
        self.folder
            .with_file_name("urls")
            .join(format!("{:.32}", Digest::of(url.as_str().as_bytes())))
    }

    /// Every file.
    pub fn list(&self) -> Vec<CacheFile> {
        let files = self.folder.read_dir().into_iter().flatten().flatten();
        let describe = |file: fs::DirEntry| {
            let is_entry = file.path().extension() == Some("bar".as_ref());
            let bundle = is_entry.then(|| Bundle::open(&file.path(), None).ok()).flatten();
            Some(CacheFile { size: file.metadata().ok()?.len(), bundle })
        };
        files.filter_map(describe).collect()
    }

    /// Removes what killed processes have left, and sealed entries and partial downloads that are a
    /// month old.
    pub fn sweep(&self) {
        madake_files::sweep(&self.folder, 0);
        for file in self.folder.read_dir().into_iter().flatten().flatten() {
            let age =
                file.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
            if file.path().extension() != Some("bar".as_ref())
                && age > Some(TEMPORARY_FILE_LIFETIME)
            {
                // Another run may be sweeping too.
                let _ = fs::remove_file(file.path());
            }
        }
    }

    /// Packs and signs a bundle straight into the cache, sealed if there is a session's key.
    pub fn pack(&self, draft: &Draft, signer: &SigningKey) -> Result<Bundle, PackError> {
        let path = self.authorise_entry(draft.digest()?, true);
        draft.write_as(&path, madake_files::Readers::Usual, Some(signer), self.key)
    }

    /// Copies a bundle into the cache, sealed if there is a session's key.
    pub fn keep(&self, bundle: &Bundle) -> Result<(), PackError> {
        let path = self.authorise_entry(bundle.signed().digest(), true);
        if self.merge_into_existing(bundle, &path) {
            Ok(())
        } else {
            bundle.write_copy(&path, &[], self.key).map(drop)
        }
    }

    /// Likewise, for the bundles that a session holds inside itself.
    pub(crate) fn store_enclosed_bundles(&self, session: &Bundle) -> Result<(), PackError> {
        session.enclosed_bundles(&self.folder).try_for_each(|bundle| self.keep(&bundle?))
    }

    /// Like [`keep`](Self::keep), but takes a file that is there to be a copy.
    pub fn keep_if_absent(&self, bundle: &Bundle) -> Result<(), PackError> {
        let path = self.authorise_entry(bundle.signed().digest(), true);
        if path.exists() { Ok(()) } else { self.keep(bundle) }
    }

    /// Whether there is a sound copy at `path`. We may be serving it, so a new one only ever adds
    /// signatures to it.
    fn merge_into_existing(&self, fresh: &Bundle, path: &Path) -> bool {
        let is_intact = |old: &Bundle| {
            old.signed().digest() == fresh.signed().digest() && !old.signed().has_bad_signature()
        };
        let Some(old) = Bundle::open(path, self.key).ok().filter(is_intact) else { return false };
        if !fresh.signed().has_bad_signature() && !old.has_proofs_of(fresh) {
            // If this fails, the old copy is as good as it was.
            let _ = old.write_copy(path, &fresh.proofs, self.key.filter(|_| old.is_sealed));
        }
        true
    }
}
