//! Procedural meshes: centred unit shapes and textured quads.

use crate::render_model::RenderModel;
use madake_module::abi::{RArc, RVec};
use madake_world::models::{
    AlphaMode, Elements, MapRole, Material, Mesh, Model, Texture, TextureMap, Vertex,
};
use nalgebra::Vector3;
use std::f32::consts::{PI, TAU};
use std::sync::Arc;

const SEGMENTS: u32 = 48;

#[derive(Default)]
struct MeshBuilder {
    vertices: RVec<Vertex>,
    triangles: RVec<[u32; 3]>,
}

impl MeshBuilder {
    /// Adds a grid of `columns` by `rows` quads. `point` maps UV coordinates, each from 0 to 1, to
    /// a position and a normal.
    fn grid(&mut self, columns: u32, rows: u32, point: impl Fn(f32, f32) -> [Vector3<f32>; 2]) {
        let first = self.vertices.len() as u32;
        for (row, column) in
            (0..=rows).flat_map(|row| (0..=columns).map(move |column| (row, column)))
        {
            let uv = [column as f32 / columns as f32, row as f32 / rows as f32];
            let [position, normal] = point(uv[0], uv[1]).map(Into::into);
            self.vertices.push(Vertex { position, normal, uv, colour: [255; 4] });
            if row < rows && column < columns {
                let here = first + row * (columns + 1) + column;
                let below = here + columns + 1;
                self.triangles.extend([[here, below, here + 1], [here + 1, below, below + 1]]);
            }
        }
    }

    fn cuboid(&mut self, centre: Vector3<f32>, size: Vector3<f32>) {
        for (axis, side) in (0..3).flat_map(|axis| [(axis, -1.0), (axis, 1.0)]) {
            let [normal, down, across] = [0, 1, 2].map(|step| Vector3::ith((axis + step) % 3, 1.0));
            self.grid(1, 1, |u, v| {
                let unit = normal * side / 2.0 + down * (v - 0.5) + across * side * (u - 0.5);
                [centre + unit.component_mul(&size), normal * side]
            });
        }
    }

    fn finish(self, material: Material) -> Arc<RenderModel> {
        let Self { vertices, triangles } = self;
        let targets = RVec::new();
        let elements = Elements::Triangles(triangles);
        let meshes =
            vec![Mesh { vertices, second_uvs: RVec::new(), elements, material, targets }].into();
        // The model's bounding box is left unset. `RenderModel` computes its own bounds, and the
        // box is used only for model files.
        let model = Model { meshes, usual_scale: 1.0, ..Model::default() };
        RenderModel::new(RArc::new(model))
    }
}

pub(crate) struct Primitives {
    pub(crate) cube: Arc<RenderModel>,
    pub(crate) sphere: Arc<RenderModel>,
    pub(crate) cylinder: Arc<RenderModel>,
    pub(crate) wire_cube: Arc<RenderModel>,
}

impl Default for Primitives {
    fn default() -> Self {
        Self { cube: cube(), sphere: sphere(), cylinder: cylinder(), wire_cube: wire_cube() }
    }
}

fn outward(turn: f32) -> Vector3<f32> {
    Vector3::new((turn * TAU).sin(), 0.0, (turn * TAU).cos())
}

/// A cube with edges of length 1.
fn cube() -> Arc<RenderModel> {
    let mut builder = MeshBuilder::default();
    builder.cuboid(Vector3::zeros(), Vector3::repeat(1.0));
    builder.finish(Material::default())
}

/// A sphere of radius 1.
fn sphere() -> Arc<RenderModel> {
    let mut builder = MeshBuilder::default();
    builder.grid(SEGMENTS, SEGMENTS / 2, |u, v| {
        [outward(u) * (v * PI).sin() + Vector3::y() * (v * PI).cos(); 2]
    });
    builder.finish(Material::default())
}

/// A capped cylinder along the Y axis, of radius 1 and length 1.
fn cylinder() -> Arc<RenderModel> {
    let mut builder = MeshBuilder::default();
    let up = Vector3::y();
    builder.grid(SEGMENTS, 1, |u, v| [outward(u) * v + up / 2.0, up]);
    builder.grid(SEGMENTS, 1, |u, v| [outward(u) + up * (0.5 - v), outward(u)]);
    builder.grid(SEGMENTS, 1, |u, v| [outward(u) * (1.0 - v) - up / 2.0, -up]);
    builder.finish(Material::default())
}

/// The twelve edges of the unit [`cube`], as amber bars.
fn wire_cube() -> Arc<RenderModel> {
    const BAR: f32 = 0.05;
    let mut builder = MeshBuilder::default();
    for axis in 0..3 {
        for (a, b) in [(-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)] {
            let centre = Vector3::ith((axis + 1) % 3, a) + Vector3::ith((axis + 2) % 3, b);
            builder.cuboid(centre, Vector3::repeat(BAR) + Vector3::ith(axis, 1.0));
        }
    }
    builder.finish(Material { colour: Some([0.9, 0.45, 0.05, 1.0]).into(), ..Material::default() })
}

/// An alpha-blended quad that faces +Z, at one unit to a texel. The origin is the middle of its
/// bottom edge.
pub(crate) fn textured_quad(texture: Texture) -> Arc<RenderModel> {
    let mut builder = MeshBuilder::default();
    let width = texture.width as f32;
    let height = texture.height as f32;
    builder.grid(1, 1, |u, v| {
        [Vector3::new((u - 0.5) * width, (1.0 - v) * height, 0.0), Vector3::z()]
    });
    let colour = Some([1.0; 4]).into();
    let maps = vec![TextureMap::new(MapRole::BaseColour, RArc::new(texture))].into();
    builder.finish(Material { colour, maps, alpha_mode: AlphaMode::Blend, ..Material::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_triangle_faces_the_way_of_its_normals() {
        for render_model in [cube(), sphere(), cylinder(), wire_cube()] {
            let mesh = &render_model.model.meshes[0];
            let vertices = &mesh.vertices;
            for triangle in mesh.triangles() {
                let [a, b, c] =
                    triangle.map(|index| Vector3::from(vertices[index as usize].position));
                let normal = Vector3::from(vertices[triangle[0] as usize].normal);
                assert!((b - a).cross(&(c - a)).dot(&normal) > -1e-6);
            }
        }
    }
}
