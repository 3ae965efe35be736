//! Reads Wavefront OBJ files.

mod materials;
mod statements;

use crate::bounds::Bounds;
use crate::colour::from_either_range;
use crate::errors::{damaged, no_such_vertex};
use crate::polygon::polyline;
use crate::raw_mesh::{RawMesh, RawModel, from_bottom_left};
use crate::resources::ModelResources;
use foldhash::fast::RandomState;
use madake_files::decode_text;
use madake_module::Result;
use materials::MaterialLibrary;
use statements::{Statement, statements};
use std::collections::HashMap;

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let text = decode_text(bytes);
    let mut library = MaterialLibrary::of(bytes);
    let mut file = ObjFile::default();
    let mut has_free_forms = false;
    for statement in statements(&text) {
        match statement.keyword() {
            "mtllib" => library.load(statement.text(), resources),
            "curv" | "surf" => has_free_forms = true,
            _ => file.add(&statement)?,
        }
    }
    let colours = file.vertex_colours();
    let mut meshes = Vec::new();
    let mut listed_bounds = Bounds::EMPTY;
    for group in &file.groups {
        let mut raw_mesh = file.build(group, &colours, &mut listed_bounds)?;
        raw_mesh.material = library.material(&group.material, !raw_mesh.uvs.is_empty(), resources);
        meshes.push(raw_mesh);
    }
    if has_free_forms {
        resources.leave_out("free-form curves and surfaces");
    } else if meshes.is_empty() {
        let ObjFile { positions, normals, .. } = file;
        let mut cloud = RawMesh { positions, normals, colours, ..RawMesh::default() };
        cloud.make_point_cloud();
        meshes.push(cloud);
    }
    let default_centre = listed_bounds.centre();
    // Lines beside the faces of an OBJ file are mostly a modeller's construction curves.
    Ok(RawModel { meshes, is_bounded_by_surfaces: true, default_centre, ..RawModel::default() })
}

/// A corner's indices into the file's positions, texture coordinates and normals, counted from 0.
/// [`ABSENT`] stands for one that the corner lacks.
type Corner = [u32; 3];
const ABSENT: u32 = u32::MAX;

#[derive(Clone, Copy)]
enum ElementKind {
    Face,
    Line,
    Points,
}

/// All the elements that have one material, and that either have normals or lack them.
#[derive(Default)]
struct MaterialGroup {
    material: String,
    corners: Vec<Corner>,
    /// Each element's kind, and how many of `corners` it takes.
    elements: Vec<(ElementKind, u32)>,
}

#[derive(Default)]
struct ObjFile {
    positions: Vec<[f64; 3]>,
    /// The colours that follow positions. Later positions may have none.
    colours: Vec<[f32; 3]>,
    /// The colours in ZBrush's `#MRGB` comments.
    painted_colours: Vec<[u8; 4]>,
    uvs: Vec<[f32; 2]>,
    normals: Vec<[f32; 3]>,
    groups: Vec<MaterialGroup>,
    group_by_key: HashMap<(String, bool), usize>,
    current_material: String,
    /// The index in `groups` for `current_material`, without normals and with them, once an element
    /// has used it.
    current_groups: [Option<usize>; 2],
}

