//! Traverses a VRML world to list its placed shapes, and the nodes that name modules.

use super::files::{WorldFiles, is_remote, resolve};
use super::geometry::Geometry;
use super::graph::{MAX_DEPTH, NodeInstance, VrmlGraph, rotation, too_deep};
use crate::module_nodes::is_module;
use crate::raw_mesh::{MAX_ELEMENTS, too_many_elements};
use crate::resources::ModelResources;
use madake_module::Result;
use nalgebra::{Matrix4, Vector3};
use serde_json::Value;
use std::rc::Rc;

/// The most node visits in a traversal. A few lines of `USE` can expand to any number of nodes.
const MAX_NODES: usize = 1_000_000;
/// Each URL or parameter counts as a node towards [`MAX_NODES`], and as another for each this many
/// bytes, because it is scanned on every visit.
const BYTES_PER_NODE: usize = 64;
/// The most triangles from spheres, cones and other primitives, each of which takes only a few
/// bytes in a file.
const MAX_PRIMITIVE_TRIANGLES: usize = 5_000_000;

pub(super) struct PlacedShape {
    pub(super) node: NodeInstance,
    pub(super) geometry: Geometry,
    pub(super) transform: Matrix4<f64>,
}

pub(super) fn shapes(bytes: &[u8], resources: &mut ModelResources) -> Result<Vec<PlacedShape>> {
    let (files, graph) = WorldFiles::of(bytes, resources)?;
    let mut traversal = Traversal {
        resources,
        files,
        inline_stack: Vec::new(),
        shapes: Vec::new(),
        nodes: 0,
        elements: 0,
        primitive_triangles: 0,
    };
    traversal.enter(&graph, &Matrix4::identity(), 0)?;
    madake_kit::check_room_for_elements(traversal.elements)?;
    Ok(traversal.shapes)
}

struct Traversal<'a, 'f> {
    resources: &'a mut ModelResources<'f>,
    files: WorldFiles,
    /// The paths of the files being traversed, the main file first. Used to detect `Inline` cycles.
    inline_stack: Vec<String>,
    shapes: Vec<PlacedShape>,
    nodes: usize,
    elements: usize,
    primitive_triangles: usize,
}

impl Traversal<'_, '_> {
    fn enter(
        &mut self,
        graph: &Rc<VrmlGraph>,
        transform: &Matrix4<f64>,
        depth: usize,
    ) -> Result<()> {
        self.inline_stack.push(graph.path.clone());
        self.visit_all(NodeInstance::roots(graph), transform, depth)?;
        self.inline_stack.pop();
        Ok(())
    }

    fn visit_all(
        &mut self,
        nodes: impl Iterator<Item = NodeInstance>,
        transform: &Matrix4<f64>,
        depth: usize,
    ) -> Result<()> {
        for node in nodes {
            self.visit(node, transform, depth + 1)?;
        }
        Ok(())
    }

