//! A registry is a folder of static files, so any web server can hold one.
//!
//! Each file is replaced whole, and a bundle is in place before the index names it. So whenever a
//! change is cut off, the registry is as it was before.

use crate::bundle::Proof;
use crate::{Bundle, Index, PackError, Release, SessionKey, pages};
use madake_files::{FileError, ScratchFolder, lock, sweep, write_file};
use madake_signing::{
    Date, Digest, Document, KeyError, ModuleName, PublicKey, SigningKey, StatementError,
};
use semver::Version;
use std::path::{Path, PathBuf};
use std::{fs, io, time::Duration};

const LISTING_PAGE: &str = "index.html";
/// A bundle lies so many folders down: its owner's, and its name's.
const BUNDLE_DEPTH: usize = 2;
/// How long an index is good for, unless it is told otherwise.
const INDEX_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// Why a registry was not changed.
#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    /// The bundle has no good signature, or a bad one.
    #[error("it is not signed, or was altered since; sign it with `madake sign`")]
    Unsigned,
    /// The version is published with other contents.
    #[error(
        "{0} {1} is published already, with other bytes, and versions never change; raise the version"
    )]
    VersionExists(ModuleName, Version),
    /// The version is not published.
    #[error("{0} {1} is not in this registry")]
    UnknownVersion(ModuleName, Version),
    /// Another key signs this registry.
    #[error("this registry's index is signed by {}; give that key with --key, or upload to its server", .0.fingerprint())]
    OtherKey(PublicKey),
    /// One of the registry's own files would overwrite something, or be overwritten.
    #[error(
        "{0} is in the way of the registry's own files; choose another folder, or another owner"
    )]
    PathConflict(PathBuf),
    /// The index is damaged.
    #[error("the registry's index is refused: {0}")]
    Index(StatementError),
    /// A server did not take it.
    #[error("{0}")]
    Upload(String),
    /// The key cannot sign.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The bundle cannot be written.
    #[error(transparent)]
    Pack(#[from] PackError),
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
}

/// A registry's folder, and the key that signs its index.
pub struct Registry {
    /// The folder.
    pub folder: PathBuf,
    /// The key.
    pub key: SigningKey,
}

pub(crate) fn check_signed(bundle: &Bundle) -> Result<(), PublishError> {
    let is_signed = !bundle.signed().signers().is_empty() && !bundle.signed().has_bad_signature();
    is_signed.then_some(()).ok_or(PublishError::Unsigned)
}

/// Where a sealed file goes in a registry. The path tells nothing, and no index lists it.
pub(crate) fn private_path(sealed: &Path) -> Result<String, FileError> {
    let digest = fs::File::open(sealed).and_then(|file| Digest::copy(file, io::sink()));
    Ok(format!("_private/{:.32}.bar", digest.map_err(FileError::of("read", sealed))?.0))
}

impl Registry {
    /// Adds a bundle, or more signatures for one that is there, and returns its path in the folder.
    pub fn publish(&self, bundle: &Bundle) -> Result<String, PublishError> {
        self.publish_with_proofs(bundle, &bundle.proofs)
    }

    /// Likewise, but one that is there gains only `proofs`.
    pub(crate) fn publish_with_proofs(
        &self,
        bundle: &Bundle,
        proofs: &[Proof],
    ) -> Result<String, PublishError> {
        check_signed(bundle)?;
        let release = Release::of(bundle.signed());
        let file = self.folder.join(release.path());
        if [Index::FILE, LISTING_PAGE].contains(&release.name.owner()) {
            return Err(PublishError::PathConflict(file));
        }
        self.edit_index(None, |releases| {
            let known = releases.iter().position(|known| known.is_version_of(&release));
            let published = match known.map(|index| &releases[index]) {
                Some(known) if known.digest != release.digest => {
                    return Err(PublishError::VersionExists(
                        release.name.clone(),
                        release.version.clone(),
                    ));
                }
                Some(_) => Bundle::open(&file, None)
                    .ok()
                    .filter(|it| it.signed().digest() == release.digest),
                None => None,
            };
            let written = published.as_ref().unwrap_or(bundle).write_copy(&file, proofs, None)?;
            let yanked = known.is_some_and(|index| releases.remove(index).yanked);
            releases.push(Release { yanked, ..Release::of(written.signed()) });
            Ok(())
        })?;
        Ok(release.path())
    }

