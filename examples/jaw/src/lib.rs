//! Generates a mandible with sixteen teeth, for the demo. The shape is approximated with signed
//! distance functions, and is not an anatomical reference.
//!
//! Lengths are in millimetres. Y is up, the chin points along +Z, and the two sides mirror in X.

mod bone;
mod sdf;
mod teeth;

use fast_surface_nets::glam::{Vec3, vec3};
use fast_surface_nets::ndshape::{RuntimeShape, Shape};
use fast_surface_nets::{SurfaceNetsBuffer, surface_nets};

const BONE: Vec3 = vec3(216.0, 201.0, 172.0);
const STAINED: Vec3 = vec3(150.0, 116.0, 78.0);
const ENAMEL: Vec3 = vec3(246.0, 243.0, 232.0);
const NECK: Vec3 = vec3(222.0, 200.0, 150.0);

#[derive(Default)]
struct ColouredMesh {
    /// Each vertex's position, normal and colour.
    vertices: Vec<[Vec3; 3]>,
    triangles: Vec<[u32; 3]>,
}

impl ColouredMesh {
    /// Meshes the surface where `distance` is zero, by surface nets on a grid of spacing `step`
    /// between the corners `low` and `high`. `colour` takes a vertex's position and normal.
    fn add(
        &mut self,
        [low, high]: [Vec3; 2],
        step: f32,
        distance: impl Fn(Vec3) -> f32,
        colour: impl Fn(Vec3, Vec3) -> Vec3,
    ) {
        let counts = ((high - low) / step).ceil().as_uvec3();
        let grid = RuntimeShape::<u32, 3>::new(counts.to_array());
        // Far from the surface only the distance's sign matters, so one sample fills several cells
        // of a row.
        let mut samples = Vec::with_capacity(grid.usize());
        while samples.len() < grid.usize() {
            let cell = grid.delinearize(samples.len() as u32);
            let here = distance(low + Vec3::from(cell.map(|index| index as f32)) * step);
            let stride =
                ((here.abs() / step * 0.5) as u32).saturating_sub(2).clamp(1, counts.x - cell[0]);
            samples.extend(std::iter::repeat_n(here, stride as usize));
        }
        let mut surface = SurfaceNetsBuffer::default();
        surface_nets(&samples, &grid, [0; 3], (counts - 1).to_array(), &mut surface);

        let first = self.vertices.len() as u32;
        self.triangles.extend(
            surface.indices.as_chunks().0.iter().map(|corners| corners.map(|index| first + index)),
        );
        self.vertices.extend(surface.positions.iter().zip(&surface.normals).map(
            |(cell, normal)| {
                let position = low + Vec3::from(*cell) * step;
                let normal = Vec3::from(*normal).normalize_or(Vec3::Y);
                [position, normal, colour(position, normal)]
            },
        ));
    }

    fn mirror(&mut self) {
        let count = self.vertices.len() as u32;
        let flip = vec3(-1.0, 1.0, 1.0);
        let vertices: Vec<_> = self
            .vertices
            .iter()
            .map(|&[at, normal, colour]| [at * flip, normal * flip, colour])
            .collect();
        let triangles: Vec<_> =
            self.triangles.iter().map(|&[a, b, c]| [a, c, b].map(|index| index + count)).collect();
        self.vertices.extend(vertices);
        self.triangles.extend(triangles);
    }

    fn to_ply(&self) -> Vec<u8> {
        let floats = ["x", "y", "z", "nx", "ny", "nz"]
            .map(|name| format!("property float {name}\n"))
            .concat();
        let bytes =
            ["red", "green", "blue"].map(|name| format!("property uchar {name}\n")).concat();
        let vertices = self.vertices.len();
        let faces = self.triangles.len();
        let mut ply = format!(
            "ply\nformat binary_little_endian 1.0\nelement vertex {vertices}\n{floats}{bytes}\
             element face {faces}\nproperty list uchar uint vertex_indices\nend_header\n"
        )
        .into_bytes();
        for [position, normal, colour] in &self.vertices {
            ply.extend(
                [position, normal]
                    .iter()
                    .flat_map(|vector| vector.to_array())
                    .flat_map(f32::to_le_bytes),
            );
            ply.extend(colour.to_array().map(|channel| channel as u8));
        }
        for triangle in &self.triangles {
            ply.push(3);
            ply.extend(triangle.iter().flat_map(|index| index.to_le_bytes()));
        }
        ply
    }
}

/// Generates the mandible, as a binary PLY file with normals and colours.
pub fn ply() -> Vec<u8> {
    let teeth = teeth::row();
    let bone = bone::Bone::around(&teeth);
    // How enclosed a point is, from 0 to 1. Darkening crevices by this amount shows the form in any
    // light.
    let ambient_occlusion = |at: Vec3, normal: Vec3, reach: f32| {
        let probe = at + normal * reach;
        let probe = probe.with_x(probe.x.abs());
        let clearance =
            teeth.iter().map(|tooth| tooth.distance(probe)).fold(bone.distance(probe), f32::min);
        (1.0 - clearance / reach).clamp(0.0, 1.0)
    };

    let mut mesh = ColouredMesh::default();
    for tooth in &teeth {
        mesh.add(
            tooth.bounds(),
            0.36,
            |at| tooth.distance(at),
            |at, normal| {
                NECK.lerp(ENAMEL, tooth.height_of(at).sqrt())
                    .lerp(STAINED, 0.75 * ambient_occlusion(at, normal, 1.6).powi(2))
            },
        );
    }
    mesh.mirror();
    let distance = |at: Vec3| bone.distance(at.with_x(at.x.abs()));
    mesh.add(bone::BOUNDS, 0.8, distance, |at, normal| {
        BONE.lerp(STAINED, ambient_occlusion(at, normal, 4.0))
    });
    mesh.to_ply()
}
