//! Generates vertex normals for meshes that have none, keeping creases sharp.

use madake_world::models::Vertex;
use nalgebra::Vector3;

/// The cosine of the crease angle, 44°, which is just under a chamfer's 45°. Faces whose normals
/// differ by more are not smoothed together.
const CREASE_COSINE: f32 = 0.72;
/// A position that more corners share is shaded flat, because comparing its faces is quadratic.
const MAX_FAN_SIZE: usize = 200;

/// Returns new vertices with area-weighted normals, each with the index of its original, and
/// rewrites `triangles` to index them.
///
/// Identical vertices are welded. If `has_morph_targets`, only those with the same original are,
/// because morphing may separate the others.
pub(crate) fn smooth(
    vertices: &[Vertex],
    triangles: &mut [[u32; 3]],
    has_morph_targets: bool,
) -> Vec<(Vertex, u32)> {
    let point = |index: u32| Vector3::from(vertices[index as usize].position).cast::<f64>();
    // Each face's unit normal, and twice its area as its weight.
    let faces: Vec<(Vector3<f32>, f64)> = triangles
        .iter()
        .map(|&[a, b, c]| {
            let cross = (point(b) - point(a)).cross(&(point(c) - point(a)));
            (cross.try_normalize(0.0).unwrap_or(Vector3::y()).cast(), cross.norm())
        })
        .collect();

    let indices = triangles.as_flattened_mut();
    // Adding 0.0 turns -0.0 into 0.0, so that equal positions have equal bits.
    let position_key =
        |index: &u32| vertices[*index as usize].position.map(|x| (x + 0.0).to_bits());
    let mut corners: Vec<([u32; 3], u32)> = indices.iter().map(position_key).zip(0..).collect();
    corners.sort_unstable();

    let mut smoothed: Vec<(Vertex, u32)> = Vec::new();
    for fan in corners
        .chunk_by(|a, b| a.0 == b.0)
        .flat_map(|fan| fan.chunks(if fan.len() > MAX_FAN_SIZE { 1 } else { fan.len() }))
    {
        let first_here = smoothed.len();
        for &(_, corner) in fan {
            let (own, _) = faces[corner as usize / 3];
            let neighbours = fan.iter().map(|(_, other)| faces[*other as usize / 3]);
            let within_crease_angle =
                neighbours.filter(|(direction, _)| direction.dot(&own) >= CREASE_COSINE);
            let sum: Vector3<f64> =
                within_crease_angle.map(|(direction, area)| direction.cast() * area).sum();
            let normal = sum.try_normalize(0.0).map_or(own, |normal| normal.cast()).into();
            let original = indices[corner as usize];
            let vertex = Vertex { normal, ..vertices[original as usize] };
            let is_duplicate = |other: &(Vertex, u32)| {
                other.0 == vertex && (other.1 == original || !has_morph_targets)
            };
            let duplicate = smoothed[first_here..].iter().position(is_duplicate);
            indices[corner as usize] =
                duplicate.map_or(smoothed.len(), |nth| first_here + nth) as u32;
            if duplicate.is_none() {
                smoothed.push((vertex, original));
            }
        }
    }
    smoothed
}
