//! Other simulators' entities, shown as objects that belong to this participant.

use crate::module_leases::{ModuleAvailability, ModuleLeases};
use crate::{dead_reckoning::DeadReckoningModel, entity_module::EntityModule, fallback_shapes};
use crate::{origin::GeodeticOrigin, records::EntityIdentity, session::SessionServices};
use madake_module::{Ticket, Time};
use madake_world::environment::{Action, Addition, Source, Tenure};
use madake_world::{Motion, Part, Pose, directory::ObjectId};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

/// The most entities that are tracked at once.
pub const MAX_REMOTE_ENTITIES: usize = 10_000;
/// The most objects that are being added at once. Each addition takes a thread.
const MAX_PENDING_ADDITIONS: usize = 16;
/// How far, in metres, an object may deviate from its entity's curved path before it is given a new
/// motion.
const CURVE_TOLERANCE: f64 = 0.005;
/// If the first entity is more than this many metres away, a warning says that the origin is probably wrong.
const ORIGIN_WARNING_DISTANCE: f64 = 200e3;

/// Everything from which an entity's object is built. When the spec changes, the object is
/// replaced.
#[derive(Clone, PartialEq)]
struct ObjectSpec {
    identity: EntityIdentity,
    /// None for an object of `madake/rigid` with fallback shapes.
    module: Option<Rc<EntityModule>>,
}

/// The state of the object that stands for an entity.
#[derive(Default)]
enum EntityObject {
    #[default]
    None,
    Adding(ObjectSpec, Ticket<ObjectId>),
    /// The object exists. The motion is the last one that the object was given.
    Present(ObjectSpec, ObjectId, Box<Motion>),
}

#[derive(Default)]
struct RemoteEntity {
    /// What the entity is, and how it moves. None while only its module is known, and after its removal.
    state: Option<Box<(EntityIdentity, DeadReckoningModel)>>,
    /// The module that the entity names.
    module: Option<Rc<EntityModule>>,
    object: EntityObject,
    /// The last spec with fallback shapes whose object failed. That spec is not tried again.
    failed_fallback: Option<ObjectSpec>,
    /// The last spec with the entity's own module whose object failed. That spec is not tried again.
    failed_with_module: Option<ObjectSpec>,
}

/// The entities that other simulators own.
#[derive(Default)]
pub(crate) struct RemoteEntities {
    /// Each entity, by the foreign id by which every bridge in a session recognises its object.
    entities: BTreeMap<String, RemoteEntity>,
    leases: ModuleLeases,
    has_checked_origin: bool,
}

impl RemoteEntities {
    pub(crate) fn count(&self) -> usize {
        self.entities.values().filter(|entity| entity.state.is_some()).count()
    }

    pub(crate) fn set_state<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        origin: &GeodeticOrigin,
        foreign_id: String,
        identity: EntityIdentity,
        model: DeadReckoningModel,
    ) {
        let motion = model.motion(session.host.now());
        if !std::mem::replace(&mut self.has_checked_origin, true) {
            check_origin(session, origin, &identity, motion.pose);
        }
        let entity = self.entities.entry(foreign_id).or_default();
        entity.state = Some(Box::new((identity, model)));
        entity.move_object(session, motion);
    }

    pub(crate) fn set_module(&mut self, foreign_id: String, module: EntityModule) {
        self.entities.entry(foreign_id).or_default().module = Some(module.into());
    }

    /// Forgets an entity's state and module. The next [`Self::sync_objects`] removes its object.
    pub(crate) fn remove(&mut self, foreign_id: &str) {
        if let Some(entity) = self.entities.get_mut(foreign_id) {
            entity.state = None;
            entity.module = None;
            if matches!(entity.object, EntityObject::None) {
                self.entities.remove(foreign_id);
            }
        }
    }

    /// Adds, replaces or removes objects to match the entities. An entity in `shown_elsewhere` gets no object.
    pub(crate) fn sync_objects<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        shown_elsewhere: &HashSet<String>,
    ) {
        let now = session.host.now();
        let wanted_modules = self.entities.iter().filter_map(|(id, entity)| {
            let module = entity.module.as_ref()?;
            (!shown_elsewhere.contains(id)).then_some(&module.reference)
        });
        self.leases.update(session, wanted_modules.collect());
        let mut additions = self
            .entities
            .values()
            .filter(|entity| matches!(entity.object, EntityObject::Adding(..)))
            .count();
        self.entities.retain(|id, entity| {
            let wanted =
                entity.wanted_spec(&self.leases, now).filter(|_| !shown_elsewhere.contains(id));
            entity.sync_object(session, wanted.as_ref());
            if let Some(spec) = wanted
                && matches!(entity.object, EntityObject::None)
                && additions < MAX_PENDING_ADDITIONS
            {
                additions += 1;
                entity.add_object(session, spec, id);
            }
            entity.state.is_some()
                || entity.module.is_some()
                || !matches!(entity.object, EntityObject::None)
        });
    }

    pub(crate) fn remove_all_objects<M: 'static>(&mut self, session: &SessionServices<M>) {
        for entity in self.entities.values_mut() {
            entity.sync_object(session, None);
        }
    }
}

