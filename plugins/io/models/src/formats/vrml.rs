//! Reads static VRML97 worlds.
//!
//! [`parser`] turns each file into a [`graph`], and [`traversal`] lists the shapes with their
//! transforms. The shapes are triangulated only after their total has been checked against the
//! limits.

mod appearance;
mod elevation_grid;
mod extrusion;
mod face_set;
mod files;
mod geometry;
mod graph;
mod lexer;
mod parser;
mod primitives;
#[cfg(test)]
mod tests;
mod traversal;

use crate::bounds::Bounds;
use crate::raw_mesh::{RawMesh, RawModel};
use crate::resources::ModelResources;
use appearance::Appearances;
use geometry::Geometry;
use madake_module::Result;
use madake_world::models::{AlphaMode, Texture, Wrap};
use std::collections::HashMap;
use traversal::PlacedShape;

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let mut appearances = Appearances::default();
    let mut raw_meshes = Vec::<RawMesh>::new();
    let mut mesh_by_key = HashMap::new();
    let mut listed_bounds = Bounds::EMPTY;
    for PlacedShape { node, geometry, transform } in traversal::shapes(bytes, resources)? {
        let mut raw_mesh = geometry.to_raw_mesh(resources)?;
        raw_mesh.apply_transform(&transform);
        if !matches!(geometry, Geometry::ElevationGrid(_) | Geometry::Extrusion(_)) {
            listed_bounds.include(&raw_mesh, raw_mesh.triangles.as_flattened());
        }
        appearances.apply(&node, &mut raw_mesh, resources)?;
        // Merge shapes that have the same material: CAD programs write a shape for each face, and
        // each mesh costs a draw call.
        let key = MergeKey::of(&raw_mesh);
        match mesh_by_key.get(&key) {
            Some(&nth) => RawMesh::append(&mut raw_meshes[nth], raw_mesh),
            None => {
                mesh_by_key.insert(key, raw_meshes.len());
                raw_meshes.push(raw_mesh);
            }
        }
    }
    Ok(RawModel { default_centre: listed_bounds.centre(), ..raw_meshes.into() })
}

/// All that a shape's material and vertex attributes can differ in. Meshes with equal keys can be
/// merged.
#[derive(PartialEq, Eq, Hash)]
struct MergeKey {
    /// The bits of the material's numbers and of the crease angle.
    numbers: Vec<Option<u32>>,
    /// The texture's address, and its wrap modes.
    texture: Option<(*const Texture, [Wrap; 2])>,
    flags: [bool; 5],
}

impl MergeKey {
    fn of(RawMesh { material, normals, colours, crease_angle, .. }: &RawMesh) -> Self {
        let map = material.maps.first();
        let mut numbers = vec![*crease_angle, Some(material.roughness)];
        numbers.extend(
            material.colour.into_option().into_iter().flatten().chain(material.emission).map(Some),
        );
        numbers.extend(map.iter().flat_map(|map| map.transform).flatten().map(Some));
        Self {
            numbers: numbers.into_iter().map(|number| number.map(f32::to_bits)).collect(),
            texture: map.map(|map| (&raw const *map.texture, map.wrap)),
            flags: [
                normals.is_empty(),
                colours.is_empty(),
                material.is_single_sided,
                material.is_unlit,
                material.alpha_mode == AlphaMode::Blend,
            ],
        }
    }
}
