//! Finds a glTF model's [default centre](madake_world::models::Model::default_centre).

use super::buffers::Buffers;
use super::document::{Node, get};
use super::primitive::PrimitiveReader;
use super::{limits, scene};
use crate::bounds::Bounds;
use crate::resources::ModelResources;
use madake_module::Result;

/// None if the model has no skins, instancing or hidden nodes, so that its centre is the default.
pub(super) fn find(buffers: &Buffers, resources: &mut ModelResources) -> Result<Option<[f64; 3]>> {
    let document = buffers.document;
    if document.nodes.iter().all(is_shown_as_listed) {
        return Ok(None);
    }
    let scene = scene::flatten_with_hidden_nodes(document)?;
    limits::check(document, &scene)?;
    let mut bounds = Bounds::EMPTY;
    for (mesh, placements) in &scene.placements {
        let mesh = get(&document.meshes, *mesh, "mesh")?;
        for primitive in &mesh.primitives {
            let original = PrimitiveReader::new(buffers, primitive, resources)?.shape(resources)?;
            for placement in placements {
                let mut copy = original.clone();
                copy.apply_weights(placement.node.weights.as_ref().unwrap_or(&mesh.weights));
                if placement.node.skin.is_none() {
                    copy.apply_transform(&placement.transform);
                }
                bounds.include(&copy, copy.triangles.as_flattened());
            }
        }
    }
    Ok(bounds.centre())
}

fn is_shown_as_listed(node: &Node) -> bool {
    node.skin.is_none()
        && node.extensions.visibility.visible != Some(false)
        && node.extensions.instancing.attributes.is_empty()
}
