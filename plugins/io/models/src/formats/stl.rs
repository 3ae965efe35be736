//! Reads ASCII and binary STL files.

use crate::bounds::Bounds;
use crate::colour::GREY;
use crate::errors::{damaged, ends_early, not_a_number};
use crate::polygon::{Triangulation, too_many_corners, triangulate};
use crate::raw_mesh::{MAX_ELEMENTS, RawMesh, RawModel, too_many_elements};
use crate::resources::ModelResources;
use crate::text::parse_number;
use crate::welder::{self, VertexKey, vertex_key};
use madake_files::decode_text;
use madake_module::Result;

const HEADER_BYTES: usize = 80;
const FACET_BYTES: usize = 50;
/// How much of a file's start is examined to tell text from binary.
const SNIFFED_BYTES: usize = 512;

type Facet = [u8; FACET_BYTES];

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    if is_text(bytes) {
        return Ok(vec![parse_text(&decode_text(bytes), resources)?].into());
    }
    let facets = binary_facets(bytes, resources)?;
    let raw_mesh = parse_facets(&bytes[..HEADER_BYTES], facets)?;
    let mut announced_bounds = Bounds::EMPTY;
    if let Some((announced, _)) = binary_body(bytes).filter(|(count, _)| *count < facets.len()) {
        announced_bounds.include(&raw_mesh, raw_mesh.triangles[..announced].as_flattened());
    }
    Ok(RawModel { default_centre: announced_bounds.centre(), ..vec![raw_mesh].into() })
}

/// Some CAD programs start a binary file with "solid" too. But a binary file's facet count contains
/// a zero byte unless it is over 16 million, and it usually matches the file's length.
fn is_text(bytes: &[u8]) -> bool {
    let start = decode_text(&bytes[..bytes.len().min(SNIFFED_BYTES)]).to_ascii_lowercase();
    let is_binary = start.split_once('\0').is_some_and(|(before, _)| !before.contains("vertex"))
        || binary_body(bytes)
            .is_some_and(|(count, body)| count.checked_mul(FACET_BYTES) == Some(body.len()));
    !is_binary && (start.trim_start().starts_with("solid") || start.contains("facet normal"))
}

/// The number of facets that a binary file announces, and the bytes after that number.
fn binary_body(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (count, body) = bytes.get(HEADER_BYTES..)?.split_first_chunk()?;
    Some((u32::from_le_bytes(*count) as usize, body))
}

/// Builds a mesh in which the corners that have the same position and colour share a vertex.
fn weld(
    triangles: impl ExactSizeIterator<Item = [VertexKey; 3]>,
    has_colours: bool,
) -> Result<RawMesh> {
    if triangles.len() > MAX_ELEMENTS {
        return Err(too_many_elements());
    }
    // A closed surface has half as many vertices as triangles.
    let (vertices, corners) = welder::weld(triangles.len() / 2 + 2, triangles);
    let mut raw_mesh =
        RawMesh { triangles: corners, is_welded: !has_colours, ..RawMesh::default() };
    raw_mesh.positions = vertices
        .iter()
        .map(|&[x, y, z, _]| [x, y, z].map(|bits| f32::from_bits(bits).into()))
        .collect();
    if has_colours {
        raw_mesh.colours = vertices.iter().map(|[.., colour]| colour.to_le_bytes()).collect();
    }
    Ok(raw_mesh)
}

/// Reads the loops of vertices, and skips the rest: names, and normals, which are often wrong.
fn parse_text(text: &str, resources: &mut ModelResources) -> Result<RawMesh> {
    let mut triangles = Vec::new();
    let mut words = text.split_ascii_whitespace();
    let mut after_last_facet = None;
    let mut corners = Vec::new();
    let mut is_in_facet = false;
    let mut previous = "";
    while let Some(word) = words.next() {
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword);
        if is_in_facet && is("vertex") {
            let mut coordinate = || {
                let word = words.next().ok_or_else(ends_early)?;
                parse_number(word).ok_or_else(|| not_a_number(word))
            };
            corners.push([coordinate()?, coordinate()?, coordinate()?]);
        } else if is("outerloop") || is("loop") && previous.eq_ignore_ascii_case("outer") {
            is_in_facet = true;
        } else if is("endloop") || is("endfacet") {
            let mut in_loop = Vec::new();
            let indices = Vec::from_iter(0..corners.len() as u32);
            if triangulate(&corners, &indices, &mut in_loop)? == Triangulation::Unclipped {
                return Err(too_many_corners());
            }
            let key = |nth: u32| vertex_key(corners[nth as usize].map(|x| x as f32), GREY);
            triangles.extend(in_loop.into_iter().map(|triangle| triangle.map(key)));
            corners.clear();
            if is("endfacet") {
                is_in_facet = false;
                after_last_facet = Some(words.clone());
            }
        }
        previous = word;
    }
    match after_last_facet.map(|words| String::from_iter(words).to_ascii_lowercase()) {
        _ if is_in_facet => return Err(ends_early()),
        Some(end) if end.is_empty() => {
            resources.warn("it has no \"endsolid\", so its end may be missing")
        }
        Some(end) if !end.contains("endsolid") => return Err(ends_early()),
        _ => {}
    }
    weld(triangles.into_iter(), false)
}

