//! The positions of pins, the lengths of rulers and drawings, and the sizes of angles, as the window shows them.

use crate::snapshot::SceneSnapshot;
use madake_kit::{
    RulerEnd, angle_degrees, is_plausible, name_order, polyline_length, ruler_length,
};
use madake_module::abi::{RArc, RSome, RString};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::bundles::Digest;
use madake_world::models::{Model, Models};
use madake_world::scene::{ModelFile, Piece, PieceId, Shape};
use madake_world::{Axes, environment::Environment};
use serde::Serialize;
use std::collections::HashMap;

/// One mark, as the control stream reports it.
#[derive(Serialize)]
pub struct Measurement {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    pub(crate) text: String,
    /// For each point, the name of the object that it is on.
    pub(crate) objects: Vec<Option<String>>,
    pub(crate) points: Vec<[f64; 3]>,
    pub(crate) metres: Option<f64>,
    pub(crate) degrees: Option<f64>,
}

/// Identifies a model file by its bundle's digest and its path in that bundle.
type FileKey = (Digest, RString);

fn key_of(file: &ModelFile) -> FileKey {
    (file.bundle, file.path.clone())
}

/// The pieces that a mark measures, in order. It is `None` for any other piece.
fn points_of<'a>(scene: &'a SceneSnapshot, piece: &'a Piece) -> Option<Vec<&'a Piece>> {
    let sibling = |part| scene.get(PieceId { part, ..piece.id() });
    match piece.shape {
        RSome(Shape::Pin | Shape::Polyline(_)) => Some(vec![piece]),
        RSome(Shape::Ruler(to)) => Some(vec![piece, sibling(to)?]),
        RSome(Shape::Angle(vertex, to)) => Some(vec![piece, sibling(vertex)?, sibling(to)?]),
        _ => None,
    }
}

fn shape_under<'a>(scene: &'a SceneSnapshot, piece: &Piece) -> Option<&'a Shape> {
    scene.get(piece.anchor.into_option()?)?.shape.as_ref().into_option()
}

/// Measures the session's marks, and caches the sizes of the models that rulers are on.
#[derive(Default)]
pub struct Measurer {
    /// The edges of each model's bounding box, in its file's units. None for an unreadable file.
    model_edges: HashMap<FileKey, Option<[f64; 3]>>,
    /// The model files that are being read.
    reading: Vec<(FileKey, Ticket<RArc<Model>>)>,
}

impl Measurer {
    /// Returns the marks in the order of their names, or `None` while model files are being read, in which case `node` will be
    /// woken. A ruler on a model with no stated unit has a length only if the model's size is
    /// plausible, so each such model is read first.
    pub fn poll<M: 'static>(
        &mut self,
        host: &Host<M>,
        environment: &Environment,
        node: NodeId,
    ) -> Result<Option<Vec<Measurement>>> {
        self.reading.retain(|(file, ticket)| {
            let Some(model) = ticket.redeem() else { return true };
            let edges = model.ok().map(|model| model.edges(Axes::YUp));
            self.model_edges.insert(file.clone(), edges);
            false
        });
        if !self.reading.is_empty() {
            return Ok(None);
        }

        let scene = SceneSnapshot::take(host, environment)?;
        let marks =
            Vec::from_iter(scene.pieces.iter().filter_map(|piece| points_of(&scene, piece)));
        let has_length = |points: &&Vec<&Piece>| {
            matches!(points[0].shape, RSome(Shape::Ruler(_) | Shape::Polyline(_)))
        };
        for end in marks.iter().filter(has_length).flatten() {
            if let Some(Shape::File(file)) = shape_under(&scene, end)
                && !file.is_unit_stated
                && !self.model_edges.contains_key(&key_of(file))
                && self.reading.iter().all(|(key, _)| *key != key_of(file))
            {
                let (reply, ticket) = host.ticket(node);
                host.service::<Models>()?.read(file.files.clone(), file.path.as_rstr(), reply)?;
                self.reading.push((key_of(file), ticket));
            }
        }
        if !self.reading.is_empty() {
            return Ok(None);
        }
        let mut measurements =
            Vec::from_iter(marks.iter().filter_map(|points| self.measure(&scene, points)));
        measurements.sort_by_cached_key(|measurement| name_order(&measurement.name));
        Ok(Some(measurements))
    }

    fn measure(&self, scene: &SceneSnapshot, pieces: &[&Piece]) -> Option<Measurement> {
        let ends =
            pieces.iter().map(|piece| self.locate(scene, piece)).collect::<Option<Vec<_>>>()?;
        let mut points = Vec::from_iter(ends.iter().map(|end| end.position));
        let (kind, metres, degrees) = match ends[..] {
            [start] if let RSome(Shape::Polyline(line)) = &pieces[0].shape => {
                let (pose, scale) = scene.locate(pieces[0])?;
                points = line
                    .iter()
                    .map(|point| pose.place(point.map(|metres| f64::from(metres) * scale)))
                    .collect();
                ("drawing", start.has_known_unit.then(|| polyline_length(line)), None)
            }
            [start, end] => ("ruler", ruler_length([start, end]).ok(), None),
            [start, vertex, end] => {
                ("angle", None, angle_degrees([start, vertex, end].map(|end| end.position)))
            }
            _ => ("pin", None, None),
        };
        let under = |piece: &&Piece| scene.names.get(&piece.anchor.into_option()?.object).cloned();
        Some(Measurement {
            id: pieces[0].object.to_string(),
            name: scene.names.get(&pieces[0].object)?.clone(),
            kind,
            text: pieces[0].label.to_string(),
            objects: pieces.iter().map(under).cycle().take(points.len()).collect(),
            points,
            metres,
            degrees,
        })
    }

    fn locate(&self, scene: &SceneSnapshot, piece: &Piece) -> Option<RulerEnd> {
        let (pose, scale) = scene.locate(piece)?;
        let has_known_unit = match shape_under(scene, piece) {
            Some(Shape::Placeholder) => false,
            Some(Shape::File(file)) if !file.is_unit_stated => {
                let edges = self.model_edges.get(&key_of(file)).copied().flatten();
                edges.is_some_and(|edges| is_plausible(edges, file.scale))
            }
            _ => true,
        };
        let object = piece.anchor.map_or(piece.object, |anchor| anchor.object);
        Some(RulerEnd { position: pose.position, object, scale, has_known_unit })
    }
}