/// Warns if an entity at `pose` is so far away that the origin is probably wrong.
fn check_origin<M: 'static>(
    session: &SessionServices<M>,
    origin: &GeodeticOrigin,
    identity: &EntityIdentity,
    pose: Pose,
) {
    let distance = pose.distance_to(Pose::default());
    if distance > ORIGIN_WARNING_DISTANCE {
        let name = &identity.marking;
        let there = origin.setting_for(pose.position);
        let kilometres = distance / 1e3;
        session.warn_once(format!(
            "the {} entity {name:?} is {kilometres:.0} km away; to be near it, use --set {}={there}", session.protocol, session.setting_key("origin")
        ));
    }
}

impl RemoteEntity {
    /// What the entity's object should be built from: its own module if that is loaded, and
    /// fallback shapes otherwise. None if the entity should have no object for now.
    fn wanted_spec(&self, leases: &ModuleLeases, now: Time) -> Option<ObjectSpec> {
        let (identity, _) = self.state.as_deref()?;
        let availability =
            self.module.as_ref().map(|module| leases.availability(&module.reference, now));
        let own_module = match availability {
            Some(ModuleAvailability::Loading) if matches!(self.object, EntityObject::None) => {
                return None;
            }
            Some(ModuleAvailability::Ready) => self.module.clone(),
            _ => None,
        };
        let has_failed = |spec: &ObjectSpec| {
            [&self.failed_fallback, &self.failed_with_module]
                .into_iter()
                .flatten()
                .any(|failed| failed == spec)
        };
        let mut specs = [own_module, None]
            .into_iter()
            .map(|module| ObjectSpec { identity: identity.clone(), module });
        specs.find(|spec| !has_failed(spec))
    }

    fn add_object<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        spec: ObjectSpec,
        foreign_id: &str,
    ) {
        let ObjectSpec { identity, module } = &spec;
        let addition = Addition {
            name: identity.marking.as_str().into(),
            source: match module {
                Some(module) => Source::Announced(module.reference.clone(), module.config.clone()),
                None => Source::Module(
                    "madake/rigid".into(),
                    fallback_shapes::rigid_config(identity).into(),
                ),
            },
            pose: self.motion(session).map(|motion| motion.at(session.host.now())).into(),
            tenure: Tenure::Foreign(foreign_id.into()),
        };
        match session.request(|reply| session.environment.add(addition, reply)) {
            Ok(ticket) => self.object = EntityObject::Adding(spec, ticket),
            Err(why) => self.reject_spec(session, spec, &why),
        }
    }

    fn motion<M: 'static>(&self, session: &SessionServices<M>) -> Option<Motion> {
        let (_, model) = self.state.as_deref()?;
        Some(model.motion(session.host.now()))
    }

    /// Finishes a pending addition, removes an object that does not match `wanted`, and keeps an
    /// object on its curved path.
    fn sync_object<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        wanted: Option<&ObjectSpec>,
    ) {
        if let EntityObject::Adding(spec, ticket) = &self.object {
            match (ticket.redeem(), spec.clone()) {
                (Some(Ok(object)), spec) => {
                    self.object = EntityObject::Present(spec, object, Box::default());
                    if let Some(motion) = self.motion(session) {
                        self.move_object(session, motion);
                    }
                }
                (Some(Err(why)), spec) => self.reject_spec(session, spec, &why),
                (None, _) => {}
            }
        }
        let EntityObject::Present(spec, _, last_motion) = &self.object else { return };
        if Some(spec) != wanted {
            return self.remove_object(session);
        }
        if let Some((_, model)) = self.state.as_deref()
            && model.is_curved()
        {
            let now = session.host.now();
            let motion = model.motion(now);
            if motion.pose.distance_to(last_motion.at(now)) > CURVE_TOLERANCE {
                self.move_object(session, motion);
            }
        }
    }

    fn move_object<M: 'static>(&mut self, session: &SessionServices<M>, motion: Motion) {
        let EntityObject::Present(spec, object, last_motion) = &mut self.object else { return };
        **last_motion = motion;
        let exists =
            |object| session.directory.description(object).map(|description| description.is_some());
        match (session.environment.act(*object, Action::Move(Part::BODY, motion)), spec.clone()) {
            (Ok(()), _) => {}
            (Err(why), spec) if exists(*object) == Ok(true) => {
                self.reject_spec(session, spec, &why)
            }
            // A participant has removed the object. The entity still exists, so it will get a new
            // one.
            (Err(_), _) => self.object = EntityObject::None,
        }
    }

    /// Removes the entity's object, and remembers not to try `spec` again.
    fn reject_spec<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        spec: ObjectSpec,
        why: &madake_module::Error,
    ) {
        let name = spec.module.as_ref().map_or("madake/rigid", |module| &module.reference.name);
        session.warn_once(format!(
            "{name} cannot show one of the {} entities: {why}",
            session.protocol
        ));
        match spec.module {
            Some(_) => self.failed_with_module = Some(spec),
            None => self.failed_fallback = Some(spec),
        }
        self.remove_object(session);
    }

    fn remove_object<M: 'static>(&mut self, session: &SessionServices<M>) {
        if let EntityObject::Present(_, object, _) = std::mem::take(&mut self.object) {
            // Removal fails only if another participant has removed the object first.
            let _ = session.environment.remove(object);
        }
    }
}
