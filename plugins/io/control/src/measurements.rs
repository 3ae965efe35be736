//! The reply to `measurements`: the positions of pins and the lengths of rulers, as the window
//! shows them.

use madake_kit::{RulerEnd, is_plausible, ruler_length};
use madake_module::abi::{RArc, RSome, RString};
use madake_module::{Host, NodeId, Result, Ticket, Time};
use madake_world::bundles::Digest;
use madake_world::models::{Model, Models};
use madake_world::scene::{ModelFile, Piece, PieceId, Scene, Shape};
use madake_world::{Axes, Part, environment::Environment};
use serde_json::{Value, json};
use std::collections::HashMap;

/// A longer chain of parent bodies and anchors is treated as a cycle.
const MAX_PARENT_DEPTH: usize = 8;

/// Identifies a model file by its bundle's digest and its path in that bundle.
type FileKey = (Digest, RString);

/// The edge lengths of each model's bounding box, in its file's units. The value is `None` for an
/// unreadable file.
type ModelEdges = HashMap<FileKey, Option<[f64; 3]>>;

fn key_of(file: &ModelFile) -> FileKey {
    (file.bundle, file.path.clone())
}

/// The scene at one instant.
struct SceneSnapshot<'a> {
    /// The scene's pieces, sorted by id.
    pieces: &'a [Piece],
    now: Time,
    edges: &'a ModelEdges,
}

impl SceneSnapshot<'_> {
    fn get(&self, id: PieceId) -> Option<&Piece> {
        self.pieces.get(self.pieces.binary_search_by_key(&id, Piece::id).ok()?)
    }

    /// The pieces that a mark measures: one for a pin, and both ends for a ruler. It is `None` for
    /// any other piece.
    fn ends_of<'a>(&'a self, piece: &'a Piece) -> Option<Vec<&'a Piece>> {
        match piece.shape {
            RSome(Shape::Pin) => Some(vec![piece]),
            RSome(Shape::Ruler(part)) => {
                Some(vec![piece, self.get(PieceId { part, ..piece.id() })?])
            }
            _ => None,
        }
    }

    /// The model file that a piece is attached to, if that model's unit has not been stated.
    fn unstated_model_under(&self, piece: &Piece) -> Option<&ModelFile> {
        match &self.get(piece.anchor.into_option()?)?.shape {
            RSome(Shape::File(file)) if !file.is_unit_stated => Some(file),
            _ => None,
        }
    }

    /// Computes a piece's world position and scale by walking up its parents. Returns `None` if a
    /// parent is missing.
    fn locate(&self, piece: &Piece) -> Option<RulerEnd> {
        let mut position = [0.0; 3];
        let mut scale = 1.0;
        let mut link = piece;
        for _ in 0..MAX_PARENT_DEPTH {
            let factor = link.motion.scale_at(self.now);
            position =
                link.motion.at(self.now).place(position.map(|coordinate| coordinate * factor));
            scale *= factor;
            let body =
                (link.part != Part::BODY).then_some(PieceId { part: Part::BODY, ..link.id() });
            match link.anchor.into_option().or(body) {
                Some(parent) => link = self.get(parent)?,
                None => {
                    let object = piece.anchor.map_or(piece.object, |anchor| anchor.object);
                    let has_known_unit = self.has_known_unit(piece);
                    return Some(RulerEnd { position, object, scale, has_known_unit });
                }
            }
        }
        None
    }

    fn has_known_unit(&self, piece: &Piece) -> bool {
        let under = piece.anchor.into_option().and_then(|anchor| self.get(anchor));
        if under.is_some_and(|under| matches!(under.shape, RSome(Shape::Placeholder))) {
            return false;
        }
        self.unstated_model_under(piece).is_none_or(|file| {
            let edges = self.edges.get(&key_of(file)).copied().flatten();
            edges.is_some_and(|edges| is_plausible(edges, file.scale))
        })
    }
}

/// Answers `measurements`, and caches the sizes of the models that rulers are on.
#[derive(Default)]
pub(crate) struct Measurements {
    model_edges: ModelEdges,
    /// The model files that are being read.
    reading: Vec<(FileKey, Ticket<RArc<Model>>)>,
}

impl Measurements {
    /// Returns the report, or `None` while model files are being read, in which case `node` will be
    /// woken. A ruler on a model with no stated unit has a length only if the model's size is
    /// plausible, so each such model is read first.
    pub(crate) fn poll_report<M: 'static>(
        &mut self,
        host: &Host<M>,
        environment: &Environment,
        node: NodeId,
    ) -> Result<Option<Value>> {
        self.reading.retain(|(file, ticket)| {
            let Some(model) = ticket.redeem() else { return true };
            let edges = model.ok().map(|model| model.edges(Axes::YUp));
            self.model_edges.insert(file.clone(), edges);
            false
        });
        if !self.reading.is_empty() {
            return Ok(None);
        }

        let pieces = host.service::<Scene>()?.snapshot()?;
        let scene = SceneSnapshot { pieces: &pieces, now: host.now(), edges: &self.model_edges };
        let marks = Vec::from_iter(pieces.iter().filter_map(|piece| scene.ends_of(piece)));
        let ruler_ends = marks.iter().filter(|ends| ends.len() == 2).flatten();
        let files = ruler_ends.filter_map(|end| scene.unstated_model_under(end));
        let mut unread = HashMap::<_, _>::from_iter(files.map(|file| (key_of(file), file)));
        unread.retain(|key, _| !self.model_edges.contains_key(key));
        if !unread.is_empty() {
            let models: Models = host.service()?;
            let mut reading = Vec::new();
            for (key, file) in unread {
                let (reply, ticket) = host.ticket(node);
                models.read(file.files.clone(), file.path.as_rstr(), reply)?;
                reading.push((key, ticket));
            }
            self.reading = reading;
            return Ok(None);
        }

        let objects = environment.objects()?;
        let names = HashMap::<_, _>::from_iter(
            objects.iter().map(|object| (object.id, object.name.as_str())),
        );
        let describe = |pieces: &Vec<&Piece>| {
            let ends =
                pieces.iter().map(|piece| scene.locate(piece)).collect::<Option<Vec<_>>>()?;
            let (kind, metres) = match ends[..] {
                [start, end] => ("ruler", ruler_length([start, end]).ok()),
                _ => ("pin", None),
            };
            let under = pieces.iter().map(|piece| names.get(&piece.anchor.into_option()?.object));
            Some(json!({
                "id": pieces[0].object.to_string(),
                "name": names.get(&pieces[0].object),
                "kind": kind,
                "text": pieces[0].label,
                "objects": Vec::from_iter(under),
                "points": Vec::from_iter(ends.iter().map(|end| end.position)),
                "metres": metres,
                "degrees": null,
            }))
        };
        Ok(Some(json!({ "marks": Value::from_iter(marks.iter().filter_map(describe)) })))
    }
}
