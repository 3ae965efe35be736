//! The other federates' object instances: gathers their attributes, and shows them as entities.

use crate::attributes::{Attribute, decode_tag};
use crate::message::Message;
use madake_entities::{
    DeadReckoningModel, EntityBridge, EntityIdentity, EntityModule, GeodeticOrigin,
    MAX_REMOTE_ENTITIES, SimulationAddress, read_marking,
};
use madake_module::Time;
use std::collections::{BTreeMap, btree_map::Entry};
use std::time::Duration;

/// How long an instance stays hidden while only its motion is known, before it is shown without its type.
const DESCRIPTION_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// An instance with no marking is named by this many bytes of its instance name.
const MAX_NAME_LENGTH: usize = 40;

#[derive(Default)]
struct Instance {
    identity: EntityIdentity,
    owner: Option<SimulationAddress>,
    /// Whether it has ever turned out to be one of this session's own objects, sent by another bridge.
    is_echo: bool,
    /// The end of the [`DESCRIPTION_GRACE_PERIOD`], unless the entity's type has arrived.
    hidden_until: Option<Time>,
    model: Option<DeadReckoningModel>,
    /// Whether the identity or the model has changed since the bridge was told.
    has_changed: bool,
    /// A module that the bridge has not been told of yet.
    new_module: Option<EntityModule>,
}

pub(crate) struct ReflectedInstances {
    federation: String,
    by_name: BTreeMap<String, Instance>,
    /// How many attribute values and tags were skipped.
    pub(crate) malformed: u64,
}

fn foreign_id(federation: &str, instance: &str) -> String {
    format!("HLA {federation} {instance}")
}

impl ReflectedInstances {
    pub(crate) fn new(federation: String) -> Self {
        Self { federation, by_name: BTreeMap::new(), malformed: 0 }
    }

    /// Takes in an update, and returns the warnings that it causes. A malformed value is skipped,
    /// and the attribute keeps its last one.
    pub(crate) fn reflect(
        &mut self,
        update: Message,
        origin: &GeodeticOrigin,
        now: Time,
    ) -> Vec<String> {
        let name = update.name.as_bytes();
        let name =
            read_marking(&name[..name.len().min(MAX_NAME_LENGTH)]).unwrap_or("entity".into());
        let is_full = self.by_name.len() >= MAX_REMOTE_ENTITIES;
        let instance = match self.by_name.entry(update.name) {
            Entry::Vacant(_) if is_full => {
                return vec![format!(
                    "HLA has over {MAX_REMOTE_ENTITIES} entities; the rest are left out"
                )];
            }
            entry => entry.or_insert_with(|| Instance {
                identity: EntityIdentity { marking: name.clone(), ..EntityIdentity::default() },
                hidden_until: Some(now + DESCRIPTION_GRACE_PERIOD),
                ..Instance::default()
            }),
        };
        let mut warnings = Vec::new();
        let mut skip = |what: &str| {
            self.malformed += 1;
            warnings.push(format!(
                "the HLA instance {name:?} has a malformed {what}, which is ignored; check that its federate uses RPR FOM 2"
            ));
        };
        for (attribute, value) in &update.items {
            match Attribute::decode(attribute, value) {
                Some(Attribute::Owner(address)) => instance.owner = Some(address),
                Some(Attribute::EntityType { kind, domain }) => {
                    instance.identity.kind = kind;
                    instance.identity.domain = domain;
                    instance.hidden_until = None;
                }
                Some(Attribute::Force(force)) => instance.identity.force = force,
                Some(Attribute::Marking(marking)) => {
                    instance.identity.marking = marking.unwrap_or(name.clone())
                }
                Some(Attribute::Spatial(spatial)) => {
                    match DeadReckoningModel::new(&spatial, origin, now) {
                        Some(model) => instance.model = Some(model),
                        None => skip(attribute),
                    }
                }
                None => skip(attribute),
            }
        }
        match decode_tag(&update.tag) {
            Some(Ok(module)) => instance.new_module = Some(module),
            Some(Err(_)) => skip("module in its tag"),
            None => {}
        }
        instance.has_changed = true;
        warnings
    }

