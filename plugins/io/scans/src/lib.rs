//! Reads scans from DICOM, NIfTI and NRRD, for the `models` module. Of a header it keeps nothing but the
//! geometry, and the names and colours of a label map's segments.

#[cfg(not(target_family = "wasm"))]
mod dicom;
mod image;
mod label_map;
mod nifti;
mod nrrd;
mod samples;
mod scan_builder;
#[cfg(not(target_family = "wasm"))]
mod source;
#[cfg(test)]
mod tests;
mod volume_file;
mod volume_header;

pub use image::Image;
#[cfg(not(target_family = "wasm"))]
pub use source::{list_series, read_source};
pub use volume_file::read_volume_file;
