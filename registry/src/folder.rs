//! Publishes to a registry's folder. A registry is static files, so any web server can host one.
//!
//! Each file is replaced atomically, and a bundle is written before the index lists it. So an
//! interrupted change leaves the registry as it was.

use crate::{Bundle, Index, PICTURE_FILE, PackError, Release, SessionKey, pages};
use madake_bundle::Proof;
use madake_files::{FileError, ScratchFolder, lock, sweep, write_file};
use madake_signing::{
    Date, Digest, Document, KeyError, ModuleName, PublicKey, SigningKey, StatementError,
};
use semver::Version;
use std::path::{Path, PathBuf};
use std::{fs, io, time::Duration};

const LISTING_PAGE: &str = "index.html";
const MAX_PICTURE_BYTES: u64 = 4 << 20;
const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// How many folders deep a bundle's file is: `OWNER/NAME/VERSION.bar`.
const BUNDLE_DEPTH: usize = 2;
/// How long a newly issued index is valid, unless the publisher gives an expiry date.
const INDEX_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// Why a registry was not changed.
#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    /// The bundle has no valid signature, or has an invalid one.
    #[error("it is not signed, or was altered since; sign it with `madake sign`")]
    Unsigned,
    /// This version of the module is already published with another digest.
    #[error(
        "{0} {1} is published already, with other bytes, and versions never change; raise the version"
    )]
    VersionExists(ModuleName, Version),
    /// This version of the module is not in the registry.
    #[error("{0} {1} is not in this registry")]
    UnknownVersion(ModuleName, Version),
    /// The registry's index is signed by this key, and not by the publisher's.
    #[error("this registry's index is signed by {}; give that key with --key, or upload to its server", .0.fingerprint())]
    OtherKey(PublicKey),
    /// The registry's index or listing page would overwrite this path, or be overwritten by it.
    #[error(
        "{0} is in the way of the registry's own files; choose another folder, or another owner"
    )]
    PathConflict(PathBuf),
    /// The registry's existing index cannot be read.
    #[error("the registry's index is refused: {0}")]
    Index(StatementError),
    /// The upload to a registry's server failed or was refused.
    #[error("{0}")]
    Upload(String),
    /// Signing failed.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The bundle cannot be written.
    #[error(transparent)]
    Pack(#[from] PackError),
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
}

/// A registry that is open for publishing.
pub struct Registry {
    /// The folder with the registry's index and bundles.
    pub folder: PathBuf,
    /// The key that signs the index.
    pub key: SigningKey,
}

pub(crate) fn check_signed(bundle: &Bundle) -> Result<(), PublishError> {
    let is_signed = !bundle.signed().signers().is_empty() && !bundle.signed().has_bad_signature();
    if is_signed { Ok(()) } else { Err(PublishError::Unsigned) }
}

/// A bundle's picture, unless it is large or no PNG.
fn picture_of(bundle: &Bundle) -> Option<Vec<u8>> {
    bundle.size_of(PICTURE_FILE).ok().filter(|size| *size <= MAX_PICTURE_BYTES)?;
    bundle.read(PICTURE_FILE).ok().filter(|bytes| bytes.starts_with(PNG_SIGNATURE))
}

/// The path of a sealed bundle within a registry. It is a hash of the ciphertext, so it reveals
/// nothing about the bundle, and no index lists it.
pub(crate) fn private_path(sealed: &Path) -> Result<String, FileError> {
    let digest = fs::File::open(sealed).and_then(|file| Digest::copy(file, io::sink()));
    Ok(format!("_private/{:.32}.bar", digest.map_err(FileError::of("read", sealed))?.0))
}

impl Registry {
    /// Publishes a bundle, or adds its signatures to an already published copy. Returns the
    /// bundle's path relative to the registry's folder.
    pub fn publish(&self, bundle: &Bundle) -> Result<String, PublishError> {
        self.publish_with_proofs(bundle, bundle.proofs())
    }

