//! Other simulators' DIS entities, shown as objects that belong to this participant.

use crate::module_leases::{ModuleAvailability, ModuleLeases};
use crate::pdu::{EntityReport, ReceivedPdu};
use crate::records::{EntityIdentifier, EntityIdentity, PduTimestamp};
use crate::settings::{DisSettings, DynamicProtocolMode};
use crate::{dynamic_protocol::EntityModule, fallback_shapes, session::SessionServices};
use madake_module::{Ticket, Time};
use madake_world::environment::{Action, Addition, Source, Tenure};
use madake_world::{Motion, Part, Pose, directory::ObjectId};
use std::collections::{BTreeMap, btree_map::Entry};
use std::{rc::Rc, time::Duration};

/// The most entities that are tracked at once.
const MAX_REMOTE_ENTITIES: usize = 10_000;
/// The most objects that are being added at once. Each addition takes a thread.
const MAX_PENDING_ADDITIONS: usize = 16;
/// How long a deactivated entity is remembered, so that a delayed Entity State PDU cannot revive
/// it.
const TOMBSTONE_LIFETIME: Duration = Duration::from_secs(1);
/// How far, in metres, an object may deviate from its entity's curved path before it is given a new
/// motion.
const CURVE_TOLERANCE: f64 = 0.005;
/// If the first entity is more than this many metres away, a warning says that `dis.origin` is
/// probably wrong.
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
    /// The entity's latest state. None while only its Dynamic Protocol PDU has arrived, and after
    /// it has been deactivated or has timed out.
    report: Option<Box<EntityReport>>,
    /// The module that the entity's Dynamic Protocol PDU names.
    module: Option<Rc<EntityModule>>,
    last_heard: Time,
    /// The timestamp of the entity's newest state, or of its deactivation.
    timestamp: Option<PduTimestamp>,
    object: EntityObject,
    /// The last spec with fallback shapes whose object failed. That spec is not tried again.
    failed_fallback: Option<ObjectSpec>,
    /// The last spec with the entity's own module whose object failed. That spec is not tried again.
    failed_with_module: Option<ObjectSpec>,
}

/// The entities that other simulators own.
#[derive(Default)]
pub(crate) struct RemoteEntities {
    entities: BTreeMap<EntityIdentifier, RemoteEntity>,
    leases: ModuleLeases,
    has_checked_origin: bool,
}

/// The id by which every bridge in a session recognises the object of an entity.
pub(crate) fn foreign_id(settings: &DisSettings, id: EntityIdentifier) -> String {
    format!("DIS {} {id}", settings.exercise.number)
}

impl RemoteEntities {
    pub(crate) fn count(&self) -> usize {
        self.entities.values().filter(|entity| entity.report.is_some()).count()
    }

