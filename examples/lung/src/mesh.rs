//! Builds triangle meshes by lofting: joining successive rings of points.

use madake_object::{Pose, Shape};
use nalgebra::Vector3;
use std::f64::consts::TAU;

pub(crate) type Point = Vector3<f64>;

#[derive(Default)]
pub(crate) struct MeshBuilder {
    points: Vec<Point>,
    triangles: Vec<[u32; 3]>,
}

fn to_f32(point: Point) -> [f32; 3] {
    point.cast().into()
}

impl MeshBuilder {
    /// Adds a surface of `rings` rings, each with `around` vertices. `point` maps a ring's index
    /// and an angle to a vertex.
    pub(crate) fn add(&mut self, rings: u32, around: u32, point: impl Fn(u32, f64) -> Point) {
        for (ring, step) in (0..rings).flat_map(|ring| (0..around).map(move |step| (ring, step))) {
            let here = self.points.len() as u32;
            self.points.push(point(ring, f64::from(step) * TAU / f64::from(around)));
            if ring + 1 < rings {
                let beside = here - step + (step + 1) % around;
                self.triangles.extend([
                    [here, beside, here + around],
                    [beside, beside + around, here + around],
                ]);
            }
        }
    }

    /// Adds a pipe along `path`, a list of centres and radii, with `around` vertices in each ring.
    pub(crate) fn add_pipe(&mut self, path: &[(Point, f64)], around: u32) {
        self.add(path.len() as u32, around, |ring, angle| {
            let nth = ring as usize;
            let last = path.len() - 1;
            let (centre, radius) = path[nth];
            let along = path[last.min(nth + 1)].0 - path[nth.saturating_sub(1)].0;
            let section = Pose::standing(centre.into(), along.into());
            section.place([radius * angle.sin(), 0.0, radius * angle.cos()]).into()
        });
    }

    /// Finishes a mesh that does not deform.
    pub(crate) fn rigid(self) -> Shape {
        Shape::Mesh {
            positions: self.points.into_iter().map(to_f32).collect(),
            triangles: self.triangles,
        }
    }

    /// Finishes a mesh with one morph target. `expansion` gives each vertex's displacement in the
    /// deepest breath.
    pub(crate) fn morphing(self, expansion: impl Fn(Point) -> Point) -> Shape {
        Shape::Morphing {
            positions: self.points.iter().copied().map(to_f32).collect(),
            triangles: self.triangles,
            targets: vec![self.points.into_iter().map(expansion).map(to_f32).collect()],
        }
    }
}

/// Returns `count + 1` evenly spaced numbers from `from` to `to`, both included.
pub(crate) fn linspace(from: f64, to: f64, count: u32) -> impl Iterator<Item = f64> {
    (0..=count).map(move |step| from + (to - from) * f64::from(step) / f64::from(count))
}
