//! Checks a glTF file's expanded size against the limits, before any mesh is built.
//!
//! Nodes can share meshes and primitives can share accessors, so a small file can describe a model
//! of any size.

use super::document::{Document, Primitive, get};
use super::scene::FlatScene;
use crate::raw_mesh::MAX_ELEMENTS;
use madake_module::Result;
use madake_world::MAX_WEIGHTS;

/// The most primitives in a model, counting each once for every copy that is shown.
const MAX_PRIMITIVES: u64 = 1_000_000;

/// Fails if the scene has too many primitives or vertices. Returns about how many triangles it has.
pub(super) fn check(document: &Document, scene: &FlatScene) -> Result<usize> {
    let mut primitives = 0_u64;
    let mut vertices = 0_u64;
    for (mesh, placements) in &scene.placements {
        let counts = placements.iter().map(|placement| placement.copy_count(document) as u64);
        let copies = counts.fold(0, u64::saturating_add).max(1);
        for primitive in &get(&document.meshes, *mesh, "mesh")?.primitives {
            let shapes = 1 + primitive.targets.len().min(MAX_WEIGHTS) as u64;
            let per_copy = corner_count(document, primitive).saturating_mul(shapes);
            primitives = primitives.saturating_add(copies);
            vertices = vertices.saturating_add(per_copy.saturating_mul(copies));
        }
    }
    let excess = if primitives > MAX_PRIMITIVES {
        format!("{MAX_PRIMITIVES} primitives, with their copies")
    } else if vertices > 3 * MAX_ELEMENTS as u64 {
        format!("{MAX_ELEMENTS} triangles, with their copies and morph targets")
    } else {
        return Ok(vertices as usize / 3);
    };
    Err(format!("it has more than {excess}; simplify it").into())
}

/// The number of a primitive's indices or, if it has none, of its vertices.
pub(super) fn corner_count(document: &Document, primitive: &Primitive) -> u64 {
    let index = primitive.indices.or(primitive.attributes.get("POSITION").copied());
    index
        .and_then(|index| document.accessors.get(index))
        .map_or(0, |accessor| accessor.count as u64)
}

#[cfg(test)]
mod tests {
    use super::super::scene::Placement;
    use super::*;
    use serde_json::json;

    fn fits(copies: u64, count: usize, targets: usize) -> bool {
        let instancing = json!({ "EXT_mesh_gpu_instancing": { "attributes": { "SCALE": 1 } } });
        let primitive =
            json!({ "attributes": { "POSITION": 0 }, "targets": vec![json!({}); targets] });
        let document: Document = serde_json::from_value(json!({
            "nodes": [{ "mesh": 0, "extensions": instancing }],
            "meshes": [{ "primitives": [primitive] }],
            "accessors": [{ "count": count }, { "count": copies }],
        }))
        .unwrap();
        let placement = Placement { node: &document.nodes[0], transform: Default::default() };
        let scene =
            FlatScene { placements: [(0, vec![placement])].into(), node_transforms: vec![] };
        check(&document, &scene).is_ok()
    }

    #[test]
    fn copies_and_morph_targets_count_towards_the_limits() {
        assert!(fits(MAX_PRIMITIVES, 3, 0) && !fits(MAX_PRIMITIVES + 1, 3, 0));
        assert!(fits(3, MAX_ELEMENTS, 0) && !fits(3, MAX_ELEMENTS + 1, 0));
        assert!(fits(1, MAX_ELEMENTS, 2) && !fits(1, MAX_ELEMENTS + 1, 2));
    }
}
