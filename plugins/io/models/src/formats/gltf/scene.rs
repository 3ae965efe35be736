//! Walks a glTF file's default scene, to find where each mesh is shown.

use super::accessors::ElementSelection;
use super::buffers::Buffers;
use super::document::{Document, Node, get};
use crate::errors::damaged;
use crate::resources::ModelResources;
use madake_module::Result;
use nalgebra::{Matrix4, UnitQuaternion, Vector3};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// The most node visits. A node with several parents is visited for each of them.
const MAX_NODE_VISITS: usize = 1_000_000;

/// A node that shows a mesh, with its transform to the scene's coordinates.
pub(super) struct Placement<'a> {
    pub(super) node: &'a Node,
    pub(super) transform: Matrix4<f64>,
}

pub(super) struct FlatScene<'a> {
    /// The visible placements, by the index of their mesh.
    pub(super) placements: BTreeMap<usize, Vec<Placement<'a>>>,
    /// Each node's transform to the scene's coordinates.
    pub(super) node_transforms: Vec<Matrix4<f64>>,
}

/// Lists the scene's meshes. A node that names a module is recorded in `resources` instead, and its
/// children are skipped.
pub(super) fn flatten<'a>(
    document: &'a Document,
    resources: &mut ModelResources,
) -> Result<FlatScene<'a>> {
    let parentless = parentless_nodes(document);
    let mut node_transforms = vec![Matrix4::identity(); document.nodes.len()];
    // A skin's joints may be hidden, or outside the scene.
    walk(document, &parentless, |index, _, transform| {
        node_transforms[index] = *transform;
        Ok(true)
    })?;
    if document.scenes.len() > 1 {
        resources.leave_out("scenes other than the default one");
    }
    let mut placements = BTreeMap::<_, Vec<_>>::new();
    walk(document, &roots(document), |index, node, transform| {
        if node.extensions.visibility.visible == Some(false) {
            return Ok(false);
        } else if let Some((source, config)) = module_of(index, node)? {
            let name = node.name.as_deref().unwrap_or_default();
            resources.add_module_node(name, source, config, transform)?;
            return Ok(false);
        } else if let Some(mesh) = node.mesh {
            placements.entry(mesh).or_default().push(Placement { node, transform: *transform });
        }
        Ok(true)
    })?;
    Ok(FlatScene { placements, node_transforms })
}

/// Lists the scene's meshes whether they are visible or not, with no `node_transforms`.
pub(super) fn flatten_with_hidden_nodes(document: &Document) -> Result<FlatScene<'_>> {
    let mut placements = BTreeMap::<_, Vec<_>>::new();
    walk(document, &roots(document), |_, node, transform| {
        let is_module = names_module(node);
        if let Some(mesh) = node.mesh.filter(|_| !is_module) {
            placements.entry(mesh).or_default().push(Placement { node, transform: *transform });
        }
        Ok(!is_module)
    })?;
    Ok(FlatScene { placements, node_transforms: Vec::new() })
}

/// The root nodes of the default scene.
fn roots(document: &Document) -> Vec<usize> {
    let scene = document.scenes.get(document.scene.unwrap_or(0)).or(document.scenes.first());
    scene.map_or_else(|| parentless_nodes(document), |scene| scene.nodes.clone())
}

fn parentless_nodes(document: &Document) -> Vec<usize> {
    let mut has_parent = vec![false; document.nodes.len()];
    for child in document.nodes.iter().flat_map(|node| &node.children) {
        if let Some(flag) = has_parent.get_mut(*child) {
            *flag = true;
        }
    }
    (0..has_parent.len()).filter(|index| !has_parent[*index]).collect()
}

/// Calls `visit` with each node under `roots`, its index and its transform to the scene's
/// coordinates. `visit` returns whether to go on to the node's children.
fn walk<'a>(
    document: &'a Document,
    roots: &[usize],
    mut visit: impl FnMut(usize, &'a Node, &Matrix4<f64>) -> Result<bool>,
) -> Result<()> {
    let mut to_visit = Vec::from_iter(roots.iter().map(|root| (*root, Matrix4::identity(), 0)));
    let mut visits = roots.len();
    while let Some((index, parent, depth)) = to_visit.pop() {
        let node = get(&document.nodes, index, "node")?;
        visits += node.children.len();
        if depth >= document.nodes.len() {
            return Err(damaged("its nodes contain each other"));
        } else if visits > MAX_NODE_VISITS {
            return Err(format!("it has more than {MAX_NODE_VISITS} nodes; simplify it").into());
        }
        let own = node.matrix.map(|numbers| Matrix4::from_column_slice(&numbers));
        let transform =
            parent * own.unwrap_or_else(|| compose(node.translation, node.rotation, node.scale));
        if visit(index, node, &transform)? {
            to_visit.extend(node.children.iter().map(|child| (*child, transform, depth + 1)));
        }
    }
    Ok(())
}

fn compose(
    translation: Option<[f64; 3]>,
    rotation: Option<[f64; 4]>,
    scale: Option<[f64; 3]>,
) -> Matrix4<f64> {
    let rotation = rotation.and_then(|numbers| UnitQuaternion::try_new(numbers.into(), 0.0));
    Matrix4::new_translation(&Vector3::from(translation.unwrap_or_default()))
        * rotation.unwrap_or_default().to_homogeneous()
        * Matrix4::new_nonuniform_scaling(&Vector3::from(scale.unwrap_or([1.0; 3])))
}

impl Placement<'_> {
    /// The transform of each copy of the mesh. There is one, unless the node uses GPU instancing.
    pub(super) fn copies(
        &self,
        buffers: &Buffers,
        resources: &mut ModelResources,
    ) -> Result<Vec<Matrix4<f64>>> {
        let attributes = &self.node.extensions.instancing.attributes;
        let selection = ElementSelection::First(self.copy_count(buffers.document));
        let mut read = |name: &str| {
            attributes
                .get(name)
                .map(|index| buffers.accessor(*index, &selection, resources))
                .transpose()
        };
        let translations = read("TRANSLATION")?;
        let rotations = read("ROTATION")?;
        let scales = read("SCALE")?;
        let mut translations = translations.iter().flat_map(|values| values.elements());
        let mut rotations = rotations.iter().flat_map(|values| values.elements());
        let mut scales = scales.iter().flat_map(|values| values.elements());
        let copy =
            |_| self.transform * compose(translations.next(), rotations.next(), scales.next());
        Ok((0..selection.len()).map(copy).collect())
    }

    pub(super) fn copy_count(&self, document: &Document) -> usize {
        let attributes = self.node.extensions.instancing.attributes.values();
        attributes
            .filter_map(|index| Some(document.accessors.get(*index)?.count))
            .min()
            .unwrap_or(1)
    }
}

fn names_module(node: &Node) -> bool {
    !node.extras["madake_module"].is_null()
}

/// The module's URL and the object's config, if the node's `extras` name a module.
fn module_of(index: usize, node: &Node) -> Result<Option<(&str, Map<String, Value>)>> {
    if !names_module(node) {
        return Ok(None);
    }
    let config = match &node.extras["madake_config"] {
        Value::Null => Ok(Map::new()),
        // Custom properties in modelling programs cannot be nested, so JSON text is accepted too.
        Value::String(text) => serde_json::from_str(text),
        config => serde_json::from_value(config.clone()),
    };
    match (&node.extras["madake_module"], config) {
        (Value::String(source), Ok(config)) => Ok(Some((source, config))),
        _ => Err(format!(
            "in the extras of node {index}, madake_module must be a URL and madake_config an object"
        )
        .into()),
    }
}