    pub(crate) fn remove<M: AsMut<EntityBridge<M>> + 'static>(
        &mut self,
        bridge: &mut EntityBridge<M>,
        name: &str,
    ) {
        self.by_name.remove(name);
        bridge.remove(&foreign_id(&self.federation, name));
    }

    pub(crate) fn clear<M: AsMut<EntityBridge<M>> + 'static>(
        &mut self,
        bridge: &mut EntityBridge<M>,
    ) {
        for name in std::mem::take(&mut self.by_name).keys() {
            bridge.remove(&foreign_id(&self.federation, name));
        }
    }

    /// The simulation address of each instance's owner.
    pub(crate) fn owners(&self) -> impl Iterator<Item = SimulationAddress> {
        self.by_name.values().filter_map(|instance| instance.owner)
    }

    /// Tells the bridge of all that has changed.
    pub(crate) fn show<M: AsMut<EntityBridge<M>> + 'static>(
        &mut self,
        bridge: &mut EntityBridge<M>,
    ) {
        let now = bridge.host().now();
        for (name, instance) in self.by_name.iter_mut().filter(|(_, instance)| !instance.is_echo) {
            let id = || foreign_id(&self.federation, name);
            if instance.owner.is_some_and(|owner| bridge.is_of_session(owner)) {
                instance.is_echo = true;
                bridge.remove(&id());
            } else if instance.has_changed
                && instance.hidden_until.is_none_or(|time| now >= time)
                && let Some(model) = instance.model
            {
                instance.has_changed = false;
                if let Some(module) = instance.new_module.take() {
                    bridge.set_module(id(), module);
                }
                bridge.set_state(id(), instance.identity.clone(), model);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attributes::{ATTRIBUTES, encode_attributes, encode_tag};
    use crate::message::Kind;
    use madake_entities::{
        DeadReckoningAlgorithm, EntityIdentifier, EntityUpdate, Spatial, UpdateKind,
    };
    use madake_world::directory::MAX_NAME_BYTES;

    // A packed update is a list of fields, each a code, a length and that many bytes. The code is
    // an index into `ATTRIBUTES`, or one of these.
    const NAME_FIELD: u8 = 5;
    const TAG_FIELD: u8 = 6;
    const MAX_FIELDS: usize = 16;

    fn pack(update: &EntityUpdate) -> Vec<u8> {
        let mut fields = vec![(NAME_FIELD, b"Tank 7".to_vec())];
        for (name, value) in encode_attributes(update) {
            let index = ATTRIBUTES.iter().position(|attribute| *attribute == name.as_str());
            fields.push((index.unwrap() as u8, value));
        }
        fields.push((TAG_FIELD, encode_tag(update, Time::default())));
        let mut packed = Vec::new();
        for (code, value) in fields {
            packed.extend([code, u8::try_from(value.len()).unwrap()]);
            packed.extend(value);
        }
        packed
    }

    fn unpack(mut packed: &[u8]) -> Message {
        let mut update = Message::new(Kind::Reflected, "", &[]);
        for _ in 0..MAX_FIELDS {
            let [code, length, rest @ ..] = packed else { break };
            let (value, after) = rest.split_at(rest.len().min(usize::from(*length)));
            match *code {
                NAME_FIELD => update.name = String::from_utf8_lossy(value).into_owned(),
                TAG_FIELD => update.tag = value.to_vec(),
                index => {
                    let name = ATTRIBUTES.get(usize::from(index)).copied().unwrap_or("Damage");
                    update.items.push((name.to_owned(), value.to_vec()));
                }
            }
            packed = after;
        }
        update
    }

    fn entity_update(algorithm: u8, kind: UpdateKind) -> EntityUpdate {
        EntityUpdate {
            id: EntityIdentifier { address: [1, 2], number: 3 },
            identity: EntityIdentity { marking: "T-72".into(), kind: 1, domain: 2, force: 3 },
            spatial: Spatial {
                algorithm: DeadReckoningAlgorithm(algorithm),
                is_frozen: false,
                location: [6.4e6, 1.0, 2.0],
                orientation: [0.1, 0.2, 0.3],
                velocity: [1.0, 2.0, 3.0],
                acceleration: [0.5, 0.0, -0.5],
                angular_velocity: [0.25, 0.5, 1.0],
            },
            kind,
        }
    }

    fn description(algorithm: u8) -> EntityUpdate {
        let digest = "07".repeat(32);
        let datum = format!(
            r#"{{"format":1,"bundles":[{{"name":"acme/drone","url":"http://a/b.bar","digest":"{digest}"}}],"config":{{"a":[1]}}}}"#
        );
        entity_update(algorithm, UpdateKind::Description(Some(datum.into_bytes())))
    }

    #[test]
    fn a_description_that_we_send_is_reflected_whole() {
        let sent = description(4);
        let origin = GeodeticOrigin::at(1.0, 2.0, 3.0);
        let mut instances = ReflectedInstances::new("Drill".into());
        assert!(instances.reflect(unpack(&pack(&sent)), &origin, Time::default()).is_empty());
        let instance = &instances.by_name["Tank 7"];
        assert_eq!(instance.identity, sent.identity);
        assert_eq!(instance.owner, Some(sent.id.address));
        assert!(instance.model.is_some() && instance.hidden_until.is_none());
        assert_eq!(instance.new_module.as_ref().unwrap().config.as_str(), r#"{"a":[1]}"#);
    }

    #[test]
    fn a_damaged_update_gives_only_valid_names_motions_and_modules() {
        let origin = GeodeticOrigin::at(1.0, 2.0, 3.0);
        let now = Time::default();
        let later = now + Duration::from_secs(12);
        // Algorithm 4 dead reckons in world coordinates, and algorithm 8 in body coordinates.
        let updates = [description(4), description(8), entity_update(1, UpdateKind::Motion)];
        madake_fuzz::bytes(&updates.each_ref().map(pack), 2000, |packed| {
            let mut instances = ReflectedInstances::new("Drill".into());
            let warnings = instances.reflect(unpack(packed), &origin, now);
            assert_eq!(instances.malformed, warnings.len() as u64);
            let instance = instances.by_name.values().next().unwrap();
            let marking = &instance.identity.marking;
            assert!((1..=MAX_NAME_BYTES).contains(&marking.len()));
            assert!(!marking.contains(char::is_control));
            if let Some(model) = instance.model {
                assert!(model.is_curved() || model.motion(now).is_valid());
                assert!(model.motion(now).at(later).is_valid());
                assert!(model.motion(later).at(later).is_valid());
            }
            if let Some(module) = &instance.new_module {
                assert!(!module.reference.name.starts_with("madake/"));
                assert!(module.config.starts_with('{'));
                if let Some(datum) = module.encode() {
                    let again = EntityModule::decode(&datum);
                    assert!(again.is_ok_and(|again| again.reference.name == module.reference.name));
                }
            }
            warnings.is_empty()
        });
    }

    #[test]
    fn ten_thousand_instances_are_kept_and_one_more_is_left_out() {
        let origin = GeodeticOrigin::at(0.0, 0.0, 0.0);
        let mut instances = ReflectedInstances::new("Drill".into());
        let mut reflect = |number: usize| {
            let update = Message::new(Kind::Reflected, &number.to_string(), &[]);
            instances.reflect(update, &origin, Time::default())
        };
        assert!((0..10_000).all(|number| reflect(number).is_empty()));
        assert_eq!(reflect(10_000), ["HLA has over 10000 entities; the rest are left out"]);
        assert!(reflect(0).is_empty(), "a known instance is still updated");
        assert_eq!(instances.by_name.len(), 10_000);
    }
}