    pub(crate) fn handle_pdu<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        settings: &DisSettings,
        id: EntityIdentifier,
        received: ReceivedPdu,
    ) {
        if matches!(received, ReceivedPdu::EntityStateUpdate(_)) && !self.entities.contains_key(&id)
        {
            return;
        }
        let is_full = self.entities.len() >= MAX_REMOTE_ENTITIES;
        let entity = match self.entities.entry(id) {
            Entry::Vacant(_) if is_full => {
                return session.warn_once(format!(
                    "DIS has over {MAX_REMOTE_ENTITIES} entities; the rest are left out"
                ));
            }
            entry => entry.or_default(),
        };
        let now = session.host.now();
        match received {
            ReceivedPdu::EntityState(report) => {
                if entity.is_out_of_order(report.timestamp) {
                    return;
                }
                if !self.has_checked_origin {
                    self.has_checked_origin = true;
                    let pose = report.dr_model.motion(now).pose;
                    check_origin(session, settings, &report.identity, pose);
                }
                entity.apply_report(session, report);
            }
            ReceivedPdu::EntityStateUpdate(update) => {
                if !entity.is_out_of_order(update.timestamp)
                    && let Some(last) = &entity.report
                    && let Some(report) = last.updated(*update, &settings.exercise.origin, now)
                {
                    entity.apply_report(session, Box::new(report));
                }
            }
            ReceivedPdu::Deactivation(timestamp) => {
                entity.deactivate();
                entity.timestamp = Some(timestamp);
                entity.last_heard = now;
            }
            ReceivedPdu::DynamicProtocol(module) => {
                if settings.dynamic_protocol == DynamicProtocolMode::Off {
                    return;
                }
                entity.module = Some(module.into());
                if entity.report.is_none() {
                    entity.last_heard = now;
                }
            }
        }
    }

    /// Deactivates the entities that have turned out to be sent by another bridge of this session.
    /// Otherwise they would appear as objects when that bridge leaves.
    pub(crate) fn forget_echoes(&mut self, is_echo: impl Fn(EntityIdentifier) -> bool) {
        for (_, entity) in self.entities.iter_mut().filter(|(id, _)| is_echo(**id)) {
            entity.deactivate();
        }
    }

    /// Times out silent entities, and adds, replaces or removes objects to match the others. An
    /// entity for which `is_shown_elsewhere` is true gets no object.
    pub(crate) fn sync_objects<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        settings: &DisSettings,
        is_shown_elsewhere: impl Fn(EntityIdentifier) -> bool,
    ) {
        let now = session.host.now();
        let wanted_modules = self.entities.iter().filter_map(|(id, entity)| {
            let module = entity.module.as_ref()?;
            (!is_shown_elsewhere(*id)).then_some(&module.reference)
        });
        self.leases.update(session, wanted_modules.collect());
        let mut additions = self
            .entities
            .values()
            .filter(|entity| matches!(entity.object, EntityObject::Adding(..)))
            .count();
        self.entities.retain(|id, entity| {
            if now >= entity.last_heard + entity.timeout(settings) {
                entity.deactivate();
            }
            let wanted = entity.wanted_spec(&self.leases, now).filter(|_| !is_shown_elsewhere(*id));
            entity.sync_object(session, wanted.as_ref());
            if let Some(spec) = wanted
                && matches!(entity.object, EntityObject::None)
                && additions < MAX_PENDING_ADDITIONS
            {
                additions += 1;
                entity.add_object(session, spec, foreign_id(settings, *id));
            }
            let is_known = entity.report.is_some() || entity.module.is_some();
            is_known
                || now < entity.last_heard + TOMBSTONE_LIFETIME
                || !matches!(entity.object, EntityObject::None)
        });
    }

    pub(crate) fn remove_all_objects<M: 'static>(&mut self, session: &SessionServices<M>) {
        for entity in self.entities.values_mut() {
            entity.sync_object(session, None);
        }
    }
}

/// Warns if an entity at `pose` is so far away that `dis.origin` is probably wrong.
fn check_origin<M: 'static>(
    session: &SessionServices<M>,
    settings: &DisSettings,
    identity: &EntityIdentity,
    pose: Pose,
) {
    let distance = pose.distance_to(Pose::default());
    if distance > ORIGIN_WARNING_DISTANCE {
        let name = &identity.marking;
        let there = settings.exercise.origin.setting_for(pose.position);
        let kilometres = distance / 1e3;
        session.warn_once(format!(
            "the DIS entity {name:?} is {kilometres:.0} km away; to be near it, use --set dis.origin={there}"
        ));
    }
}

impl RemoteEntity {
    /// Whether a PDU with `timestamp` was sent just before one that has already been applied.
    fn is_out_of_order(&self, timestamp: PduTimestamp) -> bool {
        self.timestamp.is_some_and(|newest| timestamp.is_just_before(newest))
    }

    /// Forgets the entity's state and module. The next [`Self::sync_object`] removes its object.
    fn deactivate(&mut self) {
        self.report = None;
        self.module = None;
    }

    fn apply_report<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        report: Box<EntityReport>,
    ) {
        self.last_heard = session.host.now();
        self.timestamp = Some(report.timestamp);
        let motion = report.dr_model.motion(self.last_heard);
        self.report = Some(report);
        self.move_object(session, motion);
    }

    fn timeout(&self, settings: &DisSettings) -> Duration {
        match &self.report {
            Some(report) if report.has_stationary_heartbeat() => settings.stationary_timeout,
            _ => settings.entity_timeout,
        }
    }

    /// What the entity's object should be built from: its own module if that is loaded, and
    /// fallback shapes otherwise. None if the entity should have no object for now.
    fn wanted_spec(&self, leases: &ModuleLeases, now: Time) -> Option<ObjectSpec> {
        let identity = &self.report.as_ref()?.identity;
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
        foreign_id: String,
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
        Some(self.report.as_ref()?.dr_model.motion(session.host.now()))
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
        if let Some(report) = &self.report
            && report.dr_model.is_curved
        {
            let now = session.host.now();
            let motion = report.dr_model.motion(now);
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
        session.warn_once(format!("a DIS entity cannot be shown by {name}: {why}"));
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
