//! The exercise's entities, as objects that belong to this participant.

use crate::module_leases::{ModuleAvailability, ModuleLeases};
use crate::pdu::{EntityIdentifier, EntityIdentity, EntityReport, PduTimestamp, ReceivedPdu};
use crate::settings::{DisSettings, DynamicProtocolMode};
use crate::{
    MAX_ENTITIES, dynamic_protocol::EntityModule, fallback_shapes, session::SessionServices,
};
use madake_module::{Ticket, Time};
use madake_world::environment::{Action, Addition, Source, Tenure};
use madake_world::{Motion, Part, Pose, directory::ObjectId};
use std::collections::{BTreeMap, btree_map::Entry};
use std::{rc::Rc, time::Duration};

/// Each addition takes a thread.
const MAX_PENDING_ADDITIONS: usize = 16;
/// An entity that has gone is remembered for so long, in case an earlier state is still on its way.
const TOMBSTONE_LIFETIME: Duration = Duration::from_secs(1);
/// In metres: how far an object may stray from a curved track before it is put back.
const CURVE_TOLERANCE: f64 = 0.005;
/// In metres. An entity that is further off suggests that the origin is wrong.
const ORIGIN_WARNING_DISTANCE: f64 = 200e3;

/// All that an entity's object is made of. When that changes, so does the object.
#[derive(Clone, PartialEq)]
struct ObjectSpec(EntityIdentity, Option<Rc<EntityModule>>);

#[derive(Default)]
enum EntityObject {
    #[default]
    None,
    Adding(ObjectSpec, Ticket<ObjectId>),
    /// With the motion that it was last given.
    Present(ObjectSpec, ObjectId, Box<Motion>),
}

#[derive(Default)]
struct RemoteEntity {
    /// None while only its Dynamic Protocol PDU has come, and after it has gone.
    report: Option<Box<EntityReport>>,
    module: Option<Rc<EntityModule>>,
    last_heard: Time,
    /// Of its newest state, or its end.
    timestamp: Option<PduTimestamp>,
    object: EntityObject,
    /// What could not be made of it: plain, and with a module.
    failed_specs: [Option<ObjectSpec>; 2],
}

#[derive(Default)]
pub(crate) struct RemoteEntities {
    entities: BTreeMap<EntityIdentifier, RemoteEntity>,
    leases: ModuleLeases,
    has_checked_origin: bool,
}

pub(crate) fn foreign_id(settings: &DisSettings, id: EntityIdentifier) -> String {
    format!("DIS {} {id}", settings.exercise.number)
}

impl RemoteEntities {
    pub(crate) fn count(&self) -> usize {
        self.entities.values().filter(|entity| entity.report.is_some()).count()
    }

    pub(crate) fn handle_pdu(
        &mut self,
        session: &SessionServices,
        settings: &DisSettings,
        id: EntityIdentifier,
        received: ReceivedPdu,
    ) {
        if matches!(received, ReceivedPdu::EntityStateUpdate(_)) && !self.entities.contains_key(&id)
        {
            return;
        }
        let is_full = self.entities.len() >= MAX_ENTITIES;
        let entity = match self.entities.entry(id) {
            Entry::Vacant(_) if is_full => {
                return session.warn_once(format!(
                    "DIS has over {MAX_ENTITIES} entities; the rest are left out"
                ));
            }
            entry => entry.or_default(),
        };
        let now = session.host.now();
        match received {
            ReceivedPdu::EntityState(new)
                if entity.timestamp.is_some_and(|old| new.timestamp.is_just_before(old)) => {}
            ReceivedPdu::EntityState(report) => {
                if !std::mem::replace(&mut self.has_checked_origin, true) {
                    check_origin(
                        session,
                        settings,
                        &report.identity,
                        report.dr_model.motion(now).pose,
                    );
                }
                entity.apply_report(session, report);
            }
            ReceivedPdu::EntityStateUpdate(new)
                if entity.timestamp.is_some_and(|old| new.timestamp.is_just_before(old)) => {}
            ReceivedPdu::EntityStateUpdate(update) => {
                let origin = &settings.exercise.origin;
                if let Some(report) =
                    entity.report.as_ref().and_then(|it| it.updated(*update, origin, now))
                {
                    entity.apply_report(session, Box::new(report));
                }
            }
            ReceivedPdu::Deactivation(timestamp) => {
                (entity.timestamp, entity.report, entity.module, entity.last_heard) =
                    (Some(timestamp), None, None, now)
            }
            ReceivedPdu::DynamicProtocol(kind)
                if settings.dynamic_protocol != DynamicProtocolMode::Off =>
            {
                entity.module = Some(kind.into());
                if entity.report.is_none() {
                    entity.last_heard = now;
                }
            }
            ReceivedPdu::DynamicProtocol(_) => {}
        }
    }

    /// For what has turned out to be the session's own. It would come back when its bridge leaves.
    pub(crate) fn forget_echoes(&mut self, is_echo: impl Fn(EntityIdentifier) -> bool) {
        for (_, entity) in self.entities.iter_mut().filter(|(id, _)| is_echo(**id)) {
            (entity.report, entity.module) = (None, None);
        }
    }

