//! Finds every shape of a world, and every node that names a module.

use super::files::{Files, is_remote, resolve};
use super::graph::{Graph, Instance, MAX_DEPTH, too_deep};
use super::{Unsupported, faces, primitives::Primitive};
use crate::surface::{MAX_TRIANGLES, too_many_triangles};
use crate::{folder::Folder, inhabitants::is_module};
use madake_module::Result;
use nalgebra::{Matrix4, Rotation3, Vector3};
use serde_json::Value;
use std::rc::Rc;

/// Of groups and shapes. A few lines of `USE` can stand for any number of them.
const MAX_NODES: usize = 1_000_000;
/// URLs and parameters are gone through at each use, so they count too.
const BYTES_TO_A_NODE: usize = 64;
/// Of spheres, cones and the like, which cost a file next to nothing.
const MAX_GENERATED: usize = 5_000_000;

pub(super) enum Geometry {
    Faces(Instance),
    Primitive(Primitive),
}

pub(super) struct Shape {
    pub(super) node: Instance,
    pub(super) geometry: Geometry,
    pub(super) transform: Matrix4<f64>,
}

pub(super) fn shapes(bytes: &[u8], folder: &mut Folder) -> Result<(Vec<Shape>, Unsupported)> {
    let (files, graph) = Files::of(bytes, folder)?;
    let (open, shapes, unsupported, nodes, triangles, generated) = Default::default();
    let mut walk = Walk { folder, files, open, shapes, unsupported, nodes, triangles, generated };
    walk.enter(&graph, &Matrix4::identity(), 0)?;
    Ok((walk.shapes, walk.unsupported))
}

struct Walk<'a, 'f> {
    folder: &'a mut Folder<'f>,
    files: Files,
    /// The paths of the files that lead here, the model's first.
    open: Vec<String>,
    shapes: Vec<Shape>,
    unsupported: Unsupported,
    nodes: usize,
    triangles: usize,
    generated: usize,
}

impl Walk<'_, '_> {
    fn enter(&mut self, graph: &Rc<Graph>, transform: &Matrix4<f64>, depth: usize) -> Result<()> {
        self.open.push(graph.path.clone());
        self.visit_all(Instance::roots(graph), transform, depth)?;
        self.open.pop();
        Ok(())
    }

    fn visit_all(
        &mut self,
        mut nodes: impl Iterator<Item = Instance>,
        transform: &Matrix4<f64>,
        depth: usize,
    ) -> Result<()> {
        nodes.try_for_each(|node| self.visit(node, transform, depth + 1))
    }

    fn visit(&mut self, written: Instance, transform: &Matrix4<f64>, depth: usize) -> Result<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(
                format!("it has more than {MAX_NODES} groups and shapes; simplify it").into()
            );
        } else if depth > MAX_DEPTH {
            return Err(written.fault(too_deep()));
        }
        let node = written.clone().expanded()?;
        let texts = node.texts("url").iter().chain(node.texts("parameter"));
        self.nodes += texts.map(|text| 1 + text.len() / BYTES_TO_A_NODE).sum::<usize>();
        match node.kind() {
            "Anchor" | "Inline"
                if let Some(url) = node.texts("url").iter().find(|it| is_module(it)) =>
            {
                self.settle(&written.node().name, &node, url, transform)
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
                self.unsupported.insert(kind.into());
                Ok(())
            }
        }
    }

    fn shape(&mut self, node: Instance, transform: &Matrix4<f64>) -> Result<()> {
        let Some(geometry) = node.child("geometry")? else { return Ok(()) };
        let (triangles, geometry) = match Primitive::of(&geometry)? {
            Some(primitive) => (primitive.most_triangles(), Geometry::Primitive(primitive)),
            None if geometry.kind() == "IndexedFaceSet" => {
                (faces::most_triangles(&geometry), Geometry::Faces(geometry))
            }
            None => {
                self.unsupported.insert(geometry.kind().into());
                return Ok(());
            }
        };
        self.triangles += triangles;
        self.generated += if matches!(geometry, Geometry::Primitive(_)) { triangles } else { 0 };
        if self.generated > MAX_GENERATED {
            return Err(
                format!("its primitives make over {MAX_GENERATED} triangles; simplify it").into()
            );
        }
        self.shapes.push(Shape { node, geometry, transform: *transform });
        if self.triangles > MAX_TRIANGLES { Err(too_many_triangles()) } else { Ok(()) }
    }

    /// Its URLs are alternatives. To lack a part of a model is an error, but the web is never asked.
    fn inline(&mut self, node: &Instance, transform: &Matrix4<f64>, depth: usize) -> Result<()> {
        let mut failure = None;
        for url in node.texts("url").iter().filter(|url| !is_remote(url) && !url.is_empty()) {
            match self.files.inlined(&resolve(&node.graph.path, url), self.folder) {
                Ok(graph) if self.open.contains(&graph.path) => {
                    let cycle = format!("{} > {}", self.open.join(" > "), graph.path);
                    return Err(node.fault(format!("an Inline that makes a cycle ({cycle})")));
                }
                Ok(graph) => return self.enter(&graph, transform, depth),
                Err(why) => failure = failure.or(Some(why)),
            }
        }
        if node.texts("url").iter().any(|url| is_remote(url)) {
            self.unsupported.insert("Inline from the web".into());
            self.folder.warnings.extend(failure.map(|why| format!("an Inline is left out: {why}")));
            return Ok(());
        }
        failure.map_or(Ok(()), Err)
    }

    fn settle(
        &mut self,
        name: &str,
        node: &Instance,
        url: &str,
        transform: &Matrix4<f64>,
    ) -> Result<()> {
        let setting = |parameter: &String| {
            let (key, value) = parameter
                .split_once('=')
                .ok_or_else(|| node.fault("a parameter that is not of the form KEY=VALUE"))?;
            Ok((
                key.trim().into(),
                serde_json::from_str(value).unwrap_or(Value::from(value.trim())),
            ))
        };
        let config = node.texts("parameter").iter().map(setting).collect::<Result<_>>()?;
        self.folder.settle(name, &resolve(&node.graph.path, url), config, transform)
    }
}

fn matrix(node: &Instance) -> Result<Matrix4<f64>> {
    let vector = |name, default| node.vector(name, [default; 3]).map(Vector3::from);
    let turn = |name| {
        let [x, y, z, angle] = node.vector(name, [0.0; 4])?;
        let axis = Vector3::new(x, y, z).try_normalize(0.0).unwrap_or_default();
        Result::<_>::Ok(Rotation3::new(axis * angle).to_homogeneous())
    };
    let (centre, stretch_axes) = (vector("center", 0.0)?, turn("scaleOrientation")?);
    Ok(Matrix4::new_translation(&(vector("translation", 0.0)? + centre))
        * turn("rotation")?
        * stretch_axes
        * Matrix4::new_nonuniform_scaling(&vector("scale", 1.0)?)
        * stretch_axes.transpose()
        * Matrix4::new_translation(&-centre))
}
