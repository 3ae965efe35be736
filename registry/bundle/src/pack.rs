//! Writes and signs a `.bar` file. The output is reproducible: the same inputs give the same bytes.

use crate::bundle::{Bundle, BundleError, MAX_PROOFS, Proof, ProofKind};
use crate::{Credentials, SessionKey, sealing};
use madake_files::{FileError, ReadPermission, replace_file};
use madake_signing::{Digest, Grant, KeyError, Library, Manifest, Pin, Refusal, SigningKey};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use zip::{CompressionMethod, DateTime, ZipWriter, result::ZipError, write::SimpleFileOptions};

/// Why a bundle could not be written.
#[derive(Debug, thiserror::Error)]
pub enum PackError {
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The bundle would be invalid, for the reason that the text gives.
    #[error("{0}")]
    Invalid(String),
    /// The archive cannot be written.
    #[error("cannot write the bundle: {0}")]
    Zip(ZipError),
    /// Signing failed.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The bundle to be signed or copied, or the one just written, fails verification.
    #[error(transparent)]
    Bundle(#[from] BundleError),
}

impl From<ZipError> for PackError {
    fn from(error: ZipError) -> Self {
        Self::Zip(error)
    }
}

/// The source of one file's bytes in a new bundle.
pub enum Content {
    /// The contents of this local file, which is read when it is added and again when it is packed.
    File(PathBuf),
    /// Bytes in memory.
    Bytes(Vec<u8>),
}

impl Content {
    /// Writes the bytes to `to`, and returns their digest.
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
    /// The bundle's manifest. Its list of files is maintained by [`add_file`](Self::add_file).
    pub manifest: Manifest,
    /// The grants to store in the bundle beside its signature.
    pub grants: Vec<Grant>,
    contents: BTreeMap<String, Content>,
}

type Writer<'a> = ZipWriter<BufWriter<&'a mut File>>;

/// The options of every zip entry. The timestamp and permissions are fixed, for reproducibility.
fn entry_options() -> SimpleFileOptions {
    SimpleFileOptions::default()
        .last_modified_time(DateTime::DEFAULT)
        .unix_permissions(0o644)
        .compression_method(CompressionMethod::Deflated)
        // Higher levels take several times as long on a large model, and save only a few per cent.
        .compression_level(Some(2))
}

impl Draft {
    /// Starts a bundle with no files.
    pub fn new(manifest: Manifest) -> Self {
        Self { manifest, grants: Vec::new(), contents: BTreeMap::new() }
    }

    /// Starts from the manifest and files of `bundle`, without its signatures. The files are read
    /// into memory.
    pub fn of(bundle: &Bundle) -> Result<Self, PackError> {
        let mut draft = Self::new(bundle.signed().manifest().clone());
        for name in bundle.signed().manifest().files.keys() {
            draft.add_file(name, Content::Bytes(bundle.read(name)?))?;
        }
        Ok(draft)
    }

    /// Adds a file under `name`, a relative path with forward slashes.
    pub fn add_file(&mut self, name: &str, content: Content) -> Result<(), PackError> {
        self.manifest.files.insert(name.to_owned(), content.copy(io::sink())?);
        self.contents.insert(name.to_owned(), content);
        Ok(())
    }

    /// Removes each file whose name `is_unwanted` accepts.
    pub fn remove_files(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        self.manifest.files.retain(|name, _| !is_unwanted(name));
        self.contents.retain(|name, _| !is_unwanted(name));
    }

    /// Adds a module's compiled library for one target.
    pub fn add_library(&mut self, library: Library, content: Content) -> Result<(), PackError> {
        self.add_file(&library.file, content)?;
        self.manifest.libraries.push(library);
        self.manifest.libraries.sort_by(|a, b| a.target.cmp(&b.target));
        Ok(())
    }

    /// Encloses (nests) a whole bundle inside this one, and returns the pin that refers to it.
    pub fn enclose(&mut self, bundle: &Bundle) -> Result<Pin, PackError> {
        let digest = bundle.signed().digest();
        let url = Manifest::enclosure(digest);
        if !self.contents.contains_key(&url) {
            let mut zip = ZipWriter::new(io::Cursor::new(Vec::new()));
            bundle.copy_entries(&mut zip)?;
            self.add_file(&url, Content::Bytes(zip.finish()?.into_inner()))?;
        }
        Ok(Pin { url, digest })
    }

