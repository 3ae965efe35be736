//! Reads the scan that a user has named.

use crate::{Image, Storage, dicom, volume_file::read_volume_file};
use madake_kit::is_volume_file;
use madake_module::{Error, Result, abi::RString, catch_panic};
use madake_world::scans::{ScanSource, Series};
use std::path::Path;

/// The series of `paths` that are volumes, of which there is at least one. A NIfTI or NRRD file has none.
pub fn list_series(storage: &Storage, paths: &[RString]) -> Result<Vec<Series>> {
    naming_the_source(paths, || match paths {
        [path] if is_volume_file(path) => Ok(Vec::new()),
        _ => dicom::list_series(storage, paths),
    })
}

/// Reads a scan or a label map.
pub fn read_source(storage: &Storage, source: &ScanSource) -> Result<Image> {
    naming_the_source(&source.paths, || match &source.paths[..] {
        [path] if is_volume_file(path) => {
            let path = Path::new(path.as_str());
            if source.series.is_some() {
                return Err("only DICOM has series; name none".into());
            }
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            read_volume_file(&name, storage.open(path)?)
        }
        paths => dicom::read(storage, paths, source.series.into()),
    })
}

/// dicom-rs and its decoders may panic on a damaged file.
fn naming_the_source<T>(paths: &[RString], read: impl FnOnce() -> Result<T>) -> Result<T> {
    let failed = |_| Err("it is damaged, and the reader has failed on it; export it again".into());
    catch_panic(read).unwrap_or_else(failed).map_err(|why| {
        Error::from(match paths {
            [path] => format!("cannot read {path}: {why}"),
            _ => format!("cannot read the {} files as a scan: {why}", paths.len()),
        })
    })
}
