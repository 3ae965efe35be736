//! Stores the newest verified copy of each signed document that has been downloaded: registry
//! indexes and revocation lists. The stored copy detects rollback attacks, and is used offline.

use crate::loggable_url::LoggableUrl;
use crate::{Credentials, HttpAccess, Index, Release, http, without_login};
use madake_bundle::local_path;
use madake_files::{FileError, lock, write_file};
use madake_signing::{
    Date, Digest, Document, PublicKey, RevocationList, Statement, StatementError,
};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, path::PathBuf};
use url::Url;

const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
/// The request time-out for checks that a session can start without.
const OPTIONAL_CHECK_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the yanked releases of an index are remembered in memory. A session may load hundreds
/// of modules from one registry, and should not request the index for each.
const YANK_CACHE_LIFETIME: Duration = Duration::from_secs(60);

/// Why an index or a revocation list could not be fetched, or was refused.
#[derive(Debug, thiserror::Error)]
#[error("{url} {fault}")]
pub struct DocumentError {
    url: String,
    fault: Box<DocumentFault>,
}

impl DocumentError {
    /// Whether the document was unavailable, as opposed to received and refused.
    pub fn is_absence(&self) -> bool {
        matches!(*self.fault, DocumentFault::Unreachable(_))
    }
}

/// The cause of a [`DocumentError`]. Each message continues a sentence that starts with the URL.
#[derive(Debug, thiserror::Error)]
enum DocumentFault {
    #[error("cannot be downloaded: {0}; check the URL")]
    Unreachable(String),
    #[error("is refused: {0}")]
    Invalid(StatementError),
    #[error(
        "is refused: it is number {0}, and number {1} has been seen before; tell whoever serves it"
    )]
    Rollback(u64, u64),
    #[error("is refused: it is signed by a key that is new here, {}; if that is right, forget the old one with `madake trust remove {}`", .0.fingerprint(), .1)]
    NewKey(PublicKey, Url),
    #[error("is refused: its signer {} is not the one that you follow, or has no grant in it from a key that you trust", .0.fingerprint())]
    UnknownIssuer(PublicKey),
    #[error(
        "is refused: it lacks revocations that it had before; its publisher must extend the earlier file"
    )]
    RevocationsDropped,
    #[error("is refused: it has other bytes under {0} than before; tell whoever serves it")]
    Rewritten(String),
    #[error("expired at {0}; whoever runs the registry must run `madake registry refresh`")]
    Expired(Date),
    #[error("was last seen here by a later Madake: {0}")]
    StoredByNewerVersion(StatementError),
    #[error("cannot be kept: {0}")]
    Unwritable(FileError),
}

impl DocumentFault {
    fn at(self, url: &Url) -> DocumentError {
        DocumentError { url: without_login(url.as_str()), fault: self.into() }
    }
}

/// The yanked releases of one registry's index.
struct YankedReleases {
    fetched_at: Instant,
    /// The releases' paths, relative to the registry's folder.
    paths: HashSet<String>,
}

/// The folder of stored indexes and revocation lists, with a file for each URL.
#[derive(Clone)]
pub struct DocumentCache {
    folder: PathBuf,
    yanked: Arc<Mutex<HashMap<Url, YankedReleases>>>,
    /// The fetch policy and logins that requests for documents use.
    pub access: HttpAccess,
}

