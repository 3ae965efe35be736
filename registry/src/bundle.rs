//! Reading a `.bar` file: a zip of a manifest, the files that it lists, and signatures.

use madake_signing::{Digest, Manifest, ManifestError, Signature, Signed};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use zip::{ZipArchive, result::ZipError};

/// The most that a bundle may take, packed or unpacked.
pub(crate) const MAX_BYTES: u64 = 4 << 30;
const MAX_MANIFEST_BYTES: u64 = 16 << 20;
const MAX_SIGNATURE_BYTES: u64 = 16 << 10;
pub(crate) const MAX_SIGNATURES: usize = 256;

/// Why a file is no intact bundle.
#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    /// It cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is HTML.
    #[error(
        "it is a web page and not a bundle; check the link, and whether the network wants you to sign in first"
    )]
    WebPage,
    /// It is no zip, or has no manifest.
    #[error("it is not a bundle; check the link, or make one with `madake pack`")]
    NotABundle,
    /// Its contents do not match its manifest.
    #[error("it was altered or damaged ({0}); get a fresh copy from its author")]
    Altered(String),
    /// It is past a limit.
    #[error("it is over the limit of {0}; its author must make it smaller")]
    TooLarge(&'static str),
    /// Its manifest cannot be used.
    #[error(transparent)]
    Manifest(#[from] ManifestError),
}

/// An open bundle whose files match its manifest. Clones share the file.
#[derive(Clone, Debug)]
pub struct Bundle {
    archive: Arc<Mutex<ZipArchive<File>>>,
    signed: Signed,
    pub(crate) signatures: Vec<Signature>,
}

impl Bundle {
    /// Opens a bundle and checks every file in it. Whether to trust it is a separate question.
    pub fn open(path: &Path) -> Result<Self, BundleError> {
        let mut archive = open_zip(File::open(path)?)?;
        if archive.decompressed_size().is_some_and(|size| size > MAX_BYTES.into()) {
            return Err(BundleError::TooLarge("4 GiB unpacked"));
        }
        archive.index_for_name(Manifest::FILE).ok_or(BundleError::NotABundle)?;
        let manifest = read_small(&mut archive, Manifest::FILE, MAX_MANIFEST_BYTES)?;

        let (signatures, files): (Vec<_>, Vec<_>) = names(&archive)?
            .into_iter()
            .filter(|name| name != Manifest::FILE && !name.ends_with('/'))
            .filter(|name| !name.starts_with(Manifest::GRANTS))
            .partition(|name| name.starts_with(Manifest::SIGNATURES));
        if signatures.len() > MAX_SIGNATURES {
            return Err(BundleError::TooLarge("256 signatures"));
        }
        let read =
            |name: &String| read_small(&mut archive, name, MAX_SIGNATURE_BYTES).map(Signature);
        let signatures = signatures.iter().map(read).collect::<Result<Vec<_>, _>>()?;

        let signed = Signed::check(&manifest, &signatures)?;
        if let Some(name) = files.iter().find(|name| !signed.manifest().files.contains_key(*name)) {
            return Err(BundleError::Altered(format!("its manifest does not list {name:?}")));
        }
        let bundle = Self { archive: Arc::new(Mutex::new(archive)), signed, signatures };
        let mut budget = MAX_BYTES;
        for name in bundle.signed.manifest().files.keys() {
            budget -= bundle.copy_at_most(name, io::sink(), budget)?;
        }
        Ok(bundle)
    }

    /// Its manifest and signers.
    pub fn signed(&self) -> &Signed {
        &self.signed
    }

    /// One of its files, checked again as it is read.
    pub fn read(&self, name: &str) -> Result<Vec<u8>, BundleError> {
        let mut bytes = Vec::new();
        self.copy_at_most(name, &mut bytes, MAX_BYTES)?;
        Ok(bytes)
    }

    pub(crate) fn has_signers_of(&self, other: &Self) -> bool {
        other.signed.signers().iter().all(|signer| self.signed.signers().contains(signer))
    }

    pub(crate) fn manifest_bytes(&self) -> Result<Vec<u8>, BundleError> {
        let bytes = read_small(&mut self.archive(), Manifest::FILE, MAX_MANIFEST_BYTES)?;
        let is_same = Digest::of(&bytes) == self.signed.digest();
        is_same.then_some(bytes).ok_or(BundleError::Altered("its manifest has just changed".into()))
    }

    pub(crate) fn archive(&self) -> MutexGuard<'_, ZipArchive<File>> {
        self.archive.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn copy_at_most(&self, name: &str, to: impl Write, limit: u64) -> Result<u64, BundleError> {
        let expected = self.signed.manifest().files.get(name);
        let expected = expected.ok_or_else(|| io::Error::other("the bundle has no such file"))?;
        let mut archive = self.archive();
        let file = archive.by_name(name).map_err(altered(name))?;
        match Digest::copy(file.take(limit), to).map_err(altered(name))? {
            (found, length) if found == *expected => Ok(length),
            _ => Err(altered(name)("it is not the file that the manifest lists")),
        }
    }
}

fn names(archive: &ZipArchive<File>) -> Result<Vec<String>, BundleError> {
    archive.file_names().map(|name| Ok(name.map_err(altered("a name"))?.into_owned())).collect()
}

fn altered<E: std::fmt::Display>(name: &str) -> impl Fn(E) -> BundleError {
    move |cause| BundleError::Altered(format!("{name}: {cause}"))
}

fn open_zip(mut file: File) -> Result<ZipArchive<File>, BundleError> {
    let mut start = Vec::new();
    (&mut file).take(512).read_to_end(&mut start)?;
    file.rewind()?;
    if !start.starts_with(b"PK") {
        let start = String::from_utf8_lossy(&start);
        let is_markup = start.trim_start_matches('\u{feff}').trim_start().starts_with('<');
        return Err(if is_markup { BundleError::WebPage } else { BundleError::NotABundle });
    }
    ZipArchive::new(file).map_err(|error| match error {
        ZipError::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.into(),
        _ => {
            BundleError::Altered("its index is missing or broken, as in a cut-off download".into())
        }
    })
}

fn read_small(
    archive: &mut ZipArchive<File>,
    name: &str,
    limit: u64,
) -> Result<Vec<u8>, BundleError> {
    let mut bytes = Vec::new();
    let file = archive.by_name(name).map_err(altered(name))?;
    file.take(limit + 1).read_to_end(&mut bytes).map_err(altered(name))?;
    if bytes.len() as u64 > limit {
        return Err(BundleError::TooLarge("16 MiB for a manifest, or 16 KiB for a signature"));
    }
    Ok(bytes)
}
