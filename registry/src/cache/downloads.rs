//! Downloads bundles into the cache. An interrupted download is resumed, even by a later process.

use super::{Cache, FetchError, Fetched};
use crate::http::{self, DownloadError, SlowDownloadPolicy};
use crate::loggable_url::LoggableUrl;
use crate::{Bundle, local_path};
use madake_bundle::MAX_BUNDLE_BYTES;
use madake_files::{FileError, lock, write_file};
use madake_signing::Digest;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use url::Url;

impl Cache {
    /// Downloads a bundle, verifies it, and stores it in the cache. A `file:` URL is only opened
    /// and verified. With `digest`, any other bundle is refused.
    pub fn fetch(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        self.fetch_or_give_up(url, digest, SlowDownloadPolicy::Continue)
    }

    /// As [`fetch`](Self::fetch), but it may fail with [`FetchError::Slow`].
    pub(crate) fn fetch_or_give_up(
        &self,
        url: &Url,
        digest: Option<Digest>,
        slow_policy: SlowDownloadPolicy,
    ) -> Result<Fetched, FetchError> {
        if let Some(path) = local_path(url) {
            return self.open_local(&path, digest).map(|bundle| Fetched::at(url.clone(), bundle));
        }
        let (fetched, partial) = self.download(url, digest, slow_policy)?;
        let fresh = &fetched.bundle;
        self.commit_download(fresh, partial)?;
        let receipt = self.receipt_path(url, fresh.signed().digest());
        if !fresh.is_sealed() && !receipt.exists() {
            write_file(&receipt, b"")?;
        }
        if digest.is_none() {
            write_file(&self.url_record_path(url), fresh.signed().digest().to_string().as_bytes())?;
        }
        if fetched.base != self.last_base_of(url) {
            write_file(&self.redirect_record_path(url), fetched.base.as_str().as_bytes())?;
        }
        Ok(fetched)
    }

