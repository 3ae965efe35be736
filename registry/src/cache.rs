//! Bundles by digest. An entry appears whole or not at all, and is checked whenever it is opened,
//! so neither a crash nor a second process can leave a bad one in the way.

use crate::bundle::MAX_BYTES;
use crate::http::Failure;
use crate::link::local_path;
use crate::{Bundle, BundleError, Draft, Leash, PackError, Progress, SessionKey, http};
use madake_signing::{Digest, FileError, SigningKey, lock, write_file};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use url::Url;

/// How long all but the plain entries are kept. Each private session has a key of its own, so its
/// entry is soon of no use; and a run that is killed leaves its temporary files.
const SHELF_LIFE: Duration = Duration::from_secs(30 * 86_400);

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
    Unsound {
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
    /// Where it was found, after redirects: the base of its relative URLs.
    pub url: Url,
}

/// A file of the cache.
pub struct Cached {
    /// Its size in bytes.
    pub size: u64,
    /// Its bundle, unless it is sealed, damaged or partly downloaded.
    pub bundle: Option<Bundle>,
}

/// A folder of bundles.
#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    /// The session's key. Bundles that are sealed with it stay sealed here.
    pub key: Option<SessionKey>,
    /// Hears of downloads.
    pub progress: Progress,
    /// Holds the downloads back, if others choose the URLs.
    pub leash: Option<Leash>,
}

