//! Opens and verifies a `.bar` file: a zip of a manifest, the files that the manifest lists,
//! signatures and grants.

mod error;

pub use error::BundleError;

use crate::SessionKey;
use crate::archive::{self, BundleArchive, ZipSource, altered, read_small};
use crate::sealing::{self, UnsealingReader};
use madake_crypto::KeyChain;
use madake_signing::{Digest, FormatError, Grant, GrantTerms, Manifest, Signature, SignedManifest};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
const MAX_PROOF_BYTES: u64 = 16 << 10;
/// The most signatures and grants, together, in one bundle.
pub(crate) const MAX_PROOFS: usize = 256;

/// A signature or a grant stored in a bundle. The manifest does not list these entries, so adding
/// one leaves the bundle's digest unchanged.
#[derive(Clone, PartialEq, Eq)]
pub struct Proof {
    pub(crate) kind: ProofKind,
    pub(crate) bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProofKind {
    Signature,
    Grant,
}

impl Proof {
    /// The proof that holds `grant`.
    pub fn of_grant(grant: &Grant) -> Self {
        Self { kind: ProofKind::Grant, bytes: grant.text.clone().into_bytes() }
    }

    /// The name of this proof's entry in a bundle's zip.
    pub(crate) fn entry_name(&self) -> String {
        format!("{}{:.16}{}", self.kind.folder(), Digest::of(&self.bytes), self.kind.extension())
    }
}

impl ProofKind {
    /// The kind of proof that belongs in the folder of the zip entry `name`, if any does.
    fn of_entry(name: &str) -> Option<Self> {
        [Self::Signature, Self::Grant].into_iter().find(|kind| name.starts_with(kind.folder()))
    }

    fn folder(self) -> &'static str {
        match self {
            Self::Signature => Manifest::SIGNATURES,
            Self::Grant => Manifest::GRANTS,
        }
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Signature => ".sig",
            Self::Grant => ".grant",
        }
    }
}

/// An open bundle whose files match its manifest. Clones share the open file.
#[derive(Clone)]
pub struct Bundle {
    archive: Arc<Mutex<BundleArchive>>,
    signed: SignedManifest,
    pub(crate) proofs: Arc<[Proof]>,
    is_sealed: bool,
    /// The number of bytes that this bundle may unpack to. The bundles that it encloses share a
    /// second budget of the same size.
    unpack_budget: u64,
}

impl Bundle {
    /// Opens a bundle and verifies the digest of every file in it. A sealed bundle needs `key`.
    /// Whether the bundle's signers are trusted is not decided here.
    pub fn open(path: &Path, key: Option<SessionKey>) -> Result<Self, BundleError> {
        Self::read_from(File::open(path)?, key)
    }

    /// Calls `open` with each key of `chain` until one fits the bundle's seal, or once with no key.
    pub fn open_with_any(
        chain: Option<KeyChain>,
        open: impl Fn(Option<SessionKey>) -> Result<Self, BundleError>,
    ) -> Result<Self, BundleError> {
        let Some(chain) = chain else { return open(None) };
        let mut outcomes = chain.keys().map(|key| open(Some(SessionKey(key))));
        let fitting = outcomes.find(|outcome| !matches!(outcome, Err(BundleError::Sealed)));
        fitting.unwrap_or(Err(BundleError::Sealed))
    }

    /// Whether the file at `path` is sealed, and not with `key`. It reads only a little of the file.
    pub fn is_sealed_with_other(path: &Path, key: SessionKey) -> io::Result<bool> {
        let mut file = File::open(path)?;
        let mut start = [0; sealing::MAGIC.len()];
        file.read_exact(&mut start)?;
        Ok(start == sealing::MAGIC && UnsealingReader::open(file, key).is_err())
    }

    /// Like [`open`](Self::open), for a bundle's file that is in memory or open already.
    pub fn read_from(
        mut file: impl Read + Seek + Send + 'static,
        key: Option<SessionKey>,
    ) -> Result<Self, BundleError> {
        let mut start = Vec::new();
        file.by_ref().take(512).read_to_end(&mut start)?;
        let size = file.seek(SeekFrom::End(0))?;
        let is_sealed = check_magic(&start)?;
        let source: Box<dyn ZipSource> = match key.filter(|_| is_sealed) {
            Some(key) => Box::new(UnsealingReader::open(file, key).or(Err(BundleError::Sealed))?),
            None if is_sealed => return Err(BundleError::Sealed),
            None => Box::new(file),
        };
        Self::check(source, &mut archive::unpack_budget_for(size), is_sealed)
    }