impl ObjFile {
    fn add(&mut self, statement: &Statement) -> Result<()> {
        match statement.keyword() {
            "v" => {
                let ([x, y, z, red, green, blue], count) = statement.numbers()?;
                if count < 3 {
                    return Err(statement.damaged("a vertex has fewer than three coordinates"));
                } else if count == 6 {
                    self.colours.resize(self.positions.len(), [f32::NAN; 3]);
                    self.colours.push([red, green, blue].map(|channel| channel as f32));
                }
                self.positions.push([x, y, z]);
            }
            "vt" => self.uvs.push(from_bottom_left(statement.numbers()?.0)),
            "vn" => self.normals.push(statement.numbers()?.0.map(|number| number as f32)),
            "f" | "fo" => self.add_element(ElementKind::Face, statement)?,
            "l" => self.add_element(ElementKind::Line, statement)?,
            "p" => self.add_element(ElementKind::Points, statement)?,
            "usemtl" => {
                self.current_material = statement.text().into();
                self.current_groups = [None; 2];
            }
            "#MRGB" => {
                for digits in statement.text().as_bytes().chunks_exact(8) {
                    let number = u32::from_str_radix(&String::from_utf8_lossy(digits), 16);
                    let [_mask, red, green, blue] = number.unwrap_or(u32::MAX).to_be_bytes();
                    self.painted_colours.push([red, green, blue, 255]);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_element(&mut self, kind: ElementKind, statement: &Statement) -> Result<()> {
        let has_normals = statement
            .words()
            .next()
            .is_some_and(|word| word.split('/').nth(2).is_some_and(|index| !index.is_empty()));
        let nth = *self.current_groups[usize::from(has_normals)].get_or_insert_with(|| {
            let material = self.current_material.clone();
            *self.group_by_key.entry((material.clone(), has_normals)).or_insert_with(|| {
                self.groups.push(MaterialGroup { material, ..MaterialGroup::default() });
                self.groups.len() - 1
            })
        });
        let group = &mut self.groups[nth];
        let counts = [self.positions.len(), self.uvs.len(), self.normals.len()];
        let mut corners = 0;
        for word in statement.words() {
            let corner = parse_corner(word, counts);
            group
                .corners
                .push(corner.ok_or_else(|| statement.damaged("an index is not a number"))?);
            corners += 1;
        }
        if matches!(kind, ElementKind::Face) && corners < 3 && statement.is_unterminated {
            return Err(damaged("it ends in the middle of a face"));
        }
        group.elements.push((kind, corners));
        Ok(())
    }

    fn vertex_colours(&mut self) -> Vec<[u8; 4]> {
        if self.colours.is_empty() {
            return std::mem::take(&mut self.painted_colours);
        }
        self.colours.resize(self.positions.len(), [f32::NAN; 3]);
        let mut colours = from_either_range(&self.colours);
        for (colour, given) in colours.iter_mut().zip(&self.colours) {
            if given[0].is_nan() {
                *colour = [255; 4];
            }
        }
        colours
    }

    /// Builds a mesh with a vertex for each distinct corner of `group`. `listed_bounds` grows by
    /// what the default centre counts: the faces, and the lines of three or more corners.
    fn build(
        &self,
        group: &MaterialGroup,
        colours: &[[u8; 4]],
        listed_bounds: &mut Bounds,
    ) -> Result<RawMesh> {
        let has_uvs = group.corners.iter().any(|[_, uv, _]| (*uv as usize) < self.uvs.len());
        let mut raw_mesh = RawMesh::default();
        let mut vertex_of = HashMap::<Corner, u32, RandomState>::default();
        let mut indices = Vec::with_capacity(group.corners.len());
        for corner in &group.corners {
            let next = raw_mesh.positions.len() as u32;
            let index = *vertex_of.entry(*corner).or_insert(next);
            indices.push(index);
            if index == next {
                let [position, uv, normal] = corner.map(|index| index as usize);
                raw_mesh.positions.push(*self.positions.get(position).ok_or_else(no_such_vertex)?);
                raw_mesh.colours.extend(colours.get(position));
                raw_mesh.normals.extend(self.normals.get(normal));
                raw_mesh.uvs.extend(has_uvs.then(|| self.uvs.get(uv).unwrap_or(&[0.0; 2])));
            }
        }
        let mut rest = indices.as_slice();
        let mut long_lines = Vec::new();
        for (kind, count) in &group.elements {
            let corners = rest.split_off(..*count as usize).unwrap_or_default();
            if matches!(kind, ElementKind::Line) && corners.len() >= 3 {
                long_lines.extend(corners);
            }
            match kind {
                ElementKind::Face if corners.len() >= 3 => raw_mesh.add_polygon(corners)?,
                ElementKind::Face | ElementKind::Line if corners.len() >= 2 => {
                    raw_mesh.lines.extend(polyline(corners))
                }
                _ => raw_mesh.points.extend(corners),
            }
        }
        listed_bounds.include(&raw_mesh, raw_mesh.triangles.as_flattened());
        listed_bounds.include(&raw_mesh, &long_lines);
        Ok(raw_mesh)
    }
}

/// Parses `v`, `v/vt`, `v//vn` or `v/vt/vn`. An index counts from 1 or, if it is negative, back from
/// the `counts` of what has been read so far.
fn parse_corner(word: &str, counts: [usize; 3]) -> Option<Corner> {
    let mut corner = [ABSENT; 3];
    for ((digits, count), index) in word.split('/').zip(counts).zip(&mut corner) {
        if !digits.is_empty() {
            let number: i64 = digits.parse().ok()?;
            let from_zero = if number < 0 { count as i64 + number } else { number - 1 };
            *index = from_zero.try_into().unwrap_or(ABSENT);
        }
    }
    Some(corner)
}
