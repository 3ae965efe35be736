//! Reading a `.bar` file: a zip of a manifest, the files that it lists, signatures and grants.

use crate::SessionKey;
use crate::sealing::{self, Unsealed};
use madake_signing::{Digest, Manifest, ManifestError, Signature, Signed, StatementError, Terms};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use zip::ZipArchive;

/// The most that a bundle may take, packed or unpacked.
pub(crate) const MAX_BYTES: u64 = 4 << 30;
/// Past this size, a bundle may unpack to only so many times its own. Text models reach 15.
const MAX_SWELLING: (u64, u64) = (64 << 20, 200);
const MAX_MANIFEST_BYTES: u64 = 16 << 20;
const MAX_PROOF_BYTES: u64 = 16 << 10;
pub(crate) const MAX_PROOFS: usize = 256;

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
    /// It is sealed, and we have no key that opens it.
    #[error(
        "it is private, and the link's key is missing or wrong, or the file is cut; copy the link again, whole, and put it in quotes"
    )]
    Sealed,
    /// A later release made it.
    #[error("its {0} has a later format than this Madake reads; upgrade Madake")]
    Newer(&'static str),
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

pub(crate) trait Source: Read + Seek + Send {}
impl<T: Read + Seek + Send> Source for T {}
type Archive = ZipArchive<Box<dyn Source>>;

/// A signature or a grant: an entry that the manifest does not cover. The first is its folder.
pub(crate) type Proof = (&'static str, Vec<u8>);

/// An open bundle whose files match its manifest. Clones share the file.
#[derive(Clone)]
pub struct Bundle {
    archive: Arc<Mutex<Archive>>,
    signed: Signed,
    pub(crate) proofs: Arc<[Proof]>,
    pub(crate) is_sealed: bool,
}

impl Bundle {
    /// Opens a bundle and checks every file in it. Whether to trust it is a separate question.
    /// `key` is needed if it is sealed.
    pub fn open(path: &Path, key: Option<SessionKey>) -> Result<Self, BundleError> {
        let (mut file, mut start) = (File::open(path)?, Vec::new());
        (&mut file).take(512).read_to_end(&mut start)?;
        let (size, is_sealed) = (file.metadata()?.len(), check_start(&start)?);
        let source: Box<dyn Source> = match key.filter(|_| is_sealed) {
            Some(key) => Box::new(Unsealed::open(file, key).or(Err(BundleError::Sealed))?),
            None if is_sealed => return Err(BundleError::Sealed),
            None => Box::new(file),
        };
        Self::check(source, size, is_sealed)
    }

    /// The bundle with this digest that a session holds.
    pub(crate) fn enclosed(&self, digest: Digest) -> Result<Self, BundleError> {
        let bytes = self.read(&Manifest::enclosure(digest))?;
        let size = bytes.len() as u64;
        Self::check(Box::new(io::Cursor::new(bytes)), size, false)
    }

    fn check(source: Box<dyn Source>, size: u64, is_sealed: bool) -> Result<Self, BundleError> {
        let (mut archive, names) = open_zip(source, size)?;
        archive.index_for_name(Manifest::FILE).ok_or(BundleError::NotABundle)?;
        let manifest = read_small(&mut archive, Manifest::FILE, MAX_MANIFEST_BYTES)?;

        let (mut proofs, mut files) = (Vec::new(), Vec::new());
        for name in names.into_iter().filter(|name| name != Manifest::FILE && !name.ends_with('/'))
        {
            match [Manifest::SIGNATURES, Manifest::GRANTS]
                .into_iter()
                .find(|it| name.starts_with(it))
            {
                Some(_) if proofs.len() == MAX_PROOFS => {
                    return Err(BundleError::TooLarge("256 signatures and grants"));
                }
                Some(folder) => {
                    proofs.push((folder, read_small(&mut archive, &name, MAX_PROOF_BYTES)?))
                }
                None => files.push(name),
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
        };
        bundle.signed.manifest().files.keys().try_for_each(|name| bundle.copy(name, io::sink()))?;
        Ok(bundle)
    }

    /// Its manifest and signers.
    pub fn signed(&self) -> &Signed {
        &self.signed
    }

    /// One of its files, checked again as it is read.
    pub fn read(&self, name: &str) -> Result<Vec<u8>, BundleError> {
        let mut bytes = Vec::new();
        self.copy(name, &mut bytes).map(|()| bytes)
    }

    /// The bytes that a file unpacks to.
    pub fn size_of(&self, name: &str) -> Result<u64, BundleError> {
        Ok(self.archive().by_name(name).map_err(altered(name))?.size())
    }

    /// Whether `other`, a copy of this bundle, has no signature or grant that this one lacks.
    pub(crate) fn has_proofs_of(&self, other: &Self) -> bool {
        other.proofs.iter().all(|proof| self.proofs.contains(proof))
    }

    pub(crate) fn manifest_bytes(&self) -> Result<Vec<u8>, BundleError> {
        let bytes = read_small(&mut self.archive(), Manifest::FILE, MAX_MANIFEST_BYTES)?;
        let is_same = Digest::of(&bytes) == self.signed.digest();
        is_same.then_some(bytes).ok_or(BundleError::Altered("its manifest has just changed".into()))
    }

    pub(crate) fn archive(&self) -> MutexGuard<'_, Archive> {
        self.archive.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn copy(&self, name: &str, to: impl Write) -> Result<(), BundleError> {
        let expected = self.signed.manifest().files.get(name);
        let expected = expected.ok_or_else(|| io::Error::other("the bundle has no such file"))?;
        let mut archive = self.archive();
        let file = archive.by_name(name).map_err(altered(name))?;
        // The limits were checked against the sizes that the entries declare.
        let declared = file.size();
        match Digest::copy(file.take(declared + 1), to).map_err(altered(name))? {
            found if found == (*expected, declared) => Ok(()),
            _ => Err(altered(name)("it is not the file that the manifest lists")),
        }
    }
}

/// Refuses what cannot be a bundle from its first bytes, and says whether it is a sealed one.
pub(crate) fn check_start(start: &[u8]) -> Result<bool, BundleError> {
    match start.strip_prefix(sealing::MARK) {
        Some([version, ..]) if *version > sealing::VERSION => Err(BundleError::Newer("seal")),
        Some(_) => Ok(true),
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

fn check_proofs(manifest: &[u8], proofs: &[Proof]) -> Result<Signed, BundleError> {
    let of =
        |kind| proofs.iter().filter(move |(folder, _)| *folder == kind).map(|(_, bytes)| bytes);
    let signatures: Vec<_> = of(Manifest::SIGNATURES).cloned().map(Signature).collect();
    let grants = of(Manifest::GRANTS).map(|bytes| match Terms::read(bytes) {
        Err(StatementError::Newer(_)) => Err(BundleError::Newer("grant")),
        grant => grant.or(Err(BundleError::Altered("a grant does not fit its signature".into()))),
    });
    Ok(Signed::check(manifest, &signatures)?.with_grants(grants.collect::<Result<_, _>>()?))
}

fn altered<E: std::fmt::Display>(name: &str) -> impl Fn(E) -> BundleError {
    move |cause| BundleError::Altered(format!("{name}: {cause}"))
}

/// Opens an archive of `size` bytes that every unzipper would read alike, and lists its entries.
fn open_zip(source: Box<dyn Source>, size: u64) -> Result<(Archive, Vec<String>), BundleError> {
    let open = |source| {
        let broken = |_| {
            BundleError::Altered("its index is missing or broken, as in a cut-off download".into())
        };
        ZipArchive::new(source).map_err(broken)
    };
    let archive = open(source)?;
    let (start, distinct) = (archive.central_directory_start(), archive.len());
    let mut source = archive.into_inner();
    if has_more_entries(&mut source, start, distinct)? {
        return Err(BundleError::Altered("two entries have one name".into()));
    }
    let (mut archive, mut names, mut unpacked) = (open(source)?, Vec::new(), 0_u64);
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(altered("an entry"))?;
        let name = entry.name().map_err(altered("a name"))?.into_owned();
        if entry.is_symlink()
            || name.starts_with('/')
            || name.split(['/', '\\']).any(|step| step == "..")
        {
            return Err(BundleError::Altered(format!(
                "{name:?} is a link, or leads out of the bundle"
            )));
        }
        unpacked = unpacked.saturating_add(entry.size());
        names.push(name);
    }
    if unpacked > MAX_BYTES.min(MAX_SWELLING.0.max(size.saturating_mul(MAX_SWELLING.1))) {
        return Err(BundleError::TooLarge("4 GiB unpacked, or of 200 times its packed size"));
    }
    Ok((archive, names))
}

/// Whether the central directory at `start` goes on after `count` entries. `zip` keeps one entry
/// for each name, and says nothing of the others.
fn has_more_entries(source: &mut impl Source, start: u64, count: usize) -> io::Result<bool> {
    let mut header = [0; 46];
    source.seek(SeekFrom::Start(start))?;
    for _ in 0..count {
        source.read_exact(&mut header)?;
        // The lengths of its name, its extra field and its comment.
        let lengths =
            [28, 30, 32].map(|at| i64::from(u16::from_le_bytes([header[at], header[at + 1]])));
        source.seek_relative(lengths.iter().sum())?;
    }
    source.read_exact(&mut header[..4]).map(|()| header.starts_with(b"PK\x01\x02"))
}

fn read_small(archive: &mut Archive, name: &str, limit: u64) -> Result<Vec<u8>, BundleError> {
    let mut bytes = Vec::new();
    let file = archive.by_name(name).map_err(altered(name))?;
    file.take(limit + 1).read_to_end(&mut bytes).map_err(altered(name))?;
    if bytes.len() as u64 > limit {
        return Err(BundleError::TooLarge(
            "16 MiB for a manifest, or 16 KiB for a signature or grant",
        ));
    }
    Ok(bytes)
}
