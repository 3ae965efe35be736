//! Converts VRML's `Extrusion` node, a cross-section that is swept along a spine, to a face set.

use super::face_set::IndexedGeometry;
use super::graph::{NodeInstance, rotation};
use nalgebra::{Matrix3, Rotation3, Vector2, Vector3};
use std::f64::consts::PI;

const DEFAULT_CROSS_SECTION: [f64; 10] = [1.0, 1.0, 1.0, -1.0, -1.0, -1.0, -1.0, 1.0, 1.0, 1.0];
const DEFAULT_SPINE: [f64; 6] = [0.0, 0.0, 0.0, 0.0, 1.0, 0.0];

fn list<'a, const N: usize>(
    node: &'a NodeInstance,
    field: &str,
    default: &'a [f64],
) -> &'a [[f64; N]] {
    let given = node.numbers(field);
    if given.len() < N { default } else { given }.as_chunks().0
}

/// An upper bound on the triangles, for checking the limits.
pub(super) fn max_triangles(node: &NodeInstance) -> usize {
    let cross_section = list::<2>(node, "crossSection", &DEFAULT_CROSS_SECTION);
    (2 * cross_section.len()).saturating_mul(list::<3>(node, "spine", &DEFAULT_SPINE).len())
}

pub(super) fn polygons(node: &NodeInstance) -> IndexedGeometry<'static> {
    let section = list::<2>(node, "crossSection", &DEFAULT_CROSS_SECTION);
    let spine = list::<3>(node, "spine", &DEFAULT_SPINE);
    let scales = list::<2>(node, "scale", &[1.0; 2]);
    let orientations = list::<4>(node, "orientation", &[0.0; 4]);
    let across = length_fractions(section);
    let along = length_fractions(spine);
    let width = section.len();

    let mut polygons = IndexedGeometry::default();
    for (ring, frame) in spine_frames(spine).into_iter().enumerate() {
        let [x_scale, z_scale] = scales[ring.min(scales.len() - 1)];
        let frame = frame * rotation(orientations[ring.min(orientations.len() - 1)]);
        for (nth, [x, z]) in section.iter().enumerate() {
            let point =
                Vector3::from(spine[ring]) + frame * Vector3::new(x * x_scale, 0.0, z * z_scale);
            polygons.points.to_mut().push(point.into());
            polygons.default_uvs.push([across[nth], along[ring]]);
            if ring > 0 && nth > 0 {
                let here = ring * width + nth;
                polygons.add_face([here - width - 1, here - width, here, here - 1]);
            }
        }
    }
    let outline = &section[..width - usize::from(width > 1 && section[0] == section[width - 1])];
    if node.flag("beginCap") {
        let corners = add_cap_points(&mut polygons, outline, 0);
        polygons.add_face(corners.rev());
    }
    if node.flag("endCap") {
        let corners = add_cap_points(&mut polygons, outline, (spine.len() - 1) * width);
        polygons.add_face(corners);
    }
    polygons
}

/// Copies the ring of points that starts at `first`, with a cap's texture coordinates.
fn add_cap_points(
    polygons: &mut IndexedGeometry,
    outline: &[[f64; 2]],
    first: usize,
) -> std::ops::Range<usize> {
    let points = outline.iter().map(|point| Vector2::from(*point));
    let low = points.clone().fold(Vector2::repeat(f64::MAX), |low, point| low.inf(&point));
    let size = points.clone().map(|point| (point - low).max()).fold(0.0, f64::max);
    let start = polygons.points.len();
    polygons.points.to_mut().extend_from_within(first..first + outline.len());
    polygons.default_uvs.extend(points.map(|point| <[f64; 2]>::from((point - low) / size)));
    start..polygons.points.len()
}

/// How far along a polyline each of its points is, from 0 to 1.
fn length_fractions<const N: usize>(points: &[[f64; N]]) -> Vec<f64> {
    let mut lengths = vec![0.0];
    let mut total = 0.0;
    for [from, to] in points.array_windows() {
        total += from.iter().zip(to).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
        lengths.push(total);
    }
    lengths.into_iter().map(|length| length / total).collect()
}

/// The axes of the spine-aligned cross-section plane at each point of the spine. Coincident points
/// share their axes.
fn spine_frames(spine: &[[f64; 3]]) -> Vec<Matrix3<f64>> {
    let runs = Vec::from_iter(spine.chunk_by(|a, b| a == b));
    let points = Vec::from_iter(runs.iter().map(|run| Vector3::from(run[0])));
    let last = points.len() - 1;
    let is_closed = last > 1 && points[0] == points[last];
    let neighbours = |nth: usize| match nth {
        _ if is_closed && (nth == 0 || nth == last) => [points[last - 1], points[1]],
        _ => [points[nth.saturating_sub(1)], points[last.min(nth + 1)]],
    };
    // The normal of the plane in which the spine bends at a point. None where it is straight.
    let bend = |nth: usize| {
        let [before, after] = neighbours(nth).map(|point| (point - points[nth]).try_normalize(0.0));
        after?.cross(&before?).try_normalize(1e-9)
    };
    let mut z = (0..=last).find_map(bend);
    let mut frames = Vec::new();
    for (nth, run) in runs.iter().enumerate() {
        let [before, after] = neighbours(nth);
        let y = (after - before).try_normalize(0.0).unwrap_or(Vector3::y());
        z = z.map(|previous| {
            bend(nth).map_or(previous, |own| own * 1_f64.copysign(own.dot(&previous)))
        });
        let frame = match z {
            Some(z) => Matrix3::from_columns(&[y.cross(&z), y, z]),
            None => {
                let upside_down = Rotation3::new(Vector3::x() * PI);
                Rotation3::rotation_between(&Vector3::y(), &y).unwrap_or(upside_down).into_inner()
            }
        };
        frames.extend(std::iter::repeat_n(frame, run.len()));
    }
    frames
}
