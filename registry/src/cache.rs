//! The on-disk bundle cache, addressed by digest. Entries are written atomically and verified on
//! every open, so neither a crash nor a second process can leave a bad entry that blocks a good
//! one.
//!
//! Knowing a digest does not authorise a peer to get the bundle. So an unsealed entry is found only
//! if this process stored it, or if it is requested at a URL that it was once downloaded from.

mod downloads;

use crate::{
    Bundle, BundleError, DocumentError, Draft, HttpAccess, PackError, Progress, SessionKey,
};
use madake_crypto::KeyChain;
use madake_files::{FileError, ReadPermission};
use madake_signing::{Digest, SigningKey};
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use url::Url;

/// How long files other than unsealed entries stay in the cache. Each private session has its own
/// key, so its sealed entries soon become useless; and a killed process leaves partial downloads.
const TEMPORARY_FILE_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// Why a bundle could not be fetched.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The download failed.
    #[error(
        "cannot download {url}: {cause}; check the link, and that whoever serves it is still there"
    )]
    Unreachable {
        /// The URL that was requested.
        url: String,
        /// The network error or HTTP status, as text for the user.
        cause: String,
    },
    /// The download from this URL was given up in favour of another source.
    #[error("{0} is too slow")]
    Slow(String),
    /// The file is not an intact bundle.
    #[error("refused {url}: {cause}")]
    Invalid {
        /// The URL or path that the file came from.
        url: String,
        /// Why the file was refused.
        cause: BundleError,
    },
    /// The file at this URL or path is a bundle, but not the one with the expected digest.
    #[error(
        "refused {0}: it is not the bundle that its link names, so it was altered or replaced; ask for a fresh link"
    )]
    Substituted(String),
    /// The index of the bundle's registry cannot be used.
    #[error("the index {0}")]
    Index(DocumentError),
    /// A local file or the cache cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
}

impl FetchError {
    /// Whether the bundle was unavailable, as opposed to received and refused.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Slow(_) | Self::File(_))
    }
}

/// A verified bundle, and where it came from.
#[derive(Clone)]
pub struct Fetched {
    /// The open bundle.
    pub bundle: Bundle,
    /// The URL that was requested, without any login. Other participants are given this URL and not
    /// `base`, because a redirect's target may expire soon.
    pub url: Url,
    /// The URL after redirects. Relative URLs in the bundle's manifest are resolved against it.
    pub base: Url,
    /// Whether the request carried a login, in which case `url` is useless to other participants.
    pub needs_login: bool,
}

impl Fetched {
    /// Describes a bundle that was found at `url` with no redirect and no login.
    pub fn at(url: Url, bundle: Bundle) -> Self {
        Self { bundle, base: url.clone(), url, needs_login: false }
    }
}

/// One file in the cache's folder.
pub struct CacheFile {
    /// The file's size in bytes.
    pub size: u64,
    /// The bundle in the file, or `None` if the file is sealed, damaged or partly downloaded.
    pub bundle: Option<Bundle>,
}

/// One process's handle to the folder of cached bundles. Clones share the set of entries that the
/// process is authorised to use.
#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    /// The first key of a private session. Its sealed bundles stay sealed in the cache.
    pub key: Option<SessionKey>,
    /// The newest key of that session, once its key has changed. Clones share it.
    pub newest_key: Arc<Mutex<Option<KeyChain>>>,
    /// Called as each download advances.
    pub progress: Progress,
    /// The fetch policy and logins that downloads use.
    pub access: HttpAccess,
    /// The digests of the unsealed entries that this process may use.
    authorised: Arc<Mutex<HashSet<Digest>>>,
    /// The entry paths of newly packed sessions whose enclosed bundles were stored during packing.
    already_extracted: Arc<Mutex<HashSet<PathBuf>>>,
}

