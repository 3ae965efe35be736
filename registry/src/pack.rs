//! Writing and signing a `.bar` file. The same inputs give the same bytes.

use crate::bundle::{Bundle, BundleError, MAX_SIGNATURES};
use madake_signing::{
    Digest, FileError, KeyError, Library, Manifest, Refusal, Signature, SigningKey, replace_file,
};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use zip::{CompressionMethod, DateTime, ZipWriter, result::ZipError, write::SimpleFileOptions};

/// Why a bundle could not be written.
#[derive(Debug, thiserror::Error)]
pub enum PackError {
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The manifest would break a rule.
    #[error("{0}")]
    Invalid(String),
    /// The archive cannot be written.
    #[error("cannot write the bundle")]
    Zip(#[from] ZipError),
    /// The key cannot sign.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The bundle to sign, or the one just written, does not read.
    #[error(transparent)]
    Bundle(#[from] BundleError),
}

/// What one file of a new bundle holds.
pub enum Content {
    /// Whatever this local file does.
    File(PathBuf),
    /// These bytes.
    Bytes(Vec<u8>),
}

impl Content {
    fn copy(&self, to: impl Write) -> Result<Digest, FileError> {
        let (from, path): (io::Result<Box<dyn Read>>, _) = match self {
            Self::File(path) => (File::open(path).map(|file| Box::new(file) as _), path.as_path()),
            Self::Bytes(bytes) => (Ok(Box::new(bytes.as_slice())), Path::new("a file")),
        };
        Ok(from.and_then(|from| Digest::copy(from, to)).map_err(FileError::of("pack", path))?.0)
    }
}

/// A bundle that has not been written yet.
pub struct Draft {
    /// Its manifest, but for the files, which [`add_file`](Self::add_file) lists.
    pub manifest: Manifest,
    contents: BTreeMap<String, Content>,
}

/// Nothing of the time or the user goes into an entry.
fn options() -> SimpleFileOptions {
    SimpleFileOptions::default()
        .last_modified_time(DateTime::DEFAULT)
        .unix_permissions(0o644)
        .compression_method(CompressionMethod::Deflated)
        // Higher levels take several times as long over a large model, for a few per cent.
        .compression_level(Some(2))
}

impl Draft {
    /// A bundle with no files yet.
    pub fn new(manifest: Manifest) -> Self {
        Self { manifest, contents: BTreeMap::new() }
    }

    /// Adds a file under `name`, a relative path with forward slashes.
    pub fn add_file(&mut self, name: &str, content: Content) -> Result<(), PackError> {
        self.manifest.files.insert(name.to_owned(), content.copy(io::sink())?);
        self.contents.insert(name.to_owned(), content);
        Ok(())
    }

    /// Adds a library.
    pub fn add_library(&mut self, library: Library, content: Content) -> Result<(), PackError> {
        self.add_file(&library.file, content)?;
        self.manifest.libraries.push(library);
        Ok(())
    }

    /// The identity that the bundle will have.
    pub fn digest(&self) -> Result<Digest, PackError> {
        Ok(Digest::of(&self.manifest.to_bytes().map_err(PackError::Invalid)?))
    }

    /// Writes the bundle, whole or not at all, and signed if there is a key.
    pub fn write(&self, path: &Path, key: Option<&SigningKey>) -> Result<Bundle, PackError> {
        let manifest = self.manifest.to_bytes().map_err(PackError::Invalid)?;
        write_zip(path, |zip| {
            add_entry(zip, Manifest::FILE, &manifest)?;
            for (name, content) in &self.contents {
                zip.start_file(name, options())?;
                content.copy(&mut *zip)?;
            }
            key.map_or(Ok(()), |key| add_signature(zip, &key.sign(&manifest)?))
        })
    }
}

impl Bundle {
    /// Writes this bundle to `path` with one more signature. Its identity stays the same.
    pub fn sign(&self, path: &Path, key: &SigningKey) -> Result<Self, PackError> {
        if self.signed().has_bad_signature() {
            return Err(PackError::Invalid(Refusal::Altered.to_string()));
        }
        self.write_with(path, &[key.sign(&self.manifest_bytes()?)?])
    }

    /// Writes this bundle to `path`, with those of `signatures` that it does not have.
    pub(crate) fn write_with(
        &self,
        path: &Path,
        signatures: &[Signature],
    ) -> Result<Self, PackError> {
        let new: Vec<_> = signatures.iter().filter(|it| !self.signatures.contains(it)).collect();
        if self.signatures.len() + new.len() > MAX_SIGNATURES {
            return Err(BundleError::TooLarge("256 signatures").into());
        }
        write_zip(path, |zip| {
            let mut archive = self.archive();
            (0..archive.len())
                .try_for_each(|index| zip.raw_copy_file(archive.by_index_raw(index)?))?;
            new.into_iter().try_for_each(|signature| add_signature(zip, signature))
        })
    }
}

fn add_signature(
    zip: &mut ZipWriter<impl Write + Seek>,
    signature: &Signature,
) -> Result<(), PackError> {
    let name = format!("{}{:.16}.sig", Manifest::SIGNATURES, Digest::of(&signature.0));
    add_entry(zip, &name, &signature.0)
}

fn add_entry(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    bytes: &[u8],
) -> Result<(), PackError> {
    zip.start_file(name, options())?;
    Ok(zip.write_all(bytes).map_err(ZipError::Io)?)
}

fn write_zip(
    path: &Path,
    fill: impl FnOnce(&mut ZipWriter<BufWriter<&mut File>>) -> Result<(), PackError>,
) -> Result<Bundle, PackError> {
    replace_file(path, |file| {
        let mut zip = ZipWriter::new(BufWriter::new(file));
        fill(&mut zip)?;
        Ok::<_, PackError>(zip.finish()?.flush().map_err(ZipError::Io)?)
    })?;
    Ok(Bundle::open(path)?)
}
