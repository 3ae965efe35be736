//! The objects whose transforms are sent.

use madake_module::abi::{RArc, RSome, RString};
use madake_module::{Host, NodeId, Result, Ticket, Time};
use madake_world::directory::ObjectId;
use madake_world::environment::{Condition, Environment};
use madake_world::models::{Model, Models};
use madake_world::scene::{Scene, Shape};
use madake_world::{Part, Pose};
use std::collections::{BTreeMap, HashMap};

const MILLIMETRE: f64 = 1e-3;

/// Of an object's model file, on its body, with the metres to one of its units. Other programs have
/// the file, and know nothing of bodies.
enum Origin {
    Reading(Ticket<RArc<Model>>, f64),
    At([f64; 3], f64),
}

/// Where an object's file is in the world.
pub(crate) struct Placement<'a> {
    pub(crate) id: ObjectId,
    pub(crate) name: &'a str,
    pub(crate) pose: Pose,
    /// The millimetres to one of its units.
    pub(crate) scale: f64,
    pub(crate) rests: bool,
}

pub(crate) struct Catalogue {
    pub(crate) scene: Scene,
    environment: Environment,
    models: Models,
    objects: BTreeMap<ObjectId, (RString, Origin)>,
}

impl Catalogue {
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
    pub(crate) fn renew<M: 'static>(&mut self, host: &Host<M>, node: NodeId) -> Result<()> {
        let bodies = self
            .scene
            .snapshot()?
            .into_iter()
            .filter(|it| it.part == Part::BODY && it.anchor.is_none());
        let mut shapes = HashMap::<_, _>::from_iter(bodies.map(|it| (it.object, it.shape)));
        let mut known = std::mem::take(&mut self.objects);
        for object in self.environment.objects()? {
            let is_listed = object.condition == Condition::Live && object.avatar_of.is_none();
            let origin =
                match (known.remove(&object.id), shapes.remove(&object.id).filter(|_| is_listed)) {
                    (_, None) => continue,
                    (Some((_, origin)), _) => origin,
                    (None, Some(RSome(Shape::File(file)))) if file.centred => {
                        let (reply, ticket) = host.ticket(node);
                        self.models.read(file.files.clone(), file.path.as_rstr(), reply)?;
                        Origin::Reading(ticket, file.scale)
                    }
                    (None, Some(RSome(Shape::File(file)))) => Origin::At([0.0; 3], file.scale),
                    _ => Origin::At([0.0; 3], MILLIMETRE),
                };
            self.objects.insert(object.id, (object.name, origin));
        }
        Ok(())
    }

    pub(crate) fn placements<M: 'static>(
        &mut self,
        host: &Host<M>,
        now: Time,
    ) -> Vec<Placement<'_>> {
        let placements = self.objects.iter_mut().filter_map(|(id, (name, origin))| {
            if let Origin::Reading(ticket, unit) = origin {
                let centre = match ticket.redeem()? {
                    Ok(model) => model.centre(),
                    Err(why) => {
                        host.warn(format!(
                            "{why}. OpenIGTLink is sent the middle of {name}, and not its file's origin"
                        ));
                        [0.0; 3]
                    }
                };
                *origin = Origin::At(centre.map(|it| -it * *unit), *unit);
            }
            let (Origin::At(origin, unit), motion) =
                (origin, self.scene.motion(*id, Part::BODY).ok()?.into_option()?)
            else {
                return None;
            };
            let scale = motion.scale_at(now);
            let pose = motion.at(now).then(Pose::at(origin.map(|it| it * scale)));
            let scale = scale * *unit / MILLIMETRE;
            Some(Placement { id: *id, name, pose, scale, rests: motion.rests_from(now) })
        });
        placements.collect()
    }
}
