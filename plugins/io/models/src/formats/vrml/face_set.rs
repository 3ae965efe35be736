//! Triangulates VRML's `IndexedFaceSet` node.

use super::graph::NodeInstance;
use crate::encoding::to_unorm8;
use crate::raw_mesh::RawMesh;
use madake_module::Result;
use std::collections::HashMap;

/// A face with more corners is treated as convex, because ear clipping can take quadratic time.
const MAX_CONCAVE_CORNERS: usize = 10_000;

/// The range of `coordIndex` that each face occupies. A negative index ends a face.
fn faces(indices: &[f64]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut start = 0;
    let faces = indices.split(|index| *index < 0.0).map(move |face| {
        start += face.len() + 1;
        start - face.len() - 1..start - 1
    });
    faces.filter(|face| !face.is_empty())
}

/// An upper bound on a face set's triangles, for checking the limits. It is at least a quarter of
/// the number of indices, because indices that form no triangle still take time to process.
pub(super) fn max_triangles(node: &NodeInstance) -> usize {
    let indices = node.numbers("coordIndex");
    faces(indices).map(|face| face.len().saturating_sub(2)).sum::<usize>().max(indices.len() / 4)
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
        warnings: &mut Vec<String>,
    ) -> Option<Self> {
        if values.is_empty() {
            return None;
        }
        let corners = set.numbers("coordIndex");
        let is_per_vertex = set.flag(&format!("{name}PerVertex"));
        let own = set.numbers(&format!("{name}Index"));
        let indices = if own.is_empty() && is_per_vertex { corners } else { own };
        let attribute = Self { values: values.as_chunks().0, indices, is_per_vertex };
        let is_complete = faces(corners).enumerate().all(|(face, mut corners)| {
            corners.all(|corner| attribute.index(face, corner).is_some())
        });
        if !is_complete {
            warnings
                .push(format!("a face set's {name} is left out: it has too few values or indices"));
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

pub(super) fn to_raw_mesh(set: &NodeInstance, warnings: &mut Vec<String>) -> Result<RawMesh> {
    let coord = set.child("coord")?;
    let normal = set.child("normal")?;
    let colour = set.child("color")?;
    let uv = set.child("texCoord")?;
    let points = values(&coord, "point").as_chunks::<3>().0;
    let indices = set.numbers("coordIndex");
    let normals = Attribute::<3>::of(set, "normal", values(&normal, "vector"), warnings);
    let colours = Attribute::<3>::of(set, "color", values(&colour, "color"), warnings);
    let uvs = Attribute::<2>::of(set, "texCoord", values(&uv, "point"), warnings);

    if !values(&coord, "point").len().is_multiple_of(3) {
        return Err(set.error_at_line("a face set whose points do not each have three numbers"));
    }
    let mut raw_mesh = RawMesh::default();
    let mut known = HashMap::new();
    let mut polygon = Vec::new();
    let is_convex = set.flag("convex");
    for (face, corners) in faces(indices).enumerate() {
        polygon.clear();
        for corner in corners {
            let point = indices[corner] as usize;
            let position = points.get(point).ok_or_else(|| {
                set.error_at_line(format!(
                    "a face set that names point {point} of only {}",
                    points.len()
                ))
            })?;
            let normal = normals.as_ref().and_then(|normals| normals.index(face, corner));
            let colour = colours.as_ref().and_then(|colours| colours.index(face, corner));
            let uv = uvs.as_ref().and_then(|uvs| uvs.index(face, corner));
            polygon.push(*known.entry((point, normal, colour, uv)).or_insert_with(|| {
                let opaque = |[r, g, b]: [f64; 3]| [r, g, b, 1.0].map(to_unorm8);
                raw_mesh
                    .normals
                    .extend(Attribute::at(&normals, normal).map(|normal| normal.map(|x| x as f32)));
                raw_mesh.colours.extend(Attribute::at(&colours, colour).map(opaque));
                raw_mesh
                    .uvs
                    .extend(Attribute::at(&uvs, uv).map(|[u, v]| [u as f32, 1.0 - v as f32]));
                raw_mesh.positions.push(*position);
                raw_mesh.positions.len() as u32 - 1
            }));
        }
        if is_convex || !triangulate_concave(&mut raw_mesh, &polygon) {
            raw_mesh
                .triangles
                .extend(polygon[1..].windows(2).map(|edge| [polygon[0], edge[0], edge[1]]));
        }
    }
    if !set.flag("ccw") {
        for triangle in &mut raw_mesh.triangles {
            triangle.swap(1, 2);
        }
    }
    Ok(raw_mesh)
}

/// Triangulates a face by ear clipping. Returns false, and adds nothing, if the face has fewer than
/// four corners or too many, or cannot be projected to a plane.
fn triangulate_concave(raw_mesh: &mut RawMesh, polygon: &[u32]) -> bool {
    let outline = Vec::from_iter(polygon.iter().map(|index| raw_mesh.positions[*index as usize]));
    let mut flat = Vec::new();
    let mut corners = Vec::<u32>::new();
    let can_triangulate = (4..=MAX_CONCAVE_CORNERS).contains(&polygon.len())
        && outline.as_flattened().iter().all(|number| (*number as f32).is_finite())
        && earcut::utils3d::project3d_to_2d(&outline, outline.len(), &mut flat);
    if can_triangulate {
        earcut::Earcut::new().earcut(flat, &[], &mut corners);
        let triangles = corners.as_chunks::<3>().0.iter();
        raw_mesh
            .triangles
            .extend(triangles.map(|triangle| triangle.map(|corner| polygon[corner as usize])));
    }
    can_triangulate
}