    /// Opens and verifies the bundles that are enclosed (nested) in this session's bundle. Each is
    /// extracted to an unnamed temporary file in `folder`, so that no plaintext of a private
    /// session stays on disk.
    pub fn enclosed_bundles(
        &self,
        folder: &Path,
    ) -> impl Iterator<Item = Result<Self, BundleError>> {
        let enclosed = self.signed.manifest().all_pins().filter(|(_, pin)| pin.is_enclosed());
        let mut unpack_budget = self.unpack_budget;
        BTreeSet::from_iter(enclosed.map(|(_, pin)| pin.digest)).into_iter().map(move |digest| {
            std::fs::create_dir_all(folder)?;
            self.extract(digest, tempfile::tempfile_in(folder)?, &mut unpack_budget)
        })
    }

    /// Opens and verifies, in memory, the bundle with this digest if this session's bundle encloses it.
    pub fn enclosed(&self, digest: Digest) -> Option<Result<Self, BundleError>> {
        let mut unpack_budget = self.unpack_budget;
        let is_enclosed = self.signed.manifest().files.contains_key(&Manifest::enclosure(digest));
        is_enclosed.then(|| {
            let scratch = io::Cursor::new(self.buffer_for(&Manifest::enclosure(digest))?);
            self.extract(digest, scratch, &mut unpack_budget)
        })
    }

    /// Copies an enclosed bundle to `scratch`, and opens it there.
    fn extract(
        &self,
        digest: Digest,
        mut scratch: impl ZipSource + Write + 'static,
        unpack_budget: &mut u64,
    ) -> Result<Self, BundleError> {
        let name = Manifest::enclosure(digest);
        self.copy(&name, &mut scratch)?;
        let bundle = Self::check(Box::new(scratch), unpack_budget, false)?;
        if bundle.signed.digest() != digest {
            return Err(BundleError::Altered(format!("{name} is not the bundle that is pinned")));
        }
        Ok(bundle)
    }

    /// Verifies the zip in `source`, and subtracts its unpacked size from `remaining_budget`.
    fn check(
        source: Box<dyn ZipSource>,
        remaining_budget: &mut u64,
        is_sealed: bool,
    ) -> Result<Self, BundleError> {
        let unpack_budget = *remaining_budget;
        let (mut archive, names) = archive::open(source, remaining_budget)?;
        archive.index_for_name(Manifest::FILE).ok_or(BundleError::NotABundle)?;
        let manifest = read_small(&mut archive, Manifest::FILE, MAX_MANIFEST_BYTES)?;

        let mut proofs = Vec::new();
        let mut proof_entries = 0;
        let mut files = Vec::new();
        for name in names.into_iter().filter(|name| name != Manifest::FILE) {
            let Some(kind) = ProofKind::of_entry(&name) else {
                files.push(name);
                continue;
            };
            proof_entries += 1;
            if proof_entries > MAX_PROOFS {
                return Err(BundleError::TooLarge("256 signatures and grants"));
            }
            let bytes = read_small(&mut archive, &name, MAX_PROOF_BYTES)?;
            // An unknown extension is skipped, because a newer release may have other kinds of proof.
            if name.ends_with(kind.extension()) {
                proofs.push(Proof { kind, bytes });
            }
        }
        let signed = check_proofs(&manifest, &proofs)?;
        if let Some(name) = files.iter().find(|name| !signed.manifest().files.contains_key(*name)) {
            return Err(BundleError::Altered(format!("its manifest does not list {name:?}")));
        }
        let bundle = Self {
            archive: Arc::new(Mutex::new(archive)),
            signed,
            proofs: proofs.into(),
            is_sealed,
            unpack_budget,
        };
        for name in bundle.signed.manifest().files.keys() {
            bundle.copy(name, io::sink())?;
        }
        Ok(bundle)
    }

    /// The bundle's manifest and signers.
    pub fn signed(&self) -> &SignedManifest {
        &self.signed
    }

    /// The bundle's signatures and grants.
    pub fn proofs(&self) -> &[Proof] {
        &self.proofs
    }

    /// Whether the bundle's file is sealed with a session's key.
    pub fn is_sealed(&self) -> bool {
        self.is_sealed
    }

    /// Reads one of the bundle's files, verifying its digest again.
    pub fn read(&self, name: &str) -> Result<Vec<u8>, BundleError> {
        let mut bytes = self.buffer_for(name)?;
        self.copy(name, &mut bytes)?;
        Ok(bytes)
    }