    /// Adds the libraries for other targets from `other`, another build of the same source. Fails
    /// if the two differ in anything but their libraries.
    pub fn merge(&mut self, other: &Bundle) -> Result<(), PackError> {
        let without_code = |manifest: &Manifest| {
            let mut rest = manifest.clone();
            for library in rest.libraries.drain(..) {
                rest.files.remove(&library.file);
            }
            rest
        };
        let theirs = other.signed().manifest();
        if without_code(theirs) != without_code(&self.manifest) {
            return Err(PackError::Invalid(
                "it differs in more than its libraries; pack both from one source".into(),
            ));
        }
        for library in &theirs.libraries {
            if self.manifest.libraries.iter().all(|ours| ours.target != library.target) {
                self.add_library(library.clone(), Content::Bytes(other.read(&library.file)?))?;
            }
        }
        Ok(())
    }

    /// The digest that the bundle will have once it is written.
    pub fn digest(&self) -> Result<Digest, PackError> {
        Ok(Digest::of(&self.manifest_bytes()?))
    }

    /// Serialises the manifest. Logins are stripped from its URLs, because a bundle goes to other
    /// people.
    fn manifest_bytes(&self) -> Result<Vec<u8>, PackError> {
        let mut manifest = self.manifest.clone();
        Credentials::default().take_all(&mut manifest);
        manifest.to_bytes().map_err(PackError::Invalid)
    }

    /// Writes the bundle to `path` atomically, signed if `key` is given.
    pub fn write(&self, path: &Path, key: Option<&SigningKey>) -> Result<Bundle, PackError> {
        self.write_as(path, ReadPermission::Usual, key, None, |_| Ok(()))
    }

    /// Like [`write`](Self::write), for a file that only its owner may read.
    pub fn write_private(
        &self,
        path: &Path,
        key: Option<&SigningKey>,
    ) -> Result<Bundle, PackError> {
        self.write_as(path, ReadPermission::Owner, key, None, |_| Ok(()))
    }

    /// The bytes of the bundle's file, signed with `key`, and sealed if `seal` is given.
    pub fn to_bytes(
        &self,
        key: &SigningKey,
        seal: Option<SessionKey>,
    ) -> Result<Vec<u8>, PackError> {
        let mut zip = ZipWriter::new(io::Cursor::new(Vec::new()));
        self.write_entries(&mut zip, Some(key))?;
        let plain = zip.finish()?.into_inner();
        let Some(seal) = seal else { return Ok(plain) };
        let mut sealed = Vec::new();
        sealing::seal(plain.as_slice(), &mut sealed, seal).map_err(BundleError::Io)?;
        Ok(sealed)
    }

    fn write_entries(
        &self,
        zip: &mut ZipWriter<impl Write + Seek>,
        key: Option<&SigningKey>,
    ) -> Result<(), PackError> {
        let manifest = self.manifest_bytes()?;
        let proofs = key.map(|key| make_proofs(&manifest, key, &self.grants)).transpose()?;
        add_entry(zip, Manifest::FILE, &manifest)?;
        for (name, content) in &self.contents {
            zip.start_file(name, entry_options())?;
            content.copy(&mut *zip)?;
        }
        proofs.iter().flatten().try_for_each(|proof| add_proof(zip, proof))
    }

    /// Writes the bundle, sealed if `seal` is given, and verifies the new file. Verification extracts
    /// each enclosed bundle, and passes it to `on_enclosed`.
    pub fn write_as(
        &self,
        path: &Path,
        readers: ReadPermission,
        key: Option<&SigningKey>,
        seal: Option<SessionKey>,
        on_enclosed: impl Fn(&Bundle) -> Result<(), PackError>,
    ) -> Result<Bundle, PackError> {
        let fill = |zip: &mut Writer| self.write_entries(zip, key);
        // Enclosed bundles that are each within the limits may exceed their shared unpack budget.
        write_zip(path, readers, seal, fill, |new| {
            for enclosed in new.enclosed_bundles(&path.with_file_name(".")) {
                on_enclosed(&enclosed?)?;
            }
            Ok(())
        })
    }
}

impl Bundle {
    /// Writes this bundle to `path` with one more signature, and the grants that authorise the
    /// signer. The bundle's digest does not change.
    pub fn sign(&self, path: &Path, key: &SigningKey, grants: &[Grant]) -> Result<Self, PackError> {
        if self.signed().has_bad_signature() {
            return Err(PackError::Invalid(Refusal::Altered.to_string()));
        }
        self.write_copy(path, &make_proofs(&self.manifest_bytes()?, key, grants)?, None)
    }

