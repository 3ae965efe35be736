//! What each of the exercise's entities has last reported: orders its PDUs, and times it out.

use crate::pdu::{EntityReport, ReceivedPdu};
use crate::settings::DisSettings;
use madake_entities::{EntityBridge, EntityIdentifier, MAX_REMOTE_ENTITIES, Timestamp};
use madake_module::Time;
use std::collections::{BTreeMap, btree_map::Entry};
use std::time::Duration;

/// How long a deactivated entity is remembered, so that a delayed Entity State PDU cannot revive it.
const TOMBSTONE_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Default)]
struct HeardEntity {
    /// None while only the entity's Dynamic Protocol PDU has arrived, and after its deactivation.
    report: Option<Box<EntityReport>>,
    /// The timestamp of the entity's newest state, or of its deactivation.
    timestamp: Option<Timestamp>,
    expiry: Time,
}

#[derive(Default)]
pub(crate) struct HeardEntities(BTreeMap<EntityIdentifier, HeardEntity>);

fn foreign_id(settings: &DisSettings, id: EntityIdentifier) -> String {
    format!("DIS {} {id}", settings.exercise.number)
}

impl HeardEntities {
    pub(crate) fn handle_pdu<M: AsMut<EntityBridge<M>> + 'static>(
        &mut self,
        bridge: &mut EntityBridge<M>,
        settings: &DisSettings,
        id: EntityIdentifier,
        received: ReceivedPdu,
    ) {
        let is_full = self.0.len() >= MAX_REMOTE_ENTITIES;
        let entity = match self.0.entry(id) {
            Entry::Vacant(_) if matches!(received, ReceivedPdu::EntityStateUpdate(_)) => return,
            Entry::Vacant(_) if is_full => {
                return bridge.warn_once(format!(
                    "DIS has over {MAX_REMOTE_ENTITIES} entities; the rest are left out"
                ));
            }
            entry => entry.or_default(),
        };
        let now = bridge.host().now();
        let report = match received {
            ReceivedPdu::EntityState(report) => Some(report),
            ReceivedPdu::EntityStateUpdate(update) => {
                let last = entity.report.as_ref();
                last.and_then(|last| last.updated(*update, &settings.exercise.origin, now))
                    .map(Box::new)
            }
            ReceivedPdu::Deactivation(timestamp) => {
                *entity = HeardEntity {
                    report: None,
                    timestamp: Some(timestamp),
                    expiry: now + TOMBSTONE_LIFETIME,
                };
                return bridge.remove(&foreign_id(settings, id));
            }
            ReceivedPdu::DynamicProtocol(module) => {
                if entity.report.is_none() {
                    entity.expiry = now + settings.entity_timeout;
                }
                return bridge.set_module(foreign_id(settings, id), module);
            }
        };
        let Some(report) = report else { return };
        if entity.timestamp.is_some_and(|newest| report.timestamp.is_just_before(newest)) {
            return;
        }
        bridge.set_state(foreign_id(settings, id), report.identity.clone(), report.dr_model);
        let timeout = if report.has_stationary_heartbeat() {
            settings.stationary_timeout
        } else {
            settings.entity_timeout
        };
        *entity = HeardEntity {
            timestamp: Some(report.timestamp),
            report: Some(report),
            expiry: now + timeout,
        };
    }

    /// Removes the entities that have timed out, or have turned out to be sent by another bridge of the session.
    pub(crate) fn expire<M: AsMut<EntityBridge<M>> + 'static>(
        &mut self,
        bridge: &mut EntityBridge<M>,
        settings: &DisSettings,
    ) {
        let now = bridge.host().now();
        self.0.retain(|id, entity| {
            let stays = now < entity.expiry && !bridge.is_of_session(id.address);
            if !stays {
                bridge.remove(&foreign_id(settings, *id));
            }
            stays
        });
    }
}
