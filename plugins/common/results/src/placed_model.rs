//! Reads the scene's model files and generated meshes, and says where each is in the world.

use crate::snapshot::{FileSpace, SceneSnapshot};
use madake_kit::model_of_geometry;
use madake_module::abi::{RArc, RSome, RVec};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::models::{Elements, Model, Models};
use madake_world::scene::{Geometry, ModelFile, Piece, PieceId, Shape, Weights};
use madake_world::{Colour, Pose, directory::ObjectId};
use nalgebra::{Quaternion, Similarity3, UnitQuaternion, Vector3};
use std::collections::{HashMap, VecDeque};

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

enum ModelSource {
    File(RArc<Model>),
    Generated(Geometry, Weights),
}

/// A model of the scene, whose mesh may still have to be built.
pub(crate) struct SceneModel {
    place: ModelPlace,
    source: ModelSource,
}

impl SceneModel {
    pub(crate) fn has_triangles(&self) -> bool {
        match &self.source {
            ModelSource::File(model) => model.triangles() > 0,
            ModelSource::Generated(geometry, _) => {
                matches!(&*geometry.elements, Elements::Triangles(triangles) if !triangles.is_empty())
            }
        }
    }
}

/// Builds the meshes of generated geometry. That is slow, so call it off the kernel's thread.
pub(crate) fn build_meshes(models: Vec<SceneModel>) -> Vec<PlacedModel> {
    let build = |SceneModel { place, source }: SceneModel| {
        let model = match source {
            ModelSource::File(model) => model,
            ModelSource::Generated(geometry, weights) => {
                model_of_geometry(&morphed(&geometry, &weights))
            }
        };
        PlacedModel { place, model }
    };
    models.into_iter().map(build).collect()
}

pub(crate) struct ModelReader {
    /// The model files that are still being read, in the order in which they were asked for.
    reading: VecDeque<(ModelPlace, Ticket<RArc<Model>>)>,
    ready: Vec<SceneModel>,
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
        let tints = tints_of(scene);
        let mut reader = Self { reading: VecDeque::new(), ready: Vec::new() };
        for piece in scene.pieces.iter().filter(|piece| !piece.is_personal) {
            let tint = tints.get(&piece.object).copied().flatten();
            let is_shown = tint.is_none_or(|[.., opacity]| opacity > 0.0);
            if !object.map_or(is_shown, |id| id == piece.object) {
                continue;
            }
            match &piece.shape {
                RSome(Shape::File(file)) => {
                    let Some(place) = place_of(scene, piece, Some(&**file), tint) else { continue };
                    let (reply, ticket) = host.ticket(node);
                    models.read(file.files.clone(), file.path.as_rstr(), reply)?;
                    reader.reading.push_back((place, ticket));
                }
                RSome(Shape::Geometry(geometry)) => {
                    let Some(place) = place_of(scene, piece, None, tint) else { continue };
                    let source = ModelSource::Generated(Geometry::clone(geometry), piece.weights);
                    reader.ready.push(SceneModel { place, source });
                }
                _ => {}
            }
        }
        Ok(reader)
    }

    /// Hands over the models, in the order of their pieces, once all the files have been read.
    pub(crate) fn poll(&mut self) -> Result<Option<Vec<SceneModel>>> {
        while let Some(model) = self.reading.front().and_then(|(_, ticket)| ticket.redeem())
            && let Some((place, _)) = self.reading.pop_front()
        {
            self.ready.push(SceneModel { place, source: ModelSource::File(model?) });
        }
        if !self.reading.is_empty() {
            return Ok(None);
        }
        self.ready.sort_by_key(|model| model.place.piece);
        Ok(Some(std::mem::take(&mut self.ready)))
    }
}

/// The colour of the last tint on each object that has any.
fn tints_of(scene: &SceneSnapshot) -> HashMap<ObjectId, Option<Colour>> {
    let mut tints = HashMap::new();
    for piece in scene.pieces.iter() {
        if let (RSome(Shape::Tint), RSome(anchor)) = (&piece.shape, &piece.anchor) {
            tints.insert(anchor.object, piece.colour.into_option());
        }
    }
    tints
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

/// The place of a piece that shows `file`, or a generated mesh. None if one of its parents is missing.
fn place_of(
    scene: &SceneSnapshot,
    piece: &Piece,
    file: Option<&ModelFile>,
    tint: Option<Colour>,
) -> Option<ModelPlace> {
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
