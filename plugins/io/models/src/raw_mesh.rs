//! What the parsers produce: geometry in the file's coordinates, not yet validated.

use crate::errors::no_such_vertex;
use crate::polygon;
use madake_module::{Error, Result};
use madake_world::Axes;
use madake_world::models::{Displacement, Material};
use nalgebra::{Matrix3, Matrix4, Point3, Vector3};

/// The most triangles, line segments and points in a model, all counted together.
pub(crate) const MAX_ELEMENTS: usize = 20_000_000;

pub(crate) fn too_many_elements() -> Error {
    format!("it has more than {MAX_ELEMENTS} triangles, lines and points; simplify it").into()
}

#[derive(Default)]
pub(crate) struct RawModel {
    pub(crate) meshes: Vec<RawMesh>,
    /// The file's unit in metres, if the file states it.
    pub(crate) unit: Option<f64>,
    /// The file's axes, if the parser has found them stated.
    pub(crate) axes: Option<Axes>,
    /// Whether lines and points count towards the model's bounds only if it has no triangles.
    pub(crate) is_bounded_by_surfaces: bool,
    /// The model's [default centre](madake_world::models::Model::default_centre), if that may
    /// differ from the centre of `meshes`.
    pub(crate) default_centre: Option<[f64; 3]>,
}

impl From<Vec<RawMesh>> for RawModel {
    fn from(meshes: Vec<RawMesh>) -> Self {
        Self { meshes, ..Self::default() }
    }
}

/// Triangles, lines and points of one material. Normals, texture coordinates and colours are
/// ignored unless there is one for every position.
#[derive(Clone, Default)]
pub(crate) struct RawMesh {
    pub(crate) positions: Vec<[f64; 3]>,
    pub(crate) normals: Vec<[f32; 3]>,
    pub(crate) uvs: Vec<[f32; 2]>,
    pub(crate) second_uvs: Vec<[f32; 2]>,
    pub(crate) colours: Vec<[u8; 4]>,
    pub(crate) triangles: Vec<[u32; 3]>,
    pub(crate) lines: Vec<[u32; 2]>,
    pub(crate) points: Vec<u32>,
    pub(crate) material: Material,
    /// The morph targets, each with one displacement for every position.
    pub(crate) targets: Vec<Vec<Displacement>>,
    /// The angle in radians up to which generated normals smooth an edge, if the file gives one.
    pub(crate) crease_angle: Option<f32>,
    /// Whether no two positions are equal, which saves a search when normals are generated.
    pub(crate) is_welded: bool,
    /// Whether a concave face has too many corners to be triangulated rightly.
    pub(crate) has_unclipped_face: bool,
}

/// An affine transform, with what it does to normals.
pub(crate) struct VertexTransform {
    matrix: Matrix4<f64>,
    linear: Matrix3<f64>,
    for_normals: Matrix3<f64>,
}

impl VertexTransform {
    pub(crate) fn new(matrix: Matrix4<f64>) -> Self {
        let linear = matrix.fixed_view::<3, 3>(0, 0).into_owned();
        let inverse = linear.try_inverse().unwrap_or_default();
        Self {
            matrix,
            linear,
            for_normals: inverse.transpose() * linear.determinant().abs().cbrt(),
        }
    }

    pub(crate) fn is_mirroring(&self) -> bool {
        self.linear.determinant() < 0.0
    }
}

/// Converts texture coordinates that are measured from the bottom left corner, as in most formats.
pub(crate) fn from_bottom_left([u, v]: [f64; 2]) -> [f32; 2] {
    [u as f32, (1.0 - v) as f32]
}

/// Converts a transform of texture coordinates that are measured from the bottom left corner.
pub(crate) fn transform_from_bottom_left(transform: Matrix3<f64>) -> [[f32; 3]; 2] {
    let flip = Matrix3::new(1.0, 0.0, 0.0, 0.0, -1.0, 1.0, 0.0, 0.0, 1.0);
    let flipped = (flip * transform * flip).cast::<f32>().transpose();
    [0, 1].map(|row| flipped.column(row).into())
}

impl RawMesh {
    pub(crate) fn element_count(&self) -> usize {
        self.triangles.len() + self.lines.len() + self.points.len()
    }

