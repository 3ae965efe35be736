//! Poses a skinned glTF mesh by its joints' transforms at rest.

use super::accessors::ElementSelection;
use super::buffers::Buffers;
use super::document::get;
use crate::errors::damaged;
use crate::raw_mesh::{RawMesh, VertexTransform};
use crate::resources::ModelResources;
use madake_module::Result;
use nalgebra::Matrix4;

/// The joints that move each vertex of a primitive.
pub(super) struct Influences {
    /// For each set of four influences, every vertex's joints, and every vertex's weights.
    pub(super) sets: Vec<[Vec<[f32; 4]>; 2]>,
}

/// For each joint of a skin, the transform from the mesh's coordinates to the scene's.
/// `node_transforms` has each node's transform to the scene's coordinates.
pub(super) fn joint_matrices(
    buffers: &Buffers,
    skin: usize,
    node_transforms: &[Matrix4<f64>],
    resources: &mut ModelResources,
) -> Result<Vec<Matrix4<f64>>> {
    let skin = get(&buffers.document.skins, skin, "skin")?;
    let mut given = None;
    if let Some(index) = skin.inverse_bind_matrices {
        let count = buffers.count(index)?.min(skin.joints.len());
        if count < skin.joints.len() {
            resources.doubt_shape(damaged("a skin has fewer inverse bind matrices than joints"))?;
        }
        given = Some(buffers.accessor(index, &ElementSelection::First(count), resources)?);
    }
    let inverse_binds = given.iter().flat_map(|values| values.elements::<16>());
    let inverse_binds = inverse_binds.map(|numbers| Matrix4::from_column_slice(&numbers));
    let joints =
        skin.joints.iter().zip(inverse_binds.chain(std::iter::repeat(Matrix4::identity())));
    joints
        .map(|(node, inverse_bind)| Ok(get(node_transforms, *node, "node")? * inverse_bind))
        .collect()
}

impl Influences {
    pub(super) const MAX_SETS: usize = 8;

    /// Moves each vertex by the weighted mean of its joints' matrices, or by `unweighted` if it has none.
    pub(super) fn pose(
        &self,
        raw_mesh: &mut RawMesh,
        joint_matrices: &[Matrix4<f64>],
        unweighted: &Matrix4<f64>,
    ) {
        let mut mirrored = 0;
        for index in 0..raw_mesh.positions.len() {
            let transform =
                VertexTransform::new(self.mean(index, joint_matrices).unwrap_or(*unweighted));
            raw_mesh.transform_vertex(index, &transform);
            mirrored += usize::from(transform.is_mirroring());
        }
        if 2 * mirrored > raw_mesh.positions.len() {
            raw_mesh.reverse_winding();
        }
    }

    fn mean(&self, vertex: usize, joint_matrices: &[Matrix4<f64>]) -> Option<Matrix4<f64>> {
        let mut sum = Matrix4::zeros();
        let mut total = 0.0;
        for [joints, weights] in &self.sets {
            for (joint, weight) in joints.get(vertex)?.iter().zip(weights.get(vertex)?) {
                if let Some(matrix) = joint_matrices.get(*joint as usize).filter(|_| *weight > 0.0)
                {
                    sum += matrix * f64::from(*weight);
                    total += f64::from(*weight);
                }
            }
        }
        (total > 0.0).then(|| sum / total)
    }
}
