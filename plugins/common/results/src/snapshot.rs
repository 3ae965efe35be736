//! The scene at one instant, with each piece's place in the world.

use madake_module::{
    Host, Result, Time,
    abi::{RSome, RVec},
};
use madake_world::scene::{ModelFile, Piece, PieceId, Scene, Shape};
use madake_world::{Axes, Part, Pose, directory::ObjectId, environment::Environment};
use std::collections::HashMap;

/// A longer chain of parent bodies and anchors is treated as a cycle.
const MAX_PARENT_DEPTH: usize = 8;

pub(crate) struct SceneSnapshot {
    /// The scene's pieces, sorted by id.
    pub(crate) pieces: RVec<Piece>,
    pub(crate) names: HashMap<ObjectId, String>,
    now: Time,
}

/// A file's coordinate system, as it lies in the world.
#[derive(Clone, Copy, Default)]
pub(crate) struct FileSpace {
    pub(crate) axes: Axes,
    /// Whether a patient's axes are the world's own. That is so beside a patient whose file states no axes.
    is_lying: bool,
}

impl FileSpace {
    pub(crate) fn of(piece: &Piece, file: &ModelFile) -> Self {
        let is_turned_back = piece.start.angle_to(Axes::Lps.rotation().inverse()) < 1e-6;
        Self { axes: file.axes, is_lying: file.axes.is_patient_space() && is_turned_back }
    }

    /// The rotation from the world's axes to these.
    pub(crate) fn rotation_from_world(self) -> Pose {
        let upright = if self.is_lying { Axes::Lps.rotation() } else { Pose::default() };
        self.axes.rotation().inverse().then(upright)
    }
}

impl SceneSnapshot {
    pub(crate) fn take<M: 'static>(host: &Host<M>, environment: &Environment) -> Result<Self> {
        let names = environment
            .objects()?
            .into_iter()
            .map(|object| (object.id, object.name.into()))
            .collect();
        let scene: Scene = host.service()?;
        Ok(Self { pieces: scene.snapshot()?, names, now: host.now() })
    }

    pub(crate) fn get(&self, id: PieceId) -> Option<&Piece> {
        self.pieces.get(self.pieces.binary_search_by_key(&id, Piece::id).ok()?)
    }

    /// A piece's pose and scale in the world. None if one of its parents is missing.
    pub(crate) fn locate(&self, piece: &Piece) -> Option<(Pose, f64)> {
        let mut pose = Pose::default();
        let mut scale = 1.0;
        let mut link = piece;
        for _ in 0..MAX_PARENT_DEPTH {
            let factor = link.motion.scale_at(self.now);
            pose.position = pose.position.map(|coordinate| coordinate * factor);
            pose = link.motion.at(self.now).then(pose);
            scale *= factor;
            let body =
                (link.part != Part::BODY).then_some(PieceId { part: Part::BODY, ..link.id() });
            match link.anchor.into_option().or(body) {
                Some(parent) => link = self.get(parent)?,
                None => return Some((pose, scale)),
            }
        }
        None
    }

    /// The shared pieces that show a model file.
    pub(crate) fn models(&self) -> impl Iterator<Item = (&Piece, &ModelFile)> {
        self.pieces.iter().filter(|piece| !piece.is_personal).filter_map(|piece| {
            match &piece.shape {
                RSome(Shape::File(file)) => Some((piece, &**file)),
                _ => None,
            }
        })
    }

    /// The space in which marks are exported: LPS if there is a patient, and else that of the files whose
    /// up axis is not the world's, if there are any.
    pub(crate) fn space(&self) -> FileSpace {
        let scans = self.pieces.iter().filter_map(|piece| match &piece.shape {
            RSome(Shape::Scan(file, _)) => Some((piece, &**file)),
            _ => None,
        });
        let spaces = Vec::from_iter(
            self.models().chain(scans).map(|(piece, file)| FileSpace::of(piece, file)),
        );
        let has = |axes: &Axes| spaces.iter().any(|space| space.axes == *axes);
        let axes =
            [Axes::Lps, Axes::Ras, Axes::ZUp, Axes::XUp].into_iter().find(has).unwrap_or_default();
        let is_lying = spaces.iter().any(|space| space.is_lying);
        FileSpace { axes: if axes.is_patient_space() { Axes::Lps } else { axes }, is_lying }
    }
}