    /// Like [`publish`](Self::publish), but an already published copy gains only `proofs`.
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
                    .filter(|existing| existing.signed().digest() == release.digest),
                None => None,
            };
            let written = published.as_ref().unwrap_or(bundle).write_copy(&file, proofs, None)?;
            if let Some(picture) = picture_of(bundle) {
                write_file(&self.folder.join(release.picture_path()), &picture)?;
            }
            let yanked = known.is_some_and(|index| releases.remove(index).yanked);
            releases.push(Release { yanked, ..Release::of(written.signed()) });
            Ok(())
        })?;
        Ok(release.path())
    }

    /// Whether the index lists a release at `path`, which is relative to the registry's folder.
    pub(crate) fn lists(&self, path: &str) -> bool {
        let index =
            fs::read(self.folder.join(Index::FILE)).ok().and_then(|bytes| Index::read(&bytes).ok());
        index.is_some_and(|index| index.value.releases.iter().any(|release| release.path() == path))
    }

    /// Publishes a bundle sealed with `key`, and returns its path relative to the registry's
    /// folder.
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

    /// Moves a sealed file to its [`private_path`] in the registry, and returns that path.
    pub(crate) fn move_in_sealed(&self, sealed: &Path) -> Result<String, PublishError> {
        let path = private_path(sealed)?;
        let file = self.folder.join(&path);
        fs::create_dir_all(file.with_file_name(""))
            .and_then(|()| madake_files::rename_over(sealed, &file))
            .map_err(FileError::of("write", &file))?;
        Ok(path)
    }

    /// Makes a temporary folder on the registry's file system, so that files can be renamed into
    /// place.
    pub(crate) fn scratch(&self) -> Result<ScratchFolder, FileError> {
        ScratchFolder::new_in(&self.folder)
    }

    /// Yanks a version, so that the resolver no longer chooses it, or undoes a yank.
    pub fn yank(
        &self,
        name: &ModuleName,
        version: &Version,
        yanked: bool,
    ) -> Result<Index, PublishError> {
        self.edit_index(None, |releases| {
            let release = releases
                .iter_mut()
                .find(|release| release.name == *name && release.version == *version);
            release
                .ok_or_else(|| PublishError::UnknownVersion(name.clone(), version.clone()))?
                .yanked = yanked;
            Ok(())
        })
    }

    /// Reissues the index, valid until `expires` or for 30 days.
    pub fn refresh(&self, expires: Option<Date>) -> Result<Index, PublishError> {
        self.edit_index(expires, |_| Ok(()))
    }

    /// Reissues the index under this registry's key, even if another key signed the previous index.
    pub fn take_over(&self, expires: Option<Date>) -> Result<Index, PublishError> {
        self.reissue(expires, |_, _| Ok(()))
    }

    /// Edits the releases and reissues the index. Fails if another key signed the previous index.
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

    /// Under the registry's lock, lets `edit` change the releases, then signs and writes the index
    /// with the next serial number. `edit` also gets the key that signed the previous index.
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
        // An index of Madake 0.1 says neither what a module offers nor where it runs.
        for release in releases.iter_mut().filter(|release| release.offers.is_empty()) {
            if let Ok(bundle) = Bundle::open(&self.folder.join(release.path()), None) {
                let Release { offers, targets, .. } = Release::of(bundle.signed());
                release.offers = offers;
                release.targets = targets;
            }
        }
        releases.sort_by(|a, b| (&a.name, &a.version).cmp(&(&b.name, &b.version)));
        let index = Index {
            serial: serial + 1,
            expires: expires.unwrap_or(Date::after(INDEX_LIFETIME)),
            releases,
        };
        let index = index.sign(&self.key)?;
        write_file(&path, index.text.as_bytes())?;
        write_file(
            &self.folder.join(LISTING_PAGE),
            pages::listing_page(&index.value, &self.folder).as_bytes(),
        )?;
        Ok(index.value)
    }
}