    /// Writes a copy of this bundle to `path`, adding any of `proofs` that it lacks. With `seal`,
    /// the copy is sealed.
    pub fn write_copy(
        &self,
        path: &Path,
        proofs: &[Proof],
        seal: Option<SessionKey>,
    ) -> Result<Self, PackError> {
        let is_new = |(index, proof): &(usize, &Proof)| {
            !self.proofs.contains(proof) && !proofs[..*index].contains(proof)
        };
        let new: Vec<_> = proofs.iter().enumerate().filter(is_new).collect();
        if self.proofs.len() + new.len() > MAX_PROOFS {
            return Err(BundleError::TooLarge("256 signatures and grants").into());
        }
        let fill = |zip: &mut Writer| {
            self.copy_entries(zip)?;
            new.into_iter().try_for_each(|(_, proof)| add_proof(zip, proof))
        };
        write_zip(path, ReadPermission::Usual, seal, fill, |_| Ok(()))
    }

    /// Copies this bundle's zip entries to `to` without recompressing them.
    fn copy_entries(&self, to: &mut ZipWriter<impl Write + Seek>) -> Result<(), ZipError> {
        let mut archive = self.archive();
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            // Folder entries are dropped, because no digest covers their contents.
            if !entry.is_dir() {
                to.raw_copy_file(entry)?;
            }
        }
        Ok(())
    }
}

/// The signature of `manifest` by `key`, followed by `grants`.
fn make_proofs(
    manifest: &[u8],
    key: &SigningKey,
    grants: &[Grant],
) -> Result<Vec<Proof>, KeyError> {
    let mut proofs = vec![Proof { kind: ProofKind::Signature, bytes: key.sign(manifest)?.0 }];
    proofs.extend(grants.iter().map(Proof::of_grant));
    Ok(proofs)
}

fn add_proof(zip: &mut ZipWriter<impl Write + Seek>, proof: &Proof) -> Result<(), PackError> {
    add_entry(zip, &proof.entry_name(), &proof.bytes)
}

fn add_entry(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    bytes: &[u8],
) -> Result<(), PackError> {
    zip.start_file(name, entry_options())?;
    Ok(zip.write_all(bytes).map_err(ZipError::Io)?)
}

/// Atomically writes the zip that `fill` makes to `path`, sealed if `seal` is given. The new file
/// replaces the old only if it opens as a bundle and passes `check`.
fn write_zip(
    path: &Path,
    readers: ReadPermission,
    seal: Option<SessionKey>,
    fill: impl FnOnce(&mut Writer) -> Result<(), PackError>,
    check: impl FnOnce(&Bundle) -> Result<(), PackError>,
) -> Result<Bundle, PackError> {
    let failed = FileError::of("write", path);
    let write = |file: &mut File| {
        // A `ZipWriter` that is dropped after a failure tries to finish, and prints an error.
        let mut zip = ManuallyDrop::new(ZipWriter::new(BufWriter::new(file)));
        fill(&mut zip)?;
        Ok::<_, PackError>(ManuallyDrop::into_inner(zip).finish()?.flush().map_err(&failed)?)
    };
    replace_file(path, readers, |file| {
        if let Some(key) = seal {
            // Writing a zip needs seeking, so the plaintext goes through an unnamed temporary file.
            let mut plain =
                tempfile::tempfile_in(path.parent().unwrap_or(path)).map_err(&failed)?;
            write(&mut plain)?;
            plain
                .rewind()
                .and_then(|()| sealing::seal(plain, file.as_file_mut(), key))
                .map_err(&failed)?;
        } else {
            write(file.as_file_mut())?;
        }
        // The new file is verified first, so that a bad one never replaces a good bundle.
        let bundle = Bundle::open(file.path(), seal)?;
        check(&bundle)?;
        Ok(bundle)
    })
}