impl DocumentCache {
    /// Opens the store in `folder`, which is created when it is first written to.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, yanked: Arc::default(), access: HttpAccess::default() }
    }

    /// The stored copy of the document at `url`, if any. A copy in a newer format is an error:
    /// ignoring it would undo its revocations and permit a rollback.
    pub fn last<T: Document>(&self, url: &Url) -> Result<Option<Statement<T>>, DocumentError> {
        self.read_stored(url).map_err(|fault| fault.at(url))
    }

    fn read_stored<T: Document>(&self, url: &Url) -> Result<Option<Statement<T>>, DocumentFault> {
        match T::read(&fs::read(self.path(url)).unwrap_or_default()) {
            Err(why) if why.needs_upgrade() => Err(DocumentFault::StoredByNewerVersion(why)),
            copy => Ok(copy.ok()),
        }
    }

    /// Downloads and stores a revocation list. It is refused unless `is_issuer` accepts it, and if
    /// it has a lower serial number or lacks revocations of the same issuer's stored list. `url`
    /// may include a login.
    pub fn renew_list(
        &self,
        url: &Url,
        is_issuer: impl Fn(&Statement<RevocationList>) -> bool,
    ) -> Result<Statement<RevocationList>, DocumentError> {
        let access = HttpAccess { credentials: Credentials::default(), ..self.access.clone() };
        let own = Self { access, ..self.clone() };
        own.refresh(url, OPTIONAL_CHECK_TIMEOUT, |new: &Statement<RevocationList>, old| match old {
            _ if !is_issuer(new) => Err(DocumentFault::UnknownIssuer(new.issuer)),
            Some(old) if old.issuer == new.issuer => {
                check_serial(new.value.serial, old.value.serial)?;
                let now: HashSet<_> = new.value.revoked.iter().collect();
                let is_whole = old.value.revoked.iter().all(|revoked| now.contains(revoked));
                if is_whole { Ok(()) } else { Err(DocumentFault::RevocationsDropped) }
            }
            _ => Ok(()),
        })
    }

    /// The index at `url`, for choosing versions. If the server is unreachable the stored copy is
    /// used, unless `must_be_fresh` is set. An expired index is an error.
    pub fn index(&self, url: &Url, must_be_fresh: bool) -> Result<Index, DocumentError> {
        let index = match self.refresh_index(url, http::STALL_TIMEOUT) {
            Err(error) if error.is_absence() && !must_be_fresh => {
                let stored = self.last(url)?.ok_or(error)?;
                tracing::debug!(url = %LoggableUrl(url), "the registry is unreachable, so its stored index is used");
                stored
            }
            index => index?,
        };
        if index.value.expires.has_passed() {
            return Err(DocumentFault::Expired(index.value.expires).at(url));
        }
        Ok(index.value)
    }

    /// The URL that `url` redirected to at its last download, if it redirected.
    pub(crate) fn last_redirect(&self, url: &Url) -> Option<Url> {
        fs::read_to_string(self.path(url).with_extension("moved")).ok()?.parse().ok()
    }

    fn store_redirect(&self, url: &Url, target: Option<Url>) -> Result<(), FileError> {
        if target == self.last_redirect(url) {
            return Ok(());
        }
        let text = target.map(String::from).unwrap_or_default();
        write_file(&self.path(url).with_extension("moved"), text.as_bytes())
    }

    /// The digest that the bundle at `url` must have: `named` if it is given, else the digest in
    /// the registry's index if `url` is a release's. The index request has a short time-out.
    pub fn digest_at(
        &self,
        url: &Url,
        named: Option<Digest>,
    ) -> Result<Option<Digest>, DocumentError> {
        let (None, Some((url, path))) = (named, Index::locate_for_release(url)) else {
            return Ok(named);
        };
        Ok(self
            .releases(&url)?
            .into_iter()
            .find(|release| release.path() == path)
            .map(|release| release.digest))
    }

    /// Whether the bundle at `url` is yanked in its registry. The index request has a short
    /// time-out, and the answer is false if no index is available.
    pub fn is_yanked(&self, url: &Url) -> bool {
        let Some((url, path)) = Index::locate_for_release(url) else { return false };
        let mut recent = self.yanked.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, yanked| yanked.fetched_at.elapsed() < YANK_CACHE_LIFETIME);
        let yanked = recent.entry(url).or_insert_with_key(|url| {
            let releases = self.releases(url).unwrap_or_default();
            let paths =
                releases.iter().filter(|release| release.yanked).map(Release::path).collect();
            YankedReleases { fetched_at: Instant::now(), paths }
        });
        yanked.paths.contains(&path)
    }

    /// The releases of the index at `url`: freshly downloaded if possible, else from the stored
    /// copy.
    fn releases(&self, url: &Url) -> Result<Vec<Release>, DocumentError> {
        let index = self
            .refresh_index(url, OPTIONAL_CHECK_TIMEOUT)
            .map(Some)
            .or_else(|_| self.last(url))?;
        Ok(index.map(|index| index.value.releases).unwrap_or_default())
    }

    /// Deletes the stored copy for `url`, and returns whether there was one.
    pub fn forget(&self, url: &Url) -> bool {
        fs::remove_file(self.path(url)).is_ok()
    }

    /// Downloads and stores an index. It is refused if, against the stored copy, it has another
    /// signer, a lower serial number, or a release that is missing or changed.
    fn refresh_index(
        &self,
        url: &Url,
        timeout: Duration,
    ) -> Result<Statement<Index>, DocumentError> {
        self.refresh(url, timeout, |new: &Statement<Index>, old| {
            // A local registry is the user's own and may be recreated, so it is not compared.
            let Some(old) = old.filter(|_| local_path(url).is_none()) else { return Ok(()) };
            if new.issuer != old.issuer {
                return Err(DocumentFault::NewKey(new.issuer, url.clone()));
            }
            check_serial(new.value.serial, old.value.serial)?;
            let now: HashMap<_, _> =
                new.value.releases.iter().map(|release| (release.path(), release.digest)).collect();
            match old
                .value
                .releases
                .iter()
                .find(|release| now.get(&release.path()) != Some(&release.digest))
            {
                Some(release) => {
                    Err(DocumentFault::Rewritten(format!("{} {}", release.name, release.version)))
                }
                None => Ok(()),
            }
        })
    }

    /// Downloads the document at `url`, lets `check` compare it with the stored copy, and stores it
    /// if `check` accepts it.
    fn refresh<T: Document>(
        &self,
        url: &Url,
        timeout: Duration,
        check: impl FnOnce(&Statement<T>, Option<&Statement<T>>) -> Result<(), DocumentFault>,
    ) -> Result<Statement<T>, DocumentError> {
        let refresh = || {
            let path = self.path(url);
            let _lock = lock(&path.with_extension("lock")).map_err(DocumentFault::Unwritable)?;
            let bare = self.access.credentials.take(url);
            let fetched = match local_path(url) {
                Some(file) if file.is_file() => {
                    fs::read(file).map(|bytes| (bytes, bare.clone())).map_err(|why| why.to_string())
                }
                Some(_) => Err("there is no such file".into()),
                None => http::read(&bare, MAX_DOCUMENT_BYTES, timeout, &self.access),
            };
            let (bytes, found_at) = fetched.map_err(DocumentFault::Unreachable)?;
            let new = T::read(&bytes).map_err(DocumentFault::Invalid)?;
            let old = self.read_stored::<T>(url)?;
            check(&new, old.as_ref())?;
            if old.is_none_or(|old| old.text != new.text) {
                write_file(&path, new.text.as_bytes()).map_err(DocumentFault::Unwritable)?;
            }
            let target = Some(found_at).filter(|found_at| *found_at != bare);
            self.store_redirect(url, target).map_err(DocumentFault::Unwritable)?;
            Ok(new)
        };
        refresh().map_err(|fault: DocumentFault| fault.at(url))
    }

    fn path(&self, url: &Url) -> PathBuf {
        self.folder.join(format!("{:.32}.txt", Digest::of(url.as_str().as_bytes())))
    }
}