impl Cache {
    /// Opens the cache in `folder`, which is created when it is first written to.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            key: None,
            newest_key: Arc::default(),
            progress: Arc::new(|_, _, _, _| ()),
            access: HttpAccess::default(),
            authorised: Arc::default(),
            already_extracted: Arc::default(),
        }
    }

    fn authorised(&self) -> MutexGuard<'_, HashSet<Digest>> {
        self.authorised.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn already_extracted(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.already_extracted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All the keys that the session's bundles may be sealed with.
    pub fn key_chain(&self) -> Option<KeyChain> {
        let newest = *self.newest_key.lock().unwrap_or_else(PoisonError::into_inner);
        self.key.map(|first| newest.unwrap_or(KeyChain { key: first.0, generation: 0 }))
    }

    fn sealing_key(&self) -> Option<SessionKey> {
        self.key_chain().map(|chain| SessionKey(chain.key))
    }

    fn open_file(&self, path: &Path) -> Result<Bundle, BundleError> {
        Bundle::open_with_any(self.key_chain(), |key| Bundle::open(path, key))
    }

    /// Seals an entry again if it has an earlier key than the newest, so that no old link opens it.
    pub fn reseal(&self, digest: Digest) -> Result<(), PackError> {
        let newest = self.key_chain().filter(|chain| chain.generation > 0);
        let Some((chain, path)) = newest.zip(self.sealed_path(digest)) else { return Ok(()) };
        let key = SessionKey(chain.key);
        if Bundle::is_sealed_with_other(&path, key).map_err(FileError::of("read", &path))? {
            self.open_file(&path)?.write_copy(&path, &[], Some(key))?;
        }
        Ok(())
    }

    /// Authorises this process to use the bundle with this digest, and returns its entry's path.
    fn authorise_entry(&self, digest: Digest, is_sealed: bool) -> PathBuf {
        if self.key.is_none() || !is_sealed {
            self.authorised().insert(digest);
        }
        self.entry_path(digest, is_sealed)
    }

    /// Whether this process may use the entry with this digest, and serve it to other participants.
    pub fn holds(&self, digest: Digest) -> bool {
        let is_authorised = self.authorised().contains(&digest);
        is_authorised || self.key.is_some() && self.entry_path(digest, true).exists()
    }

    /// The path of the entry with this digest. A sealed entry is preferred to an unsealed one.
    pub fn path(&self, digest: Digest) -> PathBuf {
        let sealed = self.entry_path(digest, true);
        if sealed.exists() { sealed } else { self.entry_path(digest, false) }
    }

    /// The path of the entry with this digest, if there is one that is sealed with the session's key.
    pub fn sealed_path(&self, digest: Digest) -> Option<PathBuf> {
        self.key.map(|_| self.entry_path(digest, true)).filter(|path| path.exists())
    }

    /// The cache's folder. A sealed entry may be copied between two caches under its own name.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of a sealed or an unsealed entry. A sealed entry's name is a hash of the digest and
    /// the session's key, so it reveals nothing to someone without the key.
    fn entry_path(&self, digest: Digest, is_sealed: bool) -> PathBuf {
        self.folder.join(match self.key.filter(|_| is_sealed) {
            Some(key) => format!(
                "{}.sealed",
                Digest::of(&[&b"madake cache"[..], &digest.0, &key.0].concat())
            ),
            None => format!("{digest}.bar"),
        })
    }

    /// Opens the entry with this digest, if it is intact and this process is authorised to use it.
    pub fn find(&self, digest: Digest) -> Option<Bundle> {
        if !self.holds(digest) {
            return None;
        }
        let bundle = self.open_file(&self.path(digest)).ok()?;
        (bundle.signed().digest() == digest).then_some(bundle)
    }

    /// Like [`find`](Self::find), but also finds a bundle that an earlier process downloaded from
    /// `url`.
    pub(crate) fn find_from(&self, url: &Url, digest: Digest) -> Option<Bundle> {
        if self.receipt_path(url, digest).exists() || self.last_digest_at(url) == Some(digest) {
            self.authorised().insert(digest);
        }
        self.find(digest)
    }

    /// The digest of the bundle last downloaded from `url` by a link with no digest. It lets the
    /// link open while its server is unreachable.
    pub(crate) fn last_digest_at(&self, url: &Url) -> Option<Digest> {
        fs::read_to_string(self.url_record_path(url)).ok()?.parse().ok()
    }

    /// The URL that `url` redirected to at its last download, or `url` itself.
    pub(crate) fn last_base_of(&self, url: &Url) -> Url {
        let recorded = fs::read_to_string(self.redirect_record_path(url));
        recorded.ok().and_then(|text| text.parse().ok()).unwrap_or(url.clone())
    }

    /// The path of the file that records where `url` redirected to at its last download.
    fn redirect_record_path(&self, url: &Url) -> PathBuf {
        self.url_record_path(url).with_extension("base")
    }

    /// The path of an empty marker file, which records that `url` once served this bundle.
    fn receipt_path(&self, url: &Url, digest: Digest) -> PathBuf {
        self.url_record_path(url).with_extension(format!("{digest:.32}"))
    }

    /// The path of the file that records the digest last downloaded from `url`. Its name depends on
    /// the login too, because a server may give each user different files.
    fn url_record_path(&self, url: &Url) -> PathBuf {
        let url = self.access.credentials.add_to(url);
        self.folder
            .with_file_name("urls")
            .join(format!("{:.32}", Digest::of(url.as_str().as_bytes())))
    }

    /// Lists every file in the cache's folder.
    pub fn list(&self) -> Vec<CacheFile> {
        let files = self.folder.read_dir().into_iter().flatten().flatten();
        let describe = |file: fs::DirEntry| {
            let is_entry = file.path().extension() == Some("bar".as_ref());
            let bundle = is_entry.then(|| Bundle::open(&file.path(), None).ok()).flatten();
            Some(CacheFile { size: file.metadata().ok()?.len(), bundle })
        };
        files.filter_map(describe).collect()
    }

    /// Removes the temporary files of killed processes, and sealed entries and partial downloads
    /// that are over 30 days old.
    pub fn sweep(&self) {
        madake_files::sweep(&self.folder, 0);
        for file in self.folder.read_dir().into_iter().flatten().flatten() {
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            let age = modified.ok().and_then(|time| time.elapsed().ok());
            if file.path().extension() != Some("bar".as_ref())
                && age > Some(TEMPORARY_FILE_LIFETIME)
            {
                // The error is ignored because another process may be sweeping too.
                let _ = fs::remove_file(file.path());
            }
        }
    }

    /// Writes and signs a bundle directly into the cache, sealed if the cache has a session's key.
    /// The bundles that it encloses are stored too, since verifying the new file extracts them anyway.
    pub fn pack(&self, draft: &Draft, signer: &SigningKey) -> Result<Bundle, PackError> {
        let path = self.authorise_entry(draft.digest()?, true);
        let store = |enclosed: &Bundle| self.keep(enclosed);
        let bundle = draft.write_as(
            &path,
            ReadPermission::Usual,
            Some(signer),
            self.sealing_key(),
            store,
        )?;
        if bundle.signed().manifest().all_pins().any(|(_, pin)| pin.is_enclosed()) {
            self.already_extracted().insert(path);
        }
        Ok(bundle)
    }

    /// Stores a copy of a bundle in the cache, sealed if the cache has a session's key.
    pub fn keep(&self, bundle: &Bundle) -> Result<(), PackError> {
        let path = self.authorise_entry(bundle.signed().digest(), true);
        if !self.merge_into_existing(bundle, &path) {
            bundle.write_copy(&path, &[], self.sealing_key())?;
        }
        Ok(())
    }

    /// Stores in the cache each bundle that is enclosed in `session`.
    /// The first call after `session` was packed into this cache has nothing left to do.
    pub(crate) fn store_enclosed_bundles(&self, session: &Bundle) -> Result<(), PackError> {
        if self.already_extracted().remove(&self.entry_path(session.signed().digest(), true)) {
            return Ok(());
        }
        for enclosed in session.enclosed_bundles(&self.folder) {
            self.keep(&enclosed?)?;
        }
        Ok(())
    }

    /// Stores a bundle in the cache unless its entry exists. An existing entry is not verified.
    pub fn keep_if_absent(&self, bundle: &Bundle) -> Result<(), PackError> {
        let path = self.authorise_entry(bundle.signed().digest(), true);
        if path.exists() { Ok(()) } else { self.keep(bundle) }
    }

    /// If `path` has an intact copy of `fresh`, adds any new signatures and grants to that copy and
    /// returns true. The copy may be in the middle of being served, so it never loses a signature.
    fn merge_into_existing(&self, fresh: &Bundle, path: &Path) -> bool {
        let is_intact = |old: &Bundle| {
            old.signed().digest() == fresh.signed().digest() && !old.signed().has_bad_signature()
        };
        let Some(old) = self.open_file(path).ok().filter(is_intact) else { return false };
        if !fresh.signed().has_bad_signature() && !old.has_proofs_of(fresh) {
            // The write is atomic, so a failure leaves the old copy usable.
            let _ = old.write_copy(
                path,
                fresh.proofs(),
                self.sealing_key().filter(|_| old.is_sealed()),
            );
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{draft, key};

    #[test]
    fn a_session_that_is_packed_into_the_cache_has_its_enclosed_bundles_extracted_once() {
        let folder = tempfile::tempdir().unwrap();
        let enclosed = draft("a/b").write(&folder.path().join("b.bar"), None).unwrap();
        let digest = enclosed.signed().digest();
        let mut session = draft("a/session");
        let pin = session.enclose(&enclosed).unwrap();
        session.manifest.pins.insert("a/b".parse().unwrap(), pin);
        let mut cache = Cache::new(folder.path().join("cache"));
        cache.key = Some(SessionKey([1; 32]));

        let session = cache.pack(&session, &key(folder.path(), "key")).unwrap();
        assert!(cache.find(digest).unwrap().is_sealed());
        std::fs::remove_file(cache.path(digest)).unwrap();
        cache.store_enclosed_bundles(&session).unwrap();
        assert!(cache.find(digest).is_none(), "resolving the new session extracts nothing");
        cache.store_enclosed_bundles(&session).unwrap();
        assert!(cache.find(digest).is_some(), "a later resolution restores a removed entry");
    }
}
