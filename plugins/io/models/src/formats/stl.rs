//! Reads ASCII and binary STL files.

use crate::errors::{damaged, ends_early, not_a_number};
use crate::raw_mesh::{MAX_ELEMENTS, RawMesh, RawModel, too_many_elements};
use crate::resources::ModelResources;
use crate::text::{decode_text, parse_number};
use foldhash::fast::RandomState;
use madake_module::Result;
use std::collections::HashMap;

const HEADER_BYTES: usize = 80;
const FACET_BYTES: usize = 50;
/// How much of a file's start is examined to tell text from binary.
const SNIFFED_BYTES: usize = 512;
/// The colour of a facet that has none, in a file where others have one.
const GREY: [u8; 4] = [200, 200, 200, 255];

type Facet = [u8; FACET_BYTES];

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let raw_mesh = if is_text(bytes) {
        parse_text(&decode_text(bytes), resources)?
    } else {
        let facets = binary_facets(bytes, resources)?;
        parse_facets(&bytes[..HEADER_BYTES], facets)?
    };
    Ok(vec![raw_mesh].into())
}

/// Some CAD programs start a binary file with "solid" too. But a binary file's facet count contains
/// a zero byte unless it is over 16 million.
fn is_text(bytes: &[u8]) -> bool {
    let start = decode_text(&bytes[..bytes.len().min(SNIFFED_BYTES)]).to_ascii_lowercase();
    let is_binary = start.split_once('\0').is_some_and(|(before, _)| !before.contains("vertex"));
    !is_binary && (start.trim_start().starts_with("solid") || start.contains("facet normal"))
}

/// Builds a mesh in which the corners that have the same position and colour share a vertex.
struct Welder {
    raw_mesh: RawMesh,
    indices: HashMap<([u32; 3], [u8; 4]), u32, RandomState>,
}

impl Welder {
    /// A closed surface has half as many vertices as triangles.
    fn for_triangles(count: usize) -> Self {
        let positions = Vec::with_capacity(count / 2 + 2);
        let raw_mesh =
            RawMesh { positions, triangles: Vec::with_capacity(count), ..RawMesh::default() };
        Self { raw_mesh, indices: HashMap::with_capacity_and_hasher(count / 2, Default::default()) }
    }

    fn vertex(&mut self, position: [f32; 3], colour: Option<[u8; 4]>) -> u32 {
        let key = (position.map(f32::to_bits), colour.unwrap_or_default());
        *self.indices.entry(key).or_insert_with(|| {
            self.raw_mesh.positions.push(position.map(f64::from));
            self.raw_mesh.colours.extend(colour);
            self.raw_mesh.positions.len() as u32 - 1
        })
    }
}

/// Reads the loops of vertices, and skips the rest: names, and normals, which are often wrong.
fn parse_text(text: &str, resources: &mut ModelResources) -> Result<RawMesh> {
    let mut welder = Welder::for_triangles(0);
    let mut words = text.split_ascii_whitespace();
    let mut corners = Vec::new();
    let mut is_in_facet = false;
    let mut has_ended = false;
    while let Some(word) = words.next() {
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword);
        if is_in_facet && is("vertex") {
            let mut coordinate = || {
                let word = words.next().ok_or_else(ends_early)?;
                parse_number(word).map(|number| number as f32).ok_or_else(|| not_a_number(word))
            };
            corners.push(welder.vertex([coordinate()?, coordinate()?, coordinate()?], None));
        } else if is("loop") || is("outerloop") || is("endloop") || is("endfacet") {
            welder.raw_mesh.add_polygon(&corners)?;
            corners.clear();
            is_in_facet = !is("endfacet");
            has_ended = false;
        } else if is("endsolid")
            || is("end")
                && words.clone().next().is_some_and(|next| next.eq_ignore_ascii_case("solid"))
        {
            has_ended = true;
        }
    }
    let last_word = text.split_ascii_whitespace().next_back().unwrap_or_default();
    if !corners.is_empty() || !has_ended && !last_word.eq_ignore_ascii_case("endfacet") {
        return Err(ends_early());
    } else if !has_ended {
        resources.warn("it has no \"endsolid\", so its end may be missing");
    }
    Ok(welder.raw_mesh)
}

/// The facets of a binary file. Some exporters write a wrong count, and some append other data.
fn binary_facets<'a>(bytes: &'a [u8], resources: &mut ModelResources) -> Result<&'a [Facet]> {
    let body = bytes.get(HEADER_BYTES..).and_then(|rest| rest.split_first_chunk());
    let (count, body) =
        body.ok_or_else(|| damaged(format!("it has only {} bytes", bytes.len())))?;
    let announced = u32::from_le_bytes(*count) as usize;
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
    if facets.len() > MAX_ELEMENTS {
        return Err(too_many_elements());
    }
    let default_colour = header.windows(9).find_map(|window| window.strip_prefix(b"COLOR="));
    let has_colours = facets.iter().any(|facet| facet_colour(facet, default_colour).is_some());
    let mut welder = Welder::for_triangles(facets.len());
    for facet in facets {
        let colour = has_colours.then(|| facet_colour(facet, default_colour).unwrap_or(GREY));
        let [_, corners @ ..] = vectors(facet);
        let triangle = corners.map(|position| welder.vertex(position, colour));
        welder.raw_mesh.triangles.push(triangle);
    }
    Ok(welder.raw_mesh)
}

/// A facet's last two bytes may hold 5-bit red, green and blue, and a flag that says they are
/// valid. Materialise's files, which have a `default_colour` in the header, reverse both the channel
/// order and the sense of the flag.
fn facet_colour(facet: &Facet, default_colour: Option<&[u8]>) -> Option<[u8; 4]> {
    let bits = u16::from_le_bytes([facet[FACET_BYTES - 2], facet[FACET_BYTES - 1]]);
    let [low, middle, high] = [0, 5, 10].map(|shift| ((bits >> shift & 31) * 255 / 31) as u8);
    match (default_colour, bits >> 15 == 1) {
        (Some(_), false) if bits != 0 => Some([low, middle, high, 255]),
        (Some(whole), true) => Some([whole[0], whole[1], whole[2], 255]),
        (None, true) => Some([high, middle, low, 255]),
        _ => None,
    }
}
