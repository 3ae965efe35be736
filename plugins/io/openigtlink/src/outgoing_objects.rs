//! The objects whose transforms are sent.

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

/// The model that the other end is taken to have of an object. It knows nothing of bodies.
enum RemoteModel {
    /// One in millimetres, around the body's origin.
    Generic,
    Loading(RArc<ModelFile>, Ticket<RArc<Model>>),
    /// The object's file, with the pose on the body of its coordinates, as the other end holds them.
    File(RArc<ModelFile>, Pose),
    /// No transform is sent, since it could only be wrong.
    Unreadable(RArc<ModelFile>),
}

impl RemoteModel {
    fn is_from_file(&self, wanted: &RArc<ModelFile>) -> bool {
        match self {
            Self::Generic => false,
            Self::Loading(file, _) | Self::File(file, _) | Self::Unreadable(file) => {
                let key = |it: &ModelFile| (it.bundle, it.scale, it.centred, it.axes);
                key(file) == key(wanted) && file.path == wanted.path
            }
        }
    }
}

/// Where an object's file is in the world.
pub(crate) struct ModelTransform<'a> {
    pub(crate) id: ObjectId,
    pub(crate) name: &'a str,
    pub(crate) pose: Pose,
    /// The millimetres to one of its units.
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
    /// None outside a session.
    pub(crate) fn find<M: 'static>(host: &Host<M>) -> Option<Self> {
        Some(Self {
            scene: host.find()?,
            environment: host.find()?,
            models: host.find()?,
            objects: BTreeMap::new(),
        })
    }

    /// Lists all but avatars and what is attached to another object. `node` is woken when a file has been read.
    pub(crate) fn refresh<M: 'static>(&mut self, host: &Host<M>, node: NodeId) -> Result<()> {
        let bodies = self
            .scene
            .snapshot()?
            .into_iter()
            .filter(|it| it.part == Part::BODY && it.anchor.is_none());
        let mut shapes = HashMap::<_, _>::from_iter(bodies.map(|it| (it.object, it.shape)));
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
            let on_body = Pose { position: on_body.position.map(|it| it * scale), ..on_body };
            let (pose, scale) = (motion.at(now).then(on_body), scale * unit / MILLIMETRE);
            Some(ModelTransform { id: *id, name, pose, scale, is_at_rest: motion.rests_from(now) })
        });
        model_transforms.collect()
    }
}

fn file_on_body(file: &ModelFile, model: &Model) -> Pose {
    let centre = if file.centred { model.centre() } else { [0.0; 3] };
    file.axes.rotation().then(Pose::at(centre.map(|coordinate| -coordinate * file.scale)))
}
