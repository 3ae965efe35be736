//! The pins and rulers, as the window shows them.

use crate::Control;
use crate::commands::{CommandOutcome, PendingCommand};
use madake_kit::{RulerEnd, is_plausible, ruler_length};
use madake_module::abi::{RSome, RString};
use madake_module::{Result, Time};
use madake_world::Part;
use madake_world::bundles::Digest;
use madake_world::models::Models;
use madake_world::scene::{ModelFile, Piece, PieceId, Scene, Shape};
use serde_json::{Value, json};
use std::collections::HashMap;

/// A longer chain of parts and anchors is taken for a loop.
const MAX_PARENT_DEPTH: usize = 8;

/// A model file, by its bundle and its path there.
pub(crate) type FileKey = (Digest, RString);

/// The edges of each model that has been read, in its file's units; none if it is unreadable.
pub(crate) type ModelEdges = HashMap<FileKey, Option<[f64; 3]>>;

fn key_of(file: &ModelFile) -> FileKey {
    (file.bundle, file.path.clone())
}

/// The scene at one instant.
struct SceneSnapshot<'a> {
    /// In the order of their ids.
    pieces: &'a [Piece],
    now: Time,
    edges: &'a ModelEdges,
}

impl SceneSnapshot<'_> {
    fn get(&self, id: PieceId) -> Option<&Piece> {
        self.pieces.get(self.pieces.binary_search_by_key(&id, Piece::id).ok()?)
    }

    /// A pin, or both ends of a ruler. None for any other piece.
    fn ends_of<'a>(&'a self, piece: &'a Piece) -> Option<Vec<&'a Piece>> {
        match piece.shape {
            RSome(Shape::Pin) => Some(vec![piece]),
            RSome(Shape::Ruler(part)) => {
                Some(vec![piece, self.get(PieceId { part, ..piece.id() })?])
            }
            _ => None,
        }
    }

    /// The model that a piece is attached to, unless somebody has stated its unit.
    fn unstated_model_under(&self, piece: &Piece) -> Option<&ModelFile> {
        match &self.get(piece.anchor.into_option()?)?.shape {
            RSome(Shape::File(file)) if !file.is_unit_stated => Some(file),
            _ => None,
        }
    }

    /// None if something that it moves with is missing.
    fn locate(&self, piece: &Piece) -> Option<RulerEnd> {
        let (mut position, mut scale, mut link) = ([0.0; 3], 1.0, piece);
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
        if under.is_some_and(|it| matches!(it.shape, RSome(Shape::Placeholder))) {
            return false;
        }
        self.unstated_model_under(piece).is_none_or(|file| {
            let edges = self.edges.get(&key_of(file)).copied().flatten();
            edges.is_some_and(|edges| is_plausible(edges, file.scale))
        })
    }
}

impl Control {
    /// It waits for each model under a ruler whose size has yet to show that its unit is plausible.
    pub(crate) fn measurements(&self) -> Result<CommandOutcome> {
        let pieces = self.host.service::<Scene>()?.snapshot()?;
        let scene =
            SceneSnapshot { pieces: &pieces, now: self.host.now(), edges: &self.model_edges };
        let marks = Vec::from_iter(pieces.iter().filter_map(|piece| scene.ends_of(piece)));
        let ruler_ends = marks.iter().filter(|ends| ends.len() == 2).flatten();
        let files = ruler_ends.filter_map(|end| scene.unstated_model_under(end));
        let mut unread = HashMap::<_, _>::from_iter(files.map(|file| (key_of(file), file)));
        unread.retain(|key, _| !self.model_edges.contains_key(key));
        if !unread.is_empty() {
            let models: Models = self.host.service()?;
            let mut reading = Vec::new();
            for (key, file) in unread {
                let (reply, ticket) = self.host.ticket(self.node);
                models.read(file.files.clone(), file.path.as_rstr(), reply)?;
                reading.push((key, ticket));
            }
            return Ok(CommandOutcome::Waiting(PendingCommand::Measurements(reading)));
        }

        let objects = self.environment.objects()?;
        let names = HashMap::<_, _>::from_iter(objects.iter().map(|it| (it.id, it.name.as_str())));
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
        Ok(CommandOutcome::Done(
            json!({ "marks": Value::from_iter(marks.iter().filter_map(describe)) }),
        ))
    }
}
