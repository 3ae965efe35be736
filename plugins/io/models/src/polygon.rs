//! Triangulates polygons, which may be concave or have holes that are joined to their outlines.

use crate::errors::no_such_vertex;
use madake_module::{Error, Result};
use nalgebra::Vector3;

/// The most corners of a concave polygon, because ear clipping can take quadratic time.
pub(crate) const MAX_CONCAVE_CORNERS: usize = 10_000;

#[derive(PartialEq)]
pub(crate) enum Triangulation {
    Done,
    /// The polygon is concave and has too many corners, so it has become a fan that overlaps itself.
    Unclipped,
}

pub(crate) fn too_many_corners() -> Error {
    let advice = "export it with its faces triangulated";
    format!("a concave face has over {MAX_CONCAVE_CORNERS} corners; {advice}").into()
}

/// Appends the triangles of the polygon whose `corners` index `positions`. They keep its winding.
pub(crate) fn triangulate(
    positions: &[[f64; 3]],
    corners: &[u32],
    triangles: &mut Vec<[u32; 3]>,
) -> Result<Triangulation> {
    if corners.iter().any(|corner| *corner as usize >= positions.len()) {
        return Err(no_such_vertex());
    }
    let Some((first, others)) = corners.split_first() else { return Ok(Triangulation::Done) };
    let fan = others.windows(2).map(|edge| [*first, edge[0], edge[1]]);
    if corners.len() > 3 && overlaps_itself(positions, fan.clone()) {
        if corners.len() > MAX_CONCAVE_CORNERS {
            triangles.extend(fan);
            return Ok(Triangulation::Unclipped);
        }
        if let Some(ears) = clip_ears(positions, corners) {
            triangles
                .extend(ears.as_chunks().0.iter().map(|ear| ear.map(|nth| corners[nth as usize])));
            return Ok(Triangulation::Done);
        }
    }
    triangles.extend(fan);
    Ok(Triangulation::Done)
}

/// Whether some triangle of a fan faces away from the fan as a whole.
fn overlaps_itself(positions: &[[f64; 3]], fan: impl Iterator<Item = [u32; 3]> + Clone) -> bool {
    let mut normals = fan.map(|triangle| {
        let [a, b, c] = triangle.map(|corner| Vector3::from(positions[corner as usize]));
        (b - a).cross(&(c - a))
    });
    let whole: Vector3<f64> = normals.clone().sum();
    // The tolerance is for corners on a straight edge, which rounding puts to either side of it.
    normals.any(|normal| normal.dot(&whole) < -1e-9 * whole.norm_squared())
}

/// Returns three indices into `corners` for each triangle. None if the polygon cannot be clipped.
fn clip_ears(positions: &[[f64; 3]], corners: &[u32]) -> Option<Vec<u32>> {
    let point = |corner: &u32| Vector3::from(positions[*corner as usize]);
    let outline: Vec<[f64; 3]> =
        corners.iter().map(|corner| (point(corner) - point(&corners[0])).into()).collect();
    let mut flat = Vec::new();
    let mut ears = Vec::new();
    if outline.as_flattened().iter().all(|number| (*number as f32).is_finite())
        && earcut::utils3d::project3d_to_2d(&outline, outline.len(), &mut flat)
    {
        earcut::Earcut::new().earcut(flat, &[], &mut ears);
    }
    // A bent polygon can cross itself in its plane, where clipping would lose a part of it.
    let is_whole = ears.len() == 3 * (corners.len() - 2);
    (is_whole || !ears.is_empty() && is_flat(&outline)).then_some(ears)
}

/// Whether an outline that starts at the origin stays within a hundredth of its size of one plane.
fn is_flat(outline: &[[f64; 3]]) -> bool {
    let points = outline.iter().map(|point| Vector3::from(*point));
    let area: Vector3<f64> =
        points.clone().zip(points.clone().skip(1)).map(|(a, b)| a.cross(&b)).sum();
    let size = points.clone().map(|point| point.norm()).fold(0.0, f64::max);
    points.into_iter().all(|point| point.dot(&area).abs() <= 0.01 * size * area.norm())
}

/// The triangles of a strip, all wound like the first. Those that only join two strips are skipped.
pub(crate) fn strip(indices: &[u32]) -> impl Iterator<Item = [u32; 3]> {
    let wind =
        |(nth, &[a, b, c]): (usize, &[u32; 3])| if nth % 2 == 0 { [a, b, c] } else { [b, a, c] };
    indices.array_windows().enumerate().map(wind).filter(|[a, b, c]| a != b && b != c && c != a)
}

/// The segments of a line through the vertices at `indices`.
pub(crate) fn polyline(indices: &[u32]) -> impl Iterator<Item = [u32; 2]> {
    indices.array_windows().copied()
}
