//! Reads ASCII and binary STL files.

use crate::encoding::{decode_text, strip_bom};
use crate::errors::damaged;
use crate::raw_mesh::{MAX_TRIANGLES, RawMesh, too_many_triangles};
use madake_module::Result;
use std::io::Cursor;

const HEADER_BYTES: usize = 80;
const FACET_BYTES: usize = 50;

pub(super) fn parse(mut bytes: Vec<u8>) -> Result<Vec<RawMesh>> {
    let mut raw_mesh = RawMesh::default();
    if is_ascii_stl(&bytes) {
        bytes = normalise_ascii(&decode_text(&bytes)).into_bytes();
    } else {
        let facets = binary_facets(&bytes)?;
        if facets.len() > MAX_TRIANGLES {
            return Err(too_many_triangles());
        }
        raw_mesh.colours = facet_colours(&bytes[..HEADER_BYTES], facets);
        // Some CAD programs start a binary file with "solid", which `stl_io` would mistake for
        // ASCII.
        bytes[..HEADER_BYTES].fill(0);
    }
    for triangle in stl_io::create_stl_reader(&mut Cursor::new(bytes)).map_err(damaged)? {
        let first = raw_mesh.positions.len() as u32;
        raw_mesh.positions.extend(triangle.map_err(damaged)?.vertices.map(|v| v.0.map(f64::from)));
        raw_mesh.triangles.push([first, first + 1, first + 2]);
    }
    Ok(vec![raw_mesh])
}

/// Whether the file starts with "solid" and has no early zero byte. A binary file's facet count
/// contains a zero byte unless it is over 16 million.
fn is_ascii_stl(bytes: &[u8]) -> bool {
    let start = strip_bom(bytes).trim_ascii_start().get(..5);
    start.is_some_and(|word| word.eq_ignore_ascii_case(b"solid"))
        && !bytes.iter().take(HEADER_BYTES + 4 + FACET_BYTES).any(|byte| *byte == 0)
}

fn binary_facets(bytes: &[u8]) -> Result<&[[u8; FACET_BYTES]]> {
    let body = bytes.get(HEADER_BYTES..).and_then(|rest| rest.split_first_chunk());
    let (count, facets) =
        body.ok_or_else(|| damaged(format!("it has only {} bytes", bytes.len())))?;
    let count = u32::from_le_bytes(*count) as usize;
    let (facets, _) = facets.as_chunks();
    let found = facets.len();
    facets
        .get(..count)
        .ok_or_else(|| damaged(format!("it announces {count} triangles and holds {found}")))
}

/// Rewrites ASCII STL in the strict form that `stl_io` accepts: one solid, in lowercase, and with
/// zero normals, because exporters often write normals that are not numbers. A missing `endsolid`
/// stays missing, so that truncation is still detected.
fn normalise_ascii(text: &str) -> String {
    let mut normalised = String::from("solid model\n");
    let mut has_ended = false;
    for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
        let line = line.to_ascii_lowercase();
        has_ended = line.starts_with("endsolid") || line.starts_with("end solid");
        if line.starts_with("facet") {
            normalised.push_str("facet normal 0 0 0\n");
        } else if !has_ended && !line.starts_with("solid") && !line.starts_with("color") {
            normalised.extend([&line, "\n"]);
        }
    }
    normalised + if has_ended { "endsolid" } else { "" }
}

/// The colour of each vertex, or an empty list if no facet has a colour.
///
/// A facet's last two bytes may hold 5-bit red, green and blue, and a flag that says they are
/// valid. Materialise's files, which have `COLOR=` in the header, reverse both the channel order
/// and the sense of the flag.
fn facet_colours(header: &[u8], facets: &[[u8; FACET_BYTES]]) -> Vec<[u8; 4]> {
    let default_colour = header.windows(9).find_map(|window| window.strip_prefix(b"COLOR="));
    let colour = |facet: &[u8; FACET_BYTES]| {
        let bits = u16::from_le_bytes([facet[FACET_BYTES - 2], facet[FACET_BYTES - 1]]);
        let [low, middle, high] = [0, 5, 10].map(|shift| ((bits >> shift & 31) * 255 / 31) as u8);
        match (default_colour, bits >> 15 == 1) {
            (Some(_), false) if bits != 0 => Some([low, middle, high, 255]),
            (Some(whole), true) => Some([whole[0], whole[1], whole[2], 255]),
            (None, true) => Some([high, middle, low, 255]),
            _ => None,
        }
    };
    if facets.iter().any(|facet| colour(facet).is_some()) {
        facets.iter().flat_map(|facet| [colour(facet).unwrap_or([200, 200, 200, 255]); 3]).collect()
    } else {
        Vec::new()
    }
}
