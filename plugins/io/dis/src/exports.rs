//! The session's objects, as entities.

use crate::likeness::{LAND, LIFE_FORM};
use crate::pdu::{Address, Id, Identity, marking_for};
use crate::settings::{Modules, Settings};
use crate::{MAX_ENTITIES, kind::Kind, session::Session, track};
use bytes::BytesMut;
use madake_module::{Result, Ticket, Time};
use madake_world::directory::{Description, ObjectId};
use madake_world::{Motion, Part, bundles::Reference};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Of states at one time. The rest wait, and then go first.
const MAX_BURST: usize = 500;
/// In metres and radians: an object at rest is reported this closely, whatever the thresholds.
const EXACTLY: f64 = 1e-6;

struct Entity {
    id: Id,
    identity: Identity,
    /// As the session knows it, unless its module is a standard one.
    kind: Option<Kind>,
    /// What the others go by.
    told: Option<Motion>,
    /// When its Dynamic Protocol PDU was last sent.
    introduced: Option<Time>,
}

enum Exposure {
    Asked(Ticket<Reference>),
    Done(Option<Reference>),
}

pub(crate) struct Exports {
    address: Address,
    entities: BTreeMap<ObjectId, Entity>,
    /// The numbers that are not in use, the longest free first.
    numbers: std::collections::VecDeque<u16>,
    /// How outsiders get each of the session's modules.
    exposures: BTreeMap<Reference, Exposure>,
    /// To send.
    pub(crate) pdus: Vec<BytesMut>,
}

impl Exports {
    pub(crate) fn new(address: Address) -> Self {
        let (entities, exposures, pdus) = Default::default();
        Self {
            address,
            entities,
            numbers: (1..=2 * MAX_ENTITIES as u16).collect(),
            exposures,
            pdus,
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.entities.len()
    }

    /// These objects are entities from now on, and the others say that they are no more.
    pub(crate) fn set(
        &mut self,
        session: &Session,
        settings: &Settings,
        objects: &[(ObjectId, Description)],
    ) {
        if objects.len() > MAX_ENTITIES {
            session.complain(format!("only {MAX_ENTITIES} of the objects are sent to DIS"));
        }
        let mut old = std::mem::take(&mut self.entities);
        let mut markings =
            HashSet::<_>::from_iter(old.values().map(|it| it.identity.marking.clone()));
        for (object, Description { name, module, config, is_avatar, .. }) in
            objects.iter().take(MAX_ENTITIES)
        {
            let new = || {
                let (kind, domain) = if *is_avatar { (LIFE_FORM, LAND) } else { (0, 0) };
                let id = Id(self.address, self.numbers.pop_front()?);
                let mut marking = marking_for(name, "");
                if markings.contains(&marking) {
                    marking = marking_for(name, &format!("~{}", id.1));
                }
                markings.insert(marking.clone());
                let identity = Identity { marking, kind, domain, force: 0 };
                Some(Entity { id, identity, kind: None, told: None, introduced: None })
            };
            let Some(mut entity) = old.remove(object).or_else(new) else { continue };
            let is_standard = module.pins.is_empty();
            if !is_standard && settings.modules == Modules::Heeded {
                session.complain(format!(
                    "the session is private, so DIS shows the objects of {} plain; dis.modules=true would serve that module unsealed, to anyone who can reach this machine",
                    module.name
                ));
            }
            let has_kind = !is_standard && settings.modules == Modules::Exchanged;
            let kind = has_kind.then(|| Kind { module: module.clone(), config: config.clone() });
            if entity.kind != kind {
                (entity.kind, entity.introduced) = (kind, None);
            }
            self.entities.insert(*object, entity);
        }
        for Entity { id, identity, told, .. } in old.into_values() {
            let last = told.map(|it| it.stopped_at(session.host.now()));
            self.pdus.extend(last.map(|it| settings.exercise.state(id, &identity, &it, true)));
            self.numbers.push_back(id.1);
        }
        self.expose(session);
    }

    fn expose(&mut self, session: &Session) {
        let modules = BTreeSet::from_iter(
            self.entities.values().flat_map(|it| &it.kind).map(|it| &it.module),
        );
        self.exposures.retain(|module, _| modules.contains(module));
        for module in modules {
            self.exposures.entry(module.clone()).or_insert_with(|| {
                let asked = session.request(|reply| session.bundles.expose(module.clone(), reply));
                asked.map_or(Exposure::Done(None), Exposure::Asked)
            });
        }
    }

    /// Reports what the others' dead reckoning has wrong, and what is due for a heartbeat.
    pub(crate) fn report(&mut self, session: &Session, settings: &Settings) -> Result<()> {
        self.exposures.iter_mut().for_each(|(module, it)| it.follow(session, module));
        let (now, mut due) = (session.host.now(), Vec::new());
        for (object, entity) in &mut self.entities {
            let Some(motion) = session.scene.motion(*object, Part::BODY)?.into_option() else {
                continue;
            };
            if let Some(kind) = &entity.kind {
                match self.exposures.get(&kind.module) {
                    // So that the others do not show it plain first.
                    Some(Exposure::Asked(_)) => continue,
                    Some(Exposure::Done(Some(module)))
                        if entity
                            .introduced
                            .is_none_or(|time| now >= time + settings.heartbeat) =>
                    {
                        let kind = Kind { module: module.clone(), config: kind.config.clone() };
                        match settings.exercise.protocol(entity.id, &kind, now) {
                            Some(pdu) => self.pdus.push(pdu),
                            None => session.complain(format!(
                                "the URLs and config of {:?} do not fit in a PDU, so DIS shows it plain",
                                entity.identity.marking
                            )),
                        }
                        entity.introduced = Some(now);
                    }
                    _ => {}
                }
            }
            let motion = track::tangent(&motion, now);
            if entity.told.is_none_or(|told| is_news(&told, &motion, settings)) {
                due.push((entity, motion));
            }
        }
        due.sort_by_key(|(entity, _)| entity.told.map(|it| it.since));
        for (entity, motion) in due.into_iter().take(MAX_BURST) {
            self.pdus.push(settings.exercise.state(entity.id, &entity.identity, &motion, false));
            entity.told = Some(motion);
        }
        Ok(())
    }
}

fn is_news(told: &Motion, truth: &Motion, settings: &Settings) -> bool {
    let (now, reckoned) = (truth.since, told.at(truth.since));
    let rests = truth.rests_from(now);
    let [metres, radians] = if rests { [EXACTLY; 2] } else { [settings.metres, settings.radians] };
    now >= told.since + settings.heartbeat
        || rests != told.rests_from(now)
        || reckoned.distance_to(truth.pose) > metres
        || reckoned.angle_to(truth.pose) > radians
}

impl Exposure {
    fn follow(&mut self, session: &Session, module: &Reference) {
        let Self::Asked(ticket) = self else { return };
        let Some(outcome) = ticket.redeem() else { return };
        match &outcome {
            Ok(open) if open != module => session.host.info(format!(
                "{} is served unsealed, for the DIS exercise, because dis.modules is true",
                module.name
            )),
            Ok(_) => {}
            Err(why) => session.complain(format!("DIS cannot be told of {}: {why}", module.name)),
        }
        *self = Self::Done(outcome.ok());
    }
}
