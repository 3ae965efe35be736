//! Reads ASCII and binary PLY files.

mod header;
mod rows;

use crate::colour::from_either_range;
use crate::errors::damaged;
use crate::polygon;
use crate::raw_mesh::{MAX_ELEMENTS, RawMesh, RawModel, from_bottom_left, too_many_elements};
use crate::resources::ModelResources;
use crate::scalar::{Scalar, to_index};
use crate::text::{ByteCursor, without_bom};
use header::{Element, Header};
use madake_module::Result;
use madake_world::models::{MapRole, TextureMap};
use rows::{Row, RowReader};
use std::collections::{BTreeMap, BTreeSet};

const INDEX_LISTS: &[&str] = &["vertex_indices", "vertex_index"];

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let bytes = without_bom(bytes);
    let mut cursor = ByteCursor { rest: &bytes };
    let header = Header::parse(&mut cursor)?;
    let mut reader = RowReader { cursor, byte_order: header.byte_order };
    let mut shared = RawMesh::default();
    let mut faces = Faces::default();
    for element in &header.elements {
        match element.name.as_str() {
            "vertex" => read_vertices(&mut reader, element, &mut shared)?,
            "face" if element.count > 0 => faces = Faces::read(&mut reader, element)?,
            "tristrips" => read_strips(&mut reader, element, &mut shared)?,
            "edge" => read_edges(&mut reader, element, &mut shared)?,
            name => {
                reader.read(element, |_| Ok(()))?;
                if element.count > 0 && name != "camera" {
                    resources.leave_out(&format!("the element {name:?}"));
                }
                continue;
            }
        }
        // MeshLab's `flags` hold the state of its editor.
        for property in element
            .properties
            .iter()
            .filter(|property| !property.is_used.get() && property.name != "flags")
        {
            resources.leave_out(&format!("the property {:?}", property.name));
        }
    }
    if faces.corners.is_empty() && shared.element_count() == 0 {
        shared.make_point_cloud();
    }
    let mut meshes = Vec::new();
    let mut unused_textures = BTreeSet::from_iter(&header.textures);
    for (texture_number, mut raw_mesh) in faces.into_meshes(shared)? {
        if let Some(file) = header.textures.get(texture_number as usize)
            && !raw_mesh.uvs.is_empty()
        {
            unused_textures.remove(file);
            if let Some(texture) = resources.texture_file(file) {
                raw_mesh.material.maps.push(TextureMap::new(MapRole::BaseColour, texture));
                // MeshLab writes colours too, and shows the texture in their place.
                raw_mesh.colours.clear();
            }
        }
        meshes.push(raw_mesh);
    }
    for file in unused_textures {
        resources.leave_out(&format!("the unused texture {file:?}"));
    }
    Ok(meshes.into())
}

/// The indices of `N` properties, each of which may have several names. None unless all are there.
fn find_all<const N: usize>(element: &Element, names: [&[&str]; N]) -> Option<[usize; N]> {
    let found = Vec::from_iter(names.into_iter().filter_map(|names| element.find(names)));
    found.try_into().ok()
}

/// Collects the colours of an element's rows, if they have any.
struct ColourColumns {
    channels: Option<[usize; 3]>,
    /// What the channels are divided by. None for floating point, whose range depends on the exporter.
    full_scale: Option<f64>,
    alpha: Option<usize>,
    is_opaque: bool,
    colours: Vec<[f32; 3]>,
}

impl ColourColumns {
    fn of(element: &Element) -> Self {
        let names: [&[&str]; 3] = [
            &["red", "r", "diffuse_red"],
            &["green", "g", "diffuse_green"],
            &["blue", "b", "diffuse_blue"],
        ];
        let channels = find_all(element, names);
        let full_scale = channels.and_then(|[red, ..]| match element.properties[red].scalar {
            Scalar::F32 | Scalar::F64 => None,
            Scalar::U16 => Some(65_535.0),
            _ => Some(255.0),
        });
        Self {
            channels,
            full_scale,
            alpha: element.find(&["alpha"]),
            is_opaque: true,
            colours: Vec::new(),
        }
    }

    fn add(&mut self, row: &Row) {
        let channel = |property| (row.number(property) / self.full_scale.unwrap_or(1.0)) as f32;
        self.colours.extend(self.channels.map(|channels| channels.map(channel)));
        self.is_opaque &= self.alpha.is_none_or(|alpha| channel(alpha) >= 1.0);
    }

    /// Returns opaque colours, as MeshLab shows them. An alpha that says otherwise is left out.
    fn finish(self, element: &Element) -> Vec<[u8; 4]> {
        if let Some(alpha) = self.alpha {
            element.properties[alpha].is_used.set(self.is_opaque);
        }
        from_either_range(&self.colours)
    }
}