    /// Gives each entity the object that it should have now. Those that are `is_covered` get none.
    pub(crate) fn sync_objects(
        &mut self,
        session: &SessionServices,
        settings: &DisSettings,
        is_shown_elsewhere: impl Fn(EntityIdentifier) -> bool,
    ) {
        let now = session.host.now();
        let kinds = self.entities.iter().filter_map(|(id, it)| Some((*id, it.module.as_ref()?)));
        self.leases.update(
            session,
            kinds.filter(|(id, _)| !is_shown_elsewhere(*id)).map(|(_, it)| &it.module).collect(),
        );
        let mut additions = self
            .entities
            .values()
            .filter(|it| matches!(it.object, EntityObject::Adding(..)))
            .count();
        self.entities.retain(|id, entity| {
            if now >= entity.last_heard + entity.timeout(settings) {
                (entity.report, entity.module) = (None, None);
            }
            let wanted = entity.wanted_spec(&self.leases, now).filter(|_| !is_shown_elsewhere(*id));
            entity.sync_objects(session, wanted.as_ref());
            if let (EntityObject::None, Some(spec), ..MAX_PENDING_ADDITIONS) =
                (&entity.object, wanted, additions)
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

    pub(crate) fn remove_all_objects(&mut self, session: &SessionServices) {
        self.entities.values_mut().for_each(|entity| entity.sync_objects(session, None));
    }
}

fn check_origin(
    session: &SessionServices,
    settings: &DisSettings,
    identity: &EntityIdentity,
    pose: Pose,
) {
    let distance = pose.distance_to(Pose::default());
    if distance > ORIGIN_WARNING_DISTANCE {
        let (name, there) =
            (&identity.marking, settings.exercise.origin.setting_for(pose.position));
        let kilometres = distance / 1e3;
        session.warn_once(format!(
            "the DIS entity {name:?} is {kilometres:.0} km away; to be near it, use --set dis.origin={there}"
        ));
    }
}

impl RemoteEntity {
    fn apply_report(&mut self, session: &SessionServices, report: Box<EntityReport>) {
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

    fn wanted_spec(&self, leases: &ModuleLeases, now: Time) -> Option<ObjectSpec> {
        let identity = &self.report.as_ref()?.identity;
        let availability = self.module.as_ref().map(|kind| leases.availability(&kind.module, now));
        let own = match availability {
            Some(ModuleAvailability::Loading) if matches!(self.object, EntityObject::None) => {
                return None;
            }
            Some(ModuleAvailability::Ready) => self.module.clone(),
            _ => None,
        };
        let mut specs = [own, None].into_iter().map(|kind| ObjectSpec(identity.clone(), kind));
        specs.find(|spec| self.failed_specs.iter().flatten().all(|failure| failure != spec))
    }

    fn add_object(&mut self, session: &SessionServices, spec: ObjectSpec, foreign_id: String) {
        let ObjectSpec(identity, kind) = &spec;
        let addition = Addition {
            name: identity.marking.as_str().into(),
            source: match kind {
                Some(kind) => Source::Announced(kind.module.clone(), kind.config.clone()),
                None => Source::Module(
                    "madake/rigid".into(),
                    fallback_shapes::rigid_config(identity).into(),
                ),
            },
            pose: self.motion(session).map(|it| it.at(session.host.now())).into(),
            tenure: Tenure::Foreign(foreign_id.into()),
        };
        match session.request(|reply| session.environment.add(addition, reply)) {
            Ok(ticket) => self.object = EntityObject::Adding(spec, ticket),
            Err(why) => self.reject_spec(session, spec, &why),
        }
    }

    fn motion(&self, session: &SessionServices) -> Option<Motion> {
        Some(self.report.as_ref()?.dr_model.motion(session.host.now()))
    }

    fn sync_objects(&mut self, session: &SessionServices, wanted: Option<&ObjectSpec>) {
        if let EntityObject::Adding(spec, ticket) = &self.object {
            match (ticket.redeem(), spec.clone()) {
                (Some(Ok(object)), spec) => {
                    self.object = EntityObject::Present(spec, object, Box::default());
                    self.motion(session).into_iter().for_each(|it| self.move_object(session, it));
                }
                (Some(Err(why)), spec) => self.reject_spec(session, spec, &why),
                (None, _) => {}
            }
        }
        let EntityObject::Present(spec, _, last_motion) = &self.object else { return };
        if Some(spec) != wanted {
            return self.remove_object(session);
        }
        let (now, dr_model) = (session.host.now(), self.report.as_ref().map(|it| &it.dr_model));
        let motion = dr_model.filter(|it| it.is_curved).map(|it| it.motion(now));
        if let Some(motion) =
            motion.filter(|it| it.pose.distance_to(last_motion.at(now)) > CURVE_TOLERANCE)
        {
            self.move_object(session, motion);
        }
    }

    fn move_object(&mut self, session: &SessionServices, motion: Motion) {
        let EntityObject::Present(spec, object, last_motion) = &mut self.object else { return };
        **last_motion = motion;
        let is_there = |object| session.directory.description(object).map(|it| it.is_some());
        match (session.environment.act(*object, Action::Move(Part::BODY, motion)), spec.clone()) {
            (Ok(()), _) => {}
            (Err(why), spec) if is_there(*object) == Ok(true) => {
                self.reject_spec(session, spec, &why)
            }
            // Somebody has removed it, but the entity lives on.
            (Err(_), _) => self.object = EntityObject::None,
        }
    }

    fn reject_spec(
        &mut self,
        session: &SessionServices,
        spec: ObjectSpec,
        why: &madake_module::Error,
    ) {
        let (module, nth) = spec.1.as_ref().map_or(("madake/rigid", 0), |it| (&it.module.name, 1));
        session.warn_once(format!("a DIS entity cannot be shown by {module}: {why}"));
        self.failed_specs[nth] = Some(spec);
        self.remove_object(session);
    }

    fn remove_object(&mut self, session: &SessionServices) {
        if let EntityObject::Present(_, object, _) = std::mem::take(&mut self.object) {
            // It fails if somebody else has removed it first.
            let _ = session.environment.remove(object);
        }
    }
}
