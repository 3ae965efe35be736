//! The other federates' object instances: gathers their attributes, and shows them as entities.

use crate::attributes::{Attribute, decode_tag};
use crate::message::Message;
use madake_entities::{
    DeadReckoningModel, EntityBridge, EntityIdentity, EntityModule, MAX_REMOTE_ENTITIES,
    SimulationAddress, read_marking,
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

    /// Takes in an update. A malformed value is skipped, and the attribute keeps its last one.
    pub(crate) fn reflect<M: AsMut<EntityBridge<M>> + 'static>(
        &mut self,
        bridge: &EntityBridge<M>,
        update: Message,
    ) {
        let now = bridge.host().now();
        let name = update.name.as_bytes();
        let name =
            read_marking(&name[..name.len().min(MAX_NAME_LENGTH)]).unwrap_or("entity".into());
        let is_full = self.by_name.len() >= MAX_REMOTE_ENTITIES;
        let instance = match self.by_name.entry(update.name) {
            Entry::Vacant(_) if is_full => {
                return bridge.warn_once(format!(
                    "HLA has over {MAX_REMOTE_ENTITIES} entities; the rest are left out"
                ));
            }
            entry => entry.or_insert_with(|| Instance {
                identity: EntityIdentity { marking: name.clone(), ..EntityIdentity::default() },
                hidden_until: Some(now + DESCRIPTION_GRACE_PERIOD),
                ..Instance::default()
            }),
        };
        let mut skip = |what: &str| {
            self.malformed += 1;
            bridge.warn_once(format!(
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
                    match DeadReckoningModel::new(&spatial, &bridge.settings().origin, now) {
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