/// The facets of a binary file. Some exporters write a wrong count, and some append other data.
fn binary_facets<'a>(bytes: &'a [u8], resources: &mut ModelResources) -> Result<&'a [Facet]> {
    let too_short = || damaged(format!("it has only {} bytes", bytes.len()));
    let (announced, body) = binary_body(bytes).ok_or_else(too_short)?;
    let (facets, remainder) = body.as_chunks();
    let found = match facets.get(announced..) {
        Some(further) => announced + further.iter().take_while(|facet| is_facet(facet)).count(),
        None => facets.len(),
    };
    let mismatch = format!("it announces {announced} triangles and holds {found}");
    if found < announced && (found == 0 || !remainder.is_empty()) {
        return Err(damaged(mismatch));
    } else if found < announced {
        resources.warn(format!("{mismatch}, so its end may be missing"));
    } else if found > announced {
        resources.warn(format!("{mismatch}, which are all shown"));
    }
    Ok(&facets[..found])
}

/// A facet's normal, and then its three corners.
fn vectors(facet: &Facet) -> [[f32; 3]; 4] {
    let numbers = facet.as_chunks().0;
    std::array::from_fn(|nth| {
        std::array::from_fn(|axis| f32::from_le_bytes(numbers[3 * nth + axis]))
    })
}

/// Whether bytes past the announced facets are a facet, as opposed to padding or text.
fn is_facet(bytes: &Facet) -> bool {
    let is_text =
        bytes[..4].iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
            && bytes.is_ascii();
    let [_, corners @ ..] = vectors(bytes);
    !is_text
        && bytes.iter().any(|byte| *byte != bytes[0])
        && corners.as_flattened().iter().all(|number| number.abs() < 1e15)
}

fn parse_facets(header: &[u8], facets: &[Facet]) -> Result<RawMesh> {
    let default_colour = header.windows(9).find_map(|window| window.strip_prefix(b"COLOR="));
    let has_colours = facets.iter().any(|facet| facet_colour(facet, default_colour).is_some());
    let triangle = |facet: &Facet| {
        let colour = if has_colours { facet_colour(facet, default_colour) } else { None };
        let [_, corners @ ..] = vectors(facet);
        corners.map(|position| vertex_key(position, colour.unwrap_or(GREY)))
    };
    weld(facets.iter().map(triangle), has_colours)
}

/// A facet's last two bytes may hold 5-bit red, green and blue, and a flag that says they are
/// valid. Materialise's files, which have a `default_colour` in the header, reverse both the channel
/// order and the sense of the flag.
fn facet_colour(facet: &Facet, default_colour: Option<&[u8]>) -> Option<[u8; 4]> {
    let bits = u16::from_le_bytes([facet[FACET_BYTES - 2], facet[FACET_BYTES - 1]]);
    let [low, middle, high] = [0, 5, 10].map(|shift| ((bits >> shift & 31) * 255 / 31) as u8);
    match (default_colour, bits >> 15 == 1) {
        (Some(_), false) if bits != 0 => Some([low, middle, high, 255]),
        // MeshLab writes this header and Materialise's channel order, but sets the flag.
        (Some([0x7f, 0x7f, 0x7f]), true) => Some([low, middle, high, 255]),
        (Some(whole), true) => Some([whole[0], whole[1], whole[2], 255]),
        (None, true) => Some([high, middle, low, 255]),
        _ => None,
    }
}
