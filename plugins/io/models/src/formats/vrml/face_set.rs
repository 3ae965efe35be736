//! `IndexedFaceSet`.

use super::graph::NodeInstance;
use crate::encoding::to_unorm8;
use crate::raw_mesh::RawMesh;
use madake_module::Result;
use std::collections::HashMap;

/// Cutting a concave face can take time in the square of its corners. Past this it is taken as convex.
const MAX_CONCAVE_CORNERS: usize = 10_000;

/// Each face's corners, as places in `coordIndex`.
fn faces(indices: &[f64]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut start = 0;
    let faces = indices.split(|index| *index < 0.0).map(move |face| {
        start += face.len() + 1;
        start - face.len() - 1..start - 1
    });
    faces.filter(|face| !face.is_empty())
}

/// Indices that make none count too, since they take as long.
pub(super) fn max_triangles(node: &NodeInstance) -> usize {
    let indices = node.numbers("coordIndex");
    faces(indices).map(|face| face.len().saturating_sub(2)).sum::<usize>().max(indices.len() / 4)
}

/// Normals, colours or texture coordinates.
struct Attribute<'a, const N: usize> {
    values: &'a [[f64; N]],
    /// With none, each face has the value of its own number.
    indices: &'a [f64],
    is_per_vertex: bool,
}

impl<'a, const N: usize> Attribute<'a, N> {
    /// That in the field `name` of a face set, unless some corner would have no value.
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

/// Returns whether it has added the face's triangles.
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
