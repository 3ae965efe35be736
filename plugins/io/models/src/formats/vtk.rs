//! Reads VTK's polygonal data and unstructured grids, from legacy and from XML files.

mod dataset;
mod legacy;
mod solids;
mod xml_arrays;
mod xml_file;

use crate::raw_mesh::RawModel;
use crate::resources::ModelResources;
use crate::text::without_bom;
use madake_module::Result;

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let bytes = without_bom(bytes);
    let bytes = bytes.trim_ascii_start();
    if bytes.starts_with(b"<") {
        xml_file::parse(bytes, resources)
    } else {
        legacy::parse(bytes, resources)
    }
}