impl Cache {
    /// The cache in `folder`, which is made when it is first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, key: None, progress: Arc::new(|_, _, _, _| ()), leash: None }
    }

    /// Where the bundle with this digest is: its sealed copy, if there is one.
    pub fn path(&self, digest: Digest) -> PathBuf {
        Some(self.entry(digest, true))
            .filter(|sealed| sealed.exists())
            .unwrap_or(self.entry(digest, false))
    }

    /// A sealed entry's name tells nothing of its contents to one who lacks the key.
    fn entry(&self, digest: Digest, is_sealed: bool) -> PathBuf {
        self.folder.join(match self.key.filter(|_| is_sealed) {
            Some(key) => format!(
                "{}.sealed",
                Digest::of(&[&b"madake cache"[..], &digest.0, &key.0].concat())
            ),
            None => format!("{digest}.bar"),
        })
    }

    /// The bundle with this digest, if there is an intact copy.
    pub fn find(&self, digest: Digest) -> Option<Bundle> {
        Bundle::open(&self.path(digest), self.key).ok().filter(|it| it.signed().digest() == digest)
    }

    /// The bundle that was last downloaded from `url`, for when that cannot be reached.
    pub(crate) fn last_at(&self, url: &Url) -> Option<Digest> {
        fs::read_to_string(self.note_of(url)).ok()?.parse().ok()
    }

    fn note_of(&self, url: &Url) -> PathBuf {
        self.folder
            .with_file_name("urls")
            .join(format!("{:.32}", Digest::of(url.as_str().as_bytes())))
    }

    /// Every file.
    pub fn list(&self) -> Vec<Cached> {
        let files = self.folder.read_dir().into_iter().flatten().flatten();
        let describe = |file: fs::DirEntry| {
            let is_entry = file.path().extension() == Some("bar".as_ref());
            let bundle = is_entry.then(|| Bundle::open(&file.path(), None).ok()).flatten();
            Some(Cached { size: file.metadata().ok()?.len(), bundle })
        };
        files.filter_map(describe).collect()
    }

    /// Removes sealed entries and unfinished files that are a month old.
    pub fn sweep(&self) {
        for file in self.folder.read_dir().into_iter().flatten().flatten() {
            let age =
                file.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
            if file.path().extension() != Some("bar".as_ref()) && age > Some(SHELF_LIFE) {
                // Another run may be sweeping too.
                let _ = fs::remove_file(file.path());
            }
        }
    }

    /// Packs and signs a bundle straight into the cache, sealed if there is a session's key.
    pub fn pack(&self, draft: &Draft, signer: &SigningKey) -> Result<Bundle, PackError> {
        draft.write_sealed(&self.entry(draft.digest()?, true), Some(signer), self.key)
    }

    /// Copies a bundle into the cache, sealed if there is a session's key.
    pub fn keep(&self, bundle: &Bundle) -> Result<(), PackError> {
        let path = self.entry(bundle.signed().digest(), true);
        if self.merge(bundle, &path) {
            Ok(())
        } else {
            bundle.write_with(&path, &[], self.key).map(drop)
        }
    }

    /// Likewise, for the bundles that a session holds inside itself.
    pub(crate) fn keep_enclosures(&self, session: &Bundle) -> Result<(), PackError> {
        let enclosed = session.signed().manifest().all_pins().filter(|(_, pin)| pin.is_enclosed());
        let digests: BTreeSet<_> = enclosed.map(|(_, pin)| pin.digest).collect();
        digests.into_iter().try_for_each(|digest| self.keep(&session.enclosed(digest)?))
    }

    /// Like [`keep`](Self::keep), but takes a file that is there to be a copy.
    pub fn keep_if_absent(&self, bundle: &Bundle) -> Result<(), PackError> {
        if self.entry(bundle.signed().digest(), true).exists() { Ok(()) } else { self.keep(bundle) }
    }

    /// Whether there is a sound copy at `path`. We may be serving it, so a new one only ever adds
    /// signatures to it.
    fn merge(&self, fresh: &Bundle, path: &Path) -> bool {
        let is_sound = |old: &Bundle| {
            old.signed().digest() == fresh.signed().digest() && !old.signed().has_bad_signature()
        };
        let Some(old) = Bundle::open(path, self.key).ok().filter(is_sound) else { return false };
        if !fresh.signed().has_bad_signature() && !old.has_proofs_of(fresh) {
            // If this fails, the old copy is as good as it was.
            let _ = old.write_with(path, &fresh.proofs, self.key.filter(|_| old.is_sealed));
        }
        true
    }

    /// Downloads a bundle, checks it, and keeps it. A local one is only opened and checked.
    pub fn fetch(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        if let Some(path) = local_path(url) {
            return self
                .open_local(&path, digest)
                .map(|bundle| Fetched { bundle, url: url.clone() });
        }
        let (fetched, partial) = self.obtain(url, digest)?;
        let fresh = &fetched.bundle;
        self.admit(fresh, partial)?;
        if digest.is_none() {
            write_file(&self.note_of(url), fresh.signed().digest().to_string().as_bytes())?;
        }
        Ok(fetched)
    }

    /// Takes a bundle's file piece by piece, up to an empty one, checks it, and keeps it.
    pub fn receive<P: AsRef<[u8]>>(
        &self,
        digest: Digest,
        mut next: impl FnMut() -> Result<P, String>,
    ) -> Result<Bundle, FetchError> {
        let origin = format!("the bundle {digest:.12}");
        let broken = |cause| FetchError::Unreachable { url: origin.clone(), cause };
        let mut partial = Partial::claim(&self.folder, &origin)?;
        let mut fill = || {
            let (unwritable, mut size) = (FileError::of("write to", &self.folder), 0);
            partial.file.set_len(0).map_err(&unwritable)?;
            while size <= MAX_BYTES
                && let piece @ [_, ..] = next().map_err(broken)?.as_ref()
            {
                self.leash
                    .as_ref()
                    .map_or(Ok(()), |leash| leash.spend(piece.len()))
                    .map_err(broken)?;
                partial.file.write_all(piece).map_err(&unwritable)?;
                size += piece.len() as u64;
            }
            match self.open(&partial.path, Some(digest), origin.clone())? {
                bundle if bundle.signed().has_bad_signature() => {
                    Err(FetchError::Substituted(origin.clone()))
                }
                bundle => Ok(bundle),
            }
        };
        match fill() {
            Ok(bundle) => self.admit(&bundle, partial).map(|()| bundle),
            Err(error) => {
                partial.discard();
                Err(error)
            }
        }
    }

    /// Makes a finished download an entry.
    fn admit(&self, fresh: &Bundle, partial: Partial) -> Result<(), FetchError> {
        let path = self.entry(fresh.signed().digest(), fresh.is_sealed);
        if self.merge(fresh, &path) {
            partial.discard();
        } else {
            fs::rename(&partial.path, &path).map_err(FileError::of("write", &path))?;
        }
        Ok(())
    }

    /// Like [`fetch`](Self::fetch), but keeps nothing.
    pub fn peek(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        if local_path(url).is_some() {
            return self.fetch(url, digest);
        }
        let (fetched, partial) = self.obtain(url, digest)?;
        partial.discard();
        Ok(fetched)
    }

    fn open_local(&self, path: &Path, digest: Option<Digest>) -> Result<Bundle, FetchError> {
        // A bundle may name any path as a dependency, and a device or a pipe has no end.
        let is_file = |about: fs::Metadata| {
            about.is_file().then_some(()).ok_or(io::Error::other("it is no ordinary file"))
        };
        path.metadata().and_then(is_file).map_err(FileError::of("read", path))?;
        self.open(path, digest, path.display().to_string())
    }

    /// `origin` is what errors call it.
    fn open(
        &self,
        path: &Path,
        digest: Option<Digest>,
        origin: String,
    ) -> Result<Bundle, FetchError> {
        match Bundle::open(path, self.key) {
            Ok(bundle) if digest.is_none_or(|wanted| wanted == bundle.signed().digest()) => {
                Ok(bundle)
            }
            Ok(_) => Err(FetchError::Substituted(origin)),
            Err(cause) => Err(FetchError::Unsound { url: origin, cause }),
        }
    }

    fn obtain(&self, url: &Url, digest: Option<Digest>) -> Result<(Fetched, Partial), FetchError> {
        let mut partial = Partial::claim(&self.folder, url.as_str())?;
        let is_resumed = partial.file.metadata().is_ok_and(|it| it.len() > 0);
        match self.complete(&mut partial, url, digest) {
            Ok(fetched) => Ok((fetched, partial)),
            // What has come so far is kept for the next attempt.
            Err(error @ FetchError::Unreachable { .. }) if partial.is_worth_keeping() => Err(error),
            Err(error) => {
                // What was there may have been damaged, or the start of another file.
                let is_emptied = partial.file.set_len(0).is_ok();
                partial.discard();
                if is_resumed && is_emptied && !error.is_absence() {
                    self.obtain(url, digest)
                } else {
                    Err(error)
                }
            }
        }
    }

    fn complete(
        &self,
        partial: &mut Partial,
        url: &Url,
        digest: Option<Digest>,
    ) -> Result<Fetched, FetchError> {
        let failed = |failure| match failure {
            Failure::Network(cause) => FetchError::Unreachable { url: url.to_string(), cause },
            Failure::Disk(cause) => FileError::of("write to", &self.folder)(cause).into(),
        };
        let found_at = http::download(url, &mut partial.file, &self.progress, self.leash.as_ref())
            .map_err(failed)?;
        Ok(Fetched { bundle: self.open(&partial.path, digest, url.to_string())?, url: found_at })
    }
}

/// A download under way, or broken off.
struct Partial {
    path: PathBuf,
    file: File,
    /// On a file of its own, which is never renamed or removed from under a second run.
    _lock: File,
}

impl Partial {
    /// Waits while another run is fetching from this source.
    fn claim(folder: &Path, source: &str) -> Result<Self, FileError> {
        let name = Digest::of(source.as_bytes());
        // Sources share 4,096 locks, so that those do not pile up.
        let _lock = lock(&folder.with_file_name("locks").join(format!("{name:.3}")))?;
        let path = folder.join(format!("{name:.32}.partial"));
        let open = |()| File::options().write(true).create(true).truncate(false).open(&path);
        let file =
            fs::create_dir_all(folder).and_then(open).map_err(FileError::of("write", &path))?;
        Ok(Self { path, file, _lock })
    }

    fn is_worth_keeping(&self) -> bool {
        self.file.metadata().is_ok_and(|it| (1..MAX_BYTES / 2).contains(&it.len()))
    }

    fn discard(self) {
        let _ = fs::remove_file(&self.path);
    }
}
