//! A bridge between a session and a federation of the High Level Architecture (HLA, IEEE 1516-2010). The
//! federation's RPR FOM entities become objects, and the session's own objects become entities.
//!
//! This library has all of the bridge's logic. It reaches the run-time infrastructure (RTI) through a
//! [`Shim`], which the module `plugins/io/hla` supplies.

mod attributes;
mod connection;
mod message;
mod openrti;
mod outbox;
mod reflected_instances;
mod rti_thread;
mod settings;
#[expect(unsafe_code)]
mod shim;

pub use message::{Kind, Message};
pub use shim::{RawMessage, ReplySink, Shim, ShimFunctions};

use madake_entities::EntityBridge;
use madake_module::{Host, Module, Place, Result, abi::RVec};
use madake_world::counters::{Count, Counters, CountersProvider};
use reflected_instances::ReflectedInstances;
use rti_thread::{FederationEvent, MAX_UNREAD_EVENTS, RtiThread};
use settings::HlaSettings;
use std::collections::BTreeSet;
use std::marker::PhantomData;

/// The bridge, as a module.
pub struct HlaBridge<S: Shim> {
    bridge: EntityBridge<Self>,
    federation: String,
    /// None if the module was built without an RTI.
    rti: Option<RtiThread>,
    instances: ReflectedInstances,
    is_joined: bool,
    /// Why the bridge is not joined, as the user was last told.
    last_problem: Option<String>,
    joins: u64,
    sent: u64,
    taken: u64,
    shim: PhantomData<S>,
}

impl<S: Shim> AsMut<EntityBridge<Self>> for HlaBridge<S> {
    fn as_mut(&mut self) -> &mut EntityBridge<Self> {
        &mut self.bridge
    }
}

impl<S: Shim> Module for HlaBridge<S> {
    fn start(host: Host<Self>) -> Result<Self> {
        let settings = HlaSettings::read(&host)?;
        host.offer::<Counters>()?;
        let waker = host.waker(host.add_callback("receive", Place::Root, Self::receive)?);
        let bridge = EntityBridge::new(host, "HLA", Self::tick)?;
        if S::functions().is_none() {
            bridge.warn_once("the HLA bridge was packed without an RTI, so it joins nothing; set RTI_HOME, and pack it again");
        }
        Ok(Self {
            bridge,
            federation: settings.federation.clone(),
            instances: ReflectedInstances::new(settings.federation.clone()),
            rti: S::functions().map(|shim| RtiThread::start(shim, settings, waker)).transpose()?,
            is_joined: false,
            last_problem: None,
            joins: 0,
            sent: 0,
            taken: 0,
            shim: PhantomData,
        })
    }
}

impl<S: Shim> HlaBridge<S> {
    /// Takes the events that were waiting. Each later one wakes this callback again.
    fn receive(&mut self) -> Result<()> {
        let events = self.rti.iter().flat_map(|rti| rti.events.try_iter());
        let mut wanted = BTreeSet::new();
        for event in Vec::from_iter(events.take(MAX_UNREAD_EVENTS)) {
            match event {
                FederationEvent::Joined { has_created, uses_rpr_fom } => {
                    self.handle_joined(has_created, uses_rpr_fom)
                }
                FederationEvent::Left(why) => self.handle_left(why),
                FederationEvent::Reflected(update) => {
                    self.taken += 1;
                    let now = self.bridge.host().now();
                    let origin = &self.bridge.settings().origin;
                    for warning in self.instances.reflect(update, origin, now) {
                        self.bridge.warn_once(warning);
                    }
                }
                FederationEvent::Removed(name) => self.instances.remove(&mut self.bridge, &name),
                FederationEvent::Wanted(number) => _ = wanted.insert(number),
            }
        }
        if !wanted.is_empty() {
            self.bridge.describe_again(|number| wanted.contains(&number));
        }
        Ok(())
    }

    fn handle_joined(&mut self, has_created: bool, uses_rpr_fom: bool) {
        let verb = if has_created { "Created and joined" } else { "Joined" };
        let fom = if uses_rpr_fom {
            ""
        } else {
            ". It has no RPR FOM 2, so only federates that know Madake's FOM module share entities with this one"
        };
        self.bridge.host().info(format!("{verb} the HLA federation {}{fom}", self.federation));
        self.is_joined = true;
        self.joins += 1;
        self.last_problem = None;
        self.bridge.describe_again(|_| true);
    }

    fn handle_left(&mut self, why: String) {
        self.is_joined = false;
        self.instances.clear(&mut self.bridge);
        if self.last_problem.as_ref() != Some(&why) {
            self.bridge.host().warn(format!("{why}. The HLA bridge will try again."));
            self.last_problem = Some(why);
        }
    }

    fn tick(&mut self) -> Result<()> {
        let is_standing_by = self.instances.owners().any(|owner| self.bridge.has_priority(owner));
        self.bridge.refresh(self.is_joined && !is_standing_by)?;
        self.instances.show(&mut self.bridge);
        for update in self.bridge.tick()? {
            if let Some(rti) = &self.rti {
                rti.outbox.add(&update, self.bridge.host().now());
                self.sent += 1;
            }
        }
        Ok(())
    }
}

impl<S: Shim> CountersProvider for HlaBridge<S> {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let counts = self.bridge.entity_counts().into_iter().chain([
            ("joined", self.is_joined.into()),
            ("joins", self.joins),
            ("sent", self.sent),
            ("taken", self.taken),
            ("malformed", self.instances.malformed),
        ]);
        Ok(counts.map(|(name, value)| Count { name: name.into(), value }).collect())
    }
}

impl<S: Shim> Drop for HlaBridge<S> {
    fn drop(&mut self) {
        // Resigning deletes the local entities.
        self.bridge.close();
    }
}
