//! Reads static VRML97 worlds.
//!
//! [`parser`] turns each file into a [`graph`], and [`traversal`] lists the shapes with their
//! transforms. The shapes are triangulated only after their total has been checked against the
//! limits.

mod appearance;
mod face_set;
mod files;
mod graph;
mod lexer;
mod parser;
mod primitives;
#[cfg(test)]
mod tests;
mod traversal;

use crate::raw_mesh::RawMesh;
use crate::resources::ModelResources;
use appearance::MaterialKey;
use madake_module::Result;
use std::collections::HashMap;
use traversal::{Geometry, PlacedShape};

pub(super) fn parse(bytes: Vec<u8>, resources: &mut ModelResources) -> Result<Vec<RawMesh>> {
    let (shapes, mut unsupported) = traversal::shapes(&bytes, resources)?;
    let mut raw_meshes = Vec::<RawMesh>::new();
    let mut mesh_by_key = HashMap::new();
    for PlacedShape { node, geometry, transform } in shapes {
        let mut raw_mesh = match geometry {
            Geometry::Faces(faces) => face_set::to_raw_mesh(&faces, &mut resources.warnings)?,
            Geometry::Primitive(primitive) => primitive.to_raw_mesh(),
        };
        raw_mesh.apply_transform(&transform);
        let key = MaterialKey::apply(&node, &mut raw_mesh, resources, &mut unsupported)?;
        // Merge shapes that have the same material: CAD programs write a shape for each face, and
        // each mesh costs a draw call.
        match mesh_by_key.get(&key) {
            Some(&nth) => RawMesh::append(&mut raw_meshes[nth], raw_mesh),
            None => {
                mesh_by_key.insert(key, raw_meshes.len());
                raw_meshes.push(raw_mesh);
            }
        }
    }
    resources.warnings.sort();
    resources.warnings.dedup();
    if !unsupported.is_empty() {
        let kinds = Vec::from_iter(unsupported.iter().take(40).map(|kind| format!("{kind:.40}")));
        resources.warnings.insert(0, format!("these nodes are left out: {}", kinds.join(", ")));
    }
    Ok(raw_meshes)
}
