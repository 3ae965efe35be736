//! Points on the plane on which experiments place machines and avatars.

pub(crate) type Point = [f64; 2];

/// The Euclidean distance between two points.
pub(crate) fn distance(a: Point, b: Point) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}
