//! The session's own objects as DIS entities: numbering them, and deciding when an Entity State PDU
//! is due.

use crate::fallback_shapes::{LAND, LIFE_FORM};
use crate::records::{EntityIdentifier, EntityIdentity, SimulationAddress, marking_for};
use crate::settings::{DisSettings, DynamicProtocolMode};
use crate::{dead_reckoning, dynamic_protocol::EntityModule, session::SessionServices};
use bytes::BytesMut;
use madake_module::{Result, Ticket, Time};
use madake_world::directory::{Description, ObjectId};
use madake_world::{Motion, Part, bundles::Reference};
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

/// The most objects that are sent as entities.
const MAX_LOCAL_ENTITIES: usize = 10_000;
/// The most Entity State PDUs that one tick sends. Entities that are left over go first in the next
/// tick.
const MAX_STATES_PER_TICK: usize = 500;
/// The dead reckoning threshold of an object at rest, in metres and in radians, whatever the
/// settings say.
const REST_THRESHOLD: f64 = 1e-6;

struct LocalEntity {
    id: EntityIdentifier,
    identity: EntityIdentity,
    /// The entity's module, with the URLs that the session uses. None if no Dynamic Protocol PDU is
    /// to be sent, as for a standard module.
    module: Option<EntityModule>,
    /// The motion in the last Entity State PDU, which other simulators are dead reckoning from.
    last_sent: Option<Motion>,
    /// When the entity's Dynamic Protocol PDU was last sent.
    module_sent_at: Option<Time>,
}

/// A reference by which simulators that lack the session's link can download a module.
enum PublicReference {
    Requested(Ticket<Reference>),
    /// The request has finished. None if the module cannot be served to outsiders.
    Resolved(Option<Reference>),
}

/// The entities that this bridge owns, by the object that each stands for.
pub(crate) struct LocalEntities {
    address: SimulationAddress,
    entities: BTreeMap<ObjectId, LocalEntity>,
    /// The entity numbers that are not in use. The number that has been free longest is first.
    free_numbers: VecDeque<u16>,
    /// The public reference of each announced module, by the reference that the session uses.
    public_references: BTreeMap<Reference, PublicReference>,
    /// Encoded PDUs that wait to be sent.
    pub(crate) pdus: Vec<BytesMut>,
}

