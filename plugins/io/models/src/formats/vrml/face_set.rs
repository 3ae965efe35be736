//! Converts VRML's indexed faces and lines, and its point sets, with their colours, normals and
//! texture coordinates.

use super::graph::NodeInstance;
use crate::colour::opaque;
use crate::polygon::{MAX_CONCAVE_CORNERS, polyline};
use crate::raw_mesh::{RawMesh, from_bottom_left};
use crate::resources::ModelResources;
use madake_module::Result;
use std::borrow::Cow;
use std::collections::HashMap;
use std::f64::consts::PI;

/// The points of a geometry node, and its faces or lines in the form of a `coordIndex` field.
#[derive(Default)]
pub(super) struct IndexedGeometry<'a> {
    pub(super) points: Cow<'a, [[f64; 3]]>,
    indices: Cow<'a, [f64]>,
    /// The texture coordinates of each point, for a node that has no `texCoord`.
    pub(super) default_uvs: Vec<[f64; 2]>,
}

impl IndexedGeometry<'_> {
    pub(super) fn add_face(&mut self, corners: impl IntoIterator<Item = usize>) {
        self.indices.to_mut().extend(corners.into_iter().map(|corner| corner as f64).chain([-1.0]));
    }
}

/// The range of `coordIndex` that each face occupies. A negative index ends a face.
fn faces(indices: &[f64]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut start = 0;
    let faces = indices.split(|index| *index < 0.0).map(move |face| {
        start += face.len() + 1;
        start - face.len() - 1..start - 1
    });
    faces.filter(|face| !face.is_empty())
}

/// An upper bound on a face set's triangles, for checking the limits. Indices that form no triangle
/// and faces with very many corners count for more, because they take time to process.
pub(super) fn max_triangles(node: &NodeInstance) -> usize {
    let indices = node.numbers("coordIndex");
    let cost = |corners: usize| {
        corners.saturating_sub(2).max(corners.min(MAX_CONCAVE_CORNERS).pow(2) / 200)
    };
    faces(indices).map(|face| cost(face.len())).sum::<usize>().max(indices.len() / 4)
}

/// A face set's normals, colours or texture coordinates, with `N` numbers to a value.
struct Attribute<'a, const N: usize> {
    values: &'a [[f64; N]],
    /// Indices into `values`, by corner or by face. If this is empty, face `n` has value `n`.
    indices: &'a [f64],
    is_per_vertex: bool,
}

impl<'a, const N: usize> Attribute<'a, N> {
    /// Binds `values` as the face set's attribute `name`. Returns `None` if there are no values,
    /// or, with a warning, if some corner would have none.
    fn of(
        set: &'a NodeInstance,
        name: &str,
        values: &'a [f64],
        corners: &'a [f64],
        resources: &mut ModelResources,
    ) -> Option<Self> {
        if values.is_empty() {
            return None;
        }
        let is_per_vertex = set.flag(&format!("{name}PerVertex"));
        let own = set.numbers(&format!("{name}Index"));
        let indices = if own.is_empty() && is_per_vertex { corners } else { own };
        let attribute = Self { values: values.as_chunks().0, indices, is_per_vertex };
        let is_complete = faces(corners).enumerate().all(|(face, mut corners)| {
            corners.all(|corner| attribute.index(face, corner).is_some())
        });
        if !is_complete {
            resources
                .warn(format!("a shape's {name} is left out: it has too few values or indices"));
        }
        is_complete.then_some(attribute)
    }

    fn index(&self, face: usize, corner: usize) -> Option<usize> {
        let place = if self.is_per_vertex { corner } else { face };
        let index =
            if self.indices.is_empty() { place as f64 } else { *self.indices.get(place)? };
        (0.0..self.values.len() as f64).contains(&index).then_some(index as usize)
    }

    fn at(this: &Option<Self>, index: Option<usize>) -> Option<[f64; N]> {
        Some(this.as_ref()?.values[index?])
    }
}

fn values<'a>(node: &'a Option<NodeInstance>, field: &str) -> &'a [f64] {
    node.as_ref().map_or(&[], |node| node.numbers(field))
}

fn points_of<'a>(set: &NodeInstance, coord: &'a Option<NodeInstance>) -> Result<&'a [[f64; 3]]> {
    match values(coord, "point").as_chunks() {
        (points, []) => Ok(points),
        _ => Err(set.error_at_line("a shape whose points do not each have three numbers")),
    }
}

pub(super) fn point_count(set: &NodeInstance) -> Result<usize> {
    Ok(values(&set.child("coord")?, "point").len() / 3)
}

