//! Signed distance functions (SDFs) and operations on them. Distances are negative inside a shape
//! and positive outside.

use fast_surface_nets::glam::{Vec2, Vec3};

/// The distance to the union of two shapes, with a fillet `width` across where they meet.
pub(crate) fn smooth_union(a: f32, b: f32, width: f32) -> f32 {
    let overlap = (width - (a - b).abs()).max(0.0) / width;
    a.min(b) - overlap * overlap * width / 4.0
}

/// The distance to the intersection of two shapes, with its edges rounded over `width`.
pub(crate) fn smooth_intersection(a: f32, b: f32, width: f32) -> f32 {
    -smooth_union(-a, -b, width)
}

/// The approximate distance to an ellipsoid about the origin. It is accurate only near the surface.
pub(crate) fn ellipsoid(at: Vec3, radii: Vec3) -> f32 {
    let scaled = (at / radii).length();
    scaled * (scaled - 1.0) / (at / (radii * radii)).length().max(1e-6)
}

/// The distance to a capsule whose radius changes linearly between its ends. Each end is a point
/// and a radius.
pub(crate) fn tapered_capsule(
    at: Vec3,
    (from, first): (Vec3, f32),
    (to, last): (Vec3, f32),
) -> f32 {
    let along = ((at - from).dot(to - from) / from.distance_squared(to)).clamp(0.0, 1.0);
    at.distance(from.lerp(to, along)) - (first + (last - first) * along)
}

/// The distance to the polyline through `points`, and the position of the nearest point along it,
/// from 0 to 1.
pub(crate) fn polyline(at: Vec2, points: &[Vec2]) -> (f32, f32) {
    let mut nearest = (f32::INFINITY, 0.0);
    for (index, &[from, to]) in points.array_windows().enumerate() {
        let along = ((at - from).dot(to - from) / from.distance_squared(to)).clamp(0.0, 1.0);
        let square = at.distance_squared(from.lerp(to, along));
        if square < nearest.0 {
            nearest = (square, index as f32 + along);
        }
    }
    (nearest.0.sqrt(), nearest.1 / (points.len() - 1) as f32)
}

/// The signed distance to the polygon `outline`, whose last point must repeat its first.
pub(crate) fn polygon(at: Vec2, outline: &[Vec2]) -> f32 {
    let crosses = |&&[a, b]: &&[Vec2; 2]| {
        (a.y > at.y) != (b.y > at.y) && at.x < a.x + (at.y - a.y) / (b.y - a.y) * (b.x - a.x)
    };
    let is_inside = outline.array_windows().filter(crosses).count() % 2 == 1;
    polyline(at, outline).0 * if is_inside { -1.0 } else { 1.0 }
}

/// Smooths a polyline by two rounds of Chaikin's corner cutting, and keeps its end points.
pub(crate) fn chaikin_smooth(points: &[[f32; 2]]) -> Vec<Vec2> {
    let cut = |points: Vec<Vec2>| {
        let inner = points.array_windows().flat_map(|&[a, b]| [a.lerp(b, 0.25), a.lerp(b, 0.75)]);
        points.first().copied().into_iter().chain(inner).chain(points.last().copied()).collect()
    };
    cut(cut(points.iter().copied().map(Vec2::from).collect()))
}
