//! Every entry, and a summary by which two tables find where they differ.

use crate::entry::{Claim, Entry};
use madake_module::Result;
use madake_world::directory::{Event, ObjectId};
use serde::Serialize;
use siphasher::sip::SipHasher13;
use std::collections::BTreeMap;

/// Tombstones count too.
const MAX_ENTRIES: usize = 250_000;
const BUCKETS: usize = 64;

/// A hash that is the same in every build. It need not resist attack: members trust each other's word.
pub(crate) fn fingerprint(value: &impl Serialize) -> u64 {
    SipHasher13::new().hash(&postcard::to_stdvec(value).unwrap_or_default())
}

fn bucket(id: ObjectId) -> usize {
    (id.0 % BUCKETS as u64) as usize
}

#[derive(Default)]
pub(crate) struct Table {
    entries: BTreeMap<ObjectId, Entry>,
}

impl Table {
    /// Merges a change in, and tells what it changed.
    pub(crate) fn merge(
        &mut self,
        id: ObjectId,
        change: Entry,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        change.check()?;
        if self.entries.len() >= MAX_ENTRIES && !self.entries.contains_key(&id) {
            return Err(
                format!("a session may have {MAX_ENTRIES} objects in all; host a new one").into()
            );
        }
        let entry = self.entries.entry(id).or_default();
        let (was_live, claim, version) = (entry.is_live(), entry.claim, entry.version());
        let edition = entry.edition();
        entry.merge(change);
        match (was_live, entry.is_live()) {
            (false, false) => {}
            (false, true) => events.push(Event::Added(id)),
            (true, false) => events.push(Event::Removed(id)),
            (true, true) => {
                events.extend((entry.edition() != edition).then_some(Event::Upgraded(id)));
                // State first, so that an heir carries on from its predecessor's last.
                events.extend((entry.version() != version).then_some(Event::Saved(id)));
                events.extend((entry.claim != claim).then_some(Event::Claimed(id)));
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, id: ObjectId) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (ObjectId, &Entry)> {
        self.entries.iter().map(|(id, entry)| (*id, entry))
    }

    /// For each bucket of ids, a fingerprint of its entries.
    pub(crate) fn summary(&self) -> Vec<u64> {
        let mut summary = vec![0; BUCKETS];
        for (id, entry) in self.iter() {
            let essence = (id, entry.removed, entry.edition(), entry.claim, entry.version());
            summary[bucket(id)] ^= fingerprint(&essence);
        }
        summary
    }

    /// The entries that the table with `summary` may lack. Nobody lacks a listed object that has
    /// never been touched.
    pub(crate) fn news_for(&self, summary: &[u64]) -> impl Iterator<Item = (ObjectId, &Entry)> {
        let ours = self.summary();
        self.iter().filter(move |(id, entry)| {
            let is_touched =
                entry.removed || entry.claim != Claim::default() || entry.edition() > Some((0, 0));
            is_touched && summary.get(bucket(*id)) != Some(&ours[bucket(*id)])
        })
    }
}
