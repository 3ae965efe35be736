//! The mark by which 3D Slicer says that a file is in patient space.

use madake_world::Axes;

/// How far into a file the mark is sought. It stands in an STL's header, or in the first comments.
const HEADER_BYTES: usize = 4096;

/// The axes that `SPACE=LPS` or `SPACE=RAS` names, at the start of an STL, OBJ or PLY file.
pub(crate) fn declared_axes(file: &[u8]) -> Option<Axes> {
    let header = &file[..file.len().min(HEADER_BYTES)];
    header.windows("SPACE=LPS".len()).find_map(|word| match word {
        b"SPACE=LPS" => Some(Axes::Lps),
        b"SPACE=RAS" => Some(Axes::Ras),
        _ => None,
    })
}
