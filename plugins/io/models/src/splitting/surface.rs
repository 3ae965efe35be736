//! A model's triangles as one indexed surface, and a part of that as a PLY file.

use crate::colour::{GREY, to_srgb, to_unorm8};
use foldhash::{fast::RandomState, quality::FixedState};
use madake_kit::to_linear;
use madake_world::Axes;
use madake_world::ModelPiece;
use madake_world::models::{Mesh, Model, Vertex};
use nalgebra::Vector3;
use std::{collections::HashMap, hash::BuildHasher};

pub(super) type Triangle = [u32; 3];

pub(super) fn edges_of([a, b, c]: Triangle) -> [[u32; 2]; 3] {
    [[a, b], [b, c], [c, a]]
}

pub(super) fn has_three_corners(triangle: &Triangle) -> bool {
    edges_of(*triangle).iter().all(|[from, to]| from != to)
}

/// Whether as many triangles use each edge in one direction as in the other.
pub(super) fn is_closed(triangles: &[Triangle]) -> bool {
    // The hashes of an edge's two directions cancel, which spares a table of all the edges.
    let hash = |edge: [u32; 2]| FixedState::default().hash_one(edge);
    let mut sum = 0_u64;
    for [from, to] in triangles.iter().copied().flat_map(edges_of) {
        sum = sum.wrapping_add(hash([from, to])).wrapping_sub(hash([to, from]));
    }
    sum == 0
}

/// The vertices of a model, each position once.
#[derive(Default)]
pub(super) struct Vertices {
    /// These are relative to the model's centre.
    pub(super) positions: Vec<Vector3<f64>>,
    /// Empty if the model has no colours.
    colours: Vec<[u8; 3]>,
}

fn colour_of(vertex: &Vertex, mesh: &Mesh) -> [u8; 3] {
    std::array::from_fn(|channel| match mesh.material.colour.into_option() {
        Some(factor) => {
            let linear = to_linear(f32::from(vertex.colour[channel]) / 255.0) * factor[channel];
            to_unorm8(to_srgb(linear.into()))
        }
        None => GREY[channel],
    })
}

impl Vertices {
    /// Joins the vertices that differ only in their normals or colours. Also returns the triangles.
    pub(super) fn weld(model: &Model) -> (Self, Vec<Triangle>) {
        let has_colours = model.meshes.iter().any(|mesh| mesh.material.colour.is_some());
        let mut welded = Self::default();
        let mut triangles = Vec::with_capacity(model.triangles());
        let mut indices =
            HashMap::with_capacity_and_hasher(model.triangles() / 2, RandomState::default());
        for mesh in &model.meshes {
            let index_of = |vertex: &Vertex| {
                // Adding zero makes a negative zero positive.
                *indices.entry(vertex.position.map(|x| (x + 0.0).to_bits())).or_insert_with(|| {
                    welded.positions.push(vertex.position.map(f64::from).into());
                    welded.colours.extend(has_colours.then(|| colour_of(vertex, mesh)));
                    welded.positions.len() as u32 - 1
                })
            };
            let new_indices = Vec::from_iter(mesh.vertices.iter().map(index_of));
            let renumber = |triangle: &Triangle| triangle.map(|old| new_indices[old as usize]);
            triangles.extend(mesh.triangles().iter().map(renumber).filter(has_three_corners));
        }
        (welded, triangles)
    }

    /// Adds the vertex that is `share` of the way along an edge, and returns its index.
    pub(super) fn add_between(&mut self, edge: [u32; 2], share: f64) -> u32 {
        let [from, to] = edge.map(|index| index as usize);
        self.positions.push(self.positions[from].lerp(&self.positions[to], share));
        if !self.colours.is_empty() {
            self.colours.push(self.colours[if share < 0.5 { from } else { to }]);
        }
        self.positions.len() as u32 - 1
    }

    /// Writes `triangles` and the vertices that they use, in the coordinates of `model`'s file.
    pub(super) fn to_piece(&self, triangles: &[Triangle], model: &Model) -> ModelPiece {
        let mut new_indices = vec![None; self.positions.len()];
        let mut used = Vec::new();
        let mut faces = Vec::with_capacity(13 * triangles.len());
        for triangle in triangles {
            faces.push(3);
            for old in triangle.map(|index| index as usize) {
                let new = new_indices[old].get_or_insert_with(|| {
                    used.push(old);
                    used.len() as u32 - 1
                });
                faces.extend(new.to_le_bytes());
            }
        }

        let mut file = self.header(used.len(), triangles.len(), model).into_bytes();
        let mut min = Vector3::repeat(f64::MAX);
        let mut max = Vector3::repeat(f64::MIN);
        for old in used {
            let position = self.positions[old] + Vector3::from(model.centre);
            min = min.inf(&position);
            max = max.sup(&position);
            file.extend(position.iter().flat_map(|coordinate| coordinate.to_le_bytes()));
            file.extend(self.colours.get(old).into_iter().flatten());
        }
        file.extend(faces);
        ModelPiece { file: file.into(), centre: min.lerp(&max, 0.5).into() }
    }

    fn header(&self, vertex_count: usize, face_count: usize, model: &Model) -> String {
        let space = match model.stated_axes.into_option() {
            Some(Axes::Lps) => "comment SPACE=LPS\n",
            Some(Axes::Ras) => "comment SPACE=RAS\n",
            _ => "",
        };
        let colours = if self.colours.is_empty() {
            ""
        } else {
            "property uchar red\nproperty uchar green\nproperty uchar blue\n"
        };
        format!(
            "ply\nformat binary_little_endian 1.0\n{space}element vertex {vertex_count}\n\
             property double x\nproperty double y\nproperty double z\n{colours}\
             element face {face_count}\nproperty list uchar uint vertex_indices\nend_header\n"
        )
    }
}
