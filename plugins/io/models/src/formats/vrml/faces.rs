//! `IndexedFaceSet`.

use super::graph::Instance;
use crate::{formats::to_byte, surface::Surface};
use madake_module::Result;
use std::collections::HashMap;

/// Cutting a concave face can take time in the square of its corners. Past this it is taken as convex.
const MAX_CONCAVE: usize = 10_000;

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
pub(super) fn most_triangles(node: &Instance) -> usize {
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
        set: &'a Instance,
        name: &str,
        values: &'a [f64],
        warnings: &mut Vec<String>,
    ) -> Option<Self> {
        if values.is_empty() {
            return None;
        }
        let (corners, is_per_vertex) =
            (set.numbers("coordIndex"), set.flag(&format!("{name}PerVertex")));
        let own = set.numbers(&format!("{name}Index"));
        let indices = if own.is_empty() && is_per_vertex { corners } else { own };
        let attribute = Self { values: values.as_chunks().0, indices, is_per_vertex };
        let is_whole = faces(corners)
            .enumerate()
            .all(|(face, mut corners)| corners.all(|it| attribute.index(face, it).is_some()));
        if !is_whole {
            warnings
                .push(format!("a face set's {name} is left out: it has too few values or indices"));
        }
        is_whole.then_some(attribute)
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

fn values<'a>(node: &'a Option<Instance>, field: &str) -> &'a [f64] {
    node.as_ref().map_or(&[], |node| node.numbers(field))
}

pub(super) fn surface(set: &Instance, warnings: &mut Vec<String>) -> Result<Surface> {
    let (coord, normal) = (set.child("coord")?, set.child("normal")?);
    let (colour, uv) = (set.child("color")?, set.child("texCoord")?);
    let (points, indices) = (values(&coord, "point").as_chunks::<3>().0, set.numbers("coordIndex"));
    let normals = Attribute::<3>::of(set, "normal", values(&normal, "vector"), warnings);
    let colours = Attribute::<3>::of(set, "color", values(&colour, "color"), warnings);
    let uvs = Attribute::<2>::of(set, "texCoord", values(&uv, "point"), warnings);

    if !values(&coord, "point").len().is_multiple_of(3) {
        return Err(set.fault("a face set whose points do not each have three numbers"));
    }
    let (mut surface, mut known, mut ring) = (Surface::default(), HashMap::new(), Vec::new());
    let is_convex = set.flag("convex");
    for (face, corners) in faces(indices).enumerate() {
        ring.clear();
        for corner in corners {
            let point = indices[corner] as usize;
            let position = points.get(point).ok_or_else(|| {
                set.fault(format!("a face set that names point {point} of only {}", points.len()))
            })?;
            let normal = normals.as_ref().and_then(|it| it.index(face, corner));
            let colour = colours.as_ref().and_then(|it| it.index(face, corner));
            let uv = uvs.as_ref().and_then(|it| it.index(face, corner));
            ring.push(*known.entry((point, normal, colour, uv)).or_insert_with(|| {
                let opaque = |[r, g, b]: [f64; 3]| [r, g, b, 1.0].map(to_byte);
                surface
                    .normals
                    .extend(Attribute::at(&normals, normal).map(|it| it.map(|x| x as f32)));
                surface.colours.extend(Attribute::at(&colours, colour).map(opaque));
                surface
                    .uvs
                    .extend(Attribute::at(&uvs, uv).map(|[u, v]| [u as f32, 1.0 - v as f32]));
                surface.positions.push(*position);
                surface.positions.len() as u32 - 1
            }));
        }
        if is_convex || !cut_concave(&mut surface, &ring) {
            surface.triangles.extend(ring[1..].windows(2).map(|edge| [ring[0], edge[0], edge[1]]));
        }
    }
    if !set.flag("ccw") {
        surface.triangles.iter_mut().for_each(|triangle| triangle.swap(1, 2));
    }
    Ok(surface)
}

/// Returns whether it has added the face's triangles.
fn cut_concave(surface: &mut Surface, ring: &[u32]) -> bool {
    let outline = Vec::from_iter(ring.iter().map(|index| surface.positions[*index as usize]));
    let (mut flat, mut corners) = (Vec::new(), Vec::<u32>::new());
    let can_cut = (4..=MAX_CONCAVE).contains(&ring.len())
        && outline.as_flattened().iter().all(|it| (*it as f32).is_finite())
        && earcut::utils3d::project3d_to_2d(&outline, outline.len(), &mut flat);
    if can_cut {
        earcut::Earcut::new().earcut(flat, &[], &mut corners);
        let triangles = corners.as_chunks::<3>().0.iter();
        surface.triangles.extend(triangles.map(|it| it.map(|corner| ring[corner as usize])));
    }
    can_cut
}
