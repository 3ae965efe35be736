//! Validates the parsers' output, and converts it to meshes that are safe to draw.

use crate::errors::damaged;
use crate::normals;
use madake_module::{Error, Result, abi::RVec};
use madake_world::models::{Displacement, Material, Mesh, Vertex};
use nalgebra::{Matrix3, Matrix4, Point3, Vector3};

/// The most triangles in a model. Reading takes up to 400 bytes of memory for each.
pub(crate) const MAX_TRIANGLES: usize = 20_000_000;

pub(crate) fn too_many_triangles() -> Error {
    format!("it has more than {MAX_TRIANGLES} triangles; simplify it").into()
}

/// Triangles of one material, as parsed and not yet validated. Normals, texture coordinates and
/// colours are ignored unless there is one for every position.
#[derive(Default)]
pub(crate) struct RawMesh {
    pub(crate) positions: Vec<[f64; 3]>,
    pub(crate) normals: Vec<[f32; 3]>,
    pub(crate) uvs: Vec<[f32; 2]>,
    pub(crate) colours: Vec<[u8; 4]>,
    pub(crate) triangles: Vec<[u32; 3]>,
    pub(crate) material: Material,
    /// The morph targets, each with one displacement for every position.
    pub(crate) targets: Vec<Vec<Displacement>>,
}

/// Validates the meshes, and centres them on their common bounding box. Also returns that box's
/// minimum and maximum corners, in the file's coordinates.
pub(crate) fn build_meshes(
    mut raw_meshes: Vec<RawMesh>,
    warnings: &mut Vec<String>,
) -> Result<(RVec<Mesh>, [[f64; 3]; 2])> {
    if raw_meshes.iter().map(|raw_mesh| raw_mesh.triangles.len()).sum::<usize>() > MAX_TRIANGLES {
        return Err(too_many_triangles());
    }
    let dropped =
        raw_meshes.iter_mut().map(RawMesh::drop_non_finite_triangles).sum::<Result<usize>>()?;
    if dropped > 0 {
        warnings.push(format!("{dropped} triangles are left out: their corners are not numbers"));
    }
    raw_meshes.retain(|raw_mesh| !raw_mesh.triangles.is_empty());
    if raw_meshes.is_empty() {
        return Ok(Default::default());
    }
    let mut min = [f64::INFINITY; 3];
    let mut max = [f64::NEG_INFINITY; 3];
    for RawMesh { positions, triangles, .. } in &raw_meshes {
        for corner in triangles.as_flattened().iter().map(|index| positions[*index as usize]) {
            for axis in 0..3 {
                min[axis] = min[axis].min(corner[axis]);
                max[axis] = max[axis].max(corner[axis]);
            }
        }
    }
    let centre = std::array::from_fn(|axis| min[axis].midpoint(max[axis]));
    Ok((raw_meshes.into_iter().map(|raw_mesh| raw_mesh.into_mesh(centre)).collect(), [min, max]))
}

impl RawMesh {
    pub(crate) fn apply_transform(&mut self, transform: &Matrix4<f64>) {
        let linear = transform.fixed_view::<3, 3>(0, 0).into_owned();
        let normal_matrix = linear.try_inverse().unwrap_or(Matrix3::zeros()).transpose();
        for position in &mut self.positions {
            *position = transform.transform_point(&Point3::from(*position)).into();
        }
        for normal in &mut self.normals {
            *normal = (normal_matrix * Vector3::from(normal.map(f64::from)))
                .normalize()
                .cast::<f32>()
                .into();
        }
        let for_normal_deltas = (normal_matrix * linear.determinant().abs().cbrt()).cast::<f32>();
        for Displacement { position, normal } in self.targets.iter_mut().flatten() {
            *position = (linear.cast::<f32>() * Vector3::from(*position)).into();
            *normal = (for_normal_deltas * Vector3::from(*normal)).into();
        }
        if linear.determinant() < 0.0 {
            for triangle in &mut self.triangles {
                triangle.swap(1, 2);
            }
        }
    }

    /// Appends another mesh's geometry. Both meshes must have the same vertex attributes, and no
    /// morph targets.
    pub(crate) fn append(&mut self, other: Self) {
        let first = self.positions.len() as u32;
        self.triangles
            .extend(other.triangles.iter().map(|triangle| triangle.map(|index| first + index)));
        self.positions.extend(other.positions);
        self.normals.extend(other.normals);
        self.uvs.extend(other.uvs);
        self.colours.extend(other.colours);
    }

    /// Removes the triangles that have a corner that is not finite as an `f32`, and returns their
    /// number. Fails if an index is out of range.
    fn drop_non_finite_triangles(&mut self) -> Result<usize> {
        if self.triangles.as_flattened().iter().any(|index| *index as usize >= self.positions.len())
        {
            return Err(damaged("a face names no vertex"));
        }
        let is_finite =
            |index: &u32| self.positions[*index as usize].iter().all(|x| (*x as f32).is_finite());
        let before = self.triangles.len();
        self.triangles.retain(|triangle| triangle.iter().all(is_finite));
        Ok(before - self.triangles.len())
    }

    fn into_mesh(self, centre: [f64; 3]) -> Mesh {
        let Self {
            positions,
            mut normals,
            mut uvs,
            mut colours,
            triangles,
            mut material,
            mut targets,
        } = self;
        let count = positions.len();
        if normals.len() != count {
            normals.clear();
        }
        if uvs.len() != count || material.maps().iter().all(Option::is_none) {
            uvs.clear();
        }
        if colours.len() != count {
            colours.clear();
        }
        if !colours.is_empty() || material.texture.is_some() {
            material.colour.get_or_insert([1.0; 4]);
        }
        let finite = |number: f32| if number.is_finite() { number } else { 0.0 };
        let fraction = |number: f32| finite(number).clamp(0.0, 1.0);
        material.colour = material.colour.map(|colour| colour.map(fraction));
        material.roughness = fraction(material.roughness);
        material.metallic = fraction(material.metallic);
        // Normalise in double precision, because a normal's squared length may overflow an `f32`.
        let unit = |normal: &[f32; 3]| -> [f32; 3] {
            Vector3::from(normal.map(f64::from)).normalize().cast::<f32>().into()
        };
        let vertex = |(index, position): (usize, [f64; 3])| Vertex {
            position: std::array::from_fn(|axis| finite((position[axis] - centre[axis]) as f32)),
            normal: normals.get(index).map_or([f32::NAN; 3], unit),
            uv: uvs.get(index).map_or([0.0; 2], |uv| uv.map(finite)),
            colour: colours.get(index).copied().unwrap_or([255; 4]),
        };
        let mut vertices: Vec<_> = positions.into_iter().enumerate().map(vertex).collect();
        let mut triangles = triangles;
        if !vertices.iter().all(|vertex| vertex.normal.iter().all(|x| x.is_finite())) {
            let smoothed = normals::smooth(&vertices, &mut triangles, !targets.is_empty());
            for target in &mut targets {
                *target = smoothed.iter().map(|(_, original)| target[*original as usize]).collect();
            }
            vertices = smoothed.into_iter().map(|(vertex, _)| vertex).collect();
        }
        let clean = |Displacement { position, normal }| Displacement {
            position: position.map(finite),
            normal: normal.map(finite),
        };
        let targets =
            targets.into_iter().map(|target| target.into_iter().map(clean).collect()).collect();
        Mesh { vertices: vertices.into(), triangles: triangles.into(), material, targets }
    }
}
