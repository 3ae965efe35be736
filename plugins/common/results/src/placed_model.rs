//! Reads the scene's model files and generated meshes, and says where each is in the world.

use crate::snapshot::{FileSpace, SceneSnapshot};
use madake_kit::model_of_geometry;
use madake_module::abi::{RArc, RSome, RVec};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::models::{Model, Models};
use madake_world::scene::{Geometry, ModelFile, Piece, PieceId, Shape, Weights};
use madake_world::{Colour, Pose, directory::ObjectId};
use nalgebra::{Quaternion, Similarity3, UnitQuaternion, Vector3};

/// A model's place in the scene.
pub(crate) struct ModelPlace {
    pub(crate) piece: PieceId,
    pub(crate) name: String,
    /// `None` for a mesh that an object has generated.
    file: Option<ModelFile>,
    pub(crate) space: FileSpace,
    /// The pose and the scale of the part that shows the model.
    pub(crate) pose: Pose,
    pub(crate) scale: f64,
    /// The colour that replaces the model's own.
    pub(crate) colour: Option<Colour>,
}

pub(crate) struct PlacedModel {
    pub(crate) place: ModelPlace,
    pub(crate) model: RArc<Model>,
}

pub(crate) fn similarity(pose: Pose, scale: f64) -> Similarity3<f64> {
    let rotation = UnitQuaternion::from_quaternion(Quaternion::from(pose.rotation));
    Similarity3::from_parts(Vector3::from(pose.position).into(), rotation, scale)
}

impl ModelPlace {
    /// The length of one of the model's own units, in metres.
    pub(crate) fn unit(&self) -> f64 {
        self.file.as_ref().map_or(1.0, |file| file.scale)
    }
}

impl PlacedModel {
    /// The transform from the model's vertices to the world.
    pub(crate) fn to_world(&self) -> Similarity3<f64> {
        let ModelPlace { file, space, pose, scale, .. } = &self.place;
        let origin = file.as_ref().map_or([0.0; 3], |file| file.origin(&self.model));
        let offset = Vector3::from(self.model.centre) - Vector3::from(origin);
        similarity(*pose, *scale)
            * similarity(space.axes.rotation(), self.place.unit())
            * similarity(Pose::at(offset.into()), 1.0)
    }
}

pub(crate) struct ModelReader {
    /// The models that are still being read, in order.
    reading: Vec<(ModelPlace, Ticket<RArc<Model>>)>,
    read: Vec<PlacedModel>,
}

impl ModelReader {
    /// Starts to read the models of one object, or else all that are not hidden. `node` is woken as they come.
    pub(crate) fn begin<M: 'static>(
        host: &Host<M>,
        node: NodeId,
        scene: &SceneSnapshot,
        object: Option<ObjectId>,
    ) -> Result<Self> {
        let models: Models = host.service()?;
        let mut reading = Vec::new();
        for piece in scene.pieces.iter().filter(|piece| !piece.is_personal) {
            let Some(place) = place_of(scene, piece, object) else { continue };
            let (reply, ticket) = host.ticket(node);
            match &piece.shape {
                RSome(Shape::File(file)) => {
                    models.read(file.files.clone(), file.path.as_rstr(), reply)?
                }
                RSome(Shape::Geometry(geometry)) => {
                    reply.send(Ok(model_of_geometry(&morphed(geometry, &piece.weights))))
                }
                _ => continue,
            }
            reading.push((place, ticket));
        }
        Ok(Self { reading, read: Vec::new() })
    }

    /// Hands over the models once all have been read.
    pub(crate) fn poll(&mut self) -> Result<Option<Vec<PlacedModel>>> {
        while let Some(model) = self.reading.first().and_then(|(_, ticket)| ticket.redeem()) {
            self.read.push(PlacedModel { place: self.reading.remove(0).0, model: model? });
        }
        Ok(self.reading.is_empty().then(|| std::mem::take(&mut self.read)))
    }
}

/// The colour of the tint on an object, if it has one.
fn tint_of(scene: &SceneSnapshot, object: ObjectId) -> Option<Colour> {
    let is_on_it = |piece: &&Piece| piece.anchor.map(|anchor| anchor.object) == RSome(object);
    let tint = scene
        .pieces
        .iter()
        .filter(is_on_it)
        .rfind(|piece| matches!(piece.shape, RSome(Shape::Tint)));
    tint?.colour.into()
}

/// The geometry as it is shown with these morph weights.
fn morphed(geometry: &Geometry, weights: &Weights) -> Geometry {
    let mut positions = RVec::clone(&geometry.positions);
    for (target, weight) in geometry.targets.iter().zip(weights) {
        for (position, shift) in positions.iter_mut().zip(target) {
            *position = (Vector3::from(*position) + Vector3::from(*shift) * *weight).into();
        }
    }
    Geometry { positions: RArc::new(positions), targets: RArc::default(), ..geometry.clone() }
}

/// The place of a piece that shows a model, if it is part of `object`, or with no `object` if it is not
/// hidden.
fn place_of(scene: &SceneSnapshot, piece: &Piece, object: Option<ObjectId>) -> Option<ModelPlace> {
    let file = match &piece.shape {
        RSome(Shape::File(file)) => Some(&**file),
        RSome(Shape::Geometry(_)) => None,
        _ => return None,
    };
    let tint = tint_of(scene, piece.object);
    let is_shown = tint.is_none_or(|[.., opacity]| opacity > 0.0);
    if !object.map_or(is_shown, |id| id == piece.object) {
        return None;
    }
    let (pose, scale) = scene.locate(piece)?;
    Some(ModelPlace {
        piece: piece.id(),
        name: scene.names.get(&piece.object).cloned().unwrap_or_default(),
        file: file.cloned(),
        space: file.map(|file| FileSpace::of(piece, file)).unwrap_or_default(),
        pose,
        scale,
        colour: tint.filter(|colour| colour[..3] != [1.0; 3]).or(piece.colour.into()),
    })
}
