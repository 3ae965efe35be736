//! The session's own objects as entities: numbering them, and deciding when an update is due.

use crate::dead_reckoning::{self, Spatial};
use crate::records::{
    EntityIdentifier, EntityIdentity, LAND, LIFE_FORM, SimulationAddress, marking_for,
};
use crate::settings::{BridgeSettings, ModuleNaming};
use crate::{entity_module::EntityModule, session::SessionServices};
use madake_module::{Result, Ticket, Time};
use madake_world::directory::{Description, ObjectId};
use madake_world::{Motion, Part, bundles::Reference};
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

/// The most objects that are sent as entities.
const MAX_LOCAL_ENTITIES: usize = 10_000;
/// The most updates that one tick sends. Entities that are left over go first in the next
/// tick.
const MAX_UPDATES_PER_TICK: usize = 500;
/// The dead reckoning threshold of an object at rest, in metres and in radians, whatever the
/// settings say.
const REST_THRESHOLD: f64 = 1e-6;

/// What is to be sent about one of the session's entities.
pub struct EntityUpdate {
    /// Which entity it is.
    pub id: EntityIdentifier,
    /// What the entity is.
    pub identity: EntityIdentity,
    /// Where the entity is now.
    pub spatial: Spatial,
    /// Why the update is due.
    pub kind: UpdateKind,
}

/// Why an [`EntityUpdate`] is due.
pub enum UpdateKind {
    /// Others' dead reckoning has strayed. Only the spatial state has changed.
    Motion,
    /// The entity is new, or its heartbeat is due. The bytes are the datum that names its module.
    Description(Option<Vec<u8>>),
    /// The entity has gone.
    Removal,
}

struct LocalEntity {
    id: EntityIdentifier,
    identity: EntityIdentity,
    /// The entity's module, with the URLs that the session uses. None if it is not to be named,
    /// as for a standard module.
    module: Option<EntityModule>,
    /// The motion in the last update, which other simulators are dead reckoning from.
    last_sent: Option<Motion>,
    /// When the entity was last described. None if a description is due at once.
    described_at: Option<Time>,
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
    /// The updates that wait to be sent.
    pub(crate) updates: Vec<EntityUpdate>,
}