    /// An empty buffer with room for one of the bundle's files.
    fn buffer_for(&self, name: &str) -> Result<Vec<u8>, BundleError> {
        let mut bytes = Vec::new();
        let size = self.size_of(name).unwrap_or(0).try_into().unwrap_or(usize::MAX);
        let too_large = |_| io::Error::other("it is too large for this device's memory");
        bytes.try_reserve_exact(size).map_err(too_large)?;
        Ok(bytes)
    }

    /// The unpacked size of one of the bundle's files, in bytes.
    pub fn size_of(&self, name: &str) -> Result<u64, BundleError> {
        Ok(self.archive().by_name(name).map_err(altered(name))?.size())
    }

    /// Whether this bundle has every signature and grant of `other`, a copy with the same digest.
    pub fn has_proofs_of(&self, other: &Self) -> bool {
        other.proofs.iter().all(|proof| self.proofs.contains(proof))
    }

    /// Reads the manifest's exact bytes, and fails if they have changed since the bundle was
    /// opened.
    pub(crate) fn manifest_bytes(&self) -> Result<Vec<u8>, BundleError> {
        let bytes = read_small(&mut self.archive(), Manifest::FILE, MAX_MANIFEST_BYTES)?;
        if Digest::of(&bytes) != self.signed.digest() {
            return Err(BundleError::Altered("its manifest has just changed".into()));
        }
        Ok(bytes)
    }

    pub(crate) fn archive(&self) -> MutexGuard<'_, BundleArchive> {
        self.archive.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes the file `name` to `to`, and fails if its digest or size differs from the expected.
    fn copy(&self, name: &str, to: impl Write) -> Result<(), BundleError> {
        let expected = self.signed.manifest().files.get(name);
        let expected = expected.ok_or_else(|| io::Error::other("the bundle has no such file"))?;
        let mut archive = self.archive();
        let file = archive.get_by_raw_name(name.as_bytes()).map_err(altered(name))?;
        // The size limits were checked against declared sizes, so the entry must not exceed its
        // own.
        let declared = file.size();
        match Digest::copy(file.take(declared + 1), to) {
            Ok(found) if found == (*expected, declared) => Ok(()),
            Ok(_) => Err(altered(name)("it is not the file that the manifest lists")),
            Err(error) if error.kind() == io::ErrorKind::StorageFull => Err(error.into()),
            Err(error) => Err(altered(name)(error)),
        }
    }
}

/// Checks the first bytes of a file for a bundle's magic number. Returns whether it is sealed.
pub fn check_magic(start: &[u8]) -> Result<bool, BundleError> {
    match start.strip_prefix(sealing::MAGIC) {
        Some(rest) => match sealing::FORMAT.check(rest.first().copied().map(u32::from)) {
            Ok(()) => Ok(true),
            Err(FormatError::NewerFormat(newer)) => Err(BundleError::NewerFormat(newer)),
            Err(FormatError::Malformed(_)) => Err(BundleError::NotABundle),
        },
        None if start.starts_with(b"PK") => Ok(false),
        None => {
            let is_markup = String::from_utf8_lossy(start)
                .trim_start_matches('\u{feff}')
                .trim_start()
                .starts_with('<');
            Err(if is_markup { BundleError::WebPage } else { BundleError::NotABundle })
        }
    }
}

/// Verifies the signatures and grants in `proofs` against the manifest's bytes.
fn check_proofs(manifest: &[u8], proofs: &[Proof]) -> Result<SignedManifest, BundleError> {
    let of_kind =
        |kind| proofs.iter().filter(move |proof| proof.kind == kind).map(|proof| &proof.bytes);
    let signatures: Vec<_> = of_kind(ProofKind::Signature).cloned().map(Signature).collect();
    // A grant in a newer format is skipped. That is safe: a missing grant can only reduce trust.
    let grants = of_kind(ProofKind::Grant)
        .map(|bytes| GrantTerms::read(bytes))
        .filter(|grant| !grant.as_ref().is_err_and(|why| why.needs_upgrade()));
    let signed = SignedManifest::check(manifest, &signatures)?;
    let invalid_grant = |_| BundleError::Altered("a grant does not fit its signature".into());
    Ok(signed.with_grants(grants.collect::<Result<_, _>>().map_err(invalid_grant)?))
}

#[cfg(test)]
mod tests;
