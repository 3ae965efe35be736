//! A model with precomputed data for framing it, placing the ground, capping cuts and picking.

use crate::geometry::{Ray, Sphere};
use madake_module::abi::RArc;
use madake_world::models::{Mesh, Model, Vertex};
use madake_world::scene::Weights;
use nalgebra::{Point3, Vector3, Vector4};
use std::ops::Range;
use std::sync::Arc;

/// The number of consecutive triangles that share a bounding sphere for picking. Files usually list
/// nearby triangles together, so the spheres are small and a ray misses most of them.
const CLUSTER_SIZE: usize = 256;
/// A ray hits a line or a point that it misses by less than this, in radians. That is a few pixels.
const PICK_ANGLE: f64 = 0.005;
/// The most lines or points of a model that a ray is tested against. Those of a denser model are sampled.
const MAX_PICKED_ELEMENTS: usize = 500_000;

/// Whether a surface encloses a volume, in which case a cutting plane shows it as solid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Solidity {
    Open,
    Closed,
    /// Closed, but wound clockwise as seen from outside.
    InsideOut,
}

pub(crate) struct RenderModel {
    pub(crate) model: RArc<Model>,
    pub(crate) solidity: Solidity,
    /// The farthest vertex in each of 26 directions, without duplicates. These approximate the
    /// convex hull, to find the model's lowest point in any orientation.
    pub(crate) extremes: Vec<Point3<f64>>,
    /// The largest distance of a vertex from the model's origin.
    radius: f64,
    /// For each morph target, the largest distance by which it moves a vertex.
    morph_radii: Weights,
    /// For each mesh, the bounding sphere of each run of [`CLUSTER_SIZE`] triangles.
    clusters: Vec<Vec<Sphere>>,
}

pub(crate) struct Intersection {
    pub(crate) distance: f64,
    /// The triangle's normal, flipped to face the ray's origin. Not normalised.
    pub(crate) normal: Vector3<f64>,
    pub(crate) is_from_inside: bool,
}

fn corners(mesh: &Mesh, triangle: &[u32; 3]) -> [Point3<f64>; 3] {
    triangle.map(|index| Point3::from(mesh.vertices[index as usize].position).cast())
}

impl RenderModel {
    /// Precomputes a model's data. This visits every vertex, so for a model file it must not run on
    /// the window's thread.
    pub(crate) fn new(model: RArc<Model>) -> Arc<Self> {
        let clusters = |mesh: &Mesh| {
            mesh.triangles()
                .chunks(CLUSTER_SIZE)
                .map(|cluster| {
                    Sphere::around(cluster.iter().flat_map(|triangle| corners(mesh, triangle)))
                })
                .collect()
        };
        let morph_radius = |nth: usize| {
            let shifts = model.meshes.iter().filter_map(|mesh| mesh.targets.get(nth)).flatten();
            shifts.map(|delta| Vector3::from(delta.position).norm()).fold(0.0, f32::max)
        };
        let vertices = model.meshes.iter().flat_map(|mesh| &mesh.vertices);
        let points = vertices.map(|vertex| Point3::from(vertex.position).cast::<f64>());
        Arc::new(Self {
            solidity: solidity(&model),
            radius: points.clone().map(|point| point.coords.norm()).fold(0.0, f64::max),
            extremes: extremes(points),
            morph_radii: std::array::from_fn(morph_radius),
            clusters: model.meshes.iter().map(clusters).collect(),
            model,
        })
    }

    /// The largest distance of the morphed model from its origin.
    pub(crate) fn radius(&self, weights: &Weights) -> f64 {
        self.radius + self.morph_radius(weights)
    }

