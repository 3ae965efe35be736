//! The newest copy that we have seen of each index and each list of revocations. It is what shows up
//! a server that goes back in time, and what serves when there is no network.

use crate::link::local_path;
use crate::{Index, Leash, Release, http};
use madake_signing::{
    Date, Digest, Document, FileError, PublicKey, RevocationList, Statement, StatementError, lock,
    write_file,
};
use std::collections::HashMap;
use std::{fs, path::PathBuf, time::Duration};
use url::Url;

const MAX_BYTES: u64 = 64 << 20;
/// For a check that a session can start without.
const BRIEFLY: Duration = Duration::from_secs(3);

/// Why an index or a list is not believed.
#[derive(Debug, thiserror::Error)]
#[error("{url} {fault}")]
pub struct CopyError {
    url: String,
    fault: Box<Fault>,
}

impl CopyError {
    /// Whether nothing was found, as against something bad.
    pub fn is_absence(&self) -> bool {
        matches!(*self.fault, Fault::Unreachable(_))
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("cannot be downloaded: {0}; check the URL")]
    Unreachable(String),
    #[error("is refused: {0}")]
    Unsound(StatementError),
    #[error(
        "is refused: it is number {0}, and number {1} has been seen before; tell whoever serves it"
    )]
    Older(u64, u64),
    #[error("is refused: it is signed by a key that is new here, {}; if that is right, forget the old one with `madake trust remove {}`", .0.fingerprint(), .1)]
    NewKey(PublicKey, Url),
    #[error("is refused: its signer {} is not the one that you follow, or has no grant in it from a key that you trust", .0.fingerprint())]
    Stranger(PublicKey),
    #[error(
        "is refused: it lacks revocations that it had before; its publisher must extend the earlier file"
    )]
    Shortened,
    #[error("is refused: it has other bytes under {0} than before; tell whoever serves it")]
    Rewritten(String),
    #[error("expired at {0}; whoever runs the registry must run `madake registry refresh`")]
    Expired(Date),
    #[error("cannot be kept: {0}")]
    Unwritable(FileError),
}

/// A folder of copies.
#[derive(Clone)]
pub struct Copies {
    folder: PathBuf,
    /// Holds the requests back, if others choose the URLs.
    pub leash: Option<Leash>,
}

impl Copies {
    /// The copies in `folder`, which is made when it is first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, leash: None }
    }

    /// What was last seen at `url`.
    pub fn last<T: Document>(&self, url: &Url) -> Option<Statement<T>> {
        T::read(&fs::read(self.path(url)).ok()?).ok()
    }

    /// Fetches a list of revocations, which must be signed by a key that `is_issuer`.
    pub fn renew_list(
        &self,
        url: &Url,
        is_issuer: impl Fn(&Statement<RevocationList>) -> bool,
    ) -> Result<Statement<RevocationList>, CopyError> {
        self.renew(url, BRIEFLY, |new: &Statement<RevocationList>, old| match old {
            _ if !is_issuer(new) => Err(Fault::Stranger(new.issuer)),
            Some(old) if old.issuer == new.issuer => {
                check_serial(new.value.serial, old.value.serial)?;
                let is_whole = old.value.revoked.iter().all(|it| new.value.revoked.contains(it));
                is_whole.then_some(()).ok_or(Fault::Shortened)
            }
            _ => Ok(()),
        })
    }

    /// The index at `url` to choose versions from: a fresh one, or with no network the last, unless
    /// it `must_be_fresh`; and never one that has expired.
    pub(crate) fn index(&self, url: &Url, must_be_fresh: bool) -> Result<Index, CopyError> {
        let index = match self.renew_index(url, http::STALL_TIME) {
            Err(error) if error.is_absence() && !must_be_fresh => self.last(url).ok_or(error)?,
            index => index?,
        };
        if index.value.expires.has_passed() {
            return Err(CopyError {
                url: url.to_string(),
                fault: Fault::Expired(index.value.expires).into(),
            });
        }
        Ok(index.value)
    }

    /// What a registry's index says of the bundle at `url`, if it is in one. It does not wait long.
    pub fn release_at(&self, url: &Url) -> Option<Release> {
        let (url, path) = Index::above(url)?;
        let index = self.renew_index(&url, BRIEFLY).ok().or_else(|| self.last(&url))?;
        index.value.releases.into_iter().find(|release| release.path() == path)
    }

    /// Forgets what was seen at `url`, and says whether anything was.
    pub fn forget(&self, url: &Url) -> bool {
        fs::remove_file(self.path(url)).is_ok()
    }

    fn renew_index(&self, url: &Url, patience: Duration) -> Result<Statement<Index>, CopyError> {
        self.renew(url, patience, |new: &Statement<Index>, old| {
            // A folder of the user's own may be made anew.
            let Some(old) = old.filter(|_| local_path(url).is_none()) else { return Ok(()) };
            if new.issuer != old.issuer {
                return Err(Fault::NewKey(new.issuer, url.clone()));
            }
            check_serial(new.value.serial, old.value.serial)?;
            let now: HashMap<_, _> =
                new.value.releases.iter().map(|it| (it.path(), it.digest)).collect();
            match old.value.releases.iter().find(|it| now.get(&it.path()) != Some(&it.digest)) {
                Some(release) => {
                    Err(Fault::Rewritten(format!("{} {}", release.name, release.version)))
                }
                None => Ok(()),
            }
        })
    }

    /// Fetches, has `judge` compare what came with the last copy, and keeps it.
    fn renew<T: Document>(
        &self,
        url: &Url,
        patience: Duration,
        judge: impl FnOnce(&Statement<T>, Option<&Statement<T>>) -> Result<(), Fault>,
    ) -> Result<Statement<T>, CopyError> {
        let renew = || {
            let path = self.path(url);
            let _lock = lock(&path.with_extension("lock")).map_err(Fault::Unwritable)?;
            let bytes = match local_path(url) {
                Some(file) if file.is_file() => fs::read(file).map_err(|why| why.to_string()),
                Some(_) => Err("there is no such file".into()),
                None => http::read(url, MAX_BYTES, patience, self.leash.as_ref()),
            };
            let (new, old) = (
                T::read(&bytes.map_err(Fault::Unreachable)?).map_err(Fault::Unsound)?,
                self.last(url),
            );
            judge(&new, old.as_ref())?;
            if old.is_none_or(|old| old.text != new.text) {
                write_file(&path, new.text.as_bytes()).map_err(Fault::Unwritable)?;
            }
            Ok(new)
        };
        renew().map_err(|fault: Fault| CopyError { url: url.to_string(), fault: fault.into() })
    }

    fn path(&self, url: &Url) -> PathBuf {
        self.folder.join(format!("{:.32}.txt", Digest::of(url.as_str().as_bytes())))
    }
}

fn check_serial(new: u64, old: u64) -> Result<(), Fault> {
    if new < old { Err(Fault::Older(new, old)) } else { Ok(()) }
}
