//! Reads the scene's models, and says where each is in the world.

use crate::snapshot::{FileSpace, SceneSnapshot};
use madake_module::abi::{RArc, RSome};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::models::{Model, Models};
use madake_world::scene::{ModelFile, Piece, PieceId, Shape};
use madake_world::{Colour, Pose, directory::ObjectId};
use nalgebra::{Quaternion, Similarity3, UnitQuaternion, Vector3};

/// A model's place in the scene.
pub(crate) struct ModelPlace {
    pub(crate) piece: PieceId,
    pub(crate) name: String,
    pub(crate) file: ModelFile,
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

impl PlacedModel {
    /// The transform from the model's vertices to the world.
    pub(crate) fn to_world(&self) -> Similarity3<f64> {
        let ModelPlace { file, pose, scale, .. } = &self.place;
        let offset = Vector3::from(self.model.centre) - Vector3::from(file.origin(&self.model));
        similarity(*pose, *scale)
            * similarity(file.axes.rotation(), file.scale)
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
        for place in places(scene, object) {
            let (reply, ticket) = host.ticket(node);
            models.read(place.file.files.clone(), place.file.path.as_rstr(), reply)?;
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

fn places(scene: &SceneSnapshot, object: Option<ObjectId>) -> Vec<ModelPlace> {
    let mut places = Vec::new();
    for (piece, file) in scene.models() {
        let tint = tint_of(scene, piece.object);
        let is_shown = tint.is_none_or(|[.., opacity]| opacity > 0.0);
        if object.map_or(is_shown, |id| id == piece.object)
            && let Some((pose, scale)) = scene.locate(piece)
        {
            places.push(ModelPlace {
                piece: piece.id(),
                name: scene.names.get(&piece.object).cloned().unwrap_or_default(),
                file: file.clone(),
                space: FileSpace::of(piece, file),
                pose,
                scale,
                colour: tint.filter(|colour| colour[..3] != [1.0; 3]).or(piece.colour.into()),
            });
        }
    }
    places
}