    pub(crate) fn lists(&self, path: &str) -> bool {
        let index =
            fs::read(self.folder.join(Index::FILE)).ok().and_then(|it| Index::read(&it).ok());
        index.is_some_and(|it| it.value.releases.iter().any(|release| release.path() == path))
    }

    /// Seals a bundle into the folder, and returns its path there.
    pub fn publish_private(
        &self,
        bundle: &Bundle,
        key: SessionKey,
    ) -> Result<String, PublishError> {
        check_signed(bundle)?;
        let scratch = self.scratch()?;
        let sealed = scratch.path().join("sealed");
        bundle.write_copy(&sealed, &[], Some(key))?;
        self.move_in_sealed(&sealed)
    }

    pub(crate) fn move_in_sealed(&self, sealed: &Path) -> Result<String, PublishError> {
        let path = private_path(sealed)?;
        let file = self.folder.join(&path);
        let moved =
            fs::create_dir_all(file.with_file_name("")).and_then(|()| fs::rename(sealed, &file));
        Ok(moved.map(|()| path).map_err(FileError::of("write", &file))?)
    }

    /// A hidden folder on the registry's own disk, which goes when it is dropped.
    pub(crate) fn scratch(&self) -> Result<ScratchFolder, FileError> {
        ScratchFolder::new_in(&self.folder)
    }

    /// Withdraws a version, or brings it back.
    pub fn yank(
        &self,
        name: &ModuleName,
        version: &Version,
        yanked: bool,
    ) -> Result<Index, PublishError> {
        self.edit_index(None, |releases| {
            let release = releases.iter_mut().find(|it| it.name == *name && it.version == *version);
            release
                .ok_or_else(|| PublishError::UnknownVersion(name.clone(), version.clone()))?
                .yanked = yanked;
            Ok(())
        })
    }

    /// Issues the index anew, good until `expires` or for 30 days.
    pub fn refresh(&self, expires: Option<Date>) -> Result<Index, PublishError> {
        self.edit_index(expires, |_| Ok(()))
    }

    /// Issues the index anew under this key, whichever signed it before.
    pub fn take_over(&self, expires: Option<Date>) -> Result<Index, PublishError> {
        self.reissue(expires, |_, _| Ok(()))
    }

    fn edit_index(
        &self,
        expires: Option<Date>,
        edit: impl FnOnce(&mut Vec<Release>) -> Result<(), PublishError>,
    ) -> Result<Index, PublishError> {
        self.reissue(expires, |issuer, releases| {
            if issuer == self.key.public() {
                edit(releases)
            } else {
                Err(PublishError::OtherKey(issuer))
            }
        })
    }

    fn reissue(
        &self,
        expires: Option<Date>,
        edit: impl FnOnce(PublicKey, &mut Vec<Release>) -> Result<(), PublishError>,
    ) -> Result<Index, PublishError> {
        let _lock = lock(&self.folder.join(".lock"))?;
        sweep(&self.folder, BUNDLE_DEPTH);
        let path = self.folder.join(Index::FILE);
        let (issuer, serial, mut releases) = match fs::read(&path) {
            Err(_) if !path.exists() && self.folder.join(LISTING_PAGE).exists() => {
                return Err(PublishError::PathConflict(self.folder.join(LISTING_PAGE)));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                (self.key.public(), 0, Vec::new())
            }
            bytes => {
                let old = Index::read(&bytes.map_err(FileError::of("read", &path))?)
                    .map_err(PublishError::Index)?;
                (old.issuer, old.value.serial, old.value.releases)
            }
        };
        edit(issuer, &mut releases)?;
        releases.sort_by(|a, b| (&a.name, &a.version).cmp(&(&b.name, &b.version)));
        let index = Index {
            serial: serial + 1,
            expires: expires.unwrap_or(Date::after(INDEX_LIFETIME)),
            releases,
        };
        let index = index.sign(&self.key)?;
        write_file(&path, index.text.as_bytes())?;
        write_file(&self.folder.join(LISTING_PAGE), pages::listing_page(&index.value).as_bytes())?;
        Ok(index.value)
    }
}
