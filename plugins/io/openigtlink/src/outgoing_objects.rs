//! Chooses the objects that are sent as TRANSFORM messages, and computes the transform of each
//! object's model.

use crate::axes::WireAxes;
use madake_module::abi::{RArc, RSome, RString};
use madake_module::{Host, NodeId, Result, Ticket, Time};
use madake_world::directory::ObjectId;
use madake_world::environment::{Condition, Environment};
use madake_world::models::{Model, Models};
use madake_world::scene::{ModelFile, Scene, Shape};
use madake_world::{Part, Pose};
use std::collections::{BTreeMap, HashMap};

const MILLIMETRE: f64 = 1e-3;

/// The model that the other program is assumed to have loaded for an object. That program knows
/// only the model's file, and nothing of the object's body frame.
enum RemoteModel {
    /// The object has no model file, so a model in millimetres around the body's origin is assumed.
    Generic,
    /// The object's file is being read, to find its centre and its stated axes.
    Loading(RArc<ModelFile>, Ticket<RArc<Model>>),
    /// The object's file, and the pose in the body's frame of the file's coordinates as the other
    /// program holds them.
    File(RArc<ModelFile>, Pose),
    /// The object's file cannot be read. No transform is sent, because any transform would be
    /// wrong.
    Unreadable(RArc<ModelFile>),
}

impl RemoteModel {
    fn is_from_file(&self, wanted: &RArc<ModelFile>) -> bool {
        match self {
            Self::Generic => false,
            Self::Loading(file, _) | Self::File(file, _) | Self::Unreadable(file) => {
                let key = |file: &ModelFile| {
                    (file.bundle, file.scale, file.centred, file.centre, file.axes)
                };
                key(file) == key(wanted) && file.path == wanted.path
            }
        }
    }
}

/// Where an object's model is in the world: the content of one TRANSFORM message.
pub(crate) struct ModelTransform<'a> {
    pub(crate) id: ObjectId,
    pub(crate) name: &'a str,
    pub(crate) pose: Pose,
    /// Millimetres per unit of the model's file, including the object's own scale.
    pub(crate) scale: f64,
    pub(crate) is_at_rest: bool,
}

pub(crate) struct OutgoingObjects {
    pub(crate) scene: Scene,
    environment: Environment,
    models: Models,
    objects: BTreeMap<ObjectId, (RString, RemoteModel)>,
}

impl OutgoingObjects {
    /// Looks up the session's services. None outside a session.
    pub(crate) fn find<M: 'static>(host: &Host<M>) -> Option<Self> {
        Some(Self {
            scene: host.find()?,
            environment: host.find()?,
            models: host.find()?,
            objects: BTreeMap::new(),
        })
    }

    /// Lists the live objects anew, leaving out avatars and objects that are anchored to another.
    /// `node` is woken when a model file has been read.
    pub(crate) fn refresh<M: 'static>(&mut self, host: &Host<M>, node: NodeId) -> Result<()> {
        let bodies = self
            .scene
            .snapshot()?
            .into_iter()
            .filter(|piece| piece.part == Part::BODY && piece.anchor.is_none());
        let mut shapes =
            HashMap::<_, _>::from_iter(bodies.map(|piece| (piece.object, piece.shape)));
        let mut known = std::mem::take(&mut self.objects);
        for object in self.environment.objects()? {
            let is_listed = object.condition == Condition::Live && object.avatar_of.is_none();
            let Some(shape) = shapes.remove(&object.id).filter(|_| is_listed) else { continue };
            let remote_model = match (shape, known.remove(&object.id)) {
                (RSome(Shape::File(file)), Some((_, old))) if old.is_from_file(&file) => old,
                (RSome(Shape::File(file)), _) => {
                    let (reply, ticket) = host.ticket(node);
                    self.models.read(file.files.clone(), file.path.as_rstr(), reply)?;
                    RemoteModel::Loading(file, ticket)
                }
                _ => RemoteModel::Generic,
            };
            self.objects.insert(object.id, (object.name, remote_model));
        }
        Ok(())
    }

    /// The transform at `now` of each object whose model is known.
    pub(crate) fn model_transforms<M: 'static>(
        &mut self,
        host: &Host<M>,
        now: Time,
        axes: WireAxes,
    ) -> Vec<ModelTransform<'_>> {
        let model_transforms = self.objects.iter_mut().filter_map(|(id, (name, remote_model))| {
            if let RemoteModel::Loading(file, ticket) = remote_model {
                *remote_model = match ticket.redeem()? {
                    Ok(model) => {
                        let on_body = file_on_body(file, &model).then(axes.loaded_to_file(&model));
                        RemoteModel::File(file.clone(), on_body)
                    }
                    Err(why) => {
                        host.warn(format!("{why}. OpenIGTLink is sent no transform of {name}"));
                        RemoteModel::Unreadable(file.clone())
                    }
                };
            }
            let (on_body, unit) = match remote_model {
                RemoteModel::Generic => (axes.0.rotation(), MILLIMETRE),
                RemoteModel::File(file, on_body) => (*on_body, file.scale),
                RemoteModel::Loading(..) | RemoteModel::Unreadable(_) => return None,
            };
            let motion = self.scene.motion(*id, Part::BODY).ok()?.into_option()?;
            let scale = motion.scale_at(now);
            let on_body =
                Pose { position: on_body.position.map(|metres| metres * scale), ..on_body };
            let pose = motion.at(now).then(on_body);
            let scale = scale * unit / MILLIMETRE;
            Some(ModelTransform { id: *id, name, pose, scale, is_at_rest: motion.rests_from(now) })
        });
        model_transforms.collect()
    }
}

/// The pose of a file's coordinates in the frame of the object's body.
fn file_on_body(file: &ModelFile, model: &Model) -> Pose {
    let origin = file.origin(model);
    file.axes.rotation().then(Pose::at(origin.map(|coordinate| -coordinate * file.scale)))
}