    pub(crate) fn add_polygon(&mut self, corners: &[u32]) -> Result<()> {
        let method = polygon::triangulate(&self.positions, corners, &mut self.triangles)?;
        self.has_unclipped_face |= method == polygon::Triangulation::Unclipped;
        Ok(())
    }

    /// Shows every vertex as a point.
    pub(crate) fn make_point_cloud(&mut self) {
        self.points = (0..self.positions.len() as u32).collect();
    }

    /// Adds a copy of a vertex of `source`, apart from its morph targets, and returns its index.
    pub(crate) fn copy_vertex(&mut self, source: &Self, index: u32) -> Result<u32> {
        let index = index as usize;
        self.positions.push(*source.positions.get(index).ok_or_else(no_such_vertex)?);
        self.normals.extend(source.normals.get(index));
        self.uvs.extend(source.uvs.get(index));
        self.colours.extend(source.colours.get(index));
        Ok(self.positions.len() as u32 - 1)
    }

    pub(crate) fn apply_transform(&mut self, matrix: &Matrix4<f64>) {
        let transform = VertexTransform::new(*matrix);
        for index in 0..self.positions.len() {
            self.transform_vertex(index, &transform);
        }
        if transform.is_mirroring() {
            self.reverse_winding();
        }
    }

    pub(crate) fn transform_vertex(&mut self, index: usize, transform: &VertexTransform) {
        let apply = |matrix: &Matrix3<f64>, vector: &mut [f32; 3]| {
            *vector = (matrix * Vector3::from(*vector).cast::<f64>()).cast::<f32>().into();
        };
        let position = &mut self.positions[index];
        *position = transform.matrix.transform_point(&Point3::from(*position)).into();
        if let Some(normal) = self.normals.get_mut(index) {
            apply(&transform.for_normals, normal);
        }
        for target in &mut self.targets {
            apply(&transform.linear, &mut target[index].position);
            apply(&transform.for_normals, &mut target[index].normal);
        }
    }

    /// Bakes morph `weights` into the vertices.
    pub(crate) fn apply_weights(&mut self, weights: &[f32]) {
        let weighted = self.targets.iter().zip(weights).filter(|(_, weight)| weight.is_normal());
        for (target, weight) in weighted {
            for (position, shift) in self.positions.iter_mut().zip(target) {
                let shift = (Vector3::from(shift.position) * *weight).cast();
                *position = (Vector3::from(*position) + shift).into();
            }
            for (normal, shift) in self.normals.iter_mut().zip(target) {
                *normal = (Vector3::from(*normal) + Vector3::from(shift.normal) * *weight).into();
            }
        }
    }

    pub(crate) fn reverse_winding(&mut self) {
        for triangle in &mut self.triangles {
            triangle.swap(1, 2);
        }
    }

    /// Fails if an element has an index that is out of range.
    pub(crate) fn check_indices(&self) -> Result<()> {
        let all = [self.triangles.as_flattened(), self.lines.as_flattened(), &self.points];
        let is_in_range = |index: u32| (index as usize) < self.positions.len();
        let highest = all.into_iter().filter_map(|indices| indices.iter().copied().max()).max();
        highest.is_none_or(is_in_range).then_some(()).ok_or_else(no_such_vertex)
    }

    /// Appends the geometry of a mesh that has the same vertex attributes and morph targets, and
    /// whose indices are in range.
    pub(crate) fn append(&mut self, other: Self) {
        let first = self.positions.len() as u32;
        let shift = |index: u32| first + index;
        self.triangles.extend(other.triangles.into_iter().map(|triangle| triangle.map(shift)));
        self.lines.extend(other.lines.into_iter().map(|line| line.map(shift)));
        self.points.extend(other.points.into_iter().map(shift));
        self.has_unclipped_face |= other.has_unclipped_face;
        self.positions.extend(other.positions);
        self.normals.extend(other.normals);
        self.uvs.extend(other.uvs);
        self.second_uvs.extend(other.second_uvs);
        self.colours.extend(other.colours);
        for (target, more) in self.targets.iter_mut().zip(other.targets) {
            target.extend(more);
        }
    }
}
