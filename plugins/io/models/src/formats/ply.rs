//! Reads ASCII and binary PLY files.

use crate::encoding::{strip_bom, to_unorm8};
use crate::errors::damaged;
use crate::raw_mesh::RawMesh;
use crate::resources::ModelResources;
use madake_module::Result;
use ply_rs_bw::parser::{Parser, Reader};
use ply_rs_bw::ply::{
    ElementDef, Encoding, Header, Property, PropertyAccess, PropertyAccessResult,
};

struct PlyVertex {
    position: [f64; 3],
    normal: [f32; 3],
    uv: [f32; 2],
    colour: [u8; 4],
}

impl PropertyAccess for PlyVertex {
    fn new() -> Self {
        Self { position: [f64::NAN; 3], normal: [0.0; 3], uv: [0.0; 2], colour: [255; 4] }
    }

    fn set_property(&mut self, name: &str, property: Property) -> PropertyAccessResult {
        let number = property.to_f32_lossy().unwrap_or(f32::NAN);
        let precise = if let Property::Double(double) = property { double } else { number.into() };
        let channel = || match property {
            Property::Float(_) | Property::Double(_) => to_unorm8(precise),
            Property::UShort(wide) => (wide >> 8) as u8,
            _ => number as u8,
        };
        match name.strip_prefix("diffuse_").or(name.strip_prefix("texture_")).unwrap_or(name) {
            "x" => self.position[0] = precise,
            "y" => self.position[1] = precise,
            "z" => self.position[2] = precise,
            "nx" => self.normal[0] = number,
            "ny" => self.normal[1] = number,
            "nz" => self.normal[2] = number,
            "s" | "u" => self.uv[0] = number,
            "t" | "v" => self.uv[1] = 1.0 - number,
            "red" => self.colour[0] = channel(),
            "green" => self.colour[1] = channel(),
            "blue" => self.colour[2] = channel(),
            _ => return PropertyAccessResult::Ignored,
        }
        PropertyAccessResult::Set
    }
}

#[derive(Default)]
struct PlyFace {
    corners: Vec<u32>,
    /// Texture coordinates, two numbers for each corner, as MeshLab and most scanners write them.
    uvs: Vec<f32>,
    colour: Option<[u8; 4]>,
}

impl PropertyAccess for PlyFace {
    fn new() -> Self {
        Self::default()
    }

    fn set_property(&mut self, name: &str, property: Property) -> PropertyAccessResult {
        match (name, property) {
            ("vertex_indices" | "vertex_index", list) => {
                self.corners = list.to_u32_list().unwrap_or(vec![u32::MAX; 3]);
            }
            ("texcoord", Property::ListFloat(uvs)) => self.uvs = uvs,
            ("red", Property::UChar(byte)) => self.colour.get_or_insert([255; 4])[0] = byte,
            ("green", Property::UChar(byte)) => self.colour.get_or_insert([255; 4])[1] = byte,
            ("blue", Property::UChar(byte)) => self.colour.get_or_insert([255; 4])[2] = byte,
            _ => return PropertyAccessResult::Ignored,
        }
        PropertyAccessResult::Set
    }
}

pub(super) fn parse(bytes: Vec<u8>, resources: &mut ModelResources) -> Result<Vec<RawMesh>> {
    let mut reader = Reader::new(strip_bom(&bytes));
    let header = Parser::<PlyFace>::new().read_header(&mut reader).map_err(damaged)?;
    let mut raw_mesh = RawMesh::default();
    let mut faces = Vec::<PlyFace>::new();
    for element in header.elements.values() {
        if element.count > bytes.len() {
            return Err(damaged(format!("it announces {} of {}", element.count, element.name)));
        }
        match element.name.as_str() {
            // A binary element with no properties occupies no bytes, so a small file could declare
            // enough of them to stall the reader.
            _ if element.properties.is_empty() && header.encoding != Encoding::Ascii => {}
            "vertex" => take_vertices(&mut raw_mesh, element, read(&mut reader, element, &header)?),
            "face" => faces = read(&mut reader, element, &header)?,
            _ => {
                read::<PlyFace>(&mut reader, element, &header)?;
            }
        }
    }
    let texture_path =
        header.comments.iter().find_map(|comment| comment.strip_prefix("TextureFile "));
    raw_mesh.material.texture =
        texture_path.and_then(|file| resources.texture_file(file.trim())).into();
    if faces.iter().any(|face| face.colour.is_some() || !face.uvs.is_empty()) {
        raw_mesh = unshare_corners(&raw_mesh, &mut faces)?;
    }
    for PlyFace { corners, .. } in &faces {
        let fan = corners.get(1..).unwrap_or_default().windows(2);
        raw_mesh.triangles.extend(fan.map(|edge| [corners[0], edge[0], edge[1]]));
    }
    Ok(vec![raw_mesh])
}

fn read<E: PropertyAccess>(
    reader: &mut Reader<&[u8]>,
    element: &ElementDef,
    header: &Header,
) -> Result<Vec<E>> {
    Parser::new().read_payload_for_element(reader, element, header).map_err(damaged)
}

fn take_vertices(raw_mesh: &mut RawMesh, element: &ElementDef, vertices: Vec<PlyVertex>) {
    raw_mesh.positions = vertices.iter().map(|vertex| vertex.position).collect();
    raw_mesh.uvs = vertices.iter().map(|vertex| vertex.uv).collect();
    if element.properties.contains_key("nx") {
        raw_mesh.normals = vertices.iter().map(|vertex| vertex.normal).collect();
    }
    if element.properties.keys().any(|name| name.ends_with("red")) {
        raw_mesh.colours = vertices.iter().map(|vertex| vertex.colour).collect();
    }
}

/// Gives each face corner its own vertex, to carry the face's colour and texture coordinates.
/// Rewrites the indices in `faces` to match.
fn unshare_corners(shared: &RawMesh, faces: &mut [PlyFace]) -> Result<RawMesh> {
    let mut raw_mesh = RawMesh { material: shared.material.clone(), ..RawMesh::default() };
    for PlyFace { corners, uvs, colour } in faces {
        for (nth, corner) in corners.iter_mut().enumerate() {
            let old = std::mem::replace(corner, raw_mesh.positions.len() as u32) as usize;
            let position = shared.positions.get(old);
            raw_mesh.positions.push(*position.ok_or_else(|| damaged("a face names no vertex"))?);
            raw_mesh.normals.extend(shared.normals.get(old));
            raw_mesh.colours.extend(shared.colours.get(old).or(colour.as_ref()));
            raw_mesh
                .uvs
                .push(uvs.as_chunks().0.get(nth).map_or(shared.uvs[old], |&[u, v]| [u, 1.0 - v]));
        }
    }
    Ok(raw_mesh)
}
