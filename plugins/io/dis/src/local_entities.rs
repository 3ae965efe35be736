//! The session's objects, as entities.

use crate::fallback_shapes::{LAND, LIFE_FORM};
use crate::pdu::{EntityIdentifier, EntityIdentity, SimulationAddress, marking_for};
use crate::settings::{DisSettings, DynamicProtocolMode};
use crate::{
    MAX_ENTITIES, dead_reckoning, dynamic_protocol::EntityModule, session::SessionServices,
};
use bytes::BytesMut;
use madake_module::{Result, Ticket, Time};
use madake_world::directory::{Description, ObjectId};
use madake_world::{Motion, Part, bundles::Reference};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Of states at one time. The rest wait, and then go first.
const MAX_STATES_PER_TICK: usize = 500;
/// In metres and radians: an object at rest is reported this closely, whatever the thresholds.
const REST_THRESHOLD: f64 = 1e-6;

struct LocalEntity {
    id: EntityIdentifier,
    identity: EntityIdentity,
    /// As the session knows it, unless its module is a standard one.
    module: Option<EntityModule>,
    /// What the others go by.
    last_sent: Option<Motion>,
    /// When its Dynamic Protocol PDU was last sent.
    module_sent_at: Option<Time>,
}

enum PublicReference {
    Requested(Ticket<Reference>),
    Resolved(Option<Reference>),
}

pub(crate) struct LocalEntities {
    address: SimulationAddress,
    entities: BTreeMap<ObjectId, LocalEntity>,
    /// The numbers that are not in use, the longest free first.
    free_numbers: std::collections::VecDeque<u16>,
    /// How outsiders get each of the session's modules.
    public_references: BTreeMap<Reference, PublicReference>,
    /// To send.
    pub(crate) pdus: Vec<BytesMut>,
}