pub(super) fn point_set(set: &NodeInstance) -> Result<RawMesh> {
    let positions = points_of(set, &set.child("coord")?)?.to_vec();
    let colour = set.child("color")?;
    let colours = values(&colour, "color").as_chunks().0.iter().take(positions.len());
    let mut raw_mesh = RawMesh {
        colours: colours.copied().map(opaque).collect(),
        positions,
        ..RawMesh::default()
    };
    if raw_mesh.colours.len() < raw_mesh.positions.len() {
        raw_mesh.colours.clear();
    }
    raw_mesh.make_point_cloud();
    Ok(raw_mesh)
}

/// Converts an `IndexedFaceSet` or an `IndexedLineSet`.
pub(super) fn indexed_set(set: &NodeInstance, resources: &mut ModelResources) -> Result<RawMesh> {
    let coord = set.child("coord")?;
    let points = points_of(set, &coord)?.into();
    let polygons = IndexedGeometry {
        points,
        indices: set.numbers("coordIndex").into(),
        default_uvs: Vec::new(),
    };
    let mut raw_mesh = to_raw_mesh(set, &polygons, resources)?;
    if raw_mesh.uvs.is_empty() {
        raw_mesh.uvs = planar_uvs(&raw_mesh.positions);
    }
    Ok(raw_mesh)
}

/// A face set's default mapping, which runs along the two longest edges of its bounding box.
fn planar_uvs(positions: &[[f64; 3]]) -> Vec<[f32; 2]> {
    let along = |axis: usize| positions.iter().map(move |position| position[axis]);
    let low = [0, 1, 2].map(|axis| along(axis).fold(f64::MAX, f64::min));
    let size = [0, 1, 2].map(|axis| along(axis).fold(f64::MIN, f64::max) - low[axis]);
    let mut axes = [0, 1, 2];
    axes.sort_by(|a, b| size[*b].total_cmp(&size[*a]));
    let [s, t, _] = axes;
    let uv = |position: &[f64; 3]| [s, t].map(|axis| (position[axis] - low[axis]) / size[s]);
    positions.iter().map(uv).map(from_bottom_left).collect()
}

/// Builds the mesh of a geometry node from its `polygons` and its other fields.
pub(super) fn to_raw_mesh(
    set: &NodeInstance,
    polygons: &IndexedGeometry,
    resources: &mut ModelResources,
) -> Result<RawMesh> {
    let IndexedGeometry { points, indices, default_uvs } = polygons;
    let normal = set.child("normal")?;
    let colour = set.child("color")?;
    let uv = set.child("texCoord")?;
    let uv_values = if uv.is_some() { values(&uv, "point") } else { default_uvs.as_flattened() };
    let normals = Attribute::<3>::of(set, "normal", values(&normal, "vector"), indices, resources);
    let colours = Attribute::<3>::of(set, "color", values(&colour, "color"), indices, resources);
    let uvs = Attribute::<2>::of(set, "texCoord", uv_values, indices, resources);

    let mut raw_mesh = RawMesh::default();
    let mut known = HashMap::new();
    let mut polygon = Vec::new();
    for (face, corners) in faces(indices).enumerate() {
        polygon.clear();
        for corner in corners {
            let point = indices[corner] as usize;
            let position = points.get(point).ok_or_else(|| {
                set.error_at_line(format!(
                    "a shape that names point {point} of only {}",
                    points.len()
                ))
            })?;
            let normal = normals.as_ref().and_then(|normals| normals.index(face, corner));
            let colour = colours.as_ref().and_then(|colours| colours.index(face, corner));
            let uv = uvs.as_ref().and_then(|uvs| uvs.index(face, corner));
            polygon.push(*known.entry((point, normal, colour, uv)).or_insert_with(|| {
                raw_mesh
                    .normals
                    .extend(Attribute::at(&normals, normal).map(|normal| normal.map(|x| x as f32)));
                raw_mesh.colours.extend(Attribute::at(&colours, colour).map(opaque));
                raw_mesh.uvs.extend(Attribute::at(&uvs, uv).map(from_bottom_left));
                raw_mesh.positions.push(*position);
                raw_mesh.positions.len() as u32 - 1
            }));
        }
        if set.kind() == "IndexedLineSet" {
            raw_mesh.lines.extend(polyline(&polygon));
        } else {
            raw_mesh.add_polygon(&polygon)?;
        }
    }
    if !set.flag("ccw") {
        raw_mesh.reverse_winding();
    }
    raw_mesh.material.is_single_sided = set.flag("solid");
    raw_mesh.crease_angle = Some(set.number("creaseAngle", 0.0)?.clamp(0.0, PI) as f32);
    Ok(raw_mesh)
}