impl LocalEntities {
    pub(crate) fn new(address: SimulationAddress) -> Self {
        Self {
            address,
            entities: BTreeMap::new(),
            free_numbers: (1..=2 * MAX_LOCAL_ENTITIES as u16).collect(),
            public_references: BTreeMap::new(),
            updates: Vec::new(),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.entities.len()
    }

    /// Makes exactly `objects` the local entities. An entity that is no longer among them is removed.
    pub(crate) fn set_objects<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        settings: &BridgeSettings,
        objects: &[(ObjectId, Description)],
    ) {
        if objects.len() > MAX_LOCAL_ENTITIES {
            session.warn_once(format!(
                "only {MAX_LOCAL_ENTITIES} of the objects are sent to {}",
                session.protocol
            ));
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
                    described_at: None,
                })
            };
            let Some(mut entity) = old.remove(object).or_else(new_entity) else { continue };
            let is_standard = module.pins.is_empty();
            if !is_standard && settings.module_naming == ModuleNaming::ReceiveOnly {
                session.warn_once(format!(
                    "the session is private, so {} shows the objects of {} plain; {}=true would serve that module unsealed, to anyone who can reach this machine",
                    session.protocol, module.name, session.setting_key("modules")
                ));
            }
            let is_announced =
                !is_standard && settings.module_naming == ModuleNaming::SendAndReceive;
            let announced = is_announced
                .then(|| EntityModule { reference: module.clone(), config: config.clone() });
            if entity.module != announced {
                entity.module = announced;
                entity.described_at = None;
            }
            self.entities.insert(*object, entity);
        }
        for LocalEntity { id, identity, last_sent, .. } in old.into_values() {
            if let Some(last_sent) = last_sent {
                let stopped = last_sent.stopped_at(session.host.now());
                let spatial = Spatial::of(&stopped, &settings.origin);
                self.updates.push(EntityUpdate {
                    id,
                    identity,
                    spatial,
                    kind: UpdateKind::Removal,
                });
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

    /// Has the entities whose numbers `is_wanted` accepts described again, without waiting for their heartbeats.
    pub(crate) fn describe_again(&mut self, is_wanted: impl Fn(u16) -> bool) {
        for entity in self.entities.values_mut().filter(|entity| is_wanted(entity.id.number)) {
            entity.described_at = None;
        }
    }

    /// Queues updates for the entities that have exceeded a dead reckoning threshold or are due for a
    /// heartbeat.
    pub(crate) fn queue_due_updates<M: 'static>(
        &mut self,
        session: &SessionServices<M>,
        settings: &BridgeSettings,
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
            let module = entity.module.as_ref();
            let public =
                match module.and_then(|module| self.public_references.get(&module.reference)) {
                    // Hold the entity back until its module can be named, so that other bridges do not show
                    // fallback shapes first.
                    Some(PublicReference::Requested(_)) => continue,
                    Some(PublicReference::Resolved(public)) => public.as_ref(),
                    None => None,
                };
            let motion = dead_reckoning::tangent(&motion, now);
            let needs_description =
                entity.described_at.is_none_or(|time| now >= time + settings.heartbeat);
            if needs_description
                || entity.last_sent.is_none_or(|sent| has_strayed(&sent, &motion, settings))
            {
                due.push((entity, motion, public, needs_description));
            }
        }
        due.sort_by_key(|(entity, ..)| entity.last_sent.map(|sent| sent.since));
        for (entity, motion, public, needs_description) in
            due.into_iter().take(MAX_UPDATES_PER_TICK)
        {
            let kind = if needs_description {
                entity.described_at = Some(now);
                UpdateKind::Description(
                    public.and_then(|public| entity.module_datum(session, public)),
                )
            } else {
                UpdateKind::Motion
            };
            let spatial = Spatial::of(&motion, &settings.origin);
            self.updates.push(EntityUpdate {
                id: entity.id,
                identity: entity.identity.clone(),
                spatial,
                kind,
            });
            entity.last_sent = Some(motion);
        }
        Ok(())
    }
}

impl LocalEntity {
    /// The datum that names the entity's module by its `public` reference.
    fn module_datum<M: 'static>(
        &self,
        session: &SessionServices<M>,
        public: &Reference,
    ) -> Option<Vec<u8>> {
        let config = self.module.as_ref()?.config.clone();
        let datum = EntityModule { reference: public.clone(), config }.encode();
        if datum.is_none() {
            session.warn_once(format!(
                "the URLs and config of {:?} have over {} bytes, so {} shows it plain",
                self.identity.marking,
                EntityModule::MAX_DATUM_SIZE,
                session.protocol
            ));
        }
        datum
    }
}

/// Whether the object has started or stopped, or dead reckoning from `last_sent` has exceeded a threshold.
fn has_strayed(last_sent: &Motion, actual: &Motion, settings: &BridgeSettings) -> bool {
    let now = actual.since;
    let dead_reckoned = last_sent.at(actual.since);
    let is_at_rest = actual.rests_from(now);
    let [metres, radians] = if is_at_rest {
        [REST_THRESHOLD; 2]
    } else {
        [settings.position_threshold, settings.orientation_threshold]
    };
    is_at_rest != last_sent.rests_from(now)
        || dead_reckoned.distance_to(actual.pose) > metres
        || dead_reckoned.angle_to(actual.pose) > radians
}

impl PublicReference {
    fn poll<M: 'static>(&mut self, session: &SessionServices<M>, module: &Reference) {
        let Self::Requested(ticket) = self else { return };
        let Some(outcome) = ticket.redeem() else { return };
        match &outcome {
            Ok(public) if public != module => session.host.info(format!(
                "{} is served unsealed, because {} is true",
                module.name,
                session.setting_key("modules")
            )),
            Ok(_) => {}
            Err(why) => session.warn_once(format!(
                "{} cannot be told of {}: {why}",
                session.protocol, module.name
            )),
        }
        *self = Self::Resolved(outcome.ok());
    }
}
