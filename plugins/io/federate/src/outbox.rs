//! The updates that wait for the RTI. They are merged by entity, so a slow RTI costs no memory.

use crate::attributes::{encode_attributes, encode_tag};
use madake_entities::{EntityUpdate, LIFE_FORM, UpdateKind};
use madake_module::Time;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

/// What is still to be sent about one entity.
#[derive(Default)]
pub(crate) struct PendingUpdate {
    /// Whether the entity's instance is to be deleted. Any values then belong to a new entity with its number.
    pub(crate) is_deleted: bool,
    pub(crate) is_human: bool,
    pub(crate) values: BTreeMap<String, Vec<u8>>,
    pub(crate) tag: Vec<u8>,
    /// Whether the tag is that of a description, which a later motion's must not replace.
    is_description: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Outbox(Arc<Mutex<BTreeMap<u16, PendingUpdate>>>);

impl Outbox {
    pub(crate) fn add(&self, update: &EntityUpdate, now: Time) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let pending = all.entry(update.id.number).or_default();
        if let UpdateKind::Removal = update.kind {
            *pending = PendingUpdate { is_deleted: true, ..PendingUpdate::default() };
            return;
        }
        let is_description = matches!(update.kind, UpdateKind::Description(_));
        if is_description || !pending.is_description {
            pending.tag = encode_tag(update, now);
            pending.is_description = is_description;
        }
        pending.is_human = update.identity.kind == LIFE_FORM;
        pending.values.extend(encode_attributes(update));
    }

    /// Takes all that is pending, by entity number.
    pub(crate) fn take(&self) -> BTreeMap<u16, PendingUpdate> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_entities::{EntityIdentifier, EntityIdentity, Spatial};

    #[test]
    fn a_motion_keeps_a_pending_description_and_a_removal_drops_it() {
        let outbox = Outbox::default();
        let add = |kind| {
            let id = EntityIdentifier { address: [1, 2], number: 3 };
            let update = EntityUpdate {
                id,
                identity: EntityIdentity::default(),
                spatial: Spatial::default(),
                kind,
            };
            outbox.add(&update, Time::default());
        };
        add(UpdateKind::Description(Some(b"{}".into())));
        add(UpdateKind::Motion);
        let merged = &outbox.take()[&3];
        assert_eq!((merged.values.len(), &merged.tag[..]), (5, &b"00000000{}"[..]));

        add(UpdateKind::Description(None));
        add(UpdateKind::Removal);
        let merged = &outbox.take()[&3];
        assert!(merged.is_deleted && merged.values.is_empty());
    }
}