    /// The nearest intersection of a model-space ray with the morphed model, at a distance in
    /// `span`. If `is_cut`, the backs of single-sided triangles are drawn, and so they can be hit.
    pub(crate) fn intersect(
        &self,
        ray: &Ray,
        span: &Range<f64>,
        weights: &Weights,
        is_cut: bool,
    ) -> Option<Intersection> {
        let morph_radius = self.morph_radius(weights);
        let is_near = |sphere: &Sphere| {
            ray.passes_through(Sphere { radius: sphere.radius + morph_radius, ..*sphere })
        };
        let stride = 1 + (self.model.lines() + self.model.points()) / MAX_PICKED_ELEMENTS;
        let mut nearest: Option<Intersection> = None;
        let mut consider = |hit: Intersection| {
            if span.contains(&hit.distance)
                && nearest.as_ref().is_none_or(|other| hit.distance < other.distance)
            {
                nearest = Some(hit);
            }
        };
        for (mesh, spheres) in self.model.meshes.iter().zip(&self.clusters) {
            let clusters = mesh.triangles().chunks(CLUSTER_SIZE).zip(spheres);
            for triangle in
                clusters.filter(|(_, sphere)| is_near(sphere)).flat_map(|(cluster, _)| cluster)
            {
                let [a, b, c] = morphed(mesh, triangle, weights);
                let Some(distance) = ray.intersect_triangle([a, b, c]) else { continue };
                let normal = (b - a).cross(&(c - a));
                let is_back = normal.dot(&ray.direction) > 0.0;
                if is_cut || !(is_back && mesh.material.is_single_sided) {
                    let inside = if is_back { Solidity::Closed } else { Solidity::InsideOut };
                    let normal = if is_back { -normal } else { normal };
                    consider(Intersection {
                        distance,
                        normal,
                        is_from_inside: self.solidity == inside,
                    });
                }
            }
            for distance in near_misses(mesh, ray, stride) {
                consider(Intersection { distance, normal: -ray.direction, is_from_inside: false });
            }
        }
        nearest
    }

    /// The lines in which the morphed triangles cross a plane, whose equation in model space is `plane`.
    pub(crate) fn section(&self, plane: Vector4<f64>, weights: &Weights) -> Vec<[Point3<f64>; 2]> {
        let height = |point: Point3<f64>| plane.dot(&point.to_homogeneous());
        let morph_radius = self.morph_radius(weights);
        let is_near = |sphere: &Sphere| {
            height(sphere.centre).abs() <= (sphere.radius + morph_radius) * plane.xyz().norm()
        };
        let crossing = |[from, to]: [Point3<f64>; 2]| {
            let [start, end] = [from, to].map(height);
            ((start < 0.0) != (end < 0.0)).then(|| from.lerp(&to, start / (start - end)))
        };
        let mut lines = Vec::new();
        for (mesh, spheres) in self.model.meshes.iter().zip(&self.clusters) {
            let clusters = mesh.triangles().chunks(CLUSTER_SIZE).zip(spheres);
            for triangle in
                clusters.filter(|(_, sphere)| is_near(sphere)).flat_map(|(cluster, _)| cluster)
            {
                let [a, b, c] = morphed(mesh, triangle, weights);
                let mut ends = [[a, b], [b, c], [c, a]].into_iter().filter_map(crossing);
                lines.extend(ends.next().zip(ends.next()).map(<[_; 2]>::from));
            }
        }
        lines
    }

    fn morph_radius(&self, weights: &Weights) -> f64 {
        self.morph_radii
            .iter()
            .zip(weights)
            .map(|(morph_radius, weight)| f64::from(morph_radius * weight.abs()))
            .sum()
    }
}

/// The distances at which a ray passes a mesh's lines and points within [`PICK_ANGLE`]. Only one in
/// `stride` is tested.
fn near_misses(mesh: &Mesh, ray: &Ray, stride: usize) -> impl Iterator<Item = f64> {
    let place = |vertex: &Vertex| Point3::from(vertex.position).cast::<f64>();
    let points = mesh.points().iter().step_by(stride).map(place);
    let segments = mesh.lines().iter().step_by(stride);
    let segments =
        segments.map(move |ends| ends.map(|index| place(&mesh.vertices[index as usize])));
    let nearest_points = points.chain(segments.map(|ends| ray.nearest_on_segment(ends)));
    nearest_points.filter_map(|point| ray.passes_within(point, PICK_ANGLE))
}