    /// Receives a bundle's file in chunks from `next`, verifies it, and stores it in the cache. An
    /// empty chunk ends the file.
    pub fn receive<P: AsRef<[u8]>>(
        &self,
        digest: Digest,
        mut next: impl FnMut() -> Result<P, String>,
    ) -> Result<Bundle, FetchError> {
        let origin = format!("the bundle {digest:.12}");
        let broken = |cause| FetchError::Unreachable { url: origin.clone(), cause };
        let mut partial = PartialDownload::lock_and_open(&self.folder, &origin)?;
        let mut fill = || {
            let unwritable = FileError::of("write to", &self.folder);
            let mut size = 0;
            partial.file.set_len(0).map_err(&unwritable)?;
            while size <= MAX_BUNDLE_BYTES
                && let piece @ [_, ..] = next().map_err(broken)?.as_ref()
            {
                if let Some(policy) = &self.access.fetch_policy {
                    policy.spend(piece.len()).map_err(broken)?;
                }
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
            Ok(bundle) => self.commit_download(&bundle, partial).map(|()| bundle),
            Err(error) => {
                partial.discard();
                Err(error)
            }
        }
    }

    /// Turns a finished download into a cache entry.
    fn commit_download(&self, fresh: &Bundle, partial: PartialDownload) -> Result<(), FetchError> {
        let path = self.authorise_entry(fresh.signed().digest(), fresh.is_sealed());
        if self.merge_into_existing(fresh, &path) {
            partial.discard();
        } else {
            madake_files::rename_over(&partial.path, &path)
                .map_err(FileError::of("write", &path))?;
        }
        Ok(())
    }

    /// Like [`fetch`](Self::fetch), but stores nothing in the cache.
    pub fn peek(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        if local_path(url).is_some() {
            return self.fetch(url, digest);
        }
        let (fetched, partial) = self.download(url, digest, SlowDownloadPolicy::Continue)?;
        partial.discard();
        Ok(fetched)
    }

    fn open_local(&self, path: &Path, digest: Option<Digest>) -> Result<Bundle, FetchError> {
        // A manifest may name any path as a dependency, and reading a device or a pipe might never
        // end.
        let unreadable = FileError::of("read", path);
        if !path.metadata().map_err(&unreadable)?.is_file() {
            return Err(unreadable(io::Error::other("it is no ordinary file")).into());
        }
        self.open(path, digest, path.display().to_string())
    }

    /// Opens the bundle at `path` and checks it against `digest`. Error messages call it `origin`.
    fn open(
        &self,
        path: &Path,
        digest: Option<Digest>,
        origin: String,
    ) -> Result<Bundle, FetchError> {
        match self.open_file(path) {
            Ok(bundle) if digest.is_none_or(|wanted| wanted == bundle.signed().digest()) => {
                Ok(bundle)
            }
            Ok(_) => Err(FetchError::Substituted(origin)),
            Err(cause) => Err(FetchError::Invalid { url: origin, cause }),
        }
    }

    /// Downloads and verifies a bundle. If a resumed download is invalid, it restarts from nothing.
    fn download(
        &self,
        url: &Url,
        digest: Option<Digest>,
        slow_policy: SlowDownloadPolicy,
    ) -> Result<(Fetched, PartialDownload), FetchError> {
        let mut partial = PartialDownload::lock_and_open(&self.folder, url.as_str())?;
        let is_resumed = partial.file.metadata().is_ok_and(|metadata| metadata.len() > 0);
        match self.download_rest(&mut partial, url, digest, slow_policy) {
            Ok(fetched) => Ok((fetched, partial)),
            // The bytes received so far stay on disk, for the next attempt to resume from.
            Err(error @ FetchError::Unreachable { .. }) if partial.is_worth_keeping() => Err(error),
            Err(error) => {
                // The bytes of an earlier attempt may have been damaged, or from another file.
                let is_emptied = partial.file.set_len(0).is_ok();
                partial.discard();
                if is_resumed && is_emptied && !error.is_absence() {
                    tracing::debug!(url = %LoggableUrl(url), "the resumed download is invalid, so it restarts");
                    self.download(url, digest, slow_policy)
                } else {
                    Err(error)
                }
            }
        }
    }

    /// Downloads the bytes that `partial` lacks, and verifies the result.
    fn download_rest(
        &self,
        partial: &mut PartialDownload,
        url: &Url,
        digest: Option<Digest>,
        slow_policy: SlowDownloadPolicy,
    ) -> Result<Fetched, FetchError> {
        let failed = |failure| match failure {
            DownloadError::Network(cause) => {
                FetchError::Unreachable { url: url.to_string(), cause }
            }
            DownloadError::Disk(cause) => FileError::of("write to", &self.folder)(cause).into(),
            DownloadError::Slow => FetchError::Slow(url.to_string()),
        };
        let base =
            http::download(url, &mut partial.file, slow_policy, &self.progress, &self.access)
                .map_err(failed)?;
        let bundle = self.open(&partial.path, digest, url.to_string())?;
        let needs_login = self.access.credentials.has_login_for(url);
        Ok(Fetched { bundle, url: url.clone(), base, needs_login })
    }
}

/// The file of a download that is in progress or was interrupted.
struct PartialDownload {
    path: PathBuf,
    file: File,
    /// Excludes other processes from this download. The lock is on a separate file, which is never
    /// renamed or removed while another process waits for it.
    _lock: File,
}

impl PartialDownload {
    /// Opens the partial download of `source`, waiting while another process downloads from there.
    fn lock_and_open(folder: &Path, source: &str) -> Result<Self, FileError> {
        let name = Digest::of(source.as_bytes());
        // Sources are hashed onto 4,096 lock files, so that lock files do not accumulate.
        let _lock = lock(&folder.with_file_name("locks").join(format!("{name:.3}")))?;
        let path = folder.join(format!("{name:.32}.partial"));
        let open = |()| File::options().write(true).create(true).truncate(false).open(&path);
        let file =
            fs::create_dir_all(folder).and_then(open).map_err(FileError::of("write", &path))?;
        Ok(Self { path, file, _lock })
    }

    fn is_worth_keeping(&self) -> bool {
        self.file
            .metadata()
            .is_ok_and(|metadata| (1..MAX_BUNDLE_BYTES / 2).contains(&metadata.len()))
    }

    fn discard(self) {
        let _ = fs::remove_file(&self.path);
    }
}