fn read_vertices(reader: &mut RowReader, element: &Element, raw_mesh: &mut RawMesh) -> Result<()> {
    if element.count > 3 * MAX_ELEMENTS {
        return Err(too_many_elements());
    }
    let position = find_all(element, [&["x"], &["y"], &["z"]]);
    let position = position.ok_or_else(|| damaged("its vertices lack x, y or z"))?;
    let normal = find_all(element, [&["nx", "normal_x"], &["ny", "normal_y"], &["nz", "normal_z"]]);
    let uv = find_all(
        element,
        [&["s", "u", "texture_u", "texture_s"], &["t", "v", "texture_v", "texture_t"]],
    );
    let mut colours = ColourColumns::of(element);
    reader.read(element, |row| {
        let number = |property| row.number(property);
        raw_mesh.positions.push(position.map(number));
        raw_mesh.normals.extend(normal.map(|normal| normal.map(|axis| number(axis) as f32)));
        raw_mesh.uvs.extend(uv.map(|uv| from_bottom_left(uv.map(number))));
        colours.add(row);
        Ok(())
    })?;
    raw_mesh.colours = colours.finish(element);
    Ok(())
}

fn index_list(element: &Element) -> Result<usize> {
    let any_list = || element.properties.iter().position(|property| property.list_length.is_some());
    element.find(INDEX_LISTS).or_else(any_list).ok_or_else(|| damaged("its faces have no vertices"))
}

fn read_strips(reader: &mut RowReader, element: &Element, raw_mesh: &mut RawMesh) -> Result<()> {
    let list = index_list(element)?;
    reader.read(element, |row| {
        for strip in row.list(list).split(|index| *index < 0.0) {
            let indices = Vec::from_iter(strip.iter().copied().map(to_index));
            raw_mesh.triangles.extend(polygon::strip(&indices));
        }
        Ok(())
    })
}

fn read_edges(reader: &mut RowReader, element: &Element, raw_mesh: &mut RawMesh) -> Result<()> {
    let ends = find_all(element, [&["vertex1"], &["vertex2"]]);
    let list = element.find(INDEX_LISTS);
    reader.read(element, |row| {
        raw_mesh.lines.extend(ends.map(|ends| ends.map(|end| to_index(row.number(end)))));
        if let Some(list) = list {
            let indices = Vec::from_iter(row.list(list).iter().copied().map(to_index));
            raw_mesh.lines.extend(polygon::polyline(&indices));
        }
        Ok(())
    })
}

/// A file's faces. Each optional list is empty, or has an entry for every face or corner.
#[derive(Default)]
struct Faces {
    corners: Vec<u32>,
    /// For each face, how many of `corners` it takes.
    sizes: Vec<u32>,
    corner_uvs: Vec<[f32; 2]>,
    colours: Vec<[u8; 4]>,
    texture_numbers: Vec<u32>,
}

impl Faces {
    fn read(reader: &mut RowReader, element: &Element) -> Result<Self> {
        let list = index_list(element)?;
        let uvs = element.find(&["texcoord"]);
        let texture_number = element.find(&["texnumber"]);
        let mut colours = ColourColumns::of(element);
        let mut faces = Self::default();
        reader.read(element, |row| {
            faces.corners.extend(row.list(list).iter().copied().map(to_index));
            faces.sizes.push(row.list(list).len() as u32);
            if let Some(uvs) = uvs {
                let uvs = row.list(uvs).as_chunks().0.iter();
                faces.corner_uvs.extend(uvs.copied().map(from_bottom_left));
                faces.corner_uvs.resize(faces.corners.len(), [0.0; 2]);
            }
            faces.texture_numbers.extend(texture_number.map(|number| to_index(row.number(number))));
            colours.add(row);
            Ok(())
        })?;
        Ok(Self { colours: colours.finish(element), ..faces })
    }

    /// Returns the meshes, each with the number of its texture. `shared` has the file's vertices.
    fn into_meshes(self, mut shared: RawMesh) -> Result<Vec<(u32, RawMesh)>> {
        // Of the two, the vertices' colours are the more detailed, unless they are all the same.
        let has_face_colours = self.colours.iter().any(|colour| *colour != [255; 4])
            && shared.colours.iter().all(|colour| *colour == shared.colours[0]);
        let needs_own_corners =
            has_face_colours || !self.corner_uvs.is_empty() || !self.texture_numbers.is_empty();
        let mut by_texture = BTreeMap::<u32, RawMesh>::new();
        let mut polygon = Vec::new();
        let mut end = 0;
        for (face, size) in self.sizes.iter().enumerate() {
            let corners = end..end + *size as usize;
            end = corners.end;
            if !needs_own_corners {
                shared.add_polygon(&self.corners[corners])?;
                continue;
            }
            let texture_number = self.texture_numbers.get(face).copied().unwrap_or(0);
            let raw_mesh = by_texture.entry(texture_number).or_default();
            polygon.clear();
            for corner in corners {
                let index = raw_mesh.copy_vertex(&shared, self.corners[corner])?;
                if let Some(uv) = self.corner_uvs.get(corner) {
                    raw_mesh.uvs.truncate(index as usize);
                    raw_mesh.uvs.push(*uv);
                }
                if has_face_colours {
                    raw_mesh.colours.truncate(index as usize);
                    raw_mesh.colours.push(self.colours[face]);
                }
                polygon.push(index);
            }
            raw_mesh.add_polygon(&polygon)?;
        }
        Ok(by_texture.into_iter().chain([(0, shared)]).collect())
    }
}
