//! Reads the default scene of a glTF or GLB file, at rest.

mod accessors;
mod buffers;
mod container;
mod default_centre;
mod document;
mod limits;
mod materials;
mod meshopt;
mod primitive;
mod scene;
mod skins;

use crate::raw_mesh::{MAX_ELEMENTS, RawMesh, RawModel, too_many_elements};
use crate::resources::ModelResources;
use buffers::Buffers;
use document::{Mesh, Primitive, get};
use madake_module::Result;
use nalgebra::Matrix4;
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
    madake_kit::check_room_for_elements(limits::check(&document, &scene)?)?;
    let buffers = Buffers::new(&document, binary_chunk);
    let mut builder = MeshBuilder {
        buffers: &buffers,
        node_transforms: &scene.node_transforms,
        joint_matrices: HashMap::new(),
        vertices: 0,
        resources,
    };
    let mut raw_meshes = Vec::new();
    for (mesh, placements) in &scene.placements {
        let mesh = get(&document.meshes, *mesh, "mesh")?;
        for primitive in &mesh.primitives {
            raw_meshes.push(builder.place(mesh, primitive, placements)?);
        }
    }
    // A fault in a hidden node does not keep the visible ones from being shown.
    let default_centre = default_centre::find(&buffers, resources).unwrap_or_default();
    Ok(RawModel { default_centre, ..raw_meshes.into() })
}

struct MeshBuilder<'a, 'f> {
    buffers: &'a Buffers<'a>,
    node_transforms: &'a [Matrix4<f64>],
    /// The joint matrices of the skins that have been used, by the skin's index.
    joint_matrices: HashMap<usize, Vec<Matrix4<f64>>>,
    /// The vertices or, if those are more, the elements of all the copies so far.
    /// Draco data may hold more than its accessors announce.
    vertices: usize,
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
                self.vertices += original.positions.len().max(original.element_count());
                if self.vertices > 3 * MAX_ELEMENTS {
                    return Err(too_many_elements());
                }
                let mut copy = original.clone();
                copy.apply_weights(placement.node.weights.as_ref().unwrap_or(&mesh.weights));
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
