//! Detects the tag with which 3D Slicer declares that a file is in patient coordinates.

use madake_world::Axes;

/// How many bytes at the start of a file are searched for the tag. The tag is in an STL's header,
/// or in the first comments of another format.
const HEADER_BYTES: usize = 4096;

/// The axes that `SPACE=LPS` or `SPACE=RAS` declares near the start of an STL, OBJ, PLY or VTK file.
pub(crate) fn declared_axes(file: &[u8]) -> Option<Axes> {
    let header = &file[..file.len().min(HEADER_BYTES)];
    header.windows("SPACE=LPS".len()).find_map(|word| axes_named(word.strip_prefix(b"SPACE=")?))
}

pub(crate) fn axes_named(name: &[u8]) -> Option<Axes> {
    match name {
        b"LPS" => Some(Axes::Lps),
        b"RAS" => Some(Axes::Ras),
        _ => None,
    }
}
