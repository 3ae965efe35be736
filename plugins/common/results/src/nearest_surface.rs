//! Finds the model whose surface is nearest to each of some points.

use crate::placed_model::PlacedModel;
use nalgebra::{Point3, Vector3};

#[derive(Clone, Copy)]
pub(crate) struct NearestSurface {
    /// The model's index.
    pub(crate) model: usize,
    /// The surface's normal, in the world.
    pub(crate) normal: Vector3<f64>,
    distance: f64,
}

/// For each of `points`, the nearest surface within `max_distance`. All is in the world's metres.
pub(crate) fn find(
    points: &[Point3<f64>],
    models: &[PlacedModel],
    max_distance: f64,
) -> Vec<Option<NearestSurface>> {
    let mut nearest: Vec<Option<NearestSurface>> = vec![None; points.len()];
    let mut by_x = Vec::from_iter(0..points.len());
    by_x.sort_by(|one, other| points[*one].x.total_cmp(&points[*other].x));
    let margin = Vector3::repeat(max_distance);
    for (model, placed) in models.iter().enumerate() {
        let to_world = placed.to_world().to_homogeneous();
        for mesh in &placed.model.meshes {
            let place =
                |position: [f32; 3]| to_world.transform_point(&Point3::from(position).cast());
            let vertices =
                Vec::from_iter(mesh.vertices.iter().map(|vertex| place(vertex.position)));
            for triangle in mesh.triangles() {
                let corners @ [a, b, c] = triangle.map(|index| vertices[index as usize]);
                let low = a.inf(&b).inf(&c) - margin;
                let high = a.sup(&b).sup(&c) + margin;
                let first = by_x.partition_point(|index| points[*index].x < low.x);
                for &index in by_x[first..].iter().take_while(|index| points[**index].x <= high.x) {
                    if low <= points[index]
                        && points[index] <= high
                        && let Some(normal) = (b - a).cross(&(c - a)).try_normalize(0.0)
                    {
                        let distance = distance_to_triangle(points[index], corners, normal);
                        if distance <= nearest[index].map_or(max_distance, |found| found.distance) {
                            nearest[index] = Some(NearestSurface { model, normal, distance });
                        }
                    }
                }
            }
        }
    }
    nearest
}

fn distance_to_triangle(
    point: Point3<f64>,
    [a, b, c]: [Point3<f64>; 3],
    normal: Vector3<f64>,
) -> f64 {
    let edges = [[a, b], [b, c], [c, a]];
    if edges.iter().all(|[from, to]| (to - from).cross(&(point - from)).dot(&normal) >= 0.0) {
        return (point - a).dot(&normal).abs();
    }
    let distance_to_edge = |[from, to]: [Point3<f64>; 2]| {
        let share = (point - from).dot(&(to - from)) / (to - from).norm_squared();
        (point - from.lerp(&to, share.clamp(0.0, 1.0))).norm()
    };
    edges.into_iter().map(distance_to_edge).fold(f64::INFINITY, f64::min)
}