impl LocalEntities {
    pub(crate) fn new(address: SimulationAddress) -> Self {
        let (entities, public_references, pdus) = Default::default();
        Self {
            address,
            entities,
            free_numbers: (1..=2 * MAX_ENTITIES as u16).collect(),
            public_references,
            pdus,
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.entities.len()
    }

    /// These objects are entities from now on, and the others say that they are no more.
    pub(crate) fn set_objects(
        &mut self,
        session: &SessionServices,
        settings: &DisSettings,
        objects: &[(ObjectId, Description)],
    ) {
        if objects.len() > MAX_ENTITIES {
            session.warn_once(format!("only {MAX_ENTITIES} of the objects are sent to DIS"));
        }
        let mut old = std::mem::take(&mut self.entities);
        let mut markings =
            HashSet::<_>::from_iter(old.values().map(|it| it.identity.marking.clone()));
        for (object, Description { name, module, config, is_avatar, .. }) in
            objects.iter().take(MAX_ENTITIES)
        {
            let new = || {
                let (kind, domain) = if *is_avatar { (LIFE_FORM, LAND) } else { (0, 0) };
                let id = EntityIdentifier(self.address, self.free_numbers.pop_front()?);
                let mut marking = marking_for(name, "");
                if markings.contains(&marking) {
                    marking = marking_for(name, &format!("~{}", id.1));
                }
                markings.insert(marking.clone());
                let identity = EntityIdentity { marking, kind, domain, force: 0 };
                Some(LocalEntity {
                    id,
                    identity,
                    module: None,
                    last_sent: None,
                    module_sent_at: None,
                })
            };
            let Some(mut entity) = old.remove(object).or_else(new) else { continue };
            let is_standard = module.pins.is_empty();
            if !is_standard && settings.dynamic_protocol == DynamicProtocolMode::ReceiveOnly {
                session.warn_once(format!(
                    "the session is private, so DIS shows the objects of {} plain; dis.modules=true would serve that module unsealed, to anyone who can reach this machine",
                    module.name
                ));
            }
            let has_kind =
                !is_standard && settings.dynamic_protocol == DynamicProtocolMode::SendAndReceive;
            let kind =
                has_kind.then(|| EntityModule { module: module.clone(), config: config.clone() });
            if entity.module != kind {
                (entity.module, entity.module_sent_at) = (kind, None);
            }
            self.entities.insert(*object, entity);
        }
        for LocalEntity { id, identity, last_sent, .. } in old.into_values() {
            let last = last_sent.map(|it| it.stopped_at(session.host.now()));
            self.pdus.extend(
                last.map(|it| settings.exercise.encode_entity_state(id, &identity, &it, true)),
            );
            self.free_numbers.push_back(id.1);
        }
        self.request_public_references(session);
    }

    fn request_public_references(&mut self, session: &SessionServices) {
        let modules = BTreeSet::from_iter(
            self.entities.values().flat_map(|it| &it.module).map(|it| &it.module),
        );
        self.public_references.retain(|module, _| modules.contains(module));
        for module in modules {
            self.public_references.entry(module.clone()).or_insert_with(|| {
                let asked = session.request(|reply| session.bundles.expose(module.clone(), reply));
                asked.map_or(PublicReference::Resolved(None), PublicReference::Requested)
            });
        }
    }

    /// Reports what the others' dead reckoning has wrong, and what is due for a heartbeat.
    pub(crate) fn queue_due_pdus(
        &mut self,
        session: &SessionServices,
        settings: &DisSettings,
    ) -> Result<()> {
        self.public_references.iter_mut().for_each(|(module, it)| it.poll(session, module));
        let (now, mut due) = (session.host.now(), Vec::new());
        for (object, entity) in &mut self.entities {
            let Some(motion) = session.scene.motion(*object, Part::BODY)?.into_option() else {
                continue;
            };
            if let Some(kind) = &entity.module {
                match self.public_references.get(&kind.module) {
                    // So that the others do not show it plain first.
                    Some(PublicReference::Requested(_)) => continue,
                    Some(PublicReference::Resolved(Some(module)))
                        if entity
                            .module_sent_at
                            .is_none_or(|time| now >= time + settings.heartbeat) =>
                    {
                        let kind =
                            EntityModule { module: module.clone(), config: kind.config.clone() };
                        match settings.exercise.encode_dynamic_protocol(entity.id, &kind, now) {
                            Some(pdu) => self.pdus.push(pdu),
                            None => session.warn_once(format!(
                                "the URLs and config of {:?} do not fit in a PDU, so DIS shows it plain",
                                entity.identity.marking
                            )),
                        }
                        entity.module_sent_at = Some(now);
                    }
                    _ => {}
                }
            }
            let motion = dead_reckoning::tangent(&motion, now);
            if entity
                .last_sent
                .is_none_or(|last_sent| needs_entity_state(&last_sent, &motion, settings))
            {
                due.push((entity, motion));
            }
        }
        due.sort_by_key(|(entity, _)| entity.last_sent.map(|it| it.since));
        for (entity, motion) in due.into_iter().take(MAX_STATES_PER_TICK) {
            self.pdus.push(settings.exercise.encode_entity_state(
                entity.id,
                &entity.identity,
                &motion,
                false,
            ));
            entity.last_sent = Some(motion);
        }
        Ok(())
    }
}

fn needs_entity_state(last_sent: &Motion, actual: &Motion, settings: &DisSettings) -> bool {
    let (now, dead_reckoned) = (actual.since, last_sent.at(actual.since));
    let rests = actual.rests_from(now);
    let [metres, radians] = if rests {
        [REST_THRESHOLD; 2]
    } else {
        [settings.position_threshold, settings.orientation_threshold]
    };
    now >= last_sent.since + settings.heartbeat
        || rests != last_sent.rests_from(now)
        || dead_reckoned.distance_to(actual.pose) > metres
        || dead_reckoned.angle_to(actual.pose) > radians
}

impl PublicReference {
    fn poll(&mut self, session: &SessionServices, module: &Reference) {
        let Self::Requested(ticket) = self else { return };
        let Some(outcome) = ticket.redeem() else { return };
        match &outcome {
            Ok(open) if open != module => session.host.info(format!(
                "{} is served unsealed, for the DIS exercise, because dis.modules is true",
                module.name
            )),
            Ok(_) => {}
            Err(why) => session.warn_once(format!("DIS cannot be told of {}: {why}", module.name)),
        }
        *self = Self::Resolved(outcome.ok());
    }
}
