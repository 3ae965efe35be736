//! Validates the zip container of a bundle. It refuses zip bombs, path traversal, and archives that
//! two zip readers could interpret differently.

use crate::BundleError;
use std::io::{Read, Seek, SeekFrom};
use zip::ZipArchive;

/// The largest size of a bundle, packed or unpacked.
pub const MAX_BUNDLE_BYTES: u64 = 4 << 30;
/// A bundle may unpack to at most this multiple of its packed size. Text models reach 15.
const MAX_COMPRESSION_RATIO: u64 = 200;
/// Any bundle may unpack to this many bytes, whatever its compression ratio.
const MIN_UNPACK_BUDGET: u64 = 64 << 20;
/// The most entries in a bundle's zip. One more would need ZIP64.
const MAX_ENTRIES: u64 = 65_534;
/// The largest central directory of a bundle's zip.
const MAX_DIRECTORY_BYTES: u64 = 16 << 20;

/// A seekable stream that a zip can be read from: a file, or a decrypting reader.
pub(crate) trait ZipSource: Read + Seek + Send {}
impl<T: Read + Seek + Send> ZipSource for T {}
pub(crate) type BundleArchive = ZipArchive<Box<dyn ZipSource>>;

/// The number of bytes that an archive of `size` bytes may unpack to.
pub(crate) fn unpack_budget_for(size: u64) -> u64 {
    size.saturating_mul(MAX_COMPRESSION_RATIO).clamp(MIN_UNPACK_BUDGET, MAX_BUNDLE_BYTES)
}

/// Makes a converter from any error about the entry `name` to [`BundleError::Altered`].
pub(crate) fn altered<E: std::fmt::Display>(name: &str) -> impl Fn(E) -> BundleError {
    move |cause| BundleError::Altered(format!("{name}: {cause}"))
}

fn broken_directory() -> BundleError {
    BundleError::Altered("its index is missing or broken, as in a cut-off download".into())
}

/// Opens an archive and lists the names of its entries, leaving out empty folders. The unpacked
/// sizes that the entries declare are subtracted from `unpack_budget`.
pub(crate) fn open(
    mut source: Box<dyn ZipSource>,
    unpack_budget: &mut u64,
) -> Result<(BundleArchive, Vec<String>), BundleError> {
    check_end_record(&mut source)?;
    let mut archive = ZipArchive::new(source).map_err(|_| broken_directory())?;
    let mut names = Vec::new();
    if archive.has_duplicate_names() {
        return Err(BundleError::Altered("two entries have one name".into()));
    }
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(altered("an entry"))?;
        let name = str::from_utf8(entry.name_raw()).map_err(altered("a name"))?;
        if entry.is_symlink()
            || name.starts_with('/')
            || name.split(['/', '\\']).any(|step| step == "..")
        {
            return Err(BundleError::Altered(format!(
                "{name:?} is a link, or leads out of the bundle"
            )));
        }
        *unpack_budget = unpack_budget
            .checked_sub(entry.size())
            .ok_or(BundleError::TooLarge("4 GiB unpacked, or of 200 times its packed size"))?;
        if !name.ends_with('/') || entry.size() > 0 {
            names.push(name.to_owned());
        }
    }
    // Overlapping entries would let a copy of the archive grow without bound.
    archive.validate_header_consistency().map_err(altered("its entries"))?;
    Ok((archive, names))
}

/// Checks the zip's end-of-central-directory record before the `zip` crate sees it. That crate
/// loads the whole central directory into memory, and searches for an earlier end record if the
/// last is unusable. So the record must be plain (no ZIP64, no comment) and directly follow a
/// directory that is within the limits.
fn check_end_record(source: &mut impl ZipSource) -> Result<(), BundleError> {
    let mut end = [0; 22];
    let at = source.seek(SeekFrom::End(-22)).map_err(|_| broken_directory())?;
    source.read_exact(&mut end).map_err(|_| broken_directory())?;
    let [count_on_disk, count, size, start, comment] = [8..10, 10..12, 12..16, 16..20, 20..22]
        .map(|field| end[field].iter().rfold(0_u64, |sum, byte| (sum << 8) | u64::from(*byte)));
    if !end.starts_with(b"PK\x05\x06\0\0\0\0") || count_on_disk != count || comment != 0 {
        return Err(broken_directory());
    }
    if count > MAX_ENTRIES || size > MAX_DIRECTORY_BYTES || at + 22 > MAX_BUNDLE_BYTES {
        return Err(BundleError::TooLarge(
            "4 GiB, of 65,534 entries, or of 16 MiB for their index",
        ));
    }
    let mut first = [0; 4];
    let read = source.seek(SeekFrom::Start(start)).and_then(|_| source.read_exact(&mut first));
    let is_valid = read.is_ok() && first == *b"PK\x01\x02" && start + size == at;
    if is_valid { Ok(()) } else { Err(broken_directory()) }
}

/// Reads an entry that has no digest in the manifest: the manifest itself, a signature or a grant.
/// Fails if the entry is larger than `limit` bytes.
pub(crate) fn read_small(
    archive: &mut BundleArchive,
    name: &str,
    limit: u64,
) -> Result<Vec<u8>, BundleError> {
    let file = archive.get_by_raw_name(name.as_bytes()).map_err(altered(name))?;
    let declared = file.size();
    if declared > limit {
        return Err(BundleError::TooLarge(
            "16 MiB for a manifest, or 16 KiB for a signature or grant",
        ));
    }
    let mut bytes = Vec::new();
    let length = file.take(declared + 1).read_to_end(&mut bytes).map_err(altered(name))?;
    if length as u64 != declared {
        return Err(BundleError::Altered(format!("{name} is not of the size that it declares")));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Cursor;

    #[test]
    fn a_bundle_may_unpack_to_200_times_its_size_from_64_mib_to_4_gib() {
        assert_eq!([1, 1 << 20, 1 << 30].map(unpack_budget_for), [64 << 20, 200 << 20, 4 << 30]);
    }

    #[test]
    fn a_directory_past_its_limits_is_refused_before_it_is_read() {
        let check = |count: u16, size: u32| {
            let mut zip = vec![0; size as usize];
            zip[..4].copy_from_slice(b"PK\x01\x02");
            zip.extend(b"PK\x05\x06\0\0\0\0");
            zip.extend(count.to_le_bytes().repeat(2));
            zip.extend(size.to_le_bytes());
            zip.extend([0_u8; 6]);
            check_end_record(&mut Cursor::new(zip))
        };
        assert!(check(65_534, 16 << 20).is_ok());
        assert!(matches!(check(65_535, 46), Err(BundleError::TooLarge(_))));
        assert!(matches!(check(1, (16 << 20) + 1), Err(BundleError::TooLarge(_))));
    }
}
