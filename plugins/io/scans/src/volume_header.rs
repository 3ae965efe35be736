//! What the header of a NIfTI or NRRD file says, and the errors that both formats have.

use crate::label_map::LabelHints;
use crate::samples::{Rescale, SampleFormat};
use madake_module::Error;
use madake_voxels::Geometry;
use std::io;

pub(crate) const COLOUR_IMAGE: &str =
    "it is a colour image or has several values in each voxel; give the CT or MR itself";
pub(crate) const NO_ORIENTATION: &str = "it does not say which side is the patient's left; open the DICOM series, or save it again from a program that writes the orientation";

pub(crate) struct VolumeHeader {
    pub(crate) geometry: Geometry,
    pub(crate) format: SampleFormat,
    pub(crate) rescale: Rescale,
    /// How many samples each voxel has, one after the other.
    pub(crate) layers: usize,
    pub(crate) labels: LabelHints,
}

pub(crate) fn describe_read_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "it is truncated; copy or export it again".into(),
        _ => format!("it is damaged ({error}); copy or export it again").into(),
    }
}