    fn visit(
        &mut self,
        unexpanded: NodeInstance,
        transform: &Matrix4<f64>,
        depth: usize,
    ) -> Result<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(
                format!("it has more than {MAX_NODES} groups and shapes; simplify it").into()
            );
        } else if depth > MAX_DEPTH {
            return Err(unexpanded.error_at_line(too_deep()));
        }
        let node = unexpanded.clone().expanded()?;
        let texts = node.texts("url").iter().chain(node.texts("parameter"));
        self.nodes += texts.map(|text| 1 + text.len() / BYTES_PER_NODE).sum::<usize>();
        match node.kind() {
            "Anchor" | "Inline"
                if let Some(url) = node.texts("url").iter().find(|url| is_module(url)) =>
            {
                self.add_module_node(&unexpanded.node().name, &node, url, transform)
            }
            "Inline" => self.inline(&node, transform, depth),
            "Transform" => {
                self.visit_all(node.children("children"), &(transform * matrix(&node)?), depth)
            }
            "Group" | "Anchor" | "Billboard" | "Collision" => {
                self.visit_all(node.children("children"), transform, depth)
            }
            "LOD" => {
                let levels = node.children("level").chain(node.children("children"));
                self.visit_all(levels.take(1), transform, depth)
            }
            "Switch" => {
                let choice = usize::try_from(node.number("whichChoice", -1.0)? as i64);
                let chosen = choice.ok().and_then(|nth| {
                    node.children("choice").chain(node.children("children")).nth(nth)
                });
                self.visit_all(chosen.into_iter(), transform, depth)
            }
            "Shape" => self.shape(node, transform),
            "WorldInfo" => Ok(()),
            kind => {
                self.resources.leave_out(kind);
                Ok(())
            }
        }
    }

    fn shape(&mut self, node: NodeInstance, transform: &Matrix4<f64>) -> Result<()> {
        let Some(geometry) = node.child("geometry")? else { return Ok(()) };
        let Some(geometry) = Geometry::of(&geometry)? else {
            self.resources.leave_out(geometry.kind());
            return Ok(());
        };
        let elements = geometry.max_elements()?;
        self.elements = self.elements.saturating_add(elements);
        self.primitive_triangles +=
            if matches!(geometry, Geometry::Primitive(_)) { elements } else { 0 };
        if self.primitive_triangles > MAX_PRIMITIVE_TRIANGLES {
            return Err(format!(
                "its primitives make over {MAX_PRIMITIVE_TRIANGLES} triangles; simplify it"
            )
            .into());
        }
        self.shapes.push(PlacedShape { node, geometry, transform: *transform });
        if self.elements > MAX_ELEMENTS { Err(too_many_elements()) } else { Ok(()) }
    }

    /// Traverses the first of an `Inline` node's URLs that loads. Remote URLs are never fetched.
    ///
    /// If no local file loads, the model is incomplete and that is an error, unless the node also
    /// has a remote URL. The node is then skipped with a warning.
    fn inline(
        &mut self,
        node: &NodeInstance,
        transform: &Matrix4<f64>,
        depth: usize,
    ) -> Result<()> {
        let mut failure = None;
        for url in node.texts("url").iter().filter(|url| !is_remote(url) && !url.is_empty()) {
            match self.files.inlined(&resolve(&node.graph.path, url), self.resources) {
                Ok(graph) if self.inline_stack.contains(&graph.path) => {
                    let cycle = format!("{} > {}", self.inline_stack.join(" > "), graph.path);
                    return Err(
                        node.error_at_line(format!("an Inline that makes a cycle ({cycle})"))
                    );
                }
                Ok(graph) => return self.enter(&graph, transform, depth),
                Err(why) => failure = failure.or(Some(why)),
            }
        }
        if node.texts("url").iter().any(|url| is_remote(url)) {
            self.resources.leave_out("Inline from the web");
            if let Some(why) = failure {
                self.resources.warn(format!("an Inline is left out: {why}"));
            }
            return Ok(());
        }
        failure.map_or(Ok(()), Err)
    }

    fn add_module_node(
        &mut self,
        name: &str,
        node: &NodeInstance,
        url: &str,
        transform: &Matrix4<f64>,
    ) -> Result<()> {
        let setting = |parameter: &String| {
            let (key, value) = parameter.split_once('=').ok_or_else(|| {
                node.error_at_line("a parameter that is not of the form KEY=VALUE")
            })?;
            Ok((
                key.trim().into(),
                serde_json::from_str(value).unwrap_or(Value::from(value.trim())),
            ))
        };
        let config = node.texts("parameter").iter().map(setting).collect::<Result<_>>()?;
        self.resources.add_module_node(name, &resolve(&node.graph.path, url), config, transform)
    }
}

fn matrix(node: &NodeInstance) -> Result<Matrix4<f64>> {
    let vector = |name, default| node.vector(name, [default; 3]).map(Vector3::from);
    let rotation = |name| node.vector(name, [0.0; 4]).map(|given| rotation(given).to_homogeneous());
    let centre = vector("center", 0.0)?;
    let scale_orientation = rotation("scaleOrientation")?;
    Ok(Matrix4::new_translation(&(vector("translation", 0.0)? + centre))
        * rotation("rotation")?
        * scale_orientation
        * Matrix4::new_nonuniform_scaling(&vector("scale", 1.0)?)
        * scale_orientation.transpose()
        * Matrix4::new_translation(&-centre))
}
