//! Reads the default scene of a glTF or GLB file, at rest.

mod accessors;
mod buffers;
mod container;
mod document;
mod limits;
mod materials;
mod meshopt;
mod primitive;
mod scene;
mod skins;

use crate::raw_mesh::{RawMesh, RawModel};
use crate::resources::ModelResources;
use buffers::Buffers;
use document::{Mesh, Primitive, get};
use madake_module::Result;
use nalgebra::{Matrix4, Vector3};
use primitive::PrimitiveReader;
use scene::Placement;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let (document, binary_chunk) = container::open(bytes, resources)?;
    if !document.animations.is_empty() {
        resources.leave_out("animations");
    }
    let scene = scene::flatten(&document, resources)?;
    limits::check(&document, &scene)?;
    let mut builder = MeshBuilder {
        buffers: &Buffers::new(&document, binary_chunk),
        node_transforms: &scene.node_transforms,
        joint_matrices: HashMap::new(),
        resources,
    };
    let mut raw_meshes = Vec::new();
    for (mesh, placements) in &scene.placements {
        let mesh = get(&document.meshes, *mesh, "mesh")?;
        for primitive in &mesh.primitives {
            raw_meshes.push(builder.place(mesh, primitive, placements)?);
        }
    }
    Ok(raw_meshes.into())
}

struct MeshBuilder<'a, 'f> {
    buffers: &'a Buffers<'a>,
    node_transforms: &'a [Matrix4<f64>],
    /// The joint matrices of the skins that have been used, by the skin's index.
    joint_matrices: HashMap<usize, Vec<Matrix4<f64>>>,
    resources: &'a mut ModelResources<'f>,
}

impl MeshBuilder<'_, '_> {
    /// Builds one mesh of all the copies of a primitive, so that they take one draw call.
    fn place(
        &mut self,
        mesh: &Mesh,
        primitive: &Primitive,
        placements: &[Placement],
    ) -> Result<RawMesh> {
        let reader = PrimitiveReader::new(self.buffers, primitive, self.resources)?;
        let original = reader.read(self.resources)?;
        let influences = reader.influences(self.resources)?;
        let mut all_copies: Option<RawMesh> = None;
        for placement in placements {
            let skin = placement.node.skin.filter(|_| !influences.sets.is_empty());
            for transform in placement.copies(self.buffers, self.resources)? {
                let mut copy = original.clone();
                apply_weights(&mut copy, placement.node.weights.as_ref().unwrap_or(&mesh.weights));
                match skin {
                    Some(skin) => {
                        influences.pose(&mut copy, self.joint_matrices(skin)?, &transform)
                    }
                    None => copy.apply_transform(&transform),
                }
                match &mut all_copies {
                    Some(all) => all.append(copy),
                    None => all_copies = Some(copy),
                }
            }
        }
        Ok(all_copies.unwrap_or_default())
    }

    fn joint_matrices(&mut self, skin: usize) -> Result<&[Matrix4<f64>]> {
        Ok(match self.joint_matrices.entry(skin) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(skins::joint_matrices(
                self.buffers,
                skin,
                self.node_transforms,
                self.resources,
            )?),
        })
    }
}

/// Bakes the file's default morph `weights` into the vertices.
fn apply_weights(raw_mesh: &mut RawMesh, weights: &[f32]) {
    let weighted = raw_mesh.targets.iter().zip(weights).filter(|(_, weight)| weight.is_normal());
    for (target, weight) in weighted {
        for (position, shift) in raw_mesh.positions.iter_mut().zip(target) {
            let shift = (Vector3::from(shift.position) * *weight).cast();
            *position = (Vector3::from(*position) + shift).into();
        }
        for (normal, shift) in raw_mesh.normals.iter_mut().zip(target) {
            *normal = (Vector3::from(*normal) + Vector3::from(shift.normal) * *weight).into();
        }
    }
}
