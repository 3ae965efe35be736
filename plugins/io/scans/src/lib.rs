//! Reads scans from DICOM, NIfTI and NRRD, for the `models` module. Of a header it keeps nothing but the
//! geometry, and the names and colours of a label map's segments.

mod dicom;
mod image;
mod label_map;
mod nifti;
mod nrrd;
mod samples;
mod scan_builder;
mod source;
mod storage;
#[cfg(test)]
mod tests;
mod volume_file;
mod volume_header;

pub use image::Image;
pub use source::{list_series, read_source};
pub use storage::Storage;