/// Refuses a rollback: a serial number below the stored copy's.
fn check_serial(new: u64, old: u64) -> Result<(), DocumentFault> {
    if new < old { Err(DocumentFault::Rollback(new, old)) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{draft, key, serve_http};
    use madake_signing::{Format, Purpose};

    #[derive(serde::Serialize, serde::Deserialize)]
    struct LaterIndex {
        unheard: bool,
    }

    impl Document for LaterIndex {
        const PURPOSE: Purpose = Purpose::Index;
        const FORMAT: Format = Format::required(2);
    }

    const UPGRADE: &str = "it has format 2, and this Madake reads format 1; upgrade Madake";

    fn index(releases: Vec<Release>) -> Index {
        Index { serial: 1, expires: "1y".parse().unwrap(), releases }
    }

    #[test]
    fn a_newer_index_format_asks_for_an_upgrade_and_its_stored_copy_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let key = key(folder.path(), "key");
        let file = folder.path().join(Index::FILE);
        let store = DocumentCache::new(folder.path().join("documents"));
        let url = Url::from_file_path(&file).unwrap();
        let later = LaterIndex { unheard: true }.sign(&key).unwrap().text;
        fs::write(&file, &later).unwrap();
        assert!(store.index(&url, true).unwrap_err().to_string().ends_with(UPGRADE));

        fs::write(store.path(&url), &later).unwrap();
        fs::write(&file, index(Vec::new()).sign(&key).unwrap().text).unwrap();
        assert!(store.index(&url, true).unwrap_err().to_string().ends_with(UPGRADE));
        assert!(store.digest_at(&url.join("a/b/1.0.0.bar").unwrap(), None).is_err());
        assert_eq!(fs::read_to_string(store.path(&url)).unwrap(), later);
    }

    #[test]
    fn one_index_request_answers_every_yank_check() {
        let folder = tempfile::tempdir().unwrap();
        let bundle = draft("a/b").write(&folder.path().join("b.bar"), None).unwrap();
        let releases = vec![Release { yanked: true, ..Release::of(bundle.signed()) }];
        let text = index(releases).sign(&key(folder.path(), "key")).unwrap().text;
        let (ask, asked) = std::sync::mpsc::channel();
        let registry = serve_http(move |_| {
            ask.send(()).unwrap();
            ("200 OK".into(), text.clone().into())
        });
        let store = DocumentCache::new(folder.path().join("documents"));
        let is_yanked = |path: &str| store.is_yanked(&registry.join(path).unwrap());
        assert_eq!(["a/b/1.0.0.bar", "a/c/1.0.0.bar"].map(is_yanked), [true, false]);
        assert_eq!(asked.try_iter().count(), 1);
    }
}