fn morphed(mesh: &Mesh, triangle: &[u32; 3], weights: &Weights) -> [Point3<f64>; 3] {
    let mut points = corners(mesh, triangle);
    for (target, weight) in mesh.targets.iter().zip(weights) {
        for (point, index) in points.iter_mut().zip(triangle) {
            *point += (Vector3::from(target[*index as usize].position) * *weight).cast();
        }
    }
    points
}

fn extremes(points: impl Iterator<Item = Point3<f64>>) -> Vec<Point3<f64>> {
    let directions =
        (0..27).filter(|cell| *cell != 13).map(|cell| [cell % 3, cell / 3 % 3, cell / 9]);
    let no_extreme_yet = |steps: [u8; 3]| {
        (Vector3::from(steps.map(f64::from)).add_scalar(-1.0), f64::MIN, Point3::origin())
    };
    let mut best = Vec::from_iter(directions.map(no_extreme_yet));
    for point in points {
        for (direction, farthest, extreme) in &mut best {
            if direction.dot(&point.coords) > *farthest {
                *farthest = direction.dot(&point.coords);
                *extreme = point;
            }
        }
    }
    let mut extremes = Vec::new();
    for (.., point) in best {
        if !extremes.contains(&point) {
            extremes.push(point);
        }
    }
    extremes
}

/// Classifies a model by the sum of its faces' area vectors, which is zero for a closed and
/// consistently wound surface. A tolerance lets a scan with small holes count as closed.
fn solidity(model: &Model) -> Solidity {
    let mut sum = Vector3::zeros();
    let mut area = 0.0;
    let mut volume = 0.0;
    for mesh in &model.meshes {
        for [a, b, c] in mesh.triangles().iter().map(|triangle| corners(mesh, triangle)) {
            let face = (b - a).cross(&(c - a));
            sum += face;
            area += face.norm();
            volume += face.dot(&a.coords);
        }
    }
    if area == 0.0 || sum.norm() > area * 2e-3 {
        Solidity::Open
    } else if volume >= 0.0 {
        Solidity::Closed
    } else {
        Solidity::InsideOut
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::models::{Elements, Material};

    /// The distance at which a ray along -Z, from `[x, y, 10]`, hits a mesh on a triangle's corners.
    fn hit(elements: Elements, [x, y]: [f64; 2], is_cut: bool) -> Option<f64> {
        let vertex =
            |position| Vertex { position, normal: [0.0, 0.0, 1.0], uv: [0.0; 2], colour: [255; 4] };
        let mesh = Mesh {
            vertices: [[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
                .into_iter()
                .map(vertex)
                .collect(),
            second_uvs: Default::default(),
            elements,
            material: Material { is_single_sided: true, ..Material::default() },
            targets: Default::default(),
        };
        let model =
            RenderModel::new(RArc::new(Model { meshes: vec![mesh].into(), ..Model::default() }));
        let ray = Ray { origin: Point3::new(x, y, 10.0), direction: -Vector3::z() };
        model
            .intersect(&ray, &(0.0..f64::INFINITY), &Weights::default(), is_cut)
            .map(|hit| hit.distance)
    }

    #[test]
    fn lines_and_points_are_hit_by_a_ray_that_passes_close() {
        let line = || Elements::Lines(vec![[0, 1]].into());
        assert_eq!(
            [[0.5, 0.04], [0.5, 0.06], [1.1, 0.0]].map(|at| hit(line(), at, false)),
            [Some(10.0), None, None]
        );
        assert_eq!(
            [[1.0, 0.04], [0.5, 0.0]].map(|at| hit(Elements::Points, at, false)),
            [Some(10.0), None]
        );
    }

    #[test]
    fn the_back_of_a_single_sided_face_is_hit_only_while_a_cut_shows_it() {
        let face =
            |corners, is_cut| hit(Elements::Triangles(vec![corners].into()), [0.2, 0.2], is_cut);
        assert_eq!(
            [face([0, 1, 2], false), face([0, 2, 1], false), face([0, 2, 1], true)],
            [Some(10.0), None, Some(10.0)]
        );
    }
}