impl LocalEntities {
    pub(crate) fn new(address: SimulationAddress) -> Self {
        Self {
            address,
            entities: BTreeMap::new(),
            free_numbers: (1..=2 * MAX_LOCAL_ENTITIES as u16).collect(),
            public_references: BTreeMap::new(),
            pdus: Vec::new(),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.entities.len()
    }

    /// Makes exactly `objects` the local entities. An entity that is no longer among them gets a
    /// last Entity State PDU, which deactivates it.
    pub(crate) fn set_objects<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        settings: &DisSettings,
        objects: &[(ObjectId, Description)],
    ) {
        if objects.len() > MAX_LOCAL_ENTITIES {
            session.warn_once(format!("only {MAX_LOCAL_ENTITIES} of the objects are sent to DIS"));
        }
        let mut old = std::mem::take(&mut self.entities);
        let mut markings =
            HashSet::<_>::from_iter(old.values().map(|entity| entity.identity.marking.clone()));
        for (object, Description { name, module, config, is_avatar, .. }) in
            objects.iter().take(MAX_LOCAL_ENTITIES)
        {
            let new_entity = || {
                let (kind, domain) = if *is_avatar { (LIFE_FORM, LAND) } else { (0, 0) };
                let id = EntityIdentifier {
                    address: self.address,
                    number: self.free_numbers.pop_front()?,
                };
                let mut marking = marking_for(name, "");
                if markings.contains(&marking) {
                    marking = marking_for(name, &format!("~{}", id.number));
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
            let Some(mut entity) = old.remove(object).or_else(new_entity) else { continue };
            let is_standard = module.pins.is_empty();
            if !is_standard && settings.dynamic_protocol == DynamicProtocolMode::ReceiveOnly {
                session.warn_once(format!(
                    "the session is private, so DIS shows the objects of {} plain; dis.modules=true would serve that module unsealed, to anyone who can reach this machine",
                    module.name
                ));
            }
            let is_announced =
                !is_standard && settings.dynamic_protocol == DynamicProtocolMode::SendAndReceive;
            let announced = is_announced
                .then(|| EntityModule { reference: module.clone(), config: config.clone() });
            if entity.module != announced {
                entity.module = announced;
                entity.module_sent_at = None;
            }
            self.entities.insert(*object, entity);
        }
        for LocalEntity { id, identity, last_sent, .. } in old.into_values() {
            if let Some(last_sent) = last_sent {
                let stopped = last_sent.stopped_at(session.host.now());
                self.pdus
                    .push(settings.exercise.encode_entity_state(id, &identity, &stopped, true));
            }
            self.free_numbers.push_back(id.number);
        }
        self.request_public_references(session);
    }

    /// Requests a public reference for each newly announced module, and forgets those of modules
    /// that no entity has any more.
    fn request_public_references<M: 'static>(&mut self, session: &SessionServices<M>) {
        let modules = BTreeSet::from_iter(
            self.entities
                .values()
                .flat_map(|entity| &entity.module)
                .map(|module| &module.reference),
        );
        self.public_references.retain(|module, _| modules.contains(module));
        for module in modules {
            self.public_references.entry(module.clone()).or_insert_with(|| {
                let request =
                    session.request(|reply| session.bundles.expose(module.clone(), reply));
                request.map_or(PublicReference::Resolved(None), PublicReference::Requested)
            });
        }
    }

    /// Queues PDUs for the entities that have exceeded a dead reckoning threshold or are due for a
    /// heartbeat.
    pub(crate) fn queue_due_pdus<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        settings: &DisSettings,
    ) -> Result<()> {
        for (module, public_reference) in &mut self.public_references {
            public_reference.poll(session, module);
        }
        let now = session.host.now();
        let mut due = Vec::new();
        for (object, entity) in &mut self.entities {
            let Some(motion) = session.scene.motion(*object, Part::BODY)?.into_option() else {
                continue;
            };
            if let Some(module) = &entity.module {
                match self.public_references.get(&module.reference) {
                    // Hold the entity's state back until its module can be announced, so that other
                    // bridges do not show fallback shapes first.
                    Some(PublicReference::Requested(_)) => continue,
                    Some(PublicReference::Resolved(Some(public)))
                        if entity
                            .module_sent_at
                            .is_none_or(|time| now >= time + settings.heartbeat) =>
                    {
                        let module = EntityModule {
                            reference: public.clone(),
                            config: module.config.clone(),
                        };
                        match settings.exercise.encode_dynamic_protocol(entity.id, &module, now) {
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
        due.sort_by_key(|(entity, _)| entity.last_sent.map(|sent| sent.since));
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

/// Whether an Entity State PDU is due: for the heartbeat, because the object has started or
/// stopped, or because dead reckoning from `last_sent` has exceeded a threshold.
fn needs_entity_state(last_sent: &Motion, actual: &Motion, settings: &DisSettings) -> bool {
    let now = actual.since;
    let dead_reckoned = last_sent.at(actual.since);
    let is_at_rest = actual.rests_from(now);
    let [metres, radians] = if is_at_rest {
        [REST_THRESHOLD; 2]
    } else {
        [settings.position_threshold, settings.orientation_threshold]
    };
    now >= last_sent.since + settings.heartbeat
        || is_at_rest != last_sent.rests_from(now)
        || dead_reckoned.distance_to(actual.pose) > metres
        || dead_reckoned.angle_to(actual.pose) > radians
}

impl PublicReference {
    fn poll<M: 'static>(&mut self, session: &SessionServices<M>, module: &Reference) {
        let Self::Requested(ticket) = self else { return };
        let Some(outcome) = ticket.redeem() else { return };
        match &outcome {
            Ok(public) if public != module => session.host.info(format!(
                "{} is served unsealed, for the DIS exercise, because dis.modules is true",
                module.name
            )),
            Ok(_) => {}
            Err(why) => session.warn_once(format!("DIS cannot be told of {}: {why}", module.name)),
        }
        *self = Self::Resolved(outcome.ok());
    }
}
