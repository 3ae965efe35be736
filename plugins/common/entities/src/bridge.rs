//! The session's side of a bridge.

use crate::local_entities::{EntityUpdate, LocalEntities};
use crate::records::{EntityIdentity, SimulationAddress};
use crate::session::{ClassifiedObjects, SessionServices};
use crate::settings::{BridgeSettings, ModuleNaming};
use crate::{
    dead_reckoning::DeadReckoningModel, entity_module::EntityModule,
    remote_entities::RemoteEntities,
};
use madake_module::{Host, Place, Result, Time};
use madake_world::PeerId;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

/// How often the objects' motions are checked against the dead reckoning thresholds.
const TICK_INTERVAL: Duration = Duration::from_millis(50);
/// The shortest time between two listings of the session's objects.
const CLASSIFY_INTERVAL: Duration = Duration::from_millis(250);

/// Shows a simulation's entities as objects, and says what to send about the session's own objects.
///
/// Report each remote entity with [`set_state`](Self::set_state), [`set_module`](Self::set_module) and
/// [`remove`](Self::remove), under a foreign id that is the same for every bridge to that simulation. In the
/// tick callback, call [`refresh`](Self::refresh), remove the entities that turn out to be
/// [the session's own](Self::is_of_session), and call [`tick`](Self::tick). At the end, call [`close`](Self::close).
pub struct EntityBridge<M> {
    session: SessionServices<M>,
    settings: BridgeSettings,
    remote_entities: RemoteEntities,
    local_entities: LocalEntities,
    /// Each participant, by the simulation address that its bridge has or would have.
    addresses: BTreeMap<SimulationAddress, PeerId>,
    /// A cached copy of [`ClassifiedObjects::imported_by_others`].
    imported_by_others: HashSet<String>,
    is_sending: bool,
    /// Whether the session's objects or `is_sending` may have changed since the objects were last classified.
    needs_classifying: bool,
    next_classification: Time,
    next_tick: Time,
}

impl<M: AsMut<Self> + 'static> EntityBridge<M> {
    /// Starts a bridge that has `tick` called whenever there may be work. `protocol`, such as `DIS`, names
    /// the other side in messages, and in lower case is the prefix of the settings.
    pub fn new(
        host: Host<M>,
        protocol: &'static str,
        tick: fn(&mut M) -> Result<()>,
    ) -> Result<Self> {
        let settings = BridgeSettings::read(&host, &protocol.to_lowercase())?;
        let tick_node = host.add_callback("tick", Place::Root, tick)?;
        host.wake(tick_node);
        let session = SessionServices::new(host, protocol, tick_node)?;
        session.host.add_callback(
            "objects",
            Place::After(session.environment.node()?),
            |module| {
                module.as_mut().needs_classifying = true;
                Ok(())
            },
        )?;
        let address = settings.address_of(session.me);
        Ok(Self {
            addresses: [(address, session.me)].into(),
            session,
            settings,
            remote_entities: RemoteEntities::default(),
            local_entities: LocalEntities::new(address),
            imported_by_others: HashSet::new(),
            is_sending: false,
            needs_classifying: true,
            next_classification: Time::default(),
            next_tick: Time::default(),
        })
    }

    /// The module's handle to the kernel.
    pub fn host(&self) -> &Host<M> {
        &self.session.host
    }

    /// The user's settings.
    pub fn settings(&self) -> &BridgeSettings {
        &self.settings
    }

    /// Warns once of each text, and of only so many, because anyone in the simulation can cause warnings.
    pub fn warn_once(&self, text: impl ToString) {
        self.session.warn_once(text);
    }

    /// How many entities are received, and how many are sent, each with its counter's name.
    pub fn entity_counts(&self) -> [(&'static str, u64); 2] {
        [
            ("entities_in", self.remote_entities.count() as u64),
            ("entities_out", self.local_entities.count() as u64),
        ]
    }

    /// Whether `address` is that of a bridge in this session, whose entities are the session's own objects.
    pub fn is_of_session(&self, address: SimulationAddress) -> bool {
        self.addresses.contains_key(&address)
    }

    /// Whether `address` is that of a bridge in this session for which this one must stand by.
    pub fn has_priority(&self, address: SimulationAddress) -> bool {
        self.addresses.get(&address).is_some_and(|peer| *peer < self.session.me)
    }

    /// Reports what a remote entity is, and how it moves.
    pub fn set_state(
        &mut self,
        foreign_id: String,
        identity: EntityIdentity,
        model: DeadReckoningModel,
    ) {
        self.remote_entities.set_state(
            &self.session,
            &self.settings.origin,
            foreign_id,
            identity,
            model,
        );
    }

    /// Reports the module that a remote entity names.
    pub fn set_module(&mut self, foreign_id: String, module: EntityModule) {
        if self.settings.module_naming != ModuleNaming::Off {
            self.remote_entities.set_module(foreign_id, module);
        }
    }

    /// Reports that a remote entity has gone.
    pub fn remove(&mut self, foreign_id: &str) {
        self.remote_entities.remove(foreign_id);
    }

    /// Has the local entities whose numbers `is_wanted` accepts described again soon.
    pub fn describe_again(&mut self, is_wanted: impl Fn(u16) -> bool) {
        self.local_entities.describe_again(is_wanted);
    }

    /// Catches up with the session's participants and objects. Unless `is_sending`, there are no local entities.
    pub fn refresh(&mut self, is_sending: bool) -> Result<()> {
        self.needs_classifying |= is_sending != self.is_sending;
        self.is_sending = is_sending;
        let now = self.session.host.now();
        if !self.needs_classifying
            || now < self.next_classification
            || !self.session.environment.has_joined()?
        {
            return Ok(());
        }
        self.needs_classifying = false;
        self.next_classification = now + CLASSIFY_INTERVAL;
        let others = self.session.channels.peers()?.into_iter().map(|peer| peer.id);
        // Our own entry is inserted last, so it wins if the settings assign every participant the
        // same address.
        let everyone = others.chain([self.session.me]);
        self.addresses = everyone.map(|peer| (self.settings.address_of(peer), peer)).collect();

        let ClassifiedObjects { exportable, imported_by_others } =
            self.session.classify_objects()?;
        let sent = if is_sending { &exportable[..] } else { &[] };
        self.local_entities.set_objects(&self.session, &self.settings, sent);
        self.imported_by_others = imported_by_others;
        Ok(())
    }

    /// Keeps the objects of remote entities up to date, and returns the updates that are due.
    pub fn tick(&mut self) -> Result<Vec<EntityUpdate>> {
        if self.session.environment.has_joined()? {
            self.remote_entities.sync_objects(&self.session, &self.imported_by_others);
        }
        let now = self.session.host.now();
        if now >= self.next_tick {
            self.next_tick = now + TICK_INTERVAL;
            self.local_entities.queue_due_updates(&self.session, &self.settings)?;
        }
        self.session.host.wake_at(self.session.tick_node, Some(self.next_tick));
        Ok(std::mem::take(&mut self.local_entities.updates))
    }

    /// Removes the objects of remote entities, and returns the removal of each local entity.
    pub fn close(&mut self) -> Vec<EntityUpdate> {
        self.remote_entities.remove_all_objects(&self.session);
        self.local_entities.set_objects(&self.session, &self.settings, &[]);
        std::mem::take(&mut self.local_entities.updates)
    }
}
