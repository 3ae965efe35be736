//! Bundles by digest. An entry appears whole or not at all, and is checked whenever it is opened,
//! so neither a crash nor a second process can leave a bad one in the way.

use crate::{Bundle, BundleError, Draft, PackError, bundle::MAX_BYTES, download::download};
use madake_signing::{Digest, FileError, SigningKey};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use url::Url;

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

/// A bundle in the cache.
#[derive(Clone, Debug)]
pub struct Fetched {
    /// The bundle.
    pub bundle: Bundle,
    /// Where it was found, after redirects: the base of its relative URLs.
    pub url: Url,
}

/// A folder of bundles.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// The cache in `folder`, which is made when it is first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Where the bundle with this digest is, if it is in the cache.
    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("{digest}.bar"))
    }

    /// The bundle with this digest, if there is an intact copy.
    pub fn find(&self, digest: Digest) -> Option<Bundle> {
        Bundle::open(&self.path(digest)).ok().filter(|bundle| bundle.signed().digest() == digest)
    }

    /// Packs and signs a bundle straight into the cache.
    pub fn pack(&self, draft: &Draft, key: &SigningKey) -> Result<Bundle, PackError> {
        draft.write(&self.path(draft.digest()?), Some(key))
    }

    /// Downloads a bundle, or copies a local one, checks it, and keeps it.
    pub fn fetch(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        let (fetched, file) = self.obtain(url, digest)?;
        let (fresh, path) = (&fetched.bundle, self.path(fetched.bundle.signed().digest()));
        // We may be serving the copy that is there, so a new one only ever adds signatures to it.
        match self.find(fresh.signed().digest()).filter(|old| !old.signed().has_bad_signature()) {
            None => {
                _ = file.persist(&path).map_err(|why| FileError::of("write", &path)(why.error))?
            }
            Some(old) if fresh.signed().has_bad_signature() || old.has_signers_of(fresh) => {}
            // If this fails, the old copy is as good as it was.
            Some(old) => _ = old.write_with(&path, &fresh.signatures),
        }
        Ok(fetched)
    }

    /// Like [`fetch`](Self::fetch), but keeps nothing.
    pub fn peek(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        Ok(self.obtain(url, digest)?.0)
    }

    fn obtain(
        &self,
        url: &Url,
        digest: Option<Digest>,
    ) -> Result<(Fetched, NamedTempFile), FetchError> {
        let unwritable = FileError::of("write to", &self.folder);
        fs::create_dir_all(&self.folder).map_err(&unwritable)?;
        let mut partial = NamedTempFile::new_in(&self.folder).map_err(&unwritable)?;
        let (name, found_at) = match local_path(url) {
            Some(path) => {
                copy(&path, partial.as_file_mut()).map_err(FileError::of("read", &path))?;
                (path.display().to_string(), url.clone())
            }
            None => {
                let unreachable = |cause| FetchError::Unreachable { url: url.to_string(), cause };
                (url.to_string(), download(url, partial.as_file_mut()).map_err(unreachable)?)
            }
        };
        let bundle = match Bundle::open(partial.path()) {
            Ok(bundle) if digest.is_none_or(|wanted| wanted == bundle.signed().digest()) => bundle,
            Ok(_) => return Err(FetchError::Substituted(name)),
            Err(cause) => return Err(FetchError::Unsound { url: name, cause }),
        };
        Ok((Fetched { bundle, url: found_at }, partial))
    }
}

/// `Url::to_file_path` alone would also take `http://localhost/…` for a file.
fn local_path(url: &Url) -> Option<PathBuf> {
    url.to_file_path().ok().filter(|_| url.scheme() == "file")
}

fn copy(from: &Path, to: &mut File) -> io::Result<u64> {
    // A bundle may name any path as a dependency, and a device or a pipe has no end.
    match from.metadata()? {
        about if !about.is_file() => Err(io::Error::other("it is no ordinary file")),
        about if about.len() > MAX_BYTES => Err(io::Error::other("it is over the limit of 4 GiB")),
        about => io::copy(&mut File::open(from)?.take(about.len()), to),
    }
}
