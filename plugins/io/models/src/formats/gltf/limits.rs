//! Checks a glTF file's expanded size against the limits, before any mesh is built.
//!
//! Nodes can share meshes and sparse accessors store no zeros, so a small file can describe a model
//! of any size.

use super::accessors::outside_buffer;
use crate::raw_mesh::MAX_TRIANGLES;
use gltf::{Document, Mesh, Primitive};
use madake_module::Result;
use madake_world::MAX_WEIGHTS;

/// The most primitives in a model, counting each once for every node that instances it.
const MAX_PRIMITIVES: usize = 250_000;

/// Fails if the meshes in `shown`, one for each instance, have too many primitives or vertices.
/// `largest_buffer` is the length in bytes of the file's largest buffer.
pub(super) fn check<'a>(
    document: &Document,
    shown: impl Iterator<Item = Mesh<'a>>,
    largest_buffer: usize,
) -> Result<()> {
    let mut vertices_per_mesh = Vec::new();
    for mesh in document.meshes() {
        vertices_per_mesh.push(
            mesh.primitives()
                .map(|primitive| vertex_count(&primitive, largest_buffer))
                .sum::<Result<u64>>()?,
        );
    }
    let mut primitives = 0;
    let mut vertices = 0;
    for mesh in shown {
        primitives += mesh.primitives().len();
        vertices += vertices_per_mesh[mesh.index()];
        let excess = if primitives > MAX_PRIMITIVES {
            format!("{MAX_PRIMITIVES} primitives, with their copies")
        } else if vertices > 3 * MAX_TRIANGLES as u64 {
            format!("{MAX_TRIANGLES} triangles, with their copies and morph targets")
        } else {
            continue;
        };
        return Err(format!("it has more than {excess}; simplify it").into());
    }
    Ok(())
}

/// The length of a primitive's longest attribute or index accessor, counted again for each morph
/// target. Fails if that accessor has more elements than the largest buffer has bytes.
fn vertex_count(primitive: &Primitive, largest_buffer: usize) -> Result<u64> {
    let accessors = primitive.attributes().map(|(_, accessor)| accessor).chain(primitive.indices());
    let count = accessors.map(|accessor| accessor.count()).max().unwrap_or(0);
    if count > largest_buffer {
        return Err(outside_buffer());
    }
    Ok(count as u64 * (1 + primitive.morph_targets().len().min(MAX_WEIGHTS) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn fits(copies: usize, count: usize, targets: usize) -> bool {
        let file = crate::tests::gltf("a.bin", r#"[{"mesh":0}]"#);
        let mut file: Value = serde_json::from_slice(&file).unwrap();
        file["accessors"][0]["count"] = count.into();
        file["meshes"][0]["primitives"][0]["targets"] =
            vec![json!({ "POSITION": 0 }); targets].into();
        let document = gltf::Gltf::from_slice(file.to_string().as_bytes()).unwrap().document;
        let shown = std::iter::repeat_n(document.meshes().next().unwrap(), copies);
        check(&document, shown, usize::MAX).is_ok()
    }

    #[test]
    fn copies_and_morph_targets_count_towards_the_limits() {
        assert!(fits(MAX_PRIMITIVES, 3, 0) && !fits(MAX_PRIMITIVES + 1, 3, 0));
        assert!(fits(3, MAX_TRIANGLES, 0) && !fits(3, MAX_TRIANGLES + 1, 0));
        assert!(fits(1, MAX_TRIANGLES, 2) && !fits(1, MAX_TRIANGLES + 1, 2));
    }
}
